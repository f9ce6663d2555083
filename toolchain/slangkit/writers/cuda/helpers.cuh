// What written kernels call. A heading names what its section defines, and a kernel gets only the
// sections that it uses. Each uses only those above it.
//
// PTX stands under __CUDACC__. To run a kernel without a GPU, define those functions first.

//: uint
typedef unsigned int uint;
//: ushort
typedef unsigned short ushort;
//: uchar
typedef unsigned char uchar;
//: int8_t
typedef signed char int8_t;
//: longlong
typedef long long longlong;
//: ulonglong
typedef unsigned long long ulonglong;
//: bool2
struct __align__(2) bool2 { bool x, y; };
//: bool3
struct bool3 { bool x, y, z; };
//: bool4
struct __align__(4) bool4 { bool x, y, z, w; };
//: __half
struct __half { ushort bits; };
//: __half2
struct __align__(4) __half2 { __half x, y; };
//: __half3
struct __align__(4) __half3 { __half x, y, z; };
//: __half4
struct __align__(4) __half4 { __half x, y, z, w; };
//: __nv_bfloat16
struct __nv_bfloat16 { ushort bits; };
//: __nv_bfloat162
struct __align__(4) __nv_bfloat162 { __nv_bfloat16 x, y; };
//: __nv_bfloat163
struct __nv_bfloat163 { __nv_bfloat16 x, y, z; };
//: __nv_bfloat164
struct __nv_bfloat164 { __nv_bfloat16 x, y, z, w; };
//: FixedArray
template<typename T, int N> struct FixedArray { T items[N]; };
//: sk_item
// With an offset of 32 bits, NVRTC 13.0 folds an index's constant part into the instruction.
template<typename T, int N> static __device__ T& sk_item(FixedArray<T, N>& shared, uint index)
{
    return *(T*)((char*)shared.items + index * uint(sizeof(T)));
}
//: Array
template<typename T> struct Array { T* data; size_t count; };
//: StructuredBuffer
template<typename T> struct StructuredBuffer { T* data; size_t count; };
//: RWStructuredBuffer
template<typename T> struct RWStructuredBuffer { T* data; size_t count; };
//: ByteAddressBuffer
struct ByteAddressBuffer { uint* data; size_t count; };
//: RWByteAddressBuffer
struct RWByteAddressBuffer { uint* data; size_t count; };
//: CUtexObject
typedef ulonglong CUtexObject;
//: CUsurfObject
typedef ulonglong CUsurfObject;
//: SamplerState
typedef ulonglong SamplerState;
//: sk_address
typedef void* sk_address;
//: sk_buffer
struct sk_buffer { void* data; uint count; };

//: sk_shared
#ifdef __CUDACC__
extern __shared__ __align__(16) char sk_shared[];
#else
static __align__(16) char sk_shared[1 << 20];
#endif

//: sk_bits
template<typename To, typename From> static __device__ To sk_bits(From from)
{ union { From from; To to; } both = {from}; return both.to; }

//: sk_word
template<int BYTES> struct sk_word { typedef ulonglong type; };
template<> struct sk_word<4> { typedef uint type; };
template<> struct sk_word<2> { typedef ushort type; };
template<> struct sk_word<1> { typedef uchar type; };

//: sk_load_volatile
template<typename T> static __device__ T sk_load_volatile(const T* at)
{ return sk_bits<T>(*(const volatile typename sk_word<sizeof(T)>::type*)at); }

//: sk_store_volatile
template<typename T> static __device__ void sk_store_volatile(T* at, T value)
{ typedef typename sk_word<sizeof(T)>::type word; *(volatile word*)at = sk_bits<word>(value); }

//: sk_is_aligned
template<size_t BYTES> static __device__ bool sk_is_aligned(const void* start)
{ return size_t(start) % BYTES == 0; }
//: sk_load_words
template<typename Word, typename T> static __device__ T sk_load_words(const T* at)
{
    union { T value; Word words[sizeof(T) / sizeof(Word)]; } both;
    for (int i = 0; i < sizeof(T) / sizeof(Word); i++) both.words[i] = ((const Word*)at)[i];
    return both.value;
}
//: sk_store_words
template<typename Word, typename T> static __device__ void sk_store_words(T* at, T value)
{
    union { T value; Word words[sizeof(T) / sizeof(Word)]; } both = {value};
    for (int i = 0; i < sizeof(T) / sizeof(Word); i++) ((Word*)at)[i] = both.words[i];
}

//: sk_update
template<typename T, typename F> static __device__ T sk_update(T* at, F change)
{
    T seen = *(volatile T*)at, expected;
    do { expected = seen; seen = atomicCAS(at, expected, T(change(expected))); }
    while (seen != expected);
    return seen;
}

//: sk_widen_f16
#ifdef __CUDACC__
static __device__ float sk_widen_f16(ushort h)
{ float f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h)); return f; }
#endif
//: sk_narrow_f32
#ifdef __CUDACC__
static __device__ ushort sk_narrow_f32(float f)
{ ushort h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f)); return h; }
#endif
//: sk_narrow_f64
#ifdef __CUDACC__
static __device__ ushort sk_narrow_f64(double d)
{ ushort h; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h) : "d"(d)); return h; }
#endif
//: sk_from_f16
static __device__ float sk_from_f16(__half h) { return sk_widen_f16(h.bits); }
//: sk_to_f16
static __device__ __half sk_to_f16(float f) { return {sk_narrow_f32(f)}; }
//: sk_f64_to_f16
static __device__ __half sk_f64_to_f16(double d) { return {sk_narrow_f64(d)}; }
//: sk_from_bf16
static __device__ float sk_from_bf16(__nv_bfloat16 h) { return sk_bits<float>(uint(h.bits) << 16); }
//: sk_to_bf16
static __device__ __nv_bfloat16 sk_to_bf16(float f)
{
#if __CUDA_ARCH__ >= 800
    ushort h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(f)); return {h};
#else
    uint bits = sk_bits<uint>(f);
    return {ushort(f != f ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

//: sk_narrow
// Keeps the arithmetic before it at 32 bits. The compiler finds a 16-bit negation even in ~a + 1,
// and ptxas 13.0 forgets to wrap that, so that -32768 becomes 32768.
template<typename T> static __device__ T sk_narrow(uint x) { asm("" : "+r"(x)); return T(x); }
//: sk_divide
template<typename T> static __device__ T sk_divide(T a, T b)
{ return b == 0 ? T(-1) : T(-1) < 0 && b == T(-1) ? T(0ull - a) : a / b; }
//: sk_remainder
template<typename T> static __device__ T sk_remainder(T a, T b)
{ return b == 0 ? T(-1) : T(-1) < 0 && b == T(-1) ? 0 : a % b; }
//: sk_modulo
template<typename T> static __device__ T sk_modulo(T a, T b)
{ T r = sk_remainder(a, b); return r != 0 && (r < 0) != (b < 0) ? r + b : r; }
//: sk_clamp
template<typename T> static __device__ T sk_clamp(T x, T low, T high) { return min(max(x, low), high); }
//: sk_abs
template<typename T> static __device__ T sk_abs(T x) { return x < 0 ? T(0ull - x) : x; }
//: sk_sign
template<typename T> static __device__ T sk_sign(T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }
//: sk_unlike_sign
template<typename T> static __device__ T sk_unlike_sign(T x) { return x < 0 ? ~x : x; }
//: sk_extract_bits
template<typename T> static __device__ T sk_extract_bits(T x, uint offset, uint count)
{
    const uint last = sizeof(T) * 8 - 1;
    return count ? T(ulonglong(x) << (-(offset + count) & last)) >> (-count & last) : 0;
}
//: sk_insert_bits
template<typename T> static __device__ T sk_insert_bits(T x, T part, uint offset, uint count)
{
    const uint last = sizeof(T) * 8 - 1;
    T field = count ? ~T(0) >> (-count & last) << (offset & last) : 0;
    return (x & ~field) | (part << (offset & last) & field);
}

//: sk_is_nan
template<typename T> static __device__ bool sk_is_nan(T x) { return x != x; }
//: sk_is_infinite
static __device__ bool sk_is_infinite(float x) { return fabsf(x) > 3.4028235e38f; }
static __device__ bool sk_is_infinite(double x) { return fabs(x) > 1.7976931348623157e308; }
//: sk_differ
template<typename T> static __device__ bool sk_differ(T a, T b) { return a < b || a > b; }
//: sk_floored_remainder
template<typename T> static __device__ T sk_floored_remainder(T a, T b)
{ T r = fmod(a, b); return r == 0 ? copysign(r, b) : (r < 0) != (b < 0) ? r + b : r; }
//: sk_quantize
static __device__ float sk_quantize(float x)
{ x = sk_from_f16(sk_to_f16(x)); return fabsf(x) < 6.1035156e-5f ? copysignf(0, x) : x; }
//: sk_fraction
template<typename T> static __device__ T sk_fraction(T x) { return x - floor(x); }
//: sk_mix
template<typename T> static __device__ T sk_mix(T x, T y, T a) { return x * (1 - a) + y * a; }
//: sk_smooth_step
template<typename T> static __device__ T sk_smooth_step(T low, T high, T x)
{ T t = fmin(fmax((x - low) / (high - low), T(0)), T(1)); return t * t * (3 - 2 * t); }
//: sk_after_point
template<typename T> static __device__ T sk_after_point(T x) { T whole; return modf(x, &whole); }
//: sk_before_point
template<typename T> static __device__ T sk_before_point(T x) { return trunc(x); }
//: sk_mantissa
template<typename T> static __device__ T sk_mantissa(T x) { int power; return frexp(x, &power); }
//: sk_exponent
template<typename T> static __device__ int sk_exponent(T x) { int power; frexp(x, &power); return power; }

//: sk_shuffle
template<typename T> static __device__ T sk_shuffle(uint mask, T x, uint from)
{
    typedef typename sk_word<sizeof(T)>::type word;
    typedef typename sk_word<(sizeof(T) > 4 ? 8 : 4)>::type wide;
    return sk_bits<T>(word(__shfl_sync(mask, wide(sk_bits<word>(x)), from & 31)));
}
//: sk_match
template<typename T> static __device__ uint sk_match(uint mask, T x)
{ return __match_any_sync(mask, ulonglong(sk_bits<typename sk_word<sizeof(T)>::type>(x))); }
//: sk_match_float
// The two zeros are equal, and a NaN is equal to nothing.
template<typename T> static __device__ uint sk_match_float(uint mask, T x)
{ uint alike = sk_match(mask, x == 0 ? T(0) : x); return x == x ? alike : 0; }
//: sk_combine
// Combines, in order, what the lanes of `counted` hold. All lanes of `mask` take part.
template<typename T, typename F> static __device__ T sk_combine(uint mask, uint counted, T x, T total, F f)
{
    for (uint rest = mask; rest; rest &= rest - 1) {
        uint from = __ffs(rest) - 1;
        T other = sk_shuffle(mask, x, from);
        if (counted >> from & 1) total = f(total, other);
    }
    return total;
}
//: sk_reduce
template<uint SIZE, typename T, typename F> static __device__ T sk_reduce(uint mask, uint lane, T x, T none, F f)
{
    if (mask != ~0u) return sk_combine(mask, ~0u >> (32 - SIZE) << (lane & -SIZE), x, none, f);
    for (uint step = SIZE / 2; step; step /= 2) x = f(x, sk_shuffle(~0u, x, lane ^ step));
    return x;
}
//: sk_scan
template<bool EXCLUSIVE, typename T, typename F> static __device__ T sk_scan(uint mask, uint lane, T x, T none, F f)
{
    if (mask != ~0u) return sk_combine(mask, ((EXCLUSIVE ? 1u : 2u) << lane) - 1, x, none, f);
    for (uint step = 1; step < 32; step *= 2) {
        T before = sk_shuffle(~0u, x, lane - step);
        if (lane >= step) x = f(before, x);
    }
    if (!EXCLUSIVE) return x;
    x = sk_shuffle(~0u, x, lane - 1);
    return lane ? x : none;
}

//: sk_fragment
template<typename T, int N, int BYTES = sizeof(T)> struct sk_fragment { T items[N]; };
// Elements of 16 bits move as words, or each would take a register of its own.
template<typename T, int N> struct sk_fragment<T, N, 2> { union { T items[N]; uint words[N / 2]; }; };
//: sk_ldmatrix
#ifdef __CUDACC__
template<bool ACROSS> static __device__ void sk_ldmatrix(uint* to, const void* start, uint offset)
{
    uint at = uint(__cvta_generic_to_shared(start)) + offset;
    if (ACROSS) asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(at) : "memory");
    else asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(at) : "memory");
}
#endif
//: sk_mma
#ifdef __CUDACC__
template<bool BF16> static __device__ void sk_mma(float* c, const uint* a, const uint* b)
{
#if __CUDA_ARCH__ >= 800
#define SK_MMA(TYPE) asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 " \
    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
    : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if (BF16) SK_MMA("bf16"); else SK_MMA("f16");
#else
    if (BF16) __trap();  // Tensor cores take bf16 from sm_80 on.
    for (int k = 0; k < 2; k++)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
#endif
}
#endif
//: sk_fragment_place
// Where a lane's element lies. With ACROSS, the rows in memory run across the fragment's lines.
template<typename T, uint LENGTH, bool ACROSS>
static __device__ T* sk_fragment_place(char* start, uint pitch, uint lane, uint i)
{
    uint line = i / 2 / (LENGTH / 8) * 8 + lane / 4, at = i / 2 % (LENGTH / 8) * 8 + lane % 4 * 2 + i % 2;
    return (T*)(start + (ACROSS ? at : line) * size_t(pitch)) + (ACROSS ? line : at);
}
//: sk_pair
template<typename T> struct alignas(2 * sizeof(T)) sk_pair { T x, y; };
//: sk_load_fragment
template<typename T, uint LINES, uint LENGTH, bool ACROSS>
static __device__ sk_fragment<T, LINES * LENGTH / 32> sk_load_fragment(char* start, uint pitch, uint lane)
{
    sk_fragment<T, LINES * LENGTH / 32> m;
    __syncwarp();
#pragma unroll
    for (uint i = 0; i < LINES * LENGTH / 32; i += 2) {
        T* at = sk_fragment_place<T, LENGTH, ACROSS>(start, pitch, lane, i);
        sk_pair<T> pair = ACROSS ? sk_pair<T>{*at, *(T*)((char*)at + pitch)} : *(sk_pair<T>*)at;
        m.items[i] = pair.x, m.items[i + 1] = pair.y;
    }
    return m;
}
//: sk_store_fragment
template<typename T, uint LINES, uint LENGTH, bool ACROSS>
static __device__ void sk_store_fragment(char* start, uint pitch, uint lane, sk_fragment<T, LINES * LENGTH / 32> m)
{
    __syncwarp();
#pragma unroll
    for (uint i = 0; i < LINES * LENGTH / 32; i += 2) {
        T* at = sk_fragment_place<T, LENGTH, ACROSS>(start, pitch, lane, i);
        if (ACROSS) *at = m.items[i], *(T*)((char*)at + pitch) = m.items[i + 1];
        else *(sk_pair<T>*)at = {m.items[i], m.items[i + 1]};
    }
    __syncwarp();
}
//: sk_load_blocks
// Loads 16-bit elements from shared memory, two by two blocks at a time. Each lane names one row of
// one block. The four come in the order in which `mma` takes that side, or registers would be moved.
template<typename T, uint LINES, uint LENGTH, bool ACROSS, bool LEFT>
static __device__ sk_fragment<T, LINES * LENGTH / 32> sk_load_blocks(const void* start, uint offset, uint pitch, uint lane)
{
    sk_fragment<T, LINES * LENGTH / 32> m;
    uint down = (LEFT ? lane / 8 % 2 : lane / 16) * 8, along = (LEFT ? lane / 16 : lane / 8 % 2) * 8;
    offset += ((ACROSS ? along : down) + lane % 8) * pitch + (ACROSS ? down : along) * 2;
#pragma unroll
    for (uint tile = 0; tile < LINES * LENGTH / 256; tile++) {
        uint line = tile / (LENGTH / 16) * 16, at = tile % (LENGTH / 16) * 16, four[4];
        sk_ldmatrix<ACROSS>(four, start, offset + (ACROSS ? at : line) * pitch + (ACROSS ? line : at) * 2);
        uint *upper = m.words + line / 8 * (LENGTH / 8) + at / 8, *lower = upper + LENGTH / 8;
        upper[0] = four[0], upper[1] = four[LEFT ? 2 : 1], lower[0] = four[LEFT ? 1 : 2], lower[1] = four[3];
    }
    return m;
}
//: sk_multiply_add
static __device__ constexpr bool sk_is_bf16(const __half*) { return false; }
static __device__ constexpr bool sk_is_bf16(const __nv_bfloat16*) { return true; }
template<uint M, uint N, uint K, typename T> static __device__ sk_fragment<float, M * N / 32>
sk_multiply_add(sk_fragment<T, M * K / 32> a, sk_fragment<T, K * N / 32> b, sk_fragment<float, M * N / 32> c)
{
#pragma unroll
    for (uint step = 0; step < K / 16 * (M / 16) * (N / 8); step++) {
        uint j = step % (N / 8), i = step / (N / 8) % (M / 16) * 2, k = step / (N / 8) / (M / 16) * 2;
        uint top = i * (K / 8) + k, low = top + K / 8, side = j * (K / 8) + k;
        uint left[] = {a.words[top], a.words[low], a.words[top + 1], a.words[low + 1]};
        uint right[] = {b.words[side], b.words[side + 1]};
        float *upper = c.items + 2 * (i * (N / 8) + j), *lower = upper + N / 4;
        float totals[] = {upper[0], upper[1], lower[0], lower[1]};
        sk_mma<sk_is_bf16((T*)0)>(totals, left, right);
        upper[0] = totals[0], upper[1] = totals[1], lower[0] = totals[2], lower[1] = totals[3];
    }
    return c;
}

//: sk_fetch_2d
#ifdef __CUDACC__
static __device__ uint4 sk_fetch_2d(CUtexObject image, int x, int y, int level)
{
    uint4 t;
    asm("tex.level.2d.v4.u32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}], %7;"
        : "=r"(t.x), "=r"(t.y), "=r"(t.z), "=r"(t.w) : "l"(image), "r"(x), "r"(y), "r"(level));
    return t;
}
#endif
//: sk_fetch_3d
#ifdef __CUDACC__
static __device__ uint4 sk_fetch_3d(CUtexObject image, int x, int y, int z, int level)
{
    uint4 t;
    asm("tex.level.3d.v4.u32.s32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %7}], %8;"
        : "=r"(t.x), "=r"(t.y), "=r"(t.z), "=r"(t.w) : "l"(image), "r"(x), "r"(y), "r"(z), "r"(level));
    return t;
}
#endif
//: sk_fetch_2d_layered
#ifdef __CUDACC__
static __device__ uint4 sk_fetch_2d_layered(CUtexObject image, int x, int y, int layer, int level)
{
    uint4 t;
    asm("tex.level.a2d.v4.u32.s32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %7}], %8;"
        : "=r"(t.x), "=r"(t.y), "=r"(t.z), "=r"(t.w) : "l"(image), "r"(layer), "r"(x), "r"(y), "r"(level));
    return t;
}
#endif
//: sk_store_1d
#ifdef __CUDACC__
static __device__ void sk_store_1d(CUsurfObject image, int x, uint4 t)
{
    asm volatile("sust.p.1d.v4.b32.zero [%4, {%5}], {%0, %1, %2, %3};"
        :: "r"(t.x), "r"(t.y), "r"(t.z), "r"(t.w), "l"(image), "r"(x) : "memory");
}
#endif
//: sk_store_2d
#ifdef __CUDACC__
static __device__ void sk_store_2d(CUsurfObject image, int x, int y, uint4 t)
{
    asm volatile("sust.p.2d.v4.b32.zero [%4, {%5, %6}], {%0, %1, %2, %3};"
        :: "r"(t.x), "r"(t.y), "r"(t.z), "r"(t.w), "l"(image), "r"(x), "r"(y) : "memory");
}
#endif
//: sk_store_3d
#ifdef __CUDACC__
static __device__ void sk_store_3d(CUsurfObject image, int x, int y, int z, uint4 t)
{
    asm volatile("sust.p.3d.v4.b32.zero [%4, {%5, %6, %7, %7}], {%0, %1, %2, %3};"
        :: "r"(t.x), "r"(t.y), "r"(t.z), "r"(t.w), "l"(image), "r"(x), "r"(y), "r"(z) : "memory");
}
#endif
//: sk_first_centre
static __device__ float sk_first_centre(float at, float size, float offset)
{ return floorf(at * size - 0.5f) + offset + 0.5f; }
//: sk_texture_size
#ifdef __CUDACC__
template<int AXIS> static __device__ uint sk_texture_size(CUtexObject image)
{
    uint n;
    if (AXIS == 0) asm("txq.width.b32 %0, [%1];" : "=r"(n) : "l"(image));
    if (AXIS == 1) asm("txq.height.b32 %0, [%1];" : "=r"(n) : "l"(image));
    if (AXIS == 2) asm("txq.depth.b32 %0, [%1];" : "=r"(n) : "l"(image));
    return n;
}
#endif
//: sk_surface_size
#ifdef __CUDACC__
template<int AXIS> static __device__ uint sk_surface_size(CUsurfObject image)
{
    uint n;
    if (AXIS == 0) asm("suq.width.b32 %0, [%1];" : "=r"(n) : "l"(image));
    if (AXIS == 1) asm("suq.height.b32 %0, [%1];" : "=r"(n) : "l"(image));
    if (AXIS == 2) asm("suq.depth.b32 %0, [%1];" : "=r"(n) : "l"(image));
    return n;
}
#endif
