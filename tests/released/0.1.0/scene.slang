struct Lamp { float3 colour; float power; };
struct Camera { float3x2 view; row_major float2x3 back; bool on; };
struct Scene { Camera camera; Lamp lamps[3]; Lamp one[1]; float gains[2]; };

ConstantBuffer<Scene> scene;
StructuredBuffer<Lamp> more;
RWStructuredBuffer<float> result;
Texture2D<float4> unused;
uniform float time;
[vk::constant_id(3)] const int steps = 4;

[shader("compute")]
[numthreads(4, 2, 1)]
void main(uint id: SV_GroupIndex)
{
    result[id] = scene.lamps[id].power + more[id].colour.y + time * steps;
}
