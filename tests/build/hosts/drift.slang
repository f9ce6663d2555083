// The kernel that each host program runs. It has a resource of every common kind, in two sets.
struct Mote
{
    float age;
    float3 position;
    uint2 cell;
    float3 colour;
    bool alive;
};

struct Wind
{
    float time;
    float3 velocity;
};

StructuredBuffer<float> spare;
RWStructuredBuffer<Mote> motes;
[[vk::binding(3, 1)]] ConstantBuffer<Wind> wind;
[[vk::binding(5, 1)]] Texture2D<float4> picture;
SamplerState smooth;
Sampler2D<float4> palette;
[format("rgba8")] WTexture2D<float4> trail;

[shader("compute")]
[numthreads(2, 1, 1)]
void main(uint i : SV_DispatchThreadID, uniform uint count)
{
    if (i >= count)
        return;
    Mote mote = motes[i];
    float2 centre = (float2(mote.cell) + 0.5) / 2;
    mote.position += wind.velocity * wind.time;
    mote.age += wind.time;
    mote.alive = mote.age < 4;
    mote.colour = round(255 * picture.SampleLevel(smooth, centre, 0).rgb);
    trail.Store(mote.cell, palette.SampleLevel(centre.yx, 0).bgra);
    motes[i] = mote;
}
