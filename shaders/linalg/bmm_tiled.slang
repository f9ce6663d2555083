// output = scale * left x right for a batch of row-major f32 matrices, in shared tiles of 16 x 16.
//
// Launch (columns, rows, batch) threads. Those past an edge stay for the barriers, and load zeros.

import attributes;

static const uint TILE = 16;

StructuredBuffer<float> left;
StructuredBuffer<float> right;
RWStructuredBuffer<float> output;

groupshared float left_tile[TILE][TILE];
groupshared float right_tile[TILE][TILE];

[kernel_name("bmm")]
[domain("linalg")]
[variant("tiled")]
[status("stable")]
[shader("compute")]
[numthreads(TILE, TILE, 1)]
void bmm(
    uint3 id: SV_DispatchThreadID,
    uint3 local: SV_GroupThreadID,
    uniform uint rows,
    uniform uint inner,
    uniform uint columns,
    uniform float scale)
{
    let row = id.z * rows + id.y;
    float total = 0;
    for (uint base = 0; base < inner; base += TILE)
    {
        let k = base + local.xy;
        float2 loaded = 0;
        if (id.y < rows && k.x < inner)
            loaded.x = left[row * inner + k.x];
        if (id.x < columns && k.y < inner)
            loaded.y = right[(id.z * inner + k.y) * columns + id.x];
        left_tile[local.y][local.x] = loaded.x;
        right_tile[local.y][local.x] = loaded.y;
        GroupMemoryBarrierWithGroupSync();
        [ForceUnroll]
        for (uint i = 0; i < TILE; i++)
            total += left_tile[local.y][i] * right_tile[i][local.x];
        GroupMemoryBarrierWithGroupSync();
    }
    if (id.y < rows && id.x < columns)
        output[row * columns + id.x] = total * scale;
}
