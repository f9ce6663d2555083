// What NVRTC gives a kernel, for a host's compiler. It includes no system header, to be quick.
//
// The last part stands for the PTX in the writer's helpers, as the PTX manual describes it.

#include "runtime.h"

#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition) if (!(condition)) __builtin_trap()

typedef __SIZE_TYPE__ size_t;
typedef unsigned long long emulator_u64;

#define VECTORS(name, T) \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
    struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };
#define ALL_VECTORS(name, T) VECTORS(name, T) struct name##3 { T x, y, z; };
ALL_VECTORS(char, signed char) ALL_VECTORS(uchar, unsigned char)
ALL_VECTORS(short, short) ALL_VECTORS(ushort, unsigned short)
ALL_VECTORS(int, int) VECTORS(uint, unsigned)
ALL_VECTORS(longlong, long long) ALL_VECTORS(ulonglong, emulator_u64)
ALL_VECTORS(float, float) ALL_VECTORS(double, double)

#define MATH(name, ...) \
    extern "C" double name(__VA_ARGS__(double)); extern "C" float name##f(__VA_ARGS__(float));
#define ONE(T) T
#define TWO(T) T, T
#define THREE(T) T, T, T
#define WITH_INT(T) T, int
#define WITH_INT_OUT(T) T, int*
#define WITH_OUT(T) T, T*
MATH(sin, ONE) MATH(cos, ONE) MATH(tan, ONE) MATH(asin, ONE) MATH(acos, ONE) MATH(atan, ONE)
MATH(sinh, ONE) MATH(cosh, ONE) MATH(tanh, ONE) MATH(asinh, ONE) MATH(acosh, ONE) MATH(atanh, ONE)
MATH(exp, ONE) MATH(exp2, ONE) MATH(log, ONE) MATH(log2, ONE) MATH(sqrt, ONE) MATH(fabs, ONE)
MATH(floor, ONE) MATH(ceil, ONE) MATH(trunc, ONE) MATH(rint, ONE)
MATH(atan2, TWO) MATH(pow, TWO) MATH(fmin, TWO) MATH(fmax, TWO) MATH(fmod, TWO) MATH(copysign, TWO)
MATH(fma, THREE) MATH(ldexp, WITH_INT) MATH(frexp, WITH_INT_OUT) MATH(modf, WITH_OUT)
#undef ONE
#undef TWO
#undef THREE
inline float floor(float x) { return floorf(x); }
inline float trunc(float x) { return truncf(x); }
inline float fmin(float a, float b) { return fminf(a, b); }
inline float fmax(float a, float b) { return fmaxf(a, b); }
inline float fmod(float a, float b) { return fmodf(a, b); }
inline float copysign(float a, float b) { return copysignf(a, b); }
inline float frexp(float x, int* power) { return frexpf(x, power); }
inline float modf(float x, float* whole) { return modff(x, whole); }
inline float rsqrtf(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
#define ROUNDED(name, sign) \
    inline float __f##name##_rn(float a, float b) { return a sign b; } \
    inline double __d##name##_rn(double a, double b) { return a sign b; }
ROUNDED(add, +) ROUNDED(sub, -) ROUNDED(mul, *)

extern "C" int printf(const char*, ...);

template<typename T> T min(T a, T b) { return b < a ? b : a; }
template<typename T> T max(T a, T b) { return a < b ? b : a; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(emulator_u64 x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline emulator_u64 __brevll(emulator_u64 x)
{
    emulator_u64 reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline emulator_u64 __umul64hi(emulator_u64 a, emulator_u64 b) { return (unsigned __int128)a * b >> 64; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }

template<typename T> T __ldg(const T* at) { return *at; }
inline void __threadfence() {}
inline void __threadfence_block() {}
// Others get their turn first, as the thread may be waiting for one of them.
#define ATOMIC(name, result) \
    template<typename T> T atomic##name(T* at, T x) { emulator_yield(); T old = *at; *at = result; return old; }
ATOMIC(Add, old + x) ATOMIC(And, old & x) ATOMIC(Or, old | x) ATOMIC(Xor, old ^ x)
ATOMIC(Min, min(old, x)) ATOMIC(Max, max(old, x)) ATOMIC(Exch, x)
template<typename T> T atomicCAS(T* at, T expected, T x)
{
    emulator_yield();
    T old = *at;
    if (old == expected) *at = x;
    return old;
}

inline void __syncwarp(unsigned mask = ~0u) { emulator_meet(mask, {}); }
template<typename T> T __shfl_sync(unsigned mask, T x, int from) { return emulator_meet(mask, {x})[from & 31].wide; }
inline unsigned emulator_lanes_with(unsigned mask, emulator_u64 x, emulator_u64 wanted)
{
    const Offer* offers = emulator_meet(mask, {x});
    unsigned found = 0;
    for (int lane = 0; lane < 32; lane++) found |= unsigned(offers[lane].wide == wanted) << lane;
    return found & mask;
}
inline unsigned __match_any_sync(unsigned mask, emulator_u64 x) { return emulator_lanes_with(mask, x, x); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulator_lanes_with(mask, vote != 0, 1); }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) == mask; }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }

template<typename... Types> void emulator_call(void (*kernel)(Types...), void** arguments)
{
    struct InOrder { InOrder(void (*kernel)(Types...), Types... values) { kernel(values...); } };
    InOrder{kernel, *(Types*)*arguments++...};
}

inline float sk_widen_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short sk_narrow_f32(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
inline unsigned short sk_narrow_f64(double x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

// Lanes 8 i to 8 i + 7 name the rows of matrix i. A lane gets two neighbours from row lane / 4.
template<bool TRANSPOSES> void sk_ldmatrix(unsigned* to, const void* start, unsigned offset)
{
    const char* row = (const char*)start + offset;
    if (size_t(row) % 16) __builtin_trap();
    Offer own = {};
    __builtin_memcpy(own.words, row, 16);
    const Offer* rows = emulator_meet(~0u, own);
    unsigned line = emulator_lane() / 4, pair = emulator_lane() % 4;
    for (int i = 0; i < 4; i++, rows += 8) {
        auto at = [&](unsigned r, unsigned c) { return unsigned(((const unsigned short*)rows[r].words)[c]); };
        to[i] = TRANSPOSES ? at(2 * pair, line) | at(2 * pair + 1, line) << 16 : rows[line].words[pair];
    }
}

// mma.m16n8k16.row.col, with totals in f32.
template<bool BF16> void sk_mma(float* c, const unsigned* a, const unsigned* b)
{
    const Offer* lanes = emulator_meet(~0u, {0, {a[0], a[1], a[2], a[3], b[0], b[1]}});
    auto element = [&](unsigned line, unsigned k, unsigned word) {
        unsigned bits = lanes[line % 8 * 4 + k % 8 / 2].words[word] >> k % 2 * 16 & 0xFFFF;
        return BF16 ? __builtin_bit_cast(float, bits << 16) : sk_widen_f16(bits);
    };
    for (unsigned i = 0; i < 4; i++) {
        unsigned row = emulator_lane() / 4 + i / 2 * 8, column = emulator_lane() % 4 * 2 + i % 2;
        for (unsigned k = 0; k < 16; k++)
            c[i] += element(row, k, row / 8 + k / 8 * 2) * element(column, k, 4 + k / 8);
    }
}
