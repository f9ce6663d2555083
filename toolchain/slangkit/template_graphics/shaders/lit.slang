import attributes;

struct Camera
{
    float4x4 transform;
};

struct Lighting
{
    float3 light;
};

ConstantBuffer<Camera> camera;
ConstantBuffer<Lighting> lighting;

struct Vertex
{
    float3 position;
    float3 normal;
};

struct Varyings
{
    float4 position : SV_Position;
    float3 normal;
};

// Its id is demo.place.generic.f32.
[domain("demo")]
[shader("vertex")]
Varyings place(Vertex vertex)
{
    Varyings output;
    output.position = mul(camera.transform, float4(vertex.position, 1));
    output.normal = vertex.normal;
    return output;
}

[domain("demo")]
[shader("fragment")]
float4 shade(Varyings input) : SV_Target
{
    // Remove `normalize`, and `slangkit test` shows what goes wrong.
    float lit = max(dot(normalize(input.normal), lighting.light), 0);
    float3 colour = float3(0.1, 0.1, 0.2) + float3(0.9, 0.6, 0.3) * lit;
    return float4(colour, 1);
}
