// The memory ceiling: 16 bytes a thread, in rows of 1024 groups.

StructuredBuffer<uint4> input;
RWStructuredBuffer<uint4> output;

[shader("compute")]
[numthreads(256, 1, 1)]
void copy(uint3 id: SV_DispatchThreadID)
{
    let at = id.y * 1024 * 256 + id.x;
    output[at] = input[at];
}
