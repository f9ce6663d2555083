// output[group] = the f32 dot product of that group's share of left and right.
//
// One group covers any length. To fill a device, launch many, then sum their outputs with `reduce`.

import attributes;
import tree;
import "../common/grid";
import "../common/packs";

// Packs of each operand that a thread loads before it uses the first.
#ifndef UNROLL
#define UNROLL 2
#endif

ByteAddressBuffer left;
ByteAddressBuffer right;
RWStructuredBuffer<float> output;

float dot_lanes(Pack x, Pack y)
{
    float total = 0;
    [ForceUnroll]
    for (uint lane = 0; lane < LANES; lane++)
        total += lane_value(x, lane) * lane_value(y, lane);
    return total;
}

[kernel_name("dot")]
[domain("reduction")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(GROUP_SIZE, 1, 1)]
void dot_product(uint3 group: SV_GroupID, uint thread: SV_GroupIndex, uniform uint len)
{
    let step = GROUP_SIZE * LANES;
    float share = 0;
    var first = group.x * UNROLL * step + thread * LANES;
    for (; first + (UNROLL - 1) * step + LANES <= len; first += group_count() * UNROLL * step)
    {
        float part = 0;
        [ForceUnroll]
        for (uint i = 0; i < UNROLL; i++)
        {
            let at = first + i * step;
            part += dot_lanes(read_whole_pack(left, at), read_whole_pack(right, at));
        }
        share += part;
    }
    for (; first < len; first += step)
        share += dot_lanes(read_pack(left, first, len), read_pack(right, first, len));
    let total = combine_group(Op.Sum, thread, share);
    if (thread == 0)
        output[group.x] = total;
}
