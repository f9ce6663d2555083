// The product of gemm.slang on cooperative matrices: any size, and no vendor's instructions.
//
// A group computes BM x BN elements, and a subgroup one WM x WN patch of them. Slices pass through
// shared memory, with zeros past the edges, while the next is already on its way to registers.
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

    /// The operand is `size` x `k`, and the slice starts at (`start`, `depth`).
    [mutating]
    [ForceInline]
    void fetch(
        ByteAddressBuffer buffer,
        uint matrix, uint size, uint k, uint start, uint depth, uint thread)
    {
        let shape = ALONG_K ? uint2(size, k) : uint2(k, size);
        let corner = ALONG_K ? uint2(start, depth) : uint2(depth, start);
        let row = corner.x + thread / WIDTH;
        let line = (matrix * shape.x + row) * shape.y;
        let first = line + corner.y + thread % WIDTH * 8;
        let rows = THREADS / WIDTH;
        if (start + EXTENT <= size && depth + BK <= k && shape.y % 8 == 0)
        {
            [ForceUnroll]
            for (uint i = 0; i < COPIES; i++)
                packs[i] = load_aligned(buffer, (first + i * rows * shape.y) * 2);
            return;
        }
        [ForceUnroll]
        for (uint i = 0; i < COPIES; i++)
        {
            let end = row + i * rows < shape.x ? line + (i * rows + 1) * shape.y : 0;
            packs[i] = read_half_words(buffer, first + i * rows * shape.y, end);
        }
    }

    [ForceInline]
    void share(uint base, uint thread)
    {
        [ForceUnroll]
        for (uint i = 0; i < COPIES; i++)
        {
            let at = i * THREADS + thread;
            slices[base + at / WIDTH * PITCH + at % WIDTH] = packs[i];
        }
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

groupshared uint4 slices[A_PACKS + B_PACKS];
/// One matrix of totals for each patch, on its way out, as f32 bits.
groupshared uint4 staging[PATCHES * SIDE * SIDE / 4];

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

[ForceInline]
void accumulate(inout Totals totals, uint2 corner)
{
    [ForceUnroll]
    for (uint depth = 0; depth < BK; depth += SIDE)
    {
        MatrixB of_b[WN / SIDE];
        [ForceUnroll]
        for (uint j = 0; j < WN / SIDE; j++)
            of_b[j] = load_b(corner.y + j * SIDE, depth);
        [ForceUnroll]
        for (uint i = 0; i < WM / SIDE; i++)
        {
            let of_a = load_a(corner.x + i * SIDE, depth);
            [ForceUnroll]
            for (uint j = 0; j < WN / SIDE; j++)
            {
                let index = i * (WN / SIDE) + j;
                totals[index] = coopMatMulAdd<float, false>(of_a, of_b[j], totals[index]);
            }
        }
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
    let low = asfloat(staging[2 * thread]);
    write_eight(c, line + at.y, line + n, low, asfloat(staging[2 * thread + 1]));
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

    OperandA of_a;
    OperandB of_b;
    of_a.fetch(a, tile.matrix, m, k, tile.top, tile.first_slice * BK, thread);
    of_b.fetch(b, tile.matrix, n, k, tile.side, tile.first_slice * BK, thread);
    for (uint slice = 1; slice <= tile.slices; slice++)
    {
        of_a.share(0, thread);
        of_b.share(A_PACKS, thread);
        GroupMemoryBarrierWithGroupSync();
        if (slice < tile.slices)
        {
            of_a.fetch(a, tile.matrix, m, k, tile.top, (tile.first_slice + slice) * BK, thread);
            of_b.fetch(b, tile.matrix, n, k, tile.side, (tile.first_slice + slice) * BK, thread);
        }
        if (patch < PATCHES)
            accumulate(totals, corner_of(patch));
        GroupMemoryBarrierWithGroupSync();
    }

    [ForceUnroll]
    for (uint i = 0; i < WM / SIDE * (WN / SIDE); i++)
    {
        if (patch < PATCHES)
            totals[i].Store<ROWS, uint4>(staging, patch * (SIDE * SIDE / 4), SIDE / 4);
        GroupMemoryBarrierWithGroupSync();
        write_staged(tile, m, n, uint2(i / (WN / SIDE), i % (WN / SIDE)) * SIDE, thread);
        GroupMemoryBarrierWithGroupSync();
    }
}
