// Functions that lowered kernels call, one to a paragraph. A kernel gets only those that it uses.
// Blanks: T is a value's type, M a buffer or shared array of atomics, and F a function's name.
// Where M appears, local names start with `_`, as no lowered name does, so that none hides it.

fn sk_from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn sk_round_bf16(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    let nearest = bits + 0x7fffu + ((bits >> 16u) & 1u);
    let is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    return bitcast<f32>(select(nearest, bits | 0x400000u, is_nan) & 0xffff0000u);
}

fn sk_smoothstep(low: $T, high: $T, x: $T) -> $T {
    let t = clamp((x - low) / (high - low), $T(0), $T(1));
    return t * t * ($T(3) - $T(2) * t);
}

// The remainder with the divisor's sign.
fn sk_modulo(a: $T, b: $T) -> $T {
    let r = a - a / b * b;
    return select(r, r + b, (r != $T(0)) & ((r ^ b) < $T(0)));
}

fn sk_add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn sk_sub64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn sk_negate64(a: vec2<u32>) -> vec2<u32> {
    return sk_sub64(vec2(0u), a);
}

fn sk_abs64(a: vec2<u32>) -> vec2<u32> {
    return select(a, sk_negate64(a), i32(a.y) < 0i);
}

fn sk_sign64(a: vec2<u32>) -> vec2<u32> {
    return select(vec2(u32((a.x | a.y) != 0u), 0u), vec2(0xffffffffu), i32(a.y) < 0i);
}

fn sk_extend64(a: i32) -> vec2<u32> {
    return vec2(u32(a), u32(a >> 31u));
}

fn sk_full_product(a: u32, b: u32) -> vec2<u32> {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let middle = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u));
}

fn sk_mul64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return sk_full_product(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

fn sk_less_u64(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select((a.y < b.y), (a.x < b.x), a.y == b.y);
}

fn sk_less_i64(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select((i32(a.y) < i32(b.y)), (a.x < b.x), a.y == b.y);
}

fn sk_shift_left64(a: vec2<u32>, by: u32) -> vec2<u32> {
    let n = by & 31u;
    let high = (a.y << n) | ((a.x >> 1u) >> (31u - n));
    return select(vec2(a.x << n, high), vec2(0u, a.x << n), (by & 32u) != 0u);
}

fn sk_shift_right_u64(a: vec2<u32>, by: u32) -> vec2<u32> {
    let n = by & 31u;
    let low = (a.x >> n) | ((a.y << 1u) << (31u - n));
    return select(vec2(low, a.y >> n), vec2(a.y >> n, 0u), (by & 32u) != 0u);
}

fn sk_shift_right_i64(a: vec2<u32>, by: u32) -> vec2<u32> {
    let fill = vec2(u32(i32(a.y) >> 31u));
    return sk_shift_right_u64(a ^ fill, by) ^ fill;
}

// The quotient in xy and the remainder in zw.
fn sk_divide_u64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    if (a.y | b.y) == 0u {
        return vec4(a.x / b.x, 0u, a.x % b.x, 0u);
    }
    var quotient = a;
    var rest = vec2(0u);
    for (var bit = 0u; bit < 64u; bit++) {
        rest = sk_shift_left64(rest, 1u) | vec2(quotient.y >> 31u, 0u);
        quotient = sk_shift_left64(quotient, 1u);
        if !sk_less_u64(rest, b) {
            rest = sk_sub64(rest, b);
            quotient.x |= 1u;
        }
    }
    return vec4(quotient, rest);
}

fn sk_divide_i64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let r = sk_divide_u64(sk_abs64(a), sk_abs64(b));
    let quotient = select(r.xy, sk_negate64(r.xy), i32(a.y ^ b.y) < 0i);
    return vec4(quotient, select(r.zw, sk_negate64(r.zw), i32(a.y) < 0i));
}

fn sk_modulo64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let r = sk_divide_i64(a, b).zw;
    return select(r, sk_add64(r, b), ((r.x | r.y) != 0u) & (i32(r.y ^ b.y) < 0i));
}

// The bits that are shifted out leave a trace in the lowest, so that it rounds only once.
fn sk_u64_to_f32(a: vec2<u32>) -> f32 {
    let excess = 32u - countLeadingZeros(a.y);
    let top = sk_shift_right_u64(a, excess);
    let inexact = any(sk_shift_left64(top, excess) != a);
    return ldexp(f32(top.x | u32(inexact)), i32(excess));
}

fn sk_i64_to_f32(a: vec2<u32>) -> f32 {
    let size = sk_u64_to_f32(sk_abs64(a));
    return select(size, -size, i32(a.y) < 0i);
}

fn sk_u64_to_f64(a: vec2<u32>) -> f64 {
    return f64(a.y) * 4294967296.0 + f64(a.x);
}

fn sk_i64_to_f64(a: vec2<u32>) -> f64 {
    return f64(i32(a.y)) * 4294967296.0 + f64(a.x);
}

fn sk_to_int64(x: $T) -> vec2<u32> {
    let high = floor(abs(x) * 0x1p-32);
    let size = vec2(u32(abs(x) - high * 0x1p32), u32(high));
    return select(size, sk_negate64(size), x < 0.0);
}

fn sk_f64_bits(x: f64) -> vec2<u32> {
    let bits = bitcast<u64>(x);
    return vec2(u32(bits), u32(bits >> 32u));
}

fn sk_f64_from_bits(bits: vec2<u32>) -> f64 {
    return bitcast<f64>(u64(bits.x) | (u64(bits.y) << 32u));
}

// Two atomic steps that touch only these bits, so that a neighbour's store is never lost.
fn sk_store_bits(_word: u32, _shift: u32, _mask: u32, _bits: u32) {
    atomicAnd(&$M[_word], ~(_mask << _shift));
    atomicOr(&$M[_word], _bits << _shift);
}

// WGSL's compare-exchange may fail for no reason. This one may not.
fn sk_compare_exchange(_word: u32, _expected: $T, _value: $T) -> $T {
    var _old: $T;
    loop {
        let _result = atomicCompareExchangeWeak(&$M[_word], _expected, _value);
        _old = _result.old_value;
        if _result.exchanged || _old != _expected {
            break;
        }
    }
    return _old;
}

fn sk_atomic(_word: u32, _value: $T) -> $T {
    var _old = atomicLoad(&$M[_word]);
    loop {
        let _updated = bitcast<u32>($F(bitcast<$T>(_old), _value));
        let _result = atomicCompareExchangeWeak(&$M[_word], _old, _updated);
        if _result.exchanged {
            break;
        }
        _old = _result.old_value;
    }
    return bitcast<$T>(_old);
}

fn sk_sum(a: f32, b: f32) -> f32 {
    return a + b;
}

// Thread 0's value, in a way that WGSL knows to be the same for the whole workgroup.
var<workgroup> sk_agreed: u32;
fn sk_agree(value: u32, thread: u32) -> u32 {
    if thread == 0u {
        sk_agreed = value;
    }
    return workgroupUniformLoad(&sk_agreed);
}

// Whether any thread of the workgroup says yes.
var<workgroup> sk_votes: atomic<u32>;
fn sk_vote(yes: bool, thread: u32) -> bool {
    if yes {
        atomicStore(&sk_votes, 1u);
    }
    workgroupBarrier();
    var votes = 0u;
    if thread == 0u {
        votes = atomicExchange(&sk_votes, 0u);
    }
    return sk_agree(votes, thread) != 0u;
}

// A ballot with a bit for each lane below this one.
fn sk_lanes_below(lane: u32) -> vec4<u32> {
    let first = vec4(0u, 32u, 64u, 96u);
    let count = max(vec4(lane), first) - first;
    return select((vec4(1u) << (count & vec4(31u))) - 1u, vec4(0xffffffffu), count >= vec4(32u));
}

fn sk_lowest_lane(ballot: vec4<u32>) -> u32 {
    let lanes = firstTrailingBit(ballot) | vec4(0u, 32u, 64u, 96u);
    return min(min(lanes.x, lanes.y), min(lanes.z, lanes.w));
}

fn sk_highest_lane(ballot: vec4<u32>) -> u32 {
    let lanes = vec4<i32>(firstLeadingBit(ballot) | vec4(0u, 32u, 64u, 96u));
    return u32(max(max(lanes.x, lanes.y), max(lanes.z, lanes.w)));
}
