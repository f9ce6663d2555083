// What the three tensor-core products share: their operands, and how the work is divided.
//
// c[batch][split] = a[batch] x b[batch] over that split's share of k, accumulated in f32. All are
// dense and row-major: a is m x k, b is k x n, and c is m x n. LAYOUT is nn, nt, tn or tt, where
// a t says that a or b is stored transposed. OUT is c's type: f16, bf16 or f32. With more than one
// split, `gemm_combine` adds the parts up.

module gemm;

import "../common/grid";
import "../common/packs";

#ifndef LAYOUT
#define LAYOUT nn
#endif
#ifndef OUT
#if defined(DTYPE_BF16)
#define OUT bf16
#elif defined(DTYPE_F32)
#define OUT f32
#else
#define OUT f16
#endif
#endif
// Rows of tiles that are finished together, so that groups at work share operands in the cache.
#ifndef BAND
#define BAND 8
#endif

enum Layout { nn, nt, tn, tt }
enum Type { f16, bf16, f32 }

/// Whether k is the operand's fastest axis.
public static const bool A_ALONG_K = int(Layout.LAYOUT) / 2 == 0;
public static const bool B_ALONG_K = int(Layout.LAYOUT) % 2 == 1;

public static const uint OUT_BYTES = int(Type.OUT) == int(Type.f32) ? 4 : 2;
public static const bool OUT_IS_BF16 = int(Type.OUT) == int(Type.bf16);

/// One tile of c, and the slices of k that it is summed over.
public struct Tile
{
    public uint top, side;
    /// The matrix of a and b, and that of c.
    public uint matrix, part;
    public uint first_slice, slices;

    /// `size` is the tile's rows and columns, and a slice's depth.
    public __init(uint index, uint3 size, uint3 mnk, uint splits)
    {
        let down = ceil_div(mnk.x, size.x);
        let across = ceil_div(mnk.y, size.y);
        part = index / (down * across);
        matrix = part / splits;

        let within = index % (down * across);
        let band = within / (BAND * across) * BAND;
        let height = min(down - band, BAND);
        let place = within - band * across;
        top = (band + place % height) * size.x;
        // Bands run left and right in turn.
        side = (band / BAND % 2 == 0 ? place / height : across - 1 - place / height) * size.y;

        let all = ceil_div(mnk.z, size.z);
        let split = part % splits;
        first_slice = all * split / splits;
        slices = all * (split + 1) / splits - first_slice;
    }
}

/// Writes eight totals in c's type from element `first` on, as far as they lie before `end`.
public void write_eight(RWByteAddressBuffer c, uint first, uint end, float4 low, float4 high)
{
    if (OUT_BYTES == 4)
    {
        write_words(c, first, end, asuint(low));
        write_words(c, first + 4, end, asuint(high));
        return;
    }
    let even = float4(low.xz, high.xz);
    let odd = float4(low.yw, high.yw);
    Pack pack;
    [ForceUnroll]
    for (uint i = 0; i < 4; i++)
        pack[i] = OUT_IS_BF16 ? pair_bf16(even[i], odd[i]) : pair_f16(even[i], odd[i]);
    write_half_words(c, first, end, pack);
}
