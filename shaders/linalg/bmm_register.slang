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
#define TN 16
#endif
// 32 consecutive threads cover (32 / ACROSS) x ACROSS thread tiles.
#ifndef ACROSS
#define ACROSS 4
#endif
// Floats added to each row of the transposed slice of `left`, against bank conflicts.
#ifndef PAD
#define PAD 4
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
    /// Slices that end by this k need no check of bounds or alignment.
    uint whole_depth;
}

/// A thread's share of one slice, on its way from the buffers to shared memory.
struct Share
{
    Pack of_left[LEFT_PACKS];
    Pack of_right[RIGHT_PACKS];

    /// The slice from k = `depth` on. With `whole`, it is aligned and lies inside both matrices.
    [mutating]
    [ForceInline]
    void load(Problem p, uint thread, uint depth, bool whole)
    {
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
        {
            let row = p.top + thread / (BK / 4) + i * (THREADS * 4 / BK);
            let line = (p.matrix * p.rows + row) * p.inner;
            let first = line + thread % (BK / 4) * 4 + depth;
            let end = row < p.rows ? line + p.inner : 0;
            of_left[i] = whole ? load_aligned(left, first * 4) : read_words(left, first, end);
        }
        [ForceUnroll]
        for (uint i = 0; i < RIGHT_PACKS; i++)
        {
            let k = thread / (BN / 4) + i * (THREADS * 4 / BN);
            let line = (p.matrix * p.inner + k) * p.columns + depth * p.columns;
            let first = line + p.side + thread % (BN / 4) * 4;
            let end = k + depth < p.inner ? line + p.columns : 0;
            of_right[i] = whole ? load_aligned(right, first * 4) : read_words(right, first, end);
        }
    }

    [mutating]
    [ForceInline]
    void load(Problem p, uint thread, uint depth)
    {
        if (depth + BK <= p.whole_depth)
            load(p, thread, depth, true);
        else
            load(p, thread, depth, false);
    }

    [ForceInline]
    void store(uint thread, uint slice)
    {
        let corner = (slice * BK + thread % (BK / 4) * 4) * LEFT_PITCH + thread / (BK / 4);
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
        {
            let values = asfloat(of_left[i]);
            [ForceUnroll]
            for (uint k = 0; k < 4; k++)
                left_slices[corner + k * LEFT_PITCH + i * (THREADS * 4 / BK)] = values[k];
        }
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

typealias Totals = float4[TM * TN / 4];

[ForceInline]
void accumulate(inout Totals totals, Factors factors)
{
    [ForceUnroll]
    for (uint i = 0; i < TM; i++)
    {
        [ForceUnroll]
        for (uint turn = 0; turn < TN; turn++)
        {
            // Back and forth, so that each product shares a factor with the one before.
            let j = i % 2 == 0 ? turn : TN - 1 - turn;
            totals[(i * TN + j) / 4][j % 4] += factors.of_left[i] * factors.of_right[j / 4][j % 4];
        }
    }
}

[ForceInline]
void multiply(Problem p, uint thread, uint2 corner, inout Totals totals)
{
    Share share;
    share.load(p, thread, 0);
    share.store(thread, 0);
    GroupMemoryBarrierWithGroupSync();
    Factors now;
    now.load(corner, 0, 0);
    uint slice = 0;
    for (uint base = 0; base < p.inner; base += BK)
    {
        share.load(p, thread, base + BK);
        [unroll]
        for (uint k = 0; k < BK; k++)
        {
            if (k == BK - 1)
            {
                slice ^= 1;
                share.store(thread, slice);
                GroupMemoryBarrierWithGroupSync();
            }
            Factors next;
            next.load(corner, slice, (k + 1) % BK);
            accumulate(totals, now);
            now = next;
        }
    }
}

[kernel_name("bmm")]
[domain("linalg")]
[variant("register")]
[status("stable")]
[max_registers(TM * TN <= 64 ? 128 : 255)]
[cuda_writer("slangkit")]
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
    let inside = (group.y + 1) * BM <= rows && (group.x + 1) * BN <= columns;
    let whole_depth = inside && inner % 4 == 0 && columns % 4 == 0 ? inner : 0;
    let p = Problem(rows, inner, columns, group.z, group.y * BM, group.x * BN, whole_depth);
    let warps_across = BN / (ACROSS * TN);
    let warp = thread / 32;
    // Four neighbours form a square, so that one read of either factor serves two of them.
    let square = thread % 32 / 4;
    let lane = uint2(square % (ACROSS / 2), square / (ACROSS / 2)) * 2
        + uint2(thread % 2, thread / 2 % 2);
    let corner = lane
        + uint2(warp % warps_across * ACROSS * TN, warp / warps_across * DOWN * TM) / 4;

    Totals totals = {};
    multiply(p, thread, corner, totals);

    [ForceUnroll]
    for (uint i = 0; i < TM; i++)
    {
        let row = p.top + (corner.y + i / 4 * DOWN) * 4 + i % 4;
        let line = (p.matrix * rows + row) * columns;
        [ForceUnroll]
        for (uint j = 0; j < TN / 4; j++)
        {
            let first = line + p.side + (corner.x + j * ACROSS) * 4;
            // Scaling also frees the totals from a store's four aligned registers, which would put
            // each in the same register bank as its factor.
            let scaled = totals[i * (TN / 4) + j] * scale;
            write_words(output, first, row < rows ? line + columns : 0, asuint(scaled));
        }
    }
}
