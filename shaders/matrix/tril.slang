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
    let step = THREADS * LANES;
    let end = start + len;
    for (uint base = group.x * UNROLL * step; base < len; base += group_count() * UNROLL * step)
    {
        let first = start + base + thread * LANES;
        Pack packs[UNROLL];
        uint kept[UNROLL];
        [ForceUnroll]
        for (uint i = 0; i < UNROLL; i++)
        {
            kept[i] = kept_lanes(first + i * step, rows, columns, diagonal);
            packs[i] = kept[i] != 0 ? read_pack(input, first + i * step, end) : Pack(0);
        }
        [ForceUnroll]
        for (uint i = 0; i < UNROLL; i++)
        {
            [ForceUnroll]
            for (uint lane = 0; lane < LANES; lane++)
                if ((kept[i] >> lane & 1) == 0)
                    packs[i] = without_lane(packs[i], lane);
            write_pack(output, first + i * step, end, packs[i]);
        }
    }
}
