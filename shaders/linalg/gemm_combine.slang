// The second half of a split-K product: c[batch] = the sum of parts[batch][split], in the order of
// the splits. `parts` is what a gemm with f32 output wrote, and `len` is m * n.
//
// Launch (ceil(len / 8), batch) threads.

import attributes;
import gemm;
import "../common/packs";

ByteAddressBuffer parts;
RWByteAddressBuffer c;

[kernel_name("gemm_combine")]
[domain("linalg")]
[dtype("f16")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(128, 1, 1)]
void gemm_combine(uint3 id: SV_DispatchThreadID, uniform uint len, uniform uint splits)
{
    float4 low = 0, high = 0;
    for (uint split = 0; split < splits; split++)
    {
        let part = (id.y * splits + split) * len;
        low += asfloat(read_words(parts, part + id.x * 8, part + len));
        high += asfloat(read_words(parts, part + id.x * 8 + 4, part + len));
    }
    write_eight(c, id.y * len + id.x * 8, (id.y + 1) * len, low, high);
}
