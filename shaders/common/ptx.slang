// The NVIDIA instructions that Slang has no words for. All of the library's inline PTX is here.
//
// A `Shared` is a byte address in the group's shared memory. Matrix operands are f16, or bf16 under
// DTYPE_BF16. The PTX ISA manual describes each instruction under the name in its string.

module ptx;

public typealias Shared = uint;

#ifdef DTYPE_BF16
#define OPERAND_TYPE "#define PTX_OPERAND \"bf16\"\n"
#else
#define OPERAND_TYPE "#define PTX_OPERAND \"f16\"\n"
#endif

/// The start of the memory that `[dynamic_shared_bytes]` asks for. Call it before all else.
public Shared dynamic_shared()
{
    __requirePrelude(OPERAND_TYPE);
    __requirePrelude("extern __shared__ __align__(1024) char ptx_shared[];\n");
    __intrinsic_asm "uint(__cvta_generic_to_shared(ptx_shared))";
}

/// A value that is the same across the warp, marked as such for the compiler.
public uint warp_uniform(uint value) { __intrinsic_asm "__shfl_sync(~0u, $0, 0)"; }

public void sync_warp() { __intrinsic_asm "__syncwarp()"; }

public T load_shared<T>(Shared from) { __intrinsic_asm "*($TR*)__cvta_shared_to_generic($0)"; }

public void store_shared<T>(Shared to, T value)
{
    __intrinsic_asm "*($T1*)__cvta_shared_to_generic($0) = $1";
}

public uint64_t address_of(ByteAddressBuffer buffer) { __intrinsic_asm "(ulonglong)$0.data"; }

public uint64_t address_of(RWByteAddressBuffer buffer) { __intrinsic_asm "(ulonglong)$0.data"; }

public T load_global<T>(uint64_t from) { __intrinsic_asm "__ldg((const $TR*)$0)"; }

public void store_global<T>(RWByteAddressBuffer to, uint offset, T value)
{
    __intrinsic_asm "*($T2*)((char*)$0.data + $1) = $2";
}

void round_pair_f16(out uint pair, float low, float high)
{
    __intrinsic_asm R"(asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(*$0) : "f"($2), "f"($1)))";
}

void round_pair_bf16(out uint pair, float low, float high)
{
    __intrinsic_asm R"(asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(*$0) : "f"($2), "f"($1)))";
}

/// Two floats rounded to f16 or to bf16, the first in the low half.
[ForceInline]
public uint round_pair(float2 values, bool to_bf16)
{
    uint pair;
    if (to_bf16)
        round_pair_bf16(pair, values.x, values.y);
    else
        round_pair_f16(pair, values.x, values.y);
    return pair;
}

// sm_80: asynchronous copies, and a warp's matrix instructions.

public void copy_16_bytes(Shared to, uint64_t from)
{
    __intrinsic_asm R"(asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
        :: "r"($0), "l"($1) : "memory"))";
}

public void commit_copies() { __intrinsic_asm R"(asm volatile("cp.async.commit_group;"))"; }

/// Waits until at most `pending` committed groups of this thread's copies are unfinished.
public void wait_for_copies(constexpr uint pending)
{
    __intrinsic_asm R"(asm volatile("cp.async.wait_group %0;" :: "n"($0) : "memory"))";
}

/// Four 8 x 8 matrices. Lane i gives the address of row i % 8 of matrix i / 8.
public void load_matrices(out uint4 matrices, Shared row)
{
    __intrinsic_asm R"(asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"($0->x), "=r"($0->y), "=r"($0->z), "=r"($0->w) : "r"($1)))";
}

public void load_matrices_transposed(out uint4 matrices, Shared row)
{
    __intrinsic_asm R"(asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16"
        " {%0,%1,%2,%3}, [%4];" : "=r"($0->x), "=r"($0->y), "=r"($0->z), "=r"($0->w) : "r"($1)))";
}

/// total (16 x 8) += a (16 x 16) x b (16 x 8).
public void mma(inout float4 total, uint4 a, uint2 b)
{
    __intrinsic_asm R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32."
        PTX_OPERAND "." PTX_OPERAND ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"($0->x), "+f"($0->y), "+f"($0->z), "+f"($0->w)
        : "r"($1.x), "r"($1.y), "r"($1.z), "r"($1.w), "r"($2.x), "r"($2.y)))";
}

// sm_90: clusters, and barriers in shared memory that count arrivals and bytes.

void elect(out uint chosen)
{
    __intrinsic_asm R"(asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p; }"
        : "=r"(*$0)))";
}

/// True in one lane of the warp, the same each time. The compiler then knows that it runs alone.
[ForceInline]
public bool is_elected()
{
    uint chosen;
    elect(chosen);
    return chosen != 0;
}

/// Every thread of the cluster waits here, and then sees the barriers that the others set up.
public void sync_cluster()
{
    __intrinsic_asm R"(asm volatile("fence.mbarrier_init.release.cluster;"
        "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"))";
}

public void barrier_init(Shared barrier, uint arrivals)
{
    __intrinsic_asm R"(asm volatile("mbarrier.init.shared.b64 [%0], %1;"
        :: "r"($0), "r"($1) : "memory"))";
}

/// Arrives, and holds the phase open until copies have brought that many bytes.
public void barrier_expect(Shared barrier, uint bytes)
{
    __intrinsic_asm R"(asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
        :: "r"($0), "r"($1) : "memory"))";
}

/// Arrives at the barrier of the cluster's group number `rank`.
public void barrier_arrive(Shared barrier, uint rank)
{
    __intrinsic_asm R"(asm volatile("{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [at]; }" :: "r"($0), "r"($1) : "memory"))";
}

/// Waits for the end of the phase of this parity. A new barrier's phase 1 counts as ended.
public void barrier_wait(Shared barrier, uint parity)
{
    __intrinsic_asm R"(asm volatile("{ .reg .pred done; again:"
        "mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
        :: "r"($0), "r"($1) : "memory"))";
}

// sm_90a: the tensor copy engine.

/// One warp writes, to the 128 bytes at `map`, a description of a dense array of `extent` elements
/// (fastest axis first) whose boxes are `box_rows` rows of 128 bytes, swizzled in shared memory.
/// `draft` is 128 bytes of the warp's own. Made here, maps need nothing from the host but room.
public void make_tensor_map(
    uint64_t map,
    Shared draft,
    uint64_t data,
    uint3 extent,
    constexpr uint element_bytes,
    uint box_rows)
{
    __requirePrelude(R"(
#define PTX_SET(field, place, kind, value) asm volatile( \
    "tensormap.replace.tile." field " [%0], " place "%1;" \
    :: "l"(ulonglong(draft)), kind(value) : "memory")
#define PTX_SET_32(field, place, kind, value) \
    PTX_SET(field ".shared::cta.b1024.b32", place, kind, value)
#define PTX_SET_64(field, place, value) PTX_SET(field ".shared::cta.b1024.b64", place, "l", value)
#define PTX_SET_AXIS(axis, size, box) PTX_SET_32("global_dim", #axis ", ", "r", size); \
    PTX_SET_32("box_dim", #axis ", ", "r", box); PTX_SET_32("element_stride", #axis ", ", "r", 1)
template<uint BYTES>
__device__ inline void ptx_tensor_map(
    ulonglong map, uint draft, ulonglong data, uint3 extent, uint rows)
{
    ((uint*)__cvta_shared_to_generic(draft))[threadIdx.x % 32] = 0;
    __syncwarp();
    if (threadIdx.x % 32 == 0)
    {
        PTX_SET_64("global_address", "", data);
        PTX_SET_32("rank", "", "n", 2);
        PTX_SET_AXIS(0, extent.x, 128 / BYTES);
        PTX_SET_AXIS(1, extent.y, rows);
        PTX_SET_AXIS(2, extent.z, 1);
        PTX_SET_64("global_stride", "0, ", ulonglong(extent.x) * BYTES);
        PTX_SET_64("global_stride", "1, ", ulonglong(extent.x) * extent.y * BYTES);
        PTX_SET_32("elemtype", "", "n", BYTES / 2);
        PTX_SET_32("interleave_layout", "", "n", 0);
        PTX_SET_32("swizzle_mode", "", "n", 3);
        PTX_SET_32("fill_mode", "", "n", 0);
    }
    __syncwarp();
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
        ".sync.aligned [%0], [%1], 128; fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
        :: "l"(map), "l"(ulonglong(draft)) : "memory");
}
)");
    __intrinsic_asm "ptx_tensor_map<$4>($0, $1, $2, $3, $5)";
}

/// Copies the box at `corner` in, with zeros for what lies outside the array.
public void load_box(Shared to, uint64_t map, uint3 corner, Shared barrier)
{
    __intrinsic_asm R"(asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global"
        ".mbarrier::complete_tx::bytes [%0], [%1, {%2,%3,%4}], [%5];"
        :: "r"($0), "l"($1), "r"($2.x), "r"($2.y), "r"($2.z), "r"($3) : "memory"))";
}

/// The same, to the same place and barrier in each of the cluster's groups whose bit is set.
public void broadcast_box(Shared to, uint64_t map, uint3 corner, Shared barrier, uint ranks)
{
    __intrinsic_asm R"(asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global"
        ".mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2,%3,%4}], [%5], %6;"
        :: "r"($0), "l"($1), "r"($2.x), "r"($2.y), "r"($2.z), "r"($3), "h"(ushort($4))
        : "memory"))";
}

/// Copies a box out, less what lies outside the array. The cache is told not to keep it.
public void store_box(uint64_t map, uint3 corner, Shared from)
{
    __intrinsic_asm R"(asm volatile("{ .reg .b64 policy;"
        "createpolicy.fractional.L2::evict_first.b64 policy;"
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
        " [%0, {%1,%2,%3}], [%4], policy; cp.async.bulk.commit_group; }"
        :: "l"($0), "r"($1.x), "r"($1.y), "r"($1.z), "r"($2) : "memory"))";
}

/// Waits until at most `pending` of this thread's `store_box` calls still read shared memory.
public void wait_for_boxes(constexpr uint pending)
{
    __intrinsic_asm R"(asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"($0) : "memory"))";
}

/// Lets the copy engine see what this thread stored to shared memory.
public void publish_shared()
{
    __intrinsic_asm R"(asm volatile("fence.proxy.async.shared::cta;" ::: "memory"))";
}

/// The inverse of `load_matrices`.
public void store_matrices(Shared row, uint4 matrices)
{
    __intrinsic_asm R"(asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};"
        :: "r"($0), "r"($1.x), "r"($1.y), "r"($1.z), "r"($1.w) : "memory"))";
}

// sm_90a: the instructions of a warpgroup, which is four warps.

public void give_up_registers(constexpr uint keep)
{
    __intrinsic_asm R"(asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"($0)))";
}

public void take_registers(constexpr uint total)
{
    __intrinsic_asm R"(asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"($0)))";
}

public void wgmma_begin()
{
    __intrinsic_asm R"(asm volatile("wgmma.fence.sync.aligned;" ::: "memory"))";
}

public void wgmma_commit()
{
    __intrinsic_asm R"(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"))";
}

public void wgmma_wait(constexpr uint pending)
{
    __intrinsic_asm R"(asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"($0) : "memory"))";
}

/// Keeps the compiler from moving a use of this register to before a `wgmma_wait`.
public void pin(inout float value)
{
    __intrinsic_asm R"(asm volatile("" : "+f"(*$0) :: "memory"))";
}

/// totals (64 x 2N over the warpgroup) = a x b, plus totals if `add`. N is 64 or 128. The operands
/// are matrix descriptors; one is `transposed` if k is not its fastest axis.
public void wgmma<let N : int>(
    inout float totals[N],
    uint64_t a,
    uint64_t b,
    bool add,
    constexpr bool a_transposed,
    constexpr bool b_transposed)
{
    __requirePrelude(R"(
#define PTX_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define PTX_16(i) PTX_4(i), PTX_4(i + 4), PTX_4(i + 8), PTX_4(i + 12)
#define PTX_64(i) PTX_16(i), PTX_16(i + 16), PTX_16(i + 32), PTX_16(i + 48)
#define PTX_10(tens) "%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" \
    #tens "6,%" #tens "7,%" #tens "8,%" #tens "9,"
#define PTX_60 PTX_10() PTX_10(1) PTX_10(2) PTX_10(3) PTX_10(4) PTX_10(5)
#define PTX_WGMMA(type, n, totals, a_, b_, add_, ta, tb, ...) asm volatile( \
    "{ .reg .pred add; setp.ne.b32 add, %" #add_ ", 0;" \
    "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." \
    type "." type " {" totals "}, %" #a_ ", %" #b_ ", add, 1, 1, %" #ta ", %" #tb "; }" \
    : __VA_ARGS__ : "l"(a), "l"(b), "r"(add), "n"(TA), "n"(TB))
template<int TA, int TB, size_t N>
__device__ __forceinline__ void ptx_wgmma(
    FixedArray<float, N>& d, ulonglong a, ulonglong b, int add)
{
    if constexpr (N == 64)
        PTX_WGMMA(PTX_OPERAND, 128, PTX_60 "%60,%61,%62,%63", 64, 65, 66, 67, 68, PTX_64(0));
    else
        PTX_WGMMA(PTX_OPERAND, 256,
            PTX_60 PTX_10(6) PTX_10(7) PTX_10(8) PTX_10(9) PTX_10(10) PTX_10(11)
            "%120,%121,%122,%123,%124,%125,%126,%127",
            128, 129, 130, 131, 132, PTX_64(0), PTX_64(64));
}
)");
    __intrinsic_asm "ptx_wgmma<$4, $5>(*$0, $1, $2, $3)";
}
