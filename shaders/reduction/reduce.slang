// output[group] = the sum, minimum, maximum or sum of squares of that group's share of input.
//
// One group reduces any length. To fill a device, launch many, then reduce their outputs with one
// group of the f32 kernel. There are no atomics: a length and a group count fix every bit.

import attributes;
import tree;
import "../common/grid";
import "../common/packs";

// Packs that a thread loads before it uses the first.
#ifndef UNROLL
#define UNROLL 4
#endif

ByteAddressBuffer input;
RWStructuredBuffer<float> output;

/// The first `count` lanes, which is at least one, combined.
float combine_lanes(Op op, Pack pack, uint count)
{
    var total = identity(op);
    [ForceUnroll]
    for (uint lane = 0; lane < LANES; lane++)
    {
        let x = lane_value(pack, lane);
        if (lane < count)
            total = combine(op, total, op == Op.SumOfSquares ? x * x : x);
    }
    return total;
}

[ForceInline]
float reduce_share(Op op, uint group, uint thread, uint len)
{
    let step = GROUP_SIZE * LANES;
    var total = identity(op);
    var first = group * UNROLL * step + thread * LANES;
    for (; first + (UNROLL - 1) * step + LANES <= len; first += group_count() * UNROLL * step)
    {
        Pack packs[UNROLL];
        [ForceUnroll]
        for (uint i = 0; i < UNROLL; i++)
            packs[i] = read_whole_pack(input, first + i * step);
        var part = combine_lanes(op, packs[0], LANES);
        [ForceUnroll]
        for (uint i = 1; i < UNROLL; i++)
            part = combine(op, part, combine_lanes(op, packs[i], LANES));
        total = combine(op, total, part);
    }
    for (; first < len; first += step)
        total = combine(op, total, combine_lanes(op, read_pack(input, first, len), len - first));
    return total;
}

[kernel_name("reduce")]
[domain("reduction")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(GROUP_SIZE, 1, 1)]
void reduce(uint3 group: SV_GroupID, uint thread: SV_GroupIndex, uniform uint op, uniform uint len)
{
    // A copy of the loop for each operation keeps the choice out of it.
    float share;
    switch (Op(op))
    {
    case Op.Sum: share = reduce_share(Op.Sum, group.x, thread, len); break;
    case Op.Min: share = reduce_share(Op.Min, group.x, thread, len); break;
    case Op.Max: share = reduce_share(Op.Max, group.x, thread, len); break;
    default: share = reduce_share(Op.SumOfSquares, group.x, thread, len); break;
    }
    let total = combine_group(Op(op), thread, share);
    if (thread == 0)
        output[group.x] = total;
}
