// output[column][row] = input[row][column], bit for bit, for a batch of row-major matrices.
//
// Launch (ceil(rows / TILE_ROWS), ceil(columns / TILE_COLUMNS), batch) groups.

import attributes;
import "../common/packs";

#ifndef THREADS
#define THREADS 256
#endif
#ifndef TILE_ROWS
#define TILE_ROWS 64
#endif
#ifndef TILE_COLUMNS
#define TILE_COLUMNS 64
#endif

static const uint PACKS_EACH = TILE_ROWS * TILE_COLUMNS / LANES / THREADS;

ByteAddressBuffer input;
RWByteAddressBuffer output;

groupshared uint tile[TILE_ROWS * TILE_COLUMNS];

/// Each row is rotated by its number. That spreads a column over the banks, with no padding.
uint place(uint row, uint column)
{
    return row * TILE_COLUMNS + (column + row) % TILE_COLUMNS;
}

[kernel_name("transpose")]
[domain("matrix")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void transpose_tile(
    uint3 group: SV_GroupID, uint thread: SV_GroupIndex, uniform uint rows, uniform uint columns)
{
    let top = group.x * TILE_ROWS;
    let side = group.y * TILE_COLUMNS;
    let matrix = group.z * rows * columns;

    Pack packs[PACKS_EACH];
    [ForceUnroll]
    for (uint i = 0; i < PACKS_EACH; i++)
    {
        let at = (i * THREADS + thread) * LANES;
        let row = top + at / TILE_COLUMNS;
        let line = matrix + row * columns;
        let end = row < rows ? line + columns : 0;
        packs[i] = read_pack(input, line + side + at % TILE_COLUMNS, end);
    }
    [ForceUnroll]
    for (uint i = 0; i < PACKS_EACH; i++)
    {
        let at = (i * THREADS + thread) * LANES;
        [ForceUnroll]
        for (uint lane = 0; lane < LANES; lane++)
            tile[place(at / TILE_COLUMNS, at % TILE_COLUMNS + lane)] = lane_bits(packs[i], lane);
    }
    GroupMemoryBarrierWithGroupSync();

    [ForceUnroll]
    for (uint i = 0; i < PACKS_EACH; i++)
    {
        let at = (i * THREADS + thread) * LANES;
        uint bits[LANES];
        [ForceUnroll]
        for (uint lane = 0; lane < LANES; lane++)
            bits[lane] = tile[place(at % TILE_ROWS + lane, at / TILE_ROWS)];
        let column = side + at / TILE_ROWS;
        let line = matrix + column * rows;
        if (column < columns)
            write_pack(output, line + top + at % TILE_ROWS, line + rows, pack_bits(bits));
    }
}
