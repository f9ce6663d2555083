// output = scale * left x right for a batch of row-major f32 matrices, tiled in registers.
//
// A group computes BM x BN elements, and a thread TM x TN of them, as 4 x 4 blocks spaced so that
// neighbouring threads read neighbouring shared memory. Two loads run ahead of the arithmetic: the
// next BK-deep slice comes from the buffers, and the next row of this slice from shared memory.
//
// Launch (ceil(columns / BN), ceil(rows / BM), batch) groups.

import attributes;
import "../common/packs";

#ifndef BM
#define BM 128
#endif
#ifndef BN
#define BN 128
#endif
#ifndef BK
#define BK 8
#endif
#ifndef TM
#define TM 8
#endif
#ifndef TN
#define TN 8
#endif
// 32 consecutive threads cover (32 / ACROSS) x ACROSS thread tiles.
#ifndef ACROSS
#define ACROSS 8
#endif
// Floats added to each row of the transposed slice of `left`, against bank conflicts.
#ifndef PAD
#define PAD 0
#endif
#ifndef ORDER
#define ORDER 1
#define Z 1
#define LATE 1
#endif

static const uint THREADS = BM / TM * (BN / TN);
static const uint DOWN = 32 / ACROSS;
static const uint LEFT_PACKS = BM * BK / 4 / THREADS;
static const uint RIGHT_PACKS = BN * BK / 4 / THREADS;
static const uint LEFT_PITCH = BM + PAD;

ByteAddressBuffer left;
ByteAddressBuffer right;
RWByteAddressBuffer output;

groupshared float left_slices[2 * BK * LEFT_PITCH];
groupshared float4 right_slices[2 * BK * BN / 4];

struct Problem
{
    uint rows, inner, columns;
    /// The group's matrix in the batch, and its first row and column there.
    uint matrix, top, side;
}

/// A thread's share of one slice, on its way from the buffers to shared memory.
struct Share
{
    Pack of_left[LEFT_PACKS];
    Pack of_right[RIGHT_PACKS];

    /// With WHOLE, the slice is aligned and lies inside both matrices.
    [mutating]
    [ForceInline]
    void load<let WHOLE : bool>(Problem p, uint thread, uint base)
    {
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
        {
            let row = p.top + thread / (BK / 4) + i * (THREADS * 4 / BK);
            let line = (p.matrix * p.rows + row) * p.inner;
            let first = line + base + thread % (BK / 4) * 4;
            if (WHOLE)
                of_left[i] = read_whole_pack(left, first);
            else
                of_left[i] = read_pack(left, first, row < p.rows ? line + p.inner : 0);
        }
        [ForceUnroll]
        for (uint i = 0; i < RIGHT_PACKS; i++)
        {
            let k = base + thread / (BN / 4) + i * (THREADS * 4 / BN);
            let line = (p.matrix * p.inner + k) * p.columns;
            let first = line + p.side + thread % (BN / 4) * 4;
            if (WHOLE)
                of_right[i] = read_whole_pack(right, first);
            else
                of_right[i] = read_pack(right, first, k < p.inner ? line + p.columns : 0);
        }
    }

    [ForceInline]
    void store(uint thread, uint slice)
    {
        let corner = (slice * BK + thread % (BK / 4) * 4) * LEFT_PITCH + thread / (BK / 4);
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
            [ForceUnroll]
            for (uint k = 0; k < 4; k++)
                left_slices[corner + k * LEFT_PITCH + i * (THREADS * 4 / BK)] = asfloat(of_left[i][k]);
        [ForceUnroll]
        for (uint i = 0; i < RIGHT_PACKS; i++)
            right_slices[slice * (BK * BN / 4) + thread + i * THREADS] = asfloat(of_right[i]);
    }
}

/// What a thread multiplies at one k.
struct Factors
{
    float of_left[TM];
    float4 of_right[TN / 4];

    /// `corner` is the thread's first column and row, in blocks of four.
    [mutating]
    [ForceInline]
    void load(uint2 corner, uint slice, uint k)
    {
        let left_row = (slice * (BK * LEFT_PITCH / 4) + corner.y) * 4 + k * LEFT_PITCH;
        [ForceUnroll]
        for (uint i = 0; i < TM; i++)
            of_left[i] = left_slices[left_row + i / 4 * DOWN * 4 + i % 4];
        let right_row = slice * (BK * BN / 4) + corner.x + k * (BN / 4);
        [ForceUnroll]
        for (uint j = 0; j < TN / 4; j++)
            of_right[j] = right_slices[right_row + j * ACROSS];
    }
}

[ForceInline]
void multiply<let WHOLE : bool>(Problem p, uint thread, uint2 corner, inout float4 totals[TM][TN / 4])
{
    Share share;
    share.load<WHOLE>(p, thread, 0);
    share.store(thread, 0);
#if LATE
    share.load<WHOLE>(p, thread, BK < p.inner ? BK : 0);
#endif
    GroupMemoryBarrierWithGroupSync();
    Factors now;
    now.load(corner, 0, 0);
    uint slice = 0;
    for (uint base = 0; base < p.inner; base += BK)
    {
        // After the last slice the first comes again, unused: that costs less than a branch.
#if !LATE
        share.load<WHOLE>(p, thread, base + BK < p.inner ? base + BK : 0);
#endif
#ifdef KU
        [loop]
        for (uint k0 = 0; k0 < BK - KU; k0 += KU)
        {
            [ForceUnroll]
            for (uint u = 0; u < KU; u++)
            {
                Factors next;
                next.load(corner, slice, k0 + u + 1);
                [ForceUnroll]
                for (uint i = 0; i < TM; i++)
                    [ForceUnroll]
                    for (uint t = 0; t < TN; t++)
                    {
                        let j = i % 2 == 0 ? t : TN - 1 - t;
                        totals[i][j / 4][j % 4] += now.of_left[i] * now.of_right[j / 4][j % 4];
                    }
                now = next;
            }
        }
        [unroll]
        for (uint k = BK - KU; k < BK; k++)
#else
        [unroll]
        for (uint k = 0; k < BK; k++)
#endif
        {
            if (k == BK - 1)
            {
                slice ^= 1;
#if LATE < 2
                share.store(thread, slice);
#endif
#if LATE == 2
                share.store(thread, slice);
                share.load<WHOLE>(p, thread, base + 2 * BK < p.inner ? base + 2 * BK : 0);
#endif
                GroupMemoryBarrierWithGroupSync();
#if LATE == 1 || LATE == 3
                share.load<WHOLE>(p, thread, base + 2 * BK < p.inner ? base + 2 * BK : 0);
#endif
            }
#if LATE == 3
            if (k == BK - 4)
                share.store(thread, slice ^ 1);
#endif
            Factors next;
            next.load(corner, slice, (k + 1) % BK);
#if ORDER == 0
            [ForceUnroll]
            for (uint i = 0; i < TM; i++)
                [ForceUnroll]
                for (uint j = 0; j < TN / 4; j++)
                    totals[i][j] += now.of_left[i] * now.of_right[j];
#elif ORDER == 1
            [ForceUnroll]
            for (uint i = 0; i < TM; i++)
                [ForceUnroll]
                for (uint t = 0; t < TN; t++)
                {
                    let j = i % 2 == 0 ? t : TN - 1 - t;
                    totals[i][j / 4][j % 4] += now.of_left[i] * now.of_right[j / 4][j % 4];
                }
#else
            [ForceUnroll]
            for (uint j = 0; j < TN; j++)
                [ForceUnroll]
                for (uint t = 0; t < TM; t++)
                {
                    let i = j % 2 == 0 ? t : TM - 1 - t;
                    totals[i][j / 4][j % 4] += now.of_left[i] * now.of_right[j / 4][j % 4];
                }
#endif
            now = next;
        }
    }
}

[kernel_name("bmm")]
[domain("linalg")]
[variant("register")]
[status("stable")]
#ifdef REGISTERS
[max_registers(REGISTERS)]
#endif
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void bmm(
    uint3 group: SV_GroupID,
    uint thread: SV_GroupIndex,
    uniform uint rows,
    uniform uint inner,
    uniform uint columns,
    uniform float scale)
{
    let p = Problem(rows, inner, columns, group.z, group.y * BM, group.x * BN);
    let warps_across = BN / (ACROSS * TN);
    let warp = thread / 32;
#if Z
    let rest = thread % 32 / 4;
    let lane = uint2(rest % (ACROSS / 2), rest / (ACROSS / 2)) * 2 + uint2(thread % 2, thread / 2 % 2);
#else
    let lane = uint2(thread % ACROSS, thread % 32 / ACROSS);
#endif
    let corner = lane + uint2(warp % warps_across * ACROSS * TN, warp / warps_across * DOWN * TM) / 4;

    float4 totals[TM][TN / 4] = {};
    let inside = p.top + BM <= rows && p.side + BN <= columns;
    if (inside && inner % BK == 0 && inner > 0 && columns % 4 == 0)
        multiply<true>(p, thread, corner, totals);
    else
        multiply<false>(p, thread, corner, totals);

    [ForceUnroll]
    for (uint i = 0; i < TM; i++)
    {
        let row = p.top + (corner.y + i / 4 * DOWN) * 4 + i % 4;
        let line = (p.matrix * rows + row) * columns;
        [ForceUnroll]
        for (uint j = 0; j < TN / 4; j++)
        {
            let first = line + p.side + (corner.x + j * ACROSS) * 4;
            write_pack(output, first, row < rows ? line + columns : 0, asuint(totals[i][j] * scale));
        }
    }
}
