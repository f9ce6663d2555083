// Buffers read and written 16 bytes at a time, at any length and alignment.
//
// A pack is the raw bits of LANES consecutive elements. Moving one needs no support for the
// element's type, so f16 and f64 data pass through devices that have neither. The type is set by
// the manifest's DTYPE_* macros, and is f32 without them. A buffer may hold up to 4 GiB.
//
// WGSL stores a pack as four words, each of which fills a quarter of the lines that it touches. A
// kernel that writes as much as it reads is faster if a thread's neighbour stores the next word.

module packs;

import storage;

#ifndef DTYPE_BYTES
#define DTYPE_BYTES 4
#endif

public typealias Pack = uint4;
public static const uint ELEMENT_BYTES = DTYPE_BYTES;
public static const uint LANES = 16 / ELEMENT_BYTES;

// For CUDA, Slang's own accessors move a byte-address buffer's bytes one at a time.

public uint load_word(ByteAddressBuffer buffer, uint index)
{
    __target_switch
    {
    case cuda: __intrinsic_asm "__ldg($0.data + $1)";
    default: return load_u32(buffer, index);
    }
}

public void store_word(RWByteAddressBuffer buffer, uint index, uint value)
{
    __target_switch
    {
    case cuda: __intrinsic_asm "$0.data[$1] = $2";
    default: store_u32(buffer, index, value);
    }
}

public uint load_half_word(ByteAddressBuffer buffer, uint index)
{
    __target_switch
    {
    case cuda: __intrinsic_asm "uint(__ldg((const ushort*)$0.data + $1))";
    default: return load_u16(buffer, index);
    }
}

public void store_half_word(RWByteAddressBuffer buffer, uint index, uint value)
{
    __target_switch
    {
    case cuda: __intrinsic_asm "((ushort*)$0.data)[$1] = ushort($2)";
    default: store_u16(buffer, index, value);
    }
}

/// `offset` is in bytes, and a multiple of 16.
public Pack load_aligned(ByteAddressBuffer buffer, uint offset)
{
    __target_switch
    {
    case cuda: __intrinsic_asm "__ldg((const uint4*)((const char*)$0.data + $1))";
    default: return buffer.LoadAligned<uint4>(offset);
    }
}

public void store_aligned(RWByteAddressBuffer buffer, uint offset, Pack pack)
{
    __target_switch
    {
    case cuda: __intrinsic_asm "*(uint4*)((char*)$0.data + $1) = $2";
    default: buffer.StoreAligned(offset, pack);
    }
}

/// The elements from `first` on, which is a multiple of LANES.
public Pack read_whole_pack(ByteAddressBuffer buffer, uint first)
{
    return load_aligned(buffer, first * DTYPE_BYTES);
}

/// The four words from `first` on. Those at or past `end` are zero, and are not read.
[ForceInline]
public Pack read_words(ByteAddressBuffer buffer, uint first, uint end)
{
    if (first % 4 == 0 && first + 4 <= end)
        return load_aligned(buffer, first * 4);
    Pack pack = 0;
    [ForceUnroll]
    for (uint word = 0; word < 4; word++)
        if (first + word < end)
            pack[word] = load_word(buffer, first + word);
    return pack;
}

/// Writes the words that lie before `end`.
[ForceInline]
public void write_words(RWByteAddressBuffer buffer, uint first, uint end, Pack pack)
{
    if (first % 4 == 0 && first + 4 <= end)
    {
        store_aligned(buffer, first * 4, pack);
        return;
    }
    [ForceUnroll]
    for (uint word = 0; word < 4; word++)
        if (first + word < end)
            store_word(buffer, first + word, pack[word]);
}

/// As `read_words`, for eight elements of 16 bits.
[ForceInline]
public Pack read_half_words(ByteAddressBuffer buffer, uint first, uint end)
{
    if (first % 8 == 0 && first + 8 <= end)
        return load_aligned(buffer, first * 2);
    Pack pack = 0;
    [ForceUnroll]
    for (uint lane = 0; lane < 8; lane++)
        if (first + lane < end)
            pack[lane / 2] |= load_half_word(buffer, first + lane) << (lane % 2 * 16);
    return pack;
}

[ForceInline]
public void write_half_words(RWByteAddressBuffer buffer, uint first, uint end, Pack pack)
{
    if (first % 8 == 0 && first + 8 <= end)
    {
        store_aligned(buffer, first * 2, pack);
        return;
    }
    var rest = pack;
    for (uint at = first; at < min(first + 8, end); at++)
    {
        store_half_word(buffer, at, rest.x);
        rest = rest >> 16 | rest.yzwx << 16;
    }
}

/// As `read_words`, with `first` and `end` in elements.
[ForceInline]
public Pack read_pack(ByteAddressBuffer buffer, uint first, uint end)
{
#if DTYPE_BYTES == 2
    return read_half_words(buffer, first, end);
#else
    return read_words(buffer, first * (DTYPE_BYTES / 4), end * (DTYPE_BYTES / 4));
#endif
}

[ForceInline]
public void write_pack(RWByteAddressBuffer buffer, uint first, uint end, Pack pack)
{
#if DTYPE_BYTES == 2
    write_half_words(buffer, first, end, pack);
#else
    write_words(buffer, first * (DTYPE_BYTES / 4), end * (DTYPE_BYTES / 4), pack);
#endif
}

/// The pack with one lane's bits cleared.
[ForceInline]
public Pack without_lane(Pack pack, uint lane)
{
    Pack result = pack;
#if DTYPE_BYTES == 2
    result[lane / 2] &= 0xffff0000u >> (lane % 2 * 16);
#else
    result[lane * DTYPE_BYTES / 4] = 0;
    result[(lane + 1) * DTYPE_BYTES / 4 - 1] = 0;
#endif
    return result;
}

/// By its bits, since a driver may assume that no float is NaN.
public bool is_nan(float value)
{
    return (asuint(value) & 0x7fffffff) > 0x7f800000;
}

/// Two floats rounded to f16, the first in the low half.
public uint pair_f16(float low, float high)
{
    return packHalf2x16(float2(low, high));
}

/// Two floats rounded to bf16, the first in the low half.
public uint pair_bf16(float low, float high)
{
    return f32_to_bf16(low) | f32_to_bf16(high) << 16;
}

#if DTYPE_BYTES <= 4

[ForceInline]
public uint lane_bits(Pack pack, uint lane)
{
#if DTYPE_BYTES == 2
    return (pack[lane / 2] >> (lane % 2 * 16)) & 0xffff;
#else
    return pack[lane];
#endif
}

[ForceInline]
public float lane_value(Pack pack, uint lane)
{
#if defined(DTYPE_F16)
    return unpackHalf2x16ToFloat(pack[lane / 2])[lane % 2];
#elif defined(DTYPE_BF16)
    return asfloat(lane_bits(pack, lane) << 16);
#else
    return asfloat(pack[lane]);
#endif
}

[ForceInline]
public Pack pack_values(float values[LANES])
{
    Pack pack;
    [ForceUnroll]
    for (uint word = 0; word < 4; word++)
#if defined(DTYPE_F16)
        pack[word] = pair_f16(values[2 * word], values[2 * word + 1]);
#elif defined(DTYPE_BF16)
        pack[word] = pair_bf16(values[2 * word], values[2 * word + 1]);
#else
        pack[word] = asuint(values[word]);
#endif
    return pack;
}

#endif
