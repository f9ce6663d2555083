// An image at another size, by bilinear filtering.
//
// Launch a thread for each texel of the target, with a sampler that is linear and clamps.

import attributes;

Texture2D source;
SamplerState smooth;
[format("rgba16f")] WTexture2D target;

[kernel_name("resize")]
[domain("image")]
[status("stable")]
[shader("compute")]
[numthreads(8, 8, 1)]
void resize(uint2 texel: SV_DispatchThreadID)
{
    uint2 size;
    target.GetDimensions(size.x, size.y);
    if (all(texel < size))
        target.Store(texel, source.SampleLevel(smooth, (texel + 0.5) / size, 0));
}
