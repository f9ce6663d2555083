// output[column][row] = input[row][column], bit for bit, for a batch of row-major matrices.
//
// Launch (ceil(rows / TILE_ROWS), ceil(columns / TILE_COLUMNS), batch) groups.

import attributes;
import "../common/packs";

#ifndef THREADS
#define THREADS 512
#endif
#ifndef TILE_ROWS
#define TILE_ROWS 64
#endif
#ifndef TILE_COLUMNS
#define TILE_COLUMNS 64
#endif

/// The elements in a word, and the words that a thread moves.
static const uint PER_WORD = 4 / ELEMENT_BYTES;
static const uint WORDS = TILE_ROWS * TILE_COLUMNS / PER_WORD / THREADS;

ByteAddressBuffer input;
RWByteAddressBuffer output;

groupshared uint tile[TILE_ROWS * TILE_COLUMNS];

/// Each row is permuted by its number. That spreads a column over the banks, with no padding.
uint place(uint row, uint column)
{
    return row * TILE_COLUMNS + (column ^ row) % TILE_COLUMNS;
}

/// Fills the tile from element `corner` on, where every row starts a word and none is cut short.
void read_whole(uint corner, uint columns, uint thread)
{
    let row = thread * PER_WORD / TILE_COLUMNS;
    let column = thread * PER_WORD % TILE_COLUMNS;
    let step = THREADS * PER_WORD / TILE_COLUMNS;
    let first = (corner + row * columns + column) / PER_WORD;
    uint words[WORDS];
    [ForceUnroll]
    for (uint i = 0; i < WORDS; i++)
        words[i] = load_word(input, first + i * step * (columns / PER_WORD));
    [ForceUnroll]
    for (uint i = 0; i < WORDS; i++)
    {
        tile[place(row + i * step, column)] = PER_WORD == 1 ? words[i] : words[i] & 0xffff;
        if (PER_WORD == 2)
            tile[place(row + i * step, column + 1)] = words[i] >> 16;
    }
}

void write_whole(uint corner, uint rows, uint thread)
{
    let row = thread * PER_WORD % TILE_ROWS;
    let column = thread * PER_WORD / TILE_ROWS;
    let step = THREADS * PER_WORD / TILE_ROWS;
    let first = (corner + column * rows + row) / PER_WORD;
    [ForceUnroll]
    for (uint i = 0; i < WORDS; i++)
    {
        var word = tile[place(row, column + i * step)];
        if (PER_WORD == 2)
            word |= tile[place(row + 1, column + i * step)] << 16;
        store_word(output, first + i * step * (rows / PER_WORD), word);
    }
}

/// Fills the tile's first `size` rows and columns, element by element.
void read_part(uint corner, uint columns, uint2 size, uint thread)
{
    let column = thread % TILE_COLUMNS;
    if (column >= size.y)
        return;
    for (uint row = thread / TILE_COLUMNS; row < size.x; row += THREADS / TILE_COLUMNS)
    {
        let at = corner + row * columns + column;
        tile[place(row, column)] = PER_WORD == 1 ? load_word(input, at) : load_half_word(input, at);
    }
}

void write_part(uint corner, uint rows, uint2 size, uint thread)
{
    let row = thread % TILE_ROWS;
    if (row >= size.x)
        return;
    for (uint column = thread / TILE_ROWS; column < size.y; column += THREADS / TILE_ROWS)
    {
        let at = corner + column * rows + row;
        if (PER_WORD == 1)
            store_word(output, at, tile[place(row, column)]);
        else
            store_half_word(output, at, tile[place(row, column)]);
    }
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
    if (top >= rows || side >= columns)
        return;
    let size = min(uint2(rows - top, columns - side), uint2(TILE_ROWS, TILE_COLUMNS));
    let is_whole = size.x == TILE_ROWS && size.y == TILE_COLUMNS;

    if (is_whole && columns % PER_WORD == 0)
        read_whole(matrix + top * columns + side, columns, thread);
    else
        read_part(matrix + top * columns + side, columns, size, thread);
    GroupMemoryBarrierWithGroupSync();
    if (is_whole && rows % PER_WORD == 0)
        write_whole(matrix + side * rows + top, rows, thread);
    else
        write_part(matrix + side * rows + top, rows, size, thread);
}
