// The product of gemm.slang on cooperative matrices: any size, and no vendor's instructions.
//
// A group computes BM x BN elements, and a subgroup one WM x WN patch of them. A slice passes
// through shared memory, while the next is already on its way to registers. A slice that is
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
// The most threads that the device's subgroups have. Where they have fewer, spare ones repeat work.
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

/// A patch in matrices, and a slice in steps.
static const uint DOWN = WM / SIDE, ACROSS = WN / SIDE, STEPS = BK / SIDE;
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
            let column = thread % WIDTH;
            let first = ALONG_K
                ? (matrix * size + min(start + row, size - 1)) * (k / 8) + column
                : (matrix * k + row) * (size / 8) + min(start / 8 + column, size / 8 - 1);
            let onward = ALONG_K ? depth / 8 : depth * (size / 8);
            packs[i] = load_aligned(buffer, first * 16 + onward * 16);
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
typealias Totals = Total[DOWN * ACROSS];

static const uint A_PACKS = A_ALONG_K ? BM * (BK / 8 + 1) : BK * (BM / 8 + 1);
static const uint B_PACKS = B_ALONG_K ? BN * (BK / 8 + 1) : BK * (BN / 8 + 1);
static const CoopMatMatrixLayout ROWS = CoopMatMatrixLayout.RowMajor;
static const CoopMatMatrixLayout COLUMNS = CoopMatMatrixLayout.ColumnMajor;

/// The CUDA that slangpy compiles reads eight rows past a column-major B matrix, and drops them.
static const uint SPARE = B_ALONG_K ? 8 * OperandB.PITCH : 0;
/// On their way out, a row of a patch's totals takes this many packs, two of them padding.
static const uint OUT_PITCH = WN / 4 + 2;
static const uint IN_PACKS = A_PACKS + B_PACKS + SPARE, OUT_PACKS = PATCHES * SIDE * OUT_PITCH;

/// A slice of each operand. Afterwards it holds a row of each patch's matrices, as f32 bits.
groupshared uint4 slices[IN_PACKS > OUT_PACKS ? IN_PACKS : OUT_PACKS];

/// A thread's part of both slices.
struct Operands
{
    OperandA of_a;
    OperandB of_b;

    [mutating]
    [ForceInline]
    void fetch_whole(Tile tile, uint3 mnk, uint depth, uint thread)
    {
        of_a.fetch_whole(a, tile.matrix, mnk.x, mnk.z, tile.top, depth, thread);
        of_b.fetch_whole(b, tile.matrix, mnk.y, mnk.z, tile.side, depth, thread);
    }

    [ForceInline]
    void share(uint thread)
    {
        of_a.share(0, thread);
        of_b.share(A_PACKS, thread);
    }
}

[ForceInline]
MatrixA load_a(uint row, uint depth)
{
    let at = OperandA.place(row, depth);
    if (A_ALONG_K)
        return MatrixA.Load<ROWS, uint4>(slices, at, OperandA.PITCH);
    return MatrixA.Load<COLUMNS, uint4>(slices, at, OperandA.PITCH);
}

[ForceInline]
MatrixB load_b(uint column, uint depth)
{
    let at = A_PACKS + OperandB.place(column, depth);
    if (B_ALONG_K)
        return MatrixB.Load<COLUMNS, uint4>(slices, at, OperandB.PITCH);
    return MatrixB.Load<ROWS, uint4>(slices, at, OperandB.PITCH);
}

/// What a patch multiplies in one step, which is SIDE deep.
struct Factors
{
    MatrixA of_a[DOWN];
    MatrixB of_b[ACROSS];

    [mutating]
    [ForceInline]
    void load(uint2 corner, uint depth)
    {
        [ForceUnroll]
        for (uint j = 0; j < ACROSS; j++)
            of_b[j] = load_b(corner.y + j * SIDE, depth);
        [ForceUnroll]
        for (uint i = 0; i < DOWN; i++)
            of_a[i] = load_a(corner.x + i * SIDE, depth);
    }

    /// Adds the product to the upper half of the totals (0) or to the lower (1).
    [ForceInline]
    void add_half(inout Totals totals, uint which)
    {
        [ForceUnroll]
        for (uint i = 0; i < DOWN; i++)
        {
            if (2 * i / DOWN != which)
                continue;
            [ForceUnroll]
            for (uint turn = 0; turn < ACROSS; turn++)
            {
                let j = i % 2 == 0 ? turn : ACROSS - 1 - turn;
                let index = i * ACROSS + j;
                totals[index] = coopMatMulAdd<float, false>(of_a[i], of_b[j], totals[index]);
            }
        }
    }

    [ForceInline]
    void add(inout Totals totals)
    {
        add_half(totals, 0);
        add_half(totals, 1);
    }
}

/// Adds the tile's first `count` slices, which are aligned and whole. Factors are loaded a step
/// ahead, so a slice is replaced while its last two steps are multiplied.
[ForceInline]
void multiply_whole(inout Totals totals, Tile tile, uint3 mnk, uint count, uint thread, uint patch)
{
    let corner = corner_of(patch % PATCHES);
    let last = (tile.first_slice + count - 1) * BK;
    var depth = tile.first_slice * BK;
    Operands operands;
    operands.fetch_whole(tile, mnk, depth, thread);
    operands.share(thread);
    // The last slice is fetched again, which costs less than a branch around the loads.
    depth = min(depth + BK, last);
    operands.fetch_whole(tile, mnk, depth, thread);
    GroupMemoryBarrierWithGroupSync();
    Factors next;
    next.load(corner, 0);
    [loop]
    for (uint slice = 0; slice < count; slice++)
    {
        [ForceUnroll]
        for (uint step = 1; step <= STEPS; step++)
        {
            let now = next;
            next.load(corner, step % STEPS * SIDE);
            now.add_half(totals, 0);
            if (step == STEPS - 1)
            {
                GroupMemoryBarrierWithGroupSync();
                operands.share(thread);
                depth = min(depth + BK, last);
                operands.fetch_whole(tile, mnk, depth, thread);
            }
            now.add_half(totals, 1);
            if (step == STEPS - 1)
                GroupMemoryBarrierWithGroupSync();
        }
    }
    GroupMemoryBarrierWithGroupSync();
}

/// Adds the tile's slices from `first` on, whatever their shape.
[ForceInline]
void multiply_rest(inout Totals totals, Tile tile, uint3 mnk, uint first, uint thread, uint patch)
{
    for (uint slice = first; slice < tile.slices; slice++)
    {
        Operands operands;
        let depth = (tile.first_slice + slice) * BK;
        operands.of_a.fetch(a, tile.matrix, mnk.x, mnk.z, tile.top, depth, thread);
        operands.of_b.fetch(b, tile.matrix, mnk.y, mnk.z, tile.side, depth, thread);
        operands.share(thread);
        GroupMemoryBarrierWithGroupSync();
        [loop]
        for (uint step = 0; step < STEPS; step++)
        {
            Factors factors;
            factors.load(corner_of(patch % PATCHES), step * SIDE);
            factors.add(totals);
        }
        GroupMemoryBarrierWithGroupSync();
    }
}

uint2 corner_of(uint patch)
{
    return uint2(patch / (BN / WN) * WM, patch % (BN / WN) * WN);
}

/// Writes every patch's staged rows, which start at its row `top`, eight columns at a time.
void write_staged(Tile tile, uint m, uint n, uint top, uint thread)
{
    [unroll]
    for (uint turn = 0; turn < (SIDE * WN / 8 + SUBGROUP - 1) / SUBGROUP; turn++)
    {
        let piece = thread + turn * THREADS;
        let row = piece / (WN / 8);
        let column = piece % (WN / 8) * 8;
        let at = uint2(tile.top + top + row % SIDE, tile.side + column) + corner_of(row / SIDE);
        let from = row * OUT_PITCH + column / 4;
        let line = (tile.part * m + at.x) * n;
        if (row < PATCHES * SIDE && at.x < m)
            write_eight(c, line + at.y, line + n, asfloat(slices[from]), asfloat(slices[from + 1]));
    }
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
    for (uint i = 0; i < DOWN * ACROSS; i++)
        totals[i] = Total(0.0);

    let is_aligned = (A_ALONG_K ? k : m) % 8 == 0 && (B_ALONG_K ? k : n) % 8 == 0;
    let whole = is_aligned && STEPS > 1 ? min(tile.slices, k / BK - tile.first_slice) : 0;
    if (whole > 0)
        multiply_whole(totals, tile, uint3(m, n, k), whole, thread, patch);
    multiply_rest(totals, tile, uint3(m, n, k), whole, thread, patch);

    [ForceUnroll]
    for (uint i = 0; i < DOWN; i++)
    {
        [ForceUnroll]
        for (uint j = 0; j < ACROSS; j++)
        {
            let at = patch * SIDE * OUT_PITCH + j * SIDE / 4;
            if (patch < PATCHES)
                totals[i * ACROSS + j].Store<ROWS, uint4>(slices, at, OUT_PITCH);
        }
        GroupMemoryBarrierWithGroupSync();
        write_staged(tile, m, n, i * SIDE, thread);
        GroupMemoryBarrierWithGroupSync();
    }
}
