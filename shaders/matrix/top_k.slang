// The k greatest elements of each row, greatest first, with their indices.
//
// Equal elements come in the order of their indices, and -0 equals 0. NaN ranks above +inf, and
// all NaNs are equal. Needs k <= min(row_width, 1024). Launch one group for each row.
//
// The row is dealt out to SEGMENTS segments, and one pass finds each one's maximum. The k-th
// greatest maximum is a bound that at least k elements reach, and only segments that reach it are
// read again. If more elements reach it than can be sorted, a radix selection raises it first.
// Every barrier is reached a number of times that depends on k alone, as WGSL demands.

import attributes;
import "../common/grid";
import "../common/packs";

#ifndef THREADS
#define THREADS 256
#endif
// Consecutive packs that go to one segment. Longer runs waste less of a cache line when read again.
#ifndef RUN
#define RUN 4
#endif

#if defined(DTYPE_F16)
static const uint SIGN = 0x8000, INFINITE = 0x7c00;
#elif defined(DTYPE_BF16)
static const uint SIGN = 0x8000, INFINITE = 0x7f80;
#else
static const uint SIGN = 0x80000000, INFINITE = 0x7f800000;
#endif

static const uint MAX_K = 1024;
static const uint SEGMENTS = MAX_K;
static const uint SEGMENTS_EACH = SEGMENTS / THREADS;
static const uint RUN_LANES = RUN * LANES;
/// Elements in one round of dealing.
static const uint ROUND = SEGMENTS * RUN_LANES;

ByteAddressBuffer input;
RWByteAddressBuffer values;
RWStructuredBuffer<uint> indices;

/// An element's place in the order, as a 64-bit number: x orders values, y is the index inverted.
/// No two of a row are equal, and all are above zero.
typealias Key = uint2;

groupshared Key candidates[MAX_K];
groupshared uint candidate_count;
groupshared uint live_segments[SEGMENTS];
groupshared uint live_count;
/// Counts by a key's next byte, then by that byte's high four bits.
groupshared uint histogram[256 + 16];

uint rank_of(uint bits)
{
    let magnitude = min(bits & (SIGN - 1), INFINITE + 1);
    let negative = bits >= SIGN && magnitude <= INFINITE;
    return (negative ? SIGN - magnitude : SIGN + magnitude) * (0x80000000u / SIGN);
}

bool reaches(Key key, Key bound)
{
    return key.x > bound.x || (key.x == bound.x && key.y >= bound.y);
}

/// A search, a byte at a time from the top, for a bound that `wanted` to `limit` keys reach.
/// Every thread holds the same state.
struct Selection
{
    Key bound = Key(0);
    uint wanted;
    uint limit;
    /// How many keys reach the bound, and how many are above all that start with its bytes.
    uint reaching;
    uint above = 0;
    uint bytes = 0;

    bool is_open() { return reaching > limit; }

    void clear(uint thread)
    {
        if (is_open())
            for (uint bin = thread; bin < 256 + 16; bin += THREADS)
                histogram[bin] = 0;
        GroupMemoryBarrierWithGroupSync();
    }

    void count(Key key)
    {
        let shift = 24 - bytes % 4 * 8;
        let word = bytes < 4 ? key.x : key.y;
        let known = bytes < 4 ? bound.x : bound.y;
        if ((word ^ known) >> shift < 256 && (bytes < 4 || key.x == bound.x))
        {
            let digit = word >> shift & 255;
            InterlockedAdd(histogram[digit], 1);
            InterlockedAdd(histogram[256 + digit / 16], 1);
        }
    }

    /// Of 16 bins from `first` on, the highest that brings the count to `wanted`.
    [mutating]
    uint descend(uint first)
    {
        uint bin = 15;
        for (; bin > 0 && above + histogram[first + bin] < wanted; bin--)
            above += histogram[first + bin];
        return bin;
    }

    [mutating]
    void narrow()
    {
        GroupMemoryBarrierWithGroupSync();
        if (is_open())
        {
            let high = descend(256) * 16;
            let digit = high + descend(high);
            reaching = above + histogram[digit];
            let placed = digit << (24 - bytes % 4 * 8);
            bound |= bytes < 4 ? Key(placed, 0) : Key(0, placed);
            bytes++;
        }
        GroupMemoryBarrierWithGroupSync();
    }
}

interface IVisitor
{
    void visit(Key key);
}

struct Counter : IVisitor
{
    Selection selection;
    void visit(Key key) { selection.count(key); }
}

/// Counts every key that reaches the bound, and keeps as many as there is room for.
struct Collector : IVisitor
{
    Key bound;
    void visit(Key key)
    {
        if (!reaches(key, bound))
            return;
        uint slot;
        InterlockedAdd(candidate_count, 1, slot);
        if (slot < MAX_K)
            candidates[slot] = key;
    }
}

struct Row
{
    uint first;
    uint width;

    /// The greatest rank in each of this thread's segments; 0 for an empty one.
    void find_maxima(uint thread, out uint maxima[SEGMENTS_EACH])
    {
        maxima = {};
        let whole = first % LANES == 0 ? width / ROUND * ROUND : 0;
        for (uint round = 0; round < whole; round += ROUND)
        {
            [ForceUnroll]
            for (uint i = 0; i < SEGMENTS_EACH * RUN; i++)
            {
                let at = round + (i / RUN * THREADS + thread) * RUN_LANES + i % RUN * LANES;
                let pack = read_whole_pack(input, first + at);
                [ForceUnroll]
                for (uint lane = 0; lane < LANES; lane++)
                    maxima[i / RUN] = max(maxima[i / RUN], rank_of(lane_bits(pack, lane)));
            }
        }
        for (uint round = whole; round < width; round += ROUND)
        {
            [ForceUnroll]
            for (uint i = 0; i < SEGMENTS_EACH * RUN; i++)
            {
                let at = round + (i / RUN * THREADS + thread) * RUN_LANES + i % RUN * LANES;
                let pack = read_pack(input, first + at, first + width);
                [ForceUnroll]
                for (uint lane = 0; lane < LANES; lane++)
                    if (at + lane < width)
                        maxima[i / RUN] = max(maxima[i / RUN], rank_of(lane_bits(pack, lane)));
            }
        }
    }

    /// Shares the live segments' elements out among the threads.
    void visit_live<V : IVisitor>(uint thread, V visitor)
    {
        let runs = live_count;
        let packs = runs * RUN * ceil_div(width, ROUND);
        for (uint i = thread; i < packs; i += THREADS)
        {
            let run = i / RUN;
            let at = run / runs * ROUND + live_segments[run % runs] * RUN_LANES + i % RUN * LANES;
            let pack = read_pack(input, first + at, first + width);
            [ForceUnroll]
            for (uint lane = 0; lane < LANES; lane++)
                if (at + lane < width)
                    visitor.visit(Key(rank_of(lane_bits(pack, lane)), ~(at + lane)));
        }
    }
}

/// Lists the segments that can hold one of the top k, and gives a bound that those k reach.
Key find_live_segments(Row row, uint thread, uint k)
{
    uint maxima[SEGMENTS_EACH];
    row.find_maxima(thread, maxima);
    Selection selection = { Key(0), k, k + k / 4, SEGMENTS };
    for (uint byte = 0; byte < 16 / LANES; byte++)
    {
        selection.clear(thread);
        [ForceUnroll]
        for (uint i = 0; i < SEGMENTS_EACH; i++)
            if (selection.is_open())
                selection.count(Key(maxima[i], 0));
        selection.narrow();
    }
    [ForceUnroll]
    for (uint i = 0; i < SEGMENTS_EACH; i++)
    {
        if (maxima[i] >= max(selection.bound.x, 1))
        {
            uint slot;
            InterlockedAdd(live_count, 1, slot);
            live_segments[slot] = i * THREADS + thread;
        }
    }
    GroupMemoryBarrierWithGroupSync();
    return selection.bound;
}

/// Fills the first `room` candidates with keys that include the top k, then with zeros.
void collect(Row row, uint thread, uint k, uint room, Key bound)
{
    row.visit_live(thread, Collector(bound));
    GroupMemoryBarrierWithGroupSync();
    Selection selection = { Key(0), k, room, candidate_count };
    let overflowed = selection.is_open();
    for (uint byte = 0; byte < 8; byte++)
    {
        selection.clear(thread);
        if (selection.is_open())
            row.visit_live(thread, Counter(selection));
        if (thread == 0)
            candidate_count = 0;
        selection.narrow();
    }
    if (overflowed)
        row.visit_live(thread, Collector(selection.bound));
    for (uint slot = selection.reaching + thread; slot < room; slot += THREADS)
        candidates[slot] = Key(0);
    GroupMemoryBarrierWithGroupSync();
}

/// A bitonic sort of a power of two of candidates, greatest first.
void sort_candidates(uint thread, uint count)
{
    for (uint size = 2; size <= count; size *= 2)
    {
        for (uint gap = size / 2; gap > 0; gap /= 2)
        {
            for (uint pair = thread; pair < count / 2; pair += THREADS)
            {
                let low = 2 * pair - (pair & (gap - 1));
                let a = candidates[low];
                let b = candidates[low + gap];
                if (reaches(a, b) != ((low & size) == 0))
                {
                    candidates[low] = b;
                    candidates[low + gap] = a;
                }
            }
            GroupMemoryBarrierWithGroupSync();
        }
    }
}

[kernel_name("top_k")]
[domain("matrix")]
[status("stable")]
[requires("k <= 1024 and k <= row_width")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void top_k(
    uint3 group: SV_GroupID, uint thread: SV_GroupIndex, uniform uint row_width, uniform uint k)
{
    let row = Row(group.x * row_width, row_width);
    if (thread == 0)
    {
        live_count = 0;
        candidate_count = 0;
    }
    let room = min(2u << firstbithigh(k + k / 2 + 8), MAX_K);
    collect(row, thread, k, room, find_live_segments(row, thread, k));
    sort_candidates(thread, room);
    for (uint place = thread; place < k; place += THREADS)
    {
        let index = ~candidates[place].y;
        let at = group.x * k + place;
        indices[at] = index;
        write_pack(values, at, at + 1, read_pack(input, row.first + index, row.first + index + 1));
    }
}
