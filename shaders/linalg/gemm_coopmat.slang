// The product of gemm.slang on cooperative matrices: any size, and no vendor's instructions.
//
// A group computes BM x BN elements, and a subgroup one WM x WN patch of them. Slices pass through
// two stages of shared memory, while the next is already on its way to registers. A slice that is
// unaligned or cut short takes a slower way, with zeros past the edges.
//
// Launch ceil(m / BM) * ceil(n / BN) * batch * splits groups.

import attributes;
import gemm;
import "../common/packs";

using namespace linalg;

#ifndef BM
#define BM 64
#endif
#ifndef BN
#define BN 64
#endif
#ifndef BK
#define BK 32
#endif
#ifndef WM
#define WM 32
#endif
#ifndef WN
#define WN 32
#endif
// The most threads that the device's subgroups have. Where they have fewer, spare ones only copy.
#ifndef SUBGROUP
#define SUBGROUP 32
#endif

/// The one size of matrix that Slang has on CUDA.
static const uint SIDE = 16;

#ifdef DTYPE_BF16
typealias Element = BFloat16;
#else
typealias Element = half;
#endif
typealias MatrixA = CoopMat<Element, MemoryScope.Subgroup, SIDE, SIDE, CoopMatMatrixUse.MatrixA>;
typealias MatrixB = CoopMat<Element, MemoryScope.Subgroup, SIDE, SIDE, CoopMatMatrixUse.MatrixB>;
typealias Total =
    CoopMat<float, MemoryScope.Subgroup, SIDE, SIDE, CoopMatMatrixUse.MatrixAccumulator>;

static const uint PATCHES = BM / WM * (BN / WN);
static const uint THREADS = PATCHES * SUBGROUP;

ByteAddressBuffer a;
ByteAddressBuffer b;
RWByteAddressBuffer c;

/// One thread's part in copying an operand's EXTENT x BK slices, which keep the operand's order.
struct Operand<let EXTENT : uint, let ALONG_K : bool>
{
    static const uint WIDTH = (ALONG_K ? BK : EXTENT) / 8;
    /// A row in shared memory, padded by one pack against bank conflicts.
    static const uint PITCH = WIDTH + 1;
    static const uint COPIES = EXTENT * BK / 8 / THREADS;

    Pack packs[COPIES];

    /// Where eight neighbours copy several short rows, those are spaced to lie in different banks.
    static uint first_row(uint thread)
    {
        let row = thread / WIDTH;
        let together = max(8 / WIDTH, 1);
        return WIDTH < 8 ? row / 8 * 8 + row % together * WIDTH + row % 8 / together : row;
    }

    /// A slice that is aligned and whole along k. The operand is `size` x `k`, and the slice starts
    /// at (`start`, `depth`). Past `size` it repeats the edge, for totals that are never written.
    [mutating]
    [ForceInline]
    void fetch_whole(
        ByteAddressBuffer buffer,
        uint matrix, uint size, uint k, uint start, uint depth, uint thread)
    {
        [ForceUnroll]
        for (uint i = 0; i < COPIES; i++)
        {
            let row = first_row(thread) + i * (THREADS / WIDTH);
            let column = thread % WIDTH * 8;
            let first = ALONG_K
                ? (matrix * size + min(start + row, size - 1)) * k + column + depth
                : (matrix * k + row) * size + min(start + column, size - 8) + depth * size;
            packs[i] = load_aligned(buffer, first * 2);
        }
    }

    /// Any slice.
    [mutating]
    [ForceInline]
    void fetch(
        ByteAddressBuffer buffer,
        uint matrix, uint size, uint k, uint start, uint depth, uint thread)
    {
        let shape = ALONG_K ? uint2(size, k) : uint2(k, size);
        let corner = ALONG_K ? uint2(start, depth) : uint2(depth, start);
        [unroll]
        for (uint i = 0; i < COPIES; i++)
        {
            let row = corner.x + first_row(thread) + i * (THREADS / WIDTH);
            let line = (matrix * shape.x + row) * shape.y;
            let end = row < shape.x ? line + shape.y : 0;
            packs[i] = read_half_words(buffer, line + corner.y + thread % WIDTH * 8, end);
        }
    }

    [ForceInline]
    void share(uint base, uint thread)
    {
        let first = base + first_row(thread) * PITCH + thread % WIDTH;
        [ForceUnroll]
        for (uint i = 0; i < COPIES; i++)
            slices[first + i * (THREADS / WIDTH * PITCH)] = packs[i];
    }

    static uint place(uint start, uint depth)
    {
        return ALONG_K ? start * PITCH + depth / 8 : depth * PITCH + start / 8;
    }
}

typealias OperandA = Operand<BM, A_ALONG_K>;
typealias OperandB = Operand<BN, B_ALONG_K>;
typealias Totals = Total[WM / SIDE * (WN / SIDE)];

static const uint A_PACKS = A_ALONG_K ? BM * (BK / 8 + 1) : BK * (BM / 8 + 1);
static const uint B_PACKS = B_ALONG_K ? BN * (BK / 8 + 1) : BK * (BN / 8 + 1);
static const CoopMatMatrixLayout ROWS = CoopMatMatrixLayout.RowMajor;
static const CoopMatMatrixLayout COLUMNS = CoopMatMatrixLayout.ColumnMajor;

static const uint STAGE = A_PACKS + B_PACKS;

/// Slang's own CUDA reads eight rows past a column-major B matrix, and then drops them.
static const uint SPARE = B_ALONG_K ? 8 * OperandB.PITCH : 0;

/// Two stages of slices. Afterwards it holds one matrix of totals for each patch, as f32 bits.
groupshared uint4 slices[2 * STAGE + SPARE];

[ForceInline]
MatrixA load_a(uint stage, uint row, uint depth)
{
    let at = stage + OperandA.place(row, depth);
    if (A_ALONG_K)
        return MatrixA.Load<ROWS, uint4>(slices, at, OperandA.PITCH);
    return MatrixA.Load<COLUMNS, uint4>(slices, at, OperandA.PITCH);
}

[ForceInline]
MatrixB load_b(uint stage, uint column, uint depth)
{
    let at = stage + A_PACKS + OperandB.place(column, depth);
    if (B_ALONG_K)
        return MatrixB.Load<COLUMNS, uint4>(slices, at, OperandB.PITCH);
    return MatrixB.Load<ROWS, uint4>(slices, at, OperandB.PITCH);
}

/// Adds the product of one stage's slices to a patch's totals.
[ForceInline]
void accumulate(inout Totals totals, uint stage, uint patch)
{
    if (patch >= PATCHES)
        return;
    let corner = corner_of(patch);
    [ForceUnroll]
    for (uint depth = 0; depth < BK; depth += SIDE)
    {
        MatrixB of_b[WN / SIDE];
        [ForceUnroll]
        for (uint j = 0; j < WN / SIDE; j++)
            of_b[j] = load_b(stage, corner.y + j * SIDE, depth);
        [ForceUnroll]
        for (uint i = 0; i < WM / SIDE; i++)
        {
            let of_a = load_a(stage, corner.x + i * SIDE, depth);
            [ForceUnroll]
            for (uint j = 0; j < WN / SIDE; j++)
            {
                let index = i * (WN / SIDE) + j;
                totals[index] = coopMatMulAdd<float, false>(of_a, of_b[j], totals[index]);
            }
        }
    }
}

/// Adds the tile's first `count` slices, which are aligned and whole.
[ForceInline]
void multiply_whole(inout Totals totals, Tile tile, uint3 mnk, uint count, uint thread, uint patch)
{
    OperandA of_a;
    OperandB of_b;
    let last = (tile.first_slice + count - 1) * BK;
    var depth = tile.first_slice * BK;
    of_a.fetch_whole(a, tile.matrix, mnk.x, mnk.z, tile.top, depth, thread);
    of_b.fetch_whole(b, tile.matrix, mnk.y, mnk.z, tile.side, depth, thread);
    uint stage = 0;
    [loop]
    for (uint slice = 0; slice < count; slice++)
    {
        of_a.share(stage, thread);
        of_b.share(stage + A_PACKS, thread);
        // The last slice is fetched again, which costs less than a branch around the loads.
        depth = min(depth + BK, last);
        of_a.fetch_whole(a, tile.matrix, mnk.x, mnk.z, tile.top, depth, thread);
        of_b.fetch_whole(b, tile.matrix, mnk.y, mnk.z, tile.side, depth, thread);
        // Slower subgroups may still be reading the other stage, so one barrier is enough.
        GroupMemoryBarrierWithGroupSync();
        accumulate(totals, stage, patch);
        stage = STAGE - stage;
    }
    GroupMemoryBarrierWithGroupSync();
}

/// Adds the tile's slices from `first` on, whatever their shape.
[ForceInline]
void multiply_rest(inout Totals totals, Tile tile, uint3 mnk, uint first, uint thread, uint patch)
{
    for (uint slice = first; slice < tile.slices; slice++)
    {
        OperandA of_a;
        OperandB of_b;
        let depth = (tile.first_slice + slice) * BK;
        of_a.fetch(a, tile.matrix, mnk.x, mnk.z, tile.top, depth, thread);
        of_b.fetch(b, tile.matrix, mnk.y, mnk.z, tile.side, depth, thread);
        of_a.share(0, thread);
        of_b.share(A_PACKS, thread);
        GroupMemoryBarrierWithGroupSync();
        accumulate(totals, 0, patch);
        GroupMemoryBarrierWithGroupSync();
    }
}

uint2 corner_of(uint patch)
{
    return uint2(patch / (BN / WN) * WM, patch % (BN / WN) * WN);
}

/// Writes every patch's staged matrix, which lies at `offset` in the patch, eight columns a thread.
void write_staged(Tile tile, uint m, uint n, uint2 offset, uint thread)
{
    let eighths = SIDE * SIDE / 8;
    let at = uint2(tile.top, tile.side) + corner_of(thread / eighths) + offset
        + uint2(thread % eighths * 8 / SIDE, thread * 8 % SIDE);
    if (thread >= PATCHES * eighths || at.x >= m)
        return;
    let line = (tile.part * m + at.x) * n;
    let low = asfloat(slices[2 * thread]);
    write_eight(c, line + at.y, line + n, low, asfloat(slices[2 * thread + 1]));
}

[kernel_name("gemm")]
[domain("linalg")]
[variant("coopmat")]
[dtype("f16")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void gemm_coopmat(
    uint3 group: SV_GroupID,
    uint thread: SV_GroupIndex,
    uniform uint m,
    uniform uint n,
    uniform uint k,
    uniform uint splits)
{
    let tile = Tile(group.x, uint3(BM, BN, BK), uint3(m, n, k), splits);
    let patch = thread / WaveGetLaneCount();
    Totals totals;
    [ForceUnroll]
    for (uint i = 0; i < WM / SIDE * (WN / SIDE); i++)
        totals[i] = Total(0.0);

    let is_aligned = (A_ALONG_K ? k : m) % 8 == 0 && (B_ALONG_K ? k : n) % 8 == 0;
    let whole = is_aligned ? min(tile.slices, k / BK - tile.first_slice) : 0;
    if (whole > 0)
        multiply_whole(totals, tile, uint3(m, n, k), whole, thread, patch);
    multiply_rest(totals, tile, uint3(m, n, k), whole, thread, patch);

    [ForceUnroll]
    for (uint i = 0; i < WM / SIDE * (WN / SIDE); i++)
    {
        if (patch < PATCHES)
            totals[i].Store<ROWS, uint4>(slices, patch * (SIDE * SIDE / 4), SIDE / 4);
        GroupMemoryBarrierWithGroupSync();
        write_staged(tile, m, n, uint2(i / (WN / SIDE), i % (WN / SIDE)) * SIDE, thread);
        GroupMemoryBarrierWithGroupSync();
    }
}
