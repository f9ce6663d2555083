"""Faulty image kernels, each with its corrected twin, in the notation of `faults`.

Three workgroups of 64 threads run over images of WIDTH by HEIGHT. `p` is a thread's texel, which
lies below the image for the last threads; `inside` says that it does not.
"""

WIDTH, HEIGHT = 16, 10

DECLARATIONS = """
Texture2D<float4> source;
Texture2DArray<float4> stack;
Texture2D<float4> many[2];
Texture2D<float4> wrong;
SamplerComparisonState plain;
SamplerState smooth;
SamplerState samplers[2];
SamplerComparisonState shadow;
[format("rgba8")] RWTexture2D<float4> target;
[format("rgba8")] RWTexture2D<float4> lenient;
[format("r32f")] RWTexture2D<float> scratch;
[format("r32f")] globallycoherent RWTexture2D<float> passed;
[format("rgb10_a2")] RWTexture2D<float4> packed;
[format("r32ui")] RWTexture2D<uint> counts;
[format("r8ui")] RWTexture2D<uint> bytes;
RWBuffer<float> line;
RWStructuredBuffer<float> output;
"""
PROLOGUE = """
int2 p = int2(i % 16, i / 16);
bool inside = p.y < 10;
float2 uv = (p + 0.5) / float2(16, 10);
"""

IMAGE_FAULTS = {
    "write below the image": """
        if («true¦inside»)
            target[p] = 1; // out-of-bounds
    """,
    "a write that wraps into the next row": """
        if (p.y < 5) target[p + int2(«1¦0», 0)] = 1; // out-of-bounds
    """,
    "dropped writes excuse no read": """
        float4 old = 0;
        if («true¦inside») old = lenient[p]; // out-of-bounds
        lenient[p] = old / 2;
    """,
    "stencil's left edge": """
        if (!inside) return;
        target[p] = source[«p - int2(1, 0)¦max(p - int2(1, 0), 0)»]; // out-of-bounds
    """,
    "offset of a load": """
        if (inside) target[p] = source.Load(int3(p / «1¦2», 0), int2(0, 1)); // out-of-bounds
    """,
    "level 0's coordinates at level 1": """
        if (inside) target[p] = source.Load(int3(p / «1¦2», 1)); // out-of-bounds
    """,
    "level": """
        if (inside) target[p] = source.Load(int3(0, 0, p.x % «3¦2»)); // out-of-bounds
    """,
    "layer": """
        if (inside) target[p] = stack[int3(p, i % «4¦3»)]; // out-of-bounds
    """,
    "texel buffer": """
        if (i «<=¦<» 100) line[i] = i; // out-of-bounds
    """,
    "atomic beyond the edge": """
        InterlockedAdd(counts[int2(i % «17¦16», 0)], 1); // out-of-bounds
    """,
    "slot of an image": """
        if (inside) target[p] = many[NonUniformResourceIndex(i % «3¦2»)][p]; // out-of-bounds
    """,
    "slot of a sampler": """
        SamplerState chosen = samplers[NonUniformResourceIndex(i % «3¦2»)];
        if (inside) target[p] = source.SampleLevel(chosen, uv, 0); // out-of-bounds
    """,
    "two threads write one texel": """
        if (inside) target[p / «2¦1»] = uv.x; // race
    """,
    "blur in place": """
        if (group == 2) return;
        scratch[p] = i; // other side
        «¦AllMemoryBarrierWithGroupSync();»
        output[i] = scratch[p ^ int2(1, 0)]; // race
    """,
    "a barrier for shared memory": """
        if (group == 2) return;
        scratch[p] = i; // other side
        «Group¦All»MemoryBarrierWithGroupSync();
        output[i] = scratch[p ^ int2(1, 0)]; // race
    """,
    "histogram": """
        «counts[int2(i % 4, 0)] = i¦InterlockedAdd(counts[int2(i % 4, 0)], 1)»; // race
    """,
    "an image that is not coherent": """
        if (lane != 0) return;
        «scratch¦passed»[int2(group, 0)] = 1; // other side
        DeviceMemoryBarrier();
        uint done;
        InterlockedAdd(counts[int2(0, 0)], 1, done);
        DeviceMemoryBarrier();
        if (done == 2) output[0] = «scratch¦passed»[int2(0, 0)]; // race
    """,
    "accumulating into an output": """
        if (inside) target[p] = «target[p]¦0» + source[p]; // uninitialized
    """,
    "an unset texel, by way of a packed one": """
        if (!inside) return;
        if («p.x > 0¦true») scratch[p] = 1;
        packed[p] = float4(0, scratch[p], 0, 0); // uninitialized
        output[i] = packed[p].g;
    """,
    "only the channel that was set": """
        if (!inside) return;
        float4 texel = target[p]; // uninitialized
        texel.g = 1;
        target[p] = texel;
        output[i] = texel.«b¦g»;
    """,
    "an unset coordinate": """
        if (!inside) return;
        if («p.x > 0¦true») scratch[p] = 0.5;
        float u = scratch[p]; // uninitialized
        target[p] = source.SampleLevel(smooth, u, 0);
    """,
    "a coordinate that is NaN": """
        float2 at = float2(p.x) / (p.x + «0¦1»);
        if (inside) target[p] = source.SampleLevel(smooth, at, 0); // undefined
    """,
    "an integer too large for its channel": """
        if (inside) bytes[p] = «2 * i¦min(2 * i, 255)»; // undefined
    """,
    "the size of a level that is not there": """
        uint width, height, levels;
        source.GetDimensions(i % «3¦2», width, height, levels); // undefined
        output[i] = width;
    """,
    "an image of integers read as floats": """
        if (inside) target[p] = «wrong¦source»[p]; // undefined
    """,
    "a plain sampler in a comparison": """
        if (inside) target[p] = source.SampleCmpLevelZero(«plain¦shadow», uv, 0.5); // undefined
    """,
}
