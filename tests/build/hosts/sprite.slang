// Two stages that share one block, and whose locations are not in the order of declaration.
struct View
{
    float zoom;
    float grey;
};
ConstantBuffer<View> view;

struct Varyings
{
    float4 position : SV_Position;
    nointerpolation uint tag;
    float2 uv;
};

struct Targets
{
    uint4 tags : SV_Target2;
    float4 colour : SV_Target0;
};

[shader("vertex")]
Varyings place([[vk::location(4)]] float2 corner, [[vk::location(1)]] uint tag)
{
    return { float4((corner + 1) * view.zoom - 1, 0, 1), tag, corner };
}

[shader("fragment")]
Targets shade(Varyings given)
{
    return { given.tag, float4(view.grey, given.uv < 0, 0) };
}
