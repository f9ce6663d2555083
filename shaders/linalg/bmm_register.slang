// output = scale * left x right for a batch of row-major f32 matrices, tiled in registers.
//
// A group computes BM x BN elements, and a thread TM x TN of them, as 4 x 4 blocks spaced so that
// neighbouring threads read neighbouring shared memory. Two loads run ahead of the arithmetic: a
// later BK-deep slice comes from the buffers, and the next row of this slice from shared memory.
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
#define TM 16
#endif
#ifndef TN
#define TN 8
#endif
// 32 consecutive threads cover (32 / ACROSS) x ACROSS thread tiles.
#ifndef ACROSS
#define ACROSS 8
#endif

/// The threads of a group, down and across its elements.
static const uint HIGH = BM / TM, WIDE = BN / TN;
static const uint THREADS = HIGH * WIDE;
static const uint LEFT_PACKS = BM * BK / 4 / THREADS;
static const uint RIGHT_PACKS = BN * BK / 4 / THREADS;

ByteAddressBuffer left;
ByteAddressBuffer right;
RWByteAddressBuffer output;

// By k, by a thread's block, and then by stage and thread. WGSL clamps each index that is not a
// constant, and this way all of a thread's reads share one.
groupshared float left_slices[BK / 4][4][TM / 4][2 * HIGH][4];
groupshared float4 right_slices[BK][TN / 4][2 * WIDE];

struct Problem
{
    uint rows, inner, columns;
    /// The group's matrix in the batch, and its first row and column there.
    uint matrix, top, side;
}

/// The row and the pack within it, of a thread's pack number `i` of a slice.
uint2 left_place(uint thread, uint i)
{
    return uint2(thread / (BK / 4) + i * (THREADS * 4 / BK), thread % (BK / 4));
}

uint2 right_place(uint thread, uint i)
{
    return uint2(thread / (BN / 4) + i * (THREADS * 4 / BN), thread % (BN / 4));
}

/// A thread's share of one slice, on its way from the buffers to shared memory.
struct Share
{
    Pack of_left[LEFT_PACKS];
    Pack of_right[RIGHT_PACKS];

    /// An aligned slice that is whole along k, from k = `depth` on. Past the matrices' sides it
    /// repeats the edge, for totals that are never written.
    [mutating]
    [ForceInline]
    void load_whole(Problem p, uint thread, uint depth)
    {
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
        {
            let at = left_place(thread, i);
            let line = (p.matrix * p.rows + min(p.top + at.x, p.rows - 1)) * (p.inner / 4);
            of_left[i] = load_aligned(left, (line + at.y + depth / 4) * 16);
        }
        let pitch = p.columns / 4;
        [ForceUnroll]
        for (uint i = 0; i < RIGHT_PACKS; i++)
        {
            let at = right_place(thread, i);
            let first = (p.matrix * p.inner + at.x) * pitch + min(p.side / 4 + at.y, pitch - 1);
            of_right[i] = load_aligned(right, (first + depth * pitch) * 16);
        }
    }

    /// Any slice, with zeros past the edges.
    [mutating]
    [ForceInline]
    void load(Problem p, uint thread, uint depth)
    {
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
        {
            let at = left_place(thread, i) * uint2(1, 4) + uint2(p.top, depth);
            let line = (p.matrix * p.rows + at.x) * p.inner;
            of_left[i] = read_words(left, line + at.y, at.x < p.rows ? line + p.inner : 0);
        }
        [ForceUnroll]
        for (uint i = 0; i < RIGHT_PACKS; i++)
        {
            let at = right_place(thread, i) * uint2(1, 4) + uint2(depth, p.side);
            let line = (p.matrix * p.inner + at.x) * p.columns;
            of_right[i] = read_words(right, line + at.y, at.x < p.inner ? line + p.columns : 0);
        }
    }

    [ForceInline]
    void store(uint thread, uint stage)
    {
        [ForceUnroll]
        for (uint i = 0; i < LEFT_PACKS; i++)
        {
            let at = left_place(thread, i);
            let block = at.x / 4 / HIGH;
            let slot = stage * HIGH + at.x / 4 % HIGH;
            [ForceUnroll]
            for (uint k = 0; k < 4; k++)
                left_slices[at.y][k][block][slot][at.x % 4] = asfloat(of_left[i][k]);
        }
        [ForceUnroll]
        for (uint i = 0; i < RIGHT_PACKS; i++)
        {
            let at = right_place(thread, i);
            right_slices[at.x][at.y / WIDE][stage * WIDE + at.y % WIDE] = asfloat(of_right[i]);
        }
    }
}

/// What a thread multiplies at one k.
struct Factors
{
    float of_left[TM];
    float4 of_right[TN / 4];

    /// `slot` is the thread's place across and down the group.
    [mutating]
    [ForceInline]
    void load(uint2 slot, uint stage, uint k)
    {
        [ForceUnroll]
        for (uint i = 0; i < TM; i++)
            of_left[i] = left_slices[k / 4][k % 4][i / 4][stage * HIGH + slot.y][i % 4];
        [ForceUnroll]
        for (uint j = 0; j < TN / 4; j++)
            of_right[j] = right_slices[k][j][stage * WIDE + slot.x];
    }
}

typealias Totals = float4[TM * TN / 4];

/// Odd rows are multiplied backwards, so that each product shares a factor with the one before.
[ForceInline]
float4 in_order_of(uint row, float4 values)
{
    return row % 2 == 0 ? values : values.wzyx;
}

[ForceInline]
void accumulate(inout Totals totals, Factors factors)
{
    [ForceUnroll]
    for (uint i = 0; i < TM; i++)
    {
        [ForceUnroll]
        for (uint turn = 0; turn < TN / 4; turn++)
        {
            let j = i % 2 == 0 ? turn : TN / 4 - 1 - turn;
            totals[i * (TN / 4) + j] += factors.of_left[i] * in_order_of(i, factors.of_right[j]);
        }
    }
}

/// Adds the slices before k = `end`, which are aligned and whole.
[ForceInline]
void multiply_whole(inout Totals totals, Problem p, uint end, uint thread, uint2 slot)
{
    Share share;
    share.load_whole(p, thread, 0);
    share.store(thread, 0);
    // The last slice is loaded again, which costs less than a branch around the loads.
    share.load_whole(p, thread, min(BK, end - BK));
    GroupMemoryBarrierWithGroupSync();
    Factors next;
    next.load(slot, 0, 0);
    [loop]
    for (uint depth = 0; depth < end; depth += BK)
    {
        let stage = depth / BK % 2;
        share.store(thread, 1 - stage);
        share.load_whole(p, thread, min(depth + 2 * BK, end - BK));
        [ForceUnroll]
        for (uint k = 0; k < BK; k++)
        {
            if (k == BK - 1)
                GroupMemoryBarrierWithGroupSync();
            let now = next;
            next.load(slot, k == BK - 1 ? 1 - stage : stage, (k + 1) % BK);
            accumulate(totals, now);
        }
    }
}

/// Adds the slices from k = `start` on, whatever their shape.
[ForceInline]
void multiply_rest(inout Totals totals, Problem p, uint start, uint thread, uint2 slot)
{
    for (uint depth = start; depth < p.inner; depth += BK)
    {
        Share share;
        share.load(p, thread, depth);
        GroupMemoryBarrierWithGroupSync();
        share.store(thread, 0);
        GroupMemoryBarrierWithGroupSync();
        [loop]
        for (uint k = 0; k < BK; k++)
        {
            Factors factors;
            factors.load(slot, 0, k);
            accumulate(totals, factors);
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
    let p = Problem(rows, inner, columns, group.z, group.y * BM, group.x * BN);
    let warp = uint2(thread / 32 % (WIDE / ACROSS), thread / 32 / (WIDE / ACROSS));
    // Four neighbours form a square, so that one read of either factor serves two of them.
    let square = thread % 32 / 4;
    let lane = uint2(square % (ACROSS / 2), square / (ACROSS / 2)) * 2
        + uint2(thread % 2, thread / 2 % 2);
    let slot = warp * uint2(ACROSS, 32 / ACROSS) + lane;

    Totals totals = {};
    let whole = inner % 4 == 0 && columns % 4 == 0 ? inner / BK * BK : 0;
    if (whole > 0)
        multiply_whole(totals, p, whole, thread, slot);
    multiply_rest(totals, p, whole, thread, slot);

    [ForceUnroll]
    for (uint i = 0; i < TM; i++)
    {
        let row = p.top + (i / 4 * HIGH + slot.y) * 4 + i % 4;
        let line = (p.matrix * rows + row) * columns;
        [ForceUnroll]
        for (uint j = 0; j < TN / 4; j++)
        {
            let first = line + p.side + (j * WIDE + slot.x) * 4;
            // Scaling also frees the totals from a store's four aligned registers, which would put
            // each in the same register bank as its factor.
            let scaled = in_order_of(i, totals[i * (TN / 4) + j]) * scale;
            write_words(output, first, row < rows ? line + columns : 0, asuint(scaled));
        }
    }
}
