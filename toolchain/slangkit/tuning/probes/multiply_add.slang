// The f32 ceiling: 256 multiply-adds a round, in 16 chains that do not wait for each other.

StructuredBuffer<float4> input;
RWStructuredBuffer<float4> output;

[shader("compute")]
[numthreads(256, 1, 1)]
void multiply_add(uint3 id: SV_DispatchThreadID, uniform uint rounds, uniform float factor)
{
    let start = input[id.x];
    float4 chains[4] = { start, start + 1, start + 2, start + 3 };
    for (uint round = 0; round < rounds; round++)
    {
        [ForceUnroll]
        for (uint i = 0; i < 64; i++)
            chains[i % 4] = mad(chains[i % 4], factor, chains[i % 4]);
    }
    output[id.x] = chains[0] + chains[1] + chains[2] + chains[3];
}
