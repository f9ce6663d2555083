// The lower triangle of each column-major plane: an element stays, bit for bit, if
// column - row <= diagonal, and is zero otherwise. What is zeroed is not read.
//
// A launch covers the `len` elements from `start` on, so that a host can split a batch into
// chunks; it is fastest when `start` is a multiple of 16 bytes. Launch any number of groups.

import attributes;
import "../common/grid";
import "../common/packs";

#ifndef THREADS
#define THREADS 256
#endif
// Packs that a thread loads before it stores the first.
#ifndef UNROLL
#define UNROLL 2
#endif

ByteAddressBuffer input;
RWByteAddressBuffer output;

/// Bit i says whether element `first + i` stays. A pack may span columns, and planes too.
uint kept_lanes(uint first, uint rows, uint columns, int diagonal)
{
    var row = first % rows;
    var column = first / rows % columns;
    uint kept = 0;
    [ForceUnroll]
    for (uint lane = 0; lane < LANES; lane++)
    {
        kept |= int(column) - int(row) <= diagonal ? 1u << lane : 0u;
        row = row + 1 == rows ? 0 : row + 1;
        column += row == 0 ? 1 : 0;
        column = column == columns ? 0 : column;
    }
    return kept;
}

/// A group's elements from `first` on, whatever they span, as far as they lie before `end`.
void copy_packs(uint first, uint end, uint rows, uint columns, int diagonal, uint thread)
{
    let own = first + thread * LANES;
    let step = THREADS * LANES;
    Pack packs[UNROLL];
    uint kept[UNROLL];
    [ForceUnroll]
    for (uint i = 0; i < UNROLL; i++)
    {
        kept[i] = kept_lanes(own + i * step, rows, columns, diagonal);
        packs[i] = kept[i] != 0 ? read_pack(input, own + i * step, end) : Pack(0);
    }
    [ForceUnroll]
    for (uint i = 0; i < UNROLL; i++)
    {
        [ForceUnroll]
        for (uint lane = 0; lane < LANES; lane++)
            if ((kept[i] >> lane & 1) == 0)
                packs[i] = without_lane(packs[i], lane);
        write_pack(output, own + i * step, end, packs[i]);
    }
}

/// A group's words from `first` on, of which only the first `zeroed` bytes do not stay.
void copy_words(uint first, uint zeroed, uint thread)
{
    uint words[4 * UNROLL];
    [ForceUnroll]
    for (uint i = 0; i < 4 * UNROLL; i++)
    {
        let at = thread + i * THREADS;
        words[i] = 4 * at + 4 > zeroed ? load_word(input, first + at) : 0;
    }
    [ForceUnroll]
    for (uint i = 0; i < 4 * UNROLL; i++)
    {
        let at = thread + i * THREADS;
        let is_halved = ELEMENT_BYTES == 2 && 4 * at < zeroed;
        store_word(output, first + at, is_halved ? words[i] & 0xffff0000 : words[i]);
    }
}

[kernel_name("tril")]
[domain("matrix")]
[layout("column_major")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void tril(
    uint3 group: SV_GroupID,
    uint thread: SV_GroupIndex,
    uniform uint start,
    uniform uint len,
    uniform uint rows,
    uniform uint columns,
    uniform int diagonal)
{
    let share = UNROLL * THREADS * LANES;
    for (uint base = group.x * share; base < len; base += group_count() * share)
    {
        let first = start + base;
        let row = first % rows;
        let is_in_one_column = row + share <= rows && base + share <= len;
        if (is_in_one_column && first * ELEMENT_BYTES % 4 == 0)
        {
            let above = int(first / rows % columns) - int(row);
            let zeros = above > diagonal ? min(uint(above - diagonal), share) : 0;
            copy_words(first * ELEMENT_BYTES / 4, zeros * ELEMENT_BYTES, thread);
        }
        else
            copy_packs(first, start + len, rows, columns, diagonal, thread);
    }
}
