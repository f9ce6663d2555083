Sampler2D<float4> picture;
ConstantBuffer<float4> tints[2];
uniform DescriptorHandle<Texture2D<float4>> other;
RWStructuredBuffer<Atomic<uint>> total;

[shader("compute")]
[numthreads(1, 1, 1)]
[WaveSize(32)]
void main(uint3 id: SV_DispatchThreadID)
{
    total[0].add(uint((picture.SampleLevel(0.5, 0) * tints[id.x] + other[id.xy]).x));
}
