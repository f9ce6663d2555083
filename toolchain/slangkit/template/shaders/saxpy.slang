import attributes;

struct Constants
{
    uint count;
    float scale;
};

[[vk::push_constant]] Constants constants;
StructuredBuffer<float> x;
StructuredBuffer<float> y;
RWStructuredBuffer<float> result;

// Its id is demo.saxpy.generic.f32.
[kernel_name("saxpy")]
[domain("demo")]
[variant("generic")]
[dtype("f32")]
[status("experimental")]
[shader("compute")]
[numthreads(64, 1, 1)]
void main(uint3 thread : SV_DispatchThreadID)
{
    uint i = thread.x;
    // Remove this check, and `slangkit test` shows what goes wrong.
    if (i >= constants.count)
        return;
    result[i] = constants.scale * x[i] + y[i];
}
