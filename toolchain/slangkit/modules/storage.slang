// Elements of every dtype in byte-address buffers, by element index.
//
// `load_T(buffer, index)` and `store_T(buffer, index, value)`. Types narrower than a word
// travel as float, int or uint, and only f16 needs a device feature. Their stores are atomic,
// so threads that write neighbouring elements of one word do not lose each other's.
module storage;

// Slang's CUDA mistypes a buffer that reaches an atomic through a call, so these are inlined.
[ForceInline]
void store_part(RWByteAddressBuffer buffer, uint index, uint bits, uint value)
{
    uint address = (index * (bits / 8u)) & ~3u;
    uint shift = index * bits & 31u;
    uint mask = ((1u << bits) - 1u) << shift;
    uint previous;
    buffer.InterlockedAnd(address, ~mask, previous);
    buffer.InterlockedOr(address, (value << shift) & mask, previous);
}

/// Rounds to nearest, ties to even; a NaN stays one.
public uint f32_to_bf16(float value)
{
    uint bits = asuint(value);
    if ((bits & 0x7fffffffu) > 0x7f800000u)
        return (bits >> 16u) | 0x40u;
    return (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
}

// The simulator tells which element is read from the load, shift and mask in `load_part`, so
// those stay in one function.
#define LOADS(Buffer) \
    uint load_part(Buffer b, uint word, uint index, uint bits) \
    { return (b.Load(word * 4u) >> (index * bits & 31u)) & ((1u << bits) - 1u); } \
    public uint load_u32(Buffer b, uint i) { return b.Load(i * 4u); } \
    public int load_i32(Buffer b, uint i) { return int(load_u32(b, i)); } \
    public float load_f32(Buffer b, uint i) { return asfloat(load_u32(b, i)); } \
    public uint load_u8(Buffer b, uint i) { return load_part(b, i >> 2u, i, 8u); } \
    public int load_i8(Buffer b, uint i) { return int(load_u8(b, i) << 24u) >> 24; } \
    public uint load_u16(Buffer b, uint i) { return load_part(b, i >> 1u, i, 16u); } \
    public int load_i16(Buffer b, uint i) { return int(load_u16(b, i) << 16u) >> 16; } \
    public float load_f16(Buffer b, uint i) { return f16tof32(load_u16(b, i)); } \
    public float load_bf16(Buffer b, uint i) { return asfloat(load_u16(b, i) << 16u); } \
    public uint64_t load_u64(Buffer b, uint i) { return b.Load<uint64_t>(i * 8u); } \
    public int64_t load_i64(Buffer b, uint i) { return b.Load<int64_t>(i * 8u); } \
    public double load_f64(Buffer b, uint i) { return b.Load<double>(i * 8u); }

LOADS(ByteAddressBuffer)
LOADS(RWByteAddressBuffer)

public void store_u32(RWByteAddressBuffer b, uint i, uint v) { b.Store(i * 4u, v); }
public void store_i32(RWByteAddressBuffer b, uint i, int v) { store_u32(b, i, uint(v)); }
public void store_f32(RWByteAddressBuffer b, uint i, float v) { store_u32(b, i, asuint(v)); }
[ForceInline] public void store_u8(RWByteAddressBuffer b, uint i, uint v)
{ store_part(b, i, 8u, v); }
[ForceInline] public void store_i8(RWByteAddressBuffer b, uint i, int v)
{ store_part(b, i, 8u, uint(v)); }
[ForceInline] public void store_u16(RWByteAddressBuffer b, uint i, uint v)
{ store_part(b, i, 16u, v); }
[ForceInline] public void store_i16(RWByteAddressBuffer b, uint i, int v)
{ store_part(b, i, 16u, uint(v)); }
[ForceInline] public void store_f16(RWByteAddressBuffer b, uint i, float v)
{ store_u16(b, i, f32tof16(v)); }
[ForceInline] public void store_bf16(RWByteAddressBuffer b, uint i, float v)
{ store_u16(b, i, f32_to_bf16(v)); }
public void store_u64(RWByteAddressBuffer b, uint i, uint64_t v) { b.Store<uint64_t>(i * 8u, v); }
public void store_i64(RWByteAddressBuffer b, uint i, int64_t v) { b.Store<int64_t>(i * 8u, v); }
public void store_f64(RWByteAddressBuffer b, uint i, double v) { b.Store<double>(i * 8u, v); }
