// The product of gemm.slang on `mma.sync`, for Ampere and later.
//
// A group computes BM x BN elements and a warp WM x WN of them. BK-deep slices of a and b pass
// through a ring of STAGES swizzled buffers, and `ldmatrix` takes them out 16 deep at a time.
//
// Launch (m / BM) * (n / BN) * batch * splits groups.

import attributes;
import gemm;
import "../common/ptx";

#ifndef BM
#define BM 128
#endif
#ifndef BN
#define BN 128
#endif
#ifndef BK
#define BK 32
#endif
#ifndef WM
#define WM 64
#endif
#ifndef WN
#define WN 64
#endif
#ifndef STAGES
#define STAGES 4
#endif
// 1: slices are copied by `cp.async`. 0: through registers.
#ifndef ASYNC
#define ASYNC 1
#endif
// 1: the next step's fragments are loaded before this step's are multiplied.
#ifndef PREFETCH
#define PREFETCH 1
#endif
// Bytes of c in one store: 4, 8 or 16.
#ifndef STORE_BYTES
#define STORE_BYTES 16
#endif

static const uint THREADS = BM / WM * (BN / WN) * 32;
static const uint STEPS = BK / 16;
static const uint A_BYTES = BM * BK * 2;
static const uint STAGE_BYTES = (BM + BN) * BK * 2;
/// A warp's 16 rows of c on their way out, each padded against bank conflicts.
static const uint OUT_PITCH = (WN + 8) * OUT_BYTES;
static const uint RING_BYTES = STAGES * STAGE_BYTES;
static const uint STAGING_BYTES = THREADS / 32 * 16 * OUT_PITCH;

ByteAddressBuffer a;
ByteAddressBuffer b;
RWByteAddressBuffer c;

/// One thread's view of an operand, whose slices are EXTENT x BK. Shared memory keeps the operand's
/// own order, in rows of 16-byte chunks, permuted so that any eight rows cover all the banks.
struct Operand<let EXTENT : uint, let ALONG_K : bool>
{
    static const uint CHUNKS = (ALONG_K ? BK : EXTENT) / 8;
    static const uint COPIES = EXTENT * BK / 8 / THREADS;

    /// The address of this thread's next chunk, and the bytes between the buffer's rows.
    uint64_t source;
    uint pitch;
    uint thread;
    /// Where this lane's row of the warp's first fragment lies in a stage.
    uint fragment;

    static uint place(uint row, uint chunk)
    {
        let twist = CHUNKS < 8 ? row * CHUNKS / 8 % CHUNKS : row % 8;
        return (row * CHUNKS + (chunk ^ twist)) * 16;
    }

    /// The operand is `size` x `k`, and the tile starts at `start`. The warp's part starts at
    /// `warp_start`, and `half` says which 8 x 8 quarter of a fragment this lane points to.
    __init(
        ByteAddressBuffer buffer,
        Tile tile, uint size, uint k, uint start, uint thread, uint warp_start, uint2 half)
    {
        let depth = tile.first_slice * BK;
        pitch = warp_uniform((ALONG_K ? k : size) * 2);
        let offset = tile.matrix * size * k * 2 + thread % CHUNKS * 16
            + ((ALONG_K ? start : depth) + thread / CHUNKS) * pitch + (ALONG_K ? depth : start) * 2;
        source = address_of(buffer) + offset;
        this.thread = thread;
        fragment = ALONG_K ? place(warp_start + half.x * 8 + thread % 8, half.y)
                           : place(half.y * 8 + thread % 8, warp_start / 8 + half.x);
    }

    /// Starts the next slice's copy. The last is copied again, which costs less than a branch.
    [mutating]
    [ForceInline]
    void copy(Shared stage, bool is_last)
    {
        let rows = THREADS / CHUNKS;
        [ForceUnroll]
        for (uint i = 0; i < COPIES; i++)
        {
            let to = stage + place(thread / CHUNKS + i * rows % 8, thread % CHUNKS)
                + i * rows / 8 * 8 * CHUNKS * 16;
            let from = source + uint64_t(pitch) * (i * rows);
            if (ASYNC != 0)
                copy_16_bytes(to, from);
            else
                store_shared(to, load_global<uint4>(from));
        }
        source += is_last ? 0 : ALONG_K ? BK * 2 : BK * pitch;
    }

    /// The warp's 16 x 16 fragment number `index`, at this step.
    [ForceInline]
    uint4 load(Shared stage, uint index, uint step)
    {
        uint4 matrices;
        if (ALONG_K)
            load_matrices(matrices, stage + (fragment ^ step * 32) + index * 16 * CHUNKS * 16);
        else
            load_matrices_transposed(
                matrices, stage + (fragment ^ index * 32) + step * 16 * CHUNKS * 16);
        return matrices;
    }
}

struct Fragments
{
    uint4 of_a[WM / 16];
    uint4 of_b[WN / 16];
}

struct Operands
{
    Operand<BM, A_ALONG_K> of_a;
    Operand<BN, B_ALONG_K> of_b;

    [mutating]
    [ForceInline]
    void copy(Shared stage, bool is_last)
    {
        of_a.copy(stage, is_last);
        of_b.copy(stage + A_BYTES, is_last);
    }

    [ForceInline]
    Fragments load(Shared stage, uint step)
    {
        Fragments fragments;
        [ForceUnroll]
        for (uint i = 0; i < WM / 16; i++)
            fragments.of_a[i] = of_a.load(stage, i, step);
        [ForceUnroll]
        for (uint j = 0; j < WN / 16; j++)
            fragments.of_b[j] = of_b.load(stage + A_BYTES, j, step);
        return fragments;
    }
}

typealias Totals = float4[WM / 16 * (WN / 8)];

[ForceInline]
void accumulate(inout Totals totals, Fragments fragments)
{
    [ForceUnroll]
    for (uint j = 0; j < WN / 8; j++)
    {
        [ForceUnroll]
        for (uint turn = 0; turn < WM / 16; turn++)
        {
            // Back and forth, so that each product shares an operand with the one before.
            let i = j % 2 == 0 ? turn : WM / 16 - 1 - turn;
            let pair = fragments.of_b[j / 2];
            mma(totals[i * (WN / 8) + j], fragments.of_a[i], j % 2 == 0 ? pair.xy : pair.zw);
        }
    }
}

/// The barrier comes before a slice's last step, so that the next slice's first fragments load
/// under that step's products. The first step refills the stage that it last freed.
[ForceInline]
void multiply(Operands given, Shared ring, uint slices, inout Totals totals)
{
    var operands = given;
    [ForceUnroll]
    for (uint stage = 0; stage < STAGES - 1; stage++)
    {
        operands.copy(ring + stage * STAGE_BYTES, stage + 1 >= slices);
        commit_copies();
    }
    wait_for_copies(STAGES - 2);
    GroupMemoryBarrierWithGroupSync();

    var reading = ring;
    var filling = ring + RING_BYTES - STAGE_BYTES;
    Fragments next = {};
    if (PREFETCH != 0)
        next = operands.load(reading, 0);
    [loop]
    for (uint slice = 0; slice < slices; slice++)
    {
        [ForceUnroll]
        for (uint step = 0; step < STEPS; step++)
        {
            let now = PREFETCH != 0 ? next : operands.load(reading, step);
            if (step == STEPS - 1)
            {
                commit_copies();
                wait_for_copies(STAGES - 2);
                GroupMemoryBarrierWithGroupSync();
                filling = reading;
                reading = reading + STAGE_BYTES == ring + RING_BYTES ? ring : reading + STAGE_BYTES;
            }
            if (PREFETCH != 0)
                next = operands.load(reading, (step + 1) % STEPS);
            if (step == 0)
                operands.copy(filling, slice + STAGES >= slices);
            accumulate(totals, now);
        }
    }
    wait_for_copies(0);
}

[ForceInline]
void stage_pair(Shared to, float2 values)
{
    if (OUT_BYTES == 4)
        store_shared(to, values);
    else
        store_shared(to, round_pair(values, OUT_IS_BF16));
}

/// A lane holds pairs of columns; through shared memory the warp turns them into whole rows.
[ForceInline]
void write_out(Totals totals, Shared staging, uint lane, uint first, uint n)
{
    typealias Piece = vector<uint, STORE_BYTES / 4>;
    let pieces = WN * OUT_BYTES / STORE_BYTES;
    [ForceUnroll]
    for (uint i = 0; i < WM / 16; i++)
    {
        [ForceUnroll]
        for (uint j = 0; j < WN / 8; j++)
        {
            let to = staging + lane / 4 * OUT_PITCH + (j * 8 + lane % 4 * 2) * OUT_BYTES;
            stage_pair(to, totals[i * (WN / 8) + j].xy);
            stage_pair(to + 8 * OUT_PITCH, totals[i * (WN / 8) + j].zw);
        }
        sync_warp();
        [ForceUnroll]
        for (uint turn = 0; turn < pieces / 2; turn++)
        {
            let row = (turn * 32 + lane) / pieces;
            let along = (turn * 32 + lane) % pieces * STORE_BYTES;
            let piece = load_shared<Piece>(staging + row * OUT_PITCH + along);
            store_global(c, (first + (i * 16 + row) * n) * OUT_BYTES + along, piece);
        }
        sync_warp();
    }
}

[kernel_name("gemm")]
[domain("linalg")]
[variant("mma")]
[dtype("f16")]
[status("stable")]
[requires("nvrtc, sm_80")]
[dynamic_shared_bytes(RING_BYTES > STAGING_BYTES ? RING_BYTES : STAGING_BYTES)]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void gemm_mma(
    uint3 group: SV_GroupID,
    uint3 local: SV_GroupThreadID,
    uniform uint m,
    uniform uint n,
    uniform uint k,
    uniform uint splits)
{
    let ring = dynamic_shared();
    let tile = Tile(group.x, uint3(BM, BN, BK), uint3(m, n, k), splits);
    let thread = local.x;
    let warp = thread / 32;
    let lane = thread % 32;
    let corner = uint2(warp / (BN / WN) * WM, warp % (BN / WN) * WN);

    // `mma` wants a's quarters down and then along k, and b's the other way round.
    let half = uint2(lane / 8 % 2, lane / 16);
    let operands = Operands(
        Operand<BM, A_ALONG_K>(a, tile, m, k, tile.top, thread, corner.x, half),
        Operand<BN, B_ALONG_K>(b, tile, n, k, tile.side, thread, corner.y, half.yx));
    Totals totals = {};
    multiply(operands, ring, tile.slices, totals);

    GroupMemoryBarrierWithGroupSync();
    let first = (tile.part * m + tile.top + corner.x) * n + tile.side + corner.y;
    write_out(totals, ring + warp * 16 * OUT_PITCH, lane, first, n);
}
