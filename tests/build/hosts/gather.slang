// Resources that take more than one binding in WebGPU, or a layout entry of a rarer kind.
Texture2D<float4> tiles[2];
SamplerState smooth;
Buffer<float> weights;
Texture2D<float> heights;
Texture2D<float> shadow;
SamplerComparisonState compare;
SamplerState nearest;
RWStructuredBuffer<float> result;

[shader("compute")]
[numthreads(1, 1, 1)]
void main()
{
    float2 middle = 0.5;
    result[0] = round(255 * tiles[0].SampleLevel(smooth, middle, 0).r);
    result[1] = round(255 * tiles[1].SampleLevel(smooth, middle, 0).r);
    result[2] = weights[2];
    result[3] = heights.Load(int3(0));
    result[4] = shadow.SampleCmpLevelZero(compare, middle, 0.5);
    result[5] = shadow.SampleLevel(nearest, middle, 0) + 6;
}
