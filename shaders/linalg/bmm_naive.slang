// output = scale * left x right for a batch of row-major f32 matrices, a thread for each element.
//
// Launch (columns, rows, batch) threads.

import attributes;

StructuredBuffer<float> left;
StructuredBuffer<float> right;
RWStructuredBuffer<float> output;

[kernel_name("bmm")]
[domain("linalg")]
[variant("naive")]
[status("stable")]
[shader("compute")]
[numthreads(32, 8, 1)]
void bmm(
    uint3 id: SV_DispatchThreadID,
    uniform uint rows,
    uniform uint inner,
    uniform uint columns,
    uniform float scale)
{
    if (id.y >= rows || id.x >= columns)
        return;
    let row = id.z * rows + id.y;
    float total = 0;
    for (uint k = 0; k < inner; k++)
        total += left[row * inner + k] * right[(id.z * inner + k) * columns + id.x];
    output[row * columns + id.x] = total * scale;
}
