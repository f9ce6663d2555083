// The product of gemm.slang on Hopper's `wgmma`.
//
// Groups stay, and take 128 x BN tiles in turn. One thread feeds a ring of STAGES slices, 64 deep,
// with the tensor copy engine; two warpgroups multiply 64 rows each. A cluster's groups take tiles
// that lie above each other, and each fetches its part of b for all. A 16-bit tile of c waits in
// registers, and leaves under the next tile's products.
//
// Launch a multiple of CLUSTER groups, at most one for each multiprocessor to be fastest. `maps` is
// scratch space of 384 bytes for each group.

import attributes;
import gemm;
import "../common/grid";
import "../common/ptx";

#ifndef BN
#define BN 256
#endif
#ifndef STAGES
#define STAGES 4
#endif
#ifndef CLUSTER
#define CLUSTER 2
#endif

static const uint BM = 128, BK = 64;
static const uint MULTIPLYING_WARPS = 8;
/// The copy engine moves operands as boxes of 64 x 64, and c as boxes of 16 rows of 128 bytes.
static const uint BOX_BYTES = 64 * 64 * 2, OUT_BOX_BYTES = 16 * 128;
static const uint OUT_BOX_COLUMNS = 128 / OUT_BYTES, OUT_BOXES = BN / OUT_BOX_COLUMNS;
static const uint A_BYTES = BM * BK * 2, STAGE_BYTES = (BM + BN) * BK * 2;
/// Shared memory holds the ring, two boxes of c for each warp, and the ring's barriers.
static const uint STAGING = STAGES * STAGE_BYTES;
static const uint BARRIERS = STAGING + MULTIPLYING_WARPS * 2 * OUT_BOX_BYTES;

ByteAddressBuffer a;
ByteAddressBuffer b;
RWByteAddressBuffer c;
RWByteAddressBuffer maps;

struct Work
{
    uint3 mnk;
    uint splits;
    /// The cluster's tiles: the first, the step to the next, and the end of all.
    uint first, stride, end;
    /// This group's number in its cluster.
    uint rank;
    /// The maps of a, b and c, 128 bytes apart.
    uint64_t maps;

    Tile tile(uint index)
    {
        var tile = Tile(index, uint3(BM * CLUSTER, BN, BK), mnk, splits);
        tile.top += rank * BM;
        return tile;
    }
}

/// A position in the ring. Each stage has a barrier for "filled" and one for "emptied".
struct Cursor
{
    Shared memory;
    uint stage = 0;
    uint parity = 0;

    Shared slice() { return memory + stage * STAGE_BYTES; }
    Shared filled() { return memory + BARRIERS + stage * 16; }
    Shared emptied() { return filled() + 8; }

    [mutating]
    void advance()
    {
        parity ^= stage == STAGES - 1 ? 1 : 0;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }
}

uint3 box_corner(bool along_k, uint start, uint depth, uint matrix)
{
    return along_k ? uint3(depth, start, matrix) : uint3(start, depth, matrix);
}

[ForceInline]
void feed(Work work, Shared memory)
{
    var cursor = Cursor(memory);
    for (uint index = work.first; index < work.end; index += work.stride)
    {
        let tile = work.tile(index);
        // Every other tile runs backwards along k, and so starts with what the cache still holds.
        let backwards = index / work.stride % 2 != 0;
        for (uint slice = 0; slice < tile.slices; slice++)
        {
            let depth = (tile.first_slice + (backwards ? tile.slices - 1 - slice : slice)) * BK;
            barrier_wait(cursor.emptied(), cursor.parity ^ 1);
            barrier_expect(cursor.filled(), STAGE_BYTES);
            [ForceUnroll]
            for (uint box = 0; box < BM / 64; box++)
            {
                let corner = box_corner(A_ALONG_K, tile.top + box * 64, depth, tile.matrix);
                load_box(cursor.slice() + box * BOX_BYTES, work.maps, corner, cursor.filled());
            }
            [ForceUnroll]
            for (uint i = 0; i < BN / 64 / CLUSTER; i++)
            {
                let box = work.rank * (BN / 64 / CLUSTER) + i;
                let corner = box_corner(B_ALONG_K, tile.side + box * 64, depth, tile.matrix);
                let to = cursor.slice() + A_BYTES + box * BOX_BYTES;
                if (CLUSTER == 1)
                    load_box(to, work.maps + 128, corner, cursor.filled());
                else
                    broadcast_box(to, work.maps + 128, corner, cursor.filled(), (1 << CLUSTER) - 1);
            }
            cursor.advance();
        }
    }
}

/// `wgmma`'s descriptor for one step of the boxes at `boxes`. Its fields, in units of 16 bytes:
/// the start, the distance between boxes, that between runs of eight rows; then 128-byte swizzling.
[ForceInline]
uint64_t describe(Shared boxes, bool along_k, uint step)
{
    let start = (boxes & 0x3ffff) / 16 + step * (along_k ? 32 : 16 * 128) / 16;
    let low = start + ((along_k ? 1 : BOX_BYTES / 16) << 16);
    return uint64_t(8 * 128 / 16 | 1 << 30) << 32 | low;
}

/// A warp's 16 rows of a finished tile.
struct Rows
{
    /// Each holds two columns of 16 bits or one of 32, in the order of `wgmma`'s totals.
    uint words[BN * OUT_BYTES / 8];
    uint3 corner;
    /// How many boxes have left.
    uint sent;

    [mutating]
    [ForceInline]
    void take(inout float totals[BN / 2], uint3 where)
    {
        [ForceUnroll]
        for (uint i = 0; i < BN / 2; i++)
            pin(totals[i]);
        [ForceUnroll]
        for (uint i = 0; i < BN * OUT_BYTES / 8; i++)
        {
            let first = i * 4 / OUT_BYTES;
            if (OUT_BYTES == 4)
                words[i] = asuint(totals[first]);
            else
                words[i] = round_pair(float2(totals[first], totals[first | 1]), OUT_IS_BF16);
        }
        corner = where;
        sent = 0;
    }

    [ForceInline]
    void stage(uint box, Shared to, uint lane)
    {
        [ForceUnroll]
        for (uint j = 0; j < 4; j++)
        {
            let i = box * 16 + j * 4;
            let four = uint4(words[i], words[i + 1], words[i + 2], words[i + 3]);
            if (OUT_BYTES == 2)
            {
                store_matrices(to + lane % 16 * 128 + ((2 * j + lane / 16) ^ lane % 8) * 16, four);
                continue;
            }
            let at = to + lane / 4 * 128 + ((2 * j + lane % 4 / 2) ^ lane / 4) * 16 + lane % 2 * 8;
            store_shared(at, four.xy);
            store_shared(at + 8 * 128, four.zw);
        }
    }

    /// Sends the boxes that are left before box `end`.
    [mutating]
    [ForceInline]
    void send(uint end, uint64_t map, Shared staging, uint lane)
    {
        [ForceUnroll]
        for (uint box = 0; box < OUT_BOXES; box++)
        {
            if (box != sent || box >= end)
                continue;
            let from = staging + box % 2 * OUT_BOX_BYTES;
            wait_for_boxes(1);
            sync_warp();
            stage(box, from, lane);
            publish_shared();
            sync_warp();
            if (lane == 0)
                store_box(map, corner + uint3(box * OUT_BOX_COLUMNS, 0, 0), from);
            sent++;
        }
    }
}

[ForceInline]
void multiply(Work work, Shared memory, uint warp, uint lane)
{
    let staging = memory + STAGING + warp * 2 * OUT_BOX_BYTES;
    let map = work.maps + 256;
    var cursor = Cursor(memory);
    float totals[BN / 2] = {};
    Rows rows = { {}, uint3(0), OUT_BOXES };
    for (uint index = work.first; index < work.end; index += work.stride)
    {
        let tile = work.tile(index);
        Shared previous = 0;
        for (uint slice = 0; slice < tile.slices; slice++)
        {
            barrier_wait(cursor.filled(), cursor.parity);
            wgmma_begin();
            [ForceUnroll]
            for (uint step = 0; step < BK / 16; step++)
            {
                let of_a = describe(cursor.slice() + warp / 4 * BOX_BYTES, A_ALONG_K, step);
                let of_b = describe(cursor.slice() + A_BYTES, B_ALONG_K, step);
                wgmma(totals, of_a, of_b, slice > 0 || step > 0, !A_ALONG_K, !B_ALONG_K);
            }
            wgmma_commit();
            wgmma_wait(1);
            if (slice > 0 && lane < CLUSTER)
                barrier_arrive(previous, lane);
            previous = cursor.emptied();
            cursor.advance();
            if (OUT_BYTES == 2 && rows.sent < OUT_BOXES)
                rows.send(slice + 1 == tile.slices ? OUT_BOXES : slice + 1, map, staging, lane);
        }
        wgmma_wait(0);
        if (lane < CLUSTER)
            barrier_arrive(previous, lane);
        rows.take(totals, uint3(tile.side, tile.top + warp * 16, tile.part));
        if (OUT_BYTES == 4 || index + work.stride >= work.end)
            rows.send(OUT_BOXES, map, staging, lane);
    }
    wait_for_boxes(0);
}

/// Three warps make a map each, and a fourth sets the barriers up.
[ForceInline]
void prepare(Work work, uint batch, Shared memory, uint warp, uint lane)
{
    let size = work.mnk;
    let draft = memory + STAGING + warp * 2 * OUT_BOX_BYTES;
    let map = work.maps + warp * 128;
    if (warp < 2)
    {
        let extent = warp == 0 ? box_corner(A_ALONG_K, size.x, size.z, batch)
                               : box_corner(B_ALONG_K, size.y, size.z, batch);
        make_tensor_map(map, draft, warp == 0 ? address_of(a) : address_of(b), extent, 2, 64);
    }
    else if (warp == 2)
    {
        let extent = uint3(size.y, size.x, batch * work.splits);
        make_tensor_map(map, draft, address_of(c), extent, OUT_BYTES, 16);
    }
    else if (warp == 3 && lane < STAGES)
    {
        let cursor = Cursor(memory, lane);
        barrier_init(cursor.filled(), 1);
        barrier_init(cursor.emptied(), MULTIPLYING_WARPS * CLUSTER);
    }
    GroupMemoryBarrierWithGroupSync();
    sync_cluster();
}

[kernel_name("gemm")]
[domain("linalg")]
[variant("wgmma")]
[dtype("f16")]
[status("stable")]
[requires("nvrtc, sm_90a")]
[dynamic_shared_bytes(BARRIERS + STAGES * 16)]
[cluster_size(CLUSTER)]
[max_registers(168)]
[shader("compute")]
[numthreads(384, 1, 1)]
void gemm_wgmma(
    uint3 group: SV_GroupID,
    uint3 local: SV_GroupThreadID,
    uniform uint m,
    uniform uint n,
    uniform uint k,
    uniform uint batch,
    uniform uint splits)
{
    let memory = dynamic_shared();
    let warp = warp_uniform(local.x / 32);
    let lane = local.x % 32;
    let tiles = ceil_div(m, BM * CLUSTER) * ceil_div(n, BN) * batch * splits;
    let work = Work(
        uint3(m, n, k), splits, group.x / CLUSTER, group_count() / CLUSTER, tiles,
        group.x % CLUSTER, address_of(maps) + group.x * 384);
    prepare(work, batch, memory, warp, lane);

    // No group may end while another of its cluster can still signal to it.
    if (warp >= MULTIPLYING_WARPS)
    {
        give_up_registers(40);
        if (warp == MULTIPLYING_WARPS && is_elected())
            feed(work, memory);
        sync_cluster();
    }
    else
    {
        take_registers(232);
        multiply(work, memory, warp, lane);
        sync_cluster();
    }
}
