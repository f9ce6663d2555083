"""A seeded project of varied kernels, for the build benchmark.

They keep to what Slang's own WGSL backend accepts, so that slangc can build every output too.
"""

import random

COMMON = """module activations;
public float sigmoid(float x) { return 1.0 / (1.0 + exp(-x)); }
public float silu(float x) { return x * sigmoid(x); }
public float gelu(float x) { return 0.5 * x * (1.0 + tanh(0.79788 * (x + 0.044715 * x * x * x))); }
"""
FRAME = """import attributes;
import activations;
{imports}
struct Constants {{ uint rows; uint columns; uint inner; float bias; }};
ConstantBuffer<Constants> constants;
{buffers}
static const float GAIN = {gain:.3f};
{shared}
float shape(float x) {{ return {formula}; }}

[kernel_name("{name}")] [domain("{domain}")] [variant("v{size}")] [dtype("f32")]
[status("experimental")] [shader("compute")] [numthreads({threads})]
void main(uint3 id : SV_DispatchThreadID, uint3 local : SV_GroupThreadID, uint3 group : SV_GroupID)
{{{body}}}
"""
BYTE_BUFFERS = """ByteAddressBuffer a;
ByteAddressBuffer b;
RWByteAddressBuffer c;
float A(uint i) { return load_f32(a, i); }
float B(uint i) { return load_f32(b, i); }
void C(uint i, float v) { store_f32(c, i, v); }"""
TYPED_BUFFERS = """StructuredBuffer<float> a;
StructuredBuffer<float> b;
RWStructuredBuffer<float> c;
float A(uint i) { return a[i]; }
float B(uint i) { return b[i]; }
void C(uint i, float v) { c[i] = v; }"""
BODIES = {
    "map": """
    if (id.x < constants.columns)
        C(id.x, shape(A(id.x)) * GAIN + B(id.x));
""",
    "reduce": """
    float sum = 0.0;
    for (uint i = local.x; i < constants.columns; i += SIZE)
        sum += shape(A(group.x * constants.columns + i)) * B(i);
    tile[local.x] = sum;
    GroupMemoryBarrierWithGroupSync();
    for (uint step = SIZE / 2; step > 0; step /= 2)
    {
        if (local.x < step)
            tile[local.x] += tile[local.x + step];
        GroupMemoryBarrierWithGroupSync();
    }
    if (local.x == 0)
        C(group.x, tile[0] * GAIN);
""",
    "softmax": """
    if (id.x >= constants.rows)
        return;
    uint base = id.x * constants.columns;
    float top = -1e30, total = 0.0;
    for (uint i = 0; i < constants.columns; i++)
        top = max(top, shape(A(base + i)));
    for (uint i = 0; i < constants.columns; i++)
        total += exp(shape(A(base + i)) - top);
    for (uint i = 0; i < constants.columns; i++)
        C(base + i, GAIN * B(i) * exp(shape(A(base + i)) - top) / total);
""",
    "stencil": """
    if (id.x >= constants.columns || id.y >= constants.rows)
        return;
    int2 last = int2(constants.columns, constants.rows) - 1;
    float sum = constants.bias;
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++)
        {
            int2 at = clamp(int2(id.xy) + int2(x, y), int2(0), last);
            sum += A(at.y * constants.columns + at.x) * B((y + 1) * 3 + x + 1);
        }
    C(id.y * constants.columns + id.x, shape(sum) * GAIN);
""",
    "matmul": """
    float sum = 0.0;
    bool inRow = id.y < constants.rows, inColumn = id.x < constants.columns;
    for (uint start = 0; start < constants.inner; start += SIZE)
    {
        uint x = start + local.x, y = start + local.y, own = local.y * SIZE + local.x;
        tile[own] = inRow && x < constants.inner ? A(id.y * constants.inner + x) : 0.0;
        other[own] = inColumn && y < constants.inner ? B(y * constants.columns + id.x) : 0.0;
        GroupMemoryBarrierWithGroupSync();
        for (uint k = 0; k < SIZE; k++)
            sum += tile[local.y * SIZE + k] * other[k * SIZE + local.x];
        GroupMemoryBarrierWithGroupSync();
    }
    if (inRow && inColumn)
        C(id.y * constants.columns + id.x, shape(sum) * GAIN);
""",
}


def formula(rng, depth):
    if depth == 0:
        return rng.choice(["x", "constants.bias", f"(x * {rng.uniform(0.1, 3):.2f})"])
    if rng.random() < 0.5:
        function = rng.choice(["sigmoid", "silu", "gelu", "abs", "sin", "exp", "saturate"])
        return f"{function}({formula(rng, depth - 1)})"
    return f"({formula(rng, depth - 1)} {rng.choice('+-*')} {formula(rng, depth - 1)})"


def kernel(number, domain):
    rng = random.Random(number)
    is_flat = domain not in ("stencil", "matmul")
    size = rng.choice([32, 64, 128, 256] if is_flat else [4, 8, 16])
    arrays = {"reduce": "tile[SIZE]", "matmul": "tile[SIZE * SIZE], other[SIZE * SIZE]"}
    shared = f"groupshared float {arrays[domain]};" if domain in arrays else ""
    by_bytes = rng.random() < 0.5
    return FRAME.format(
        imports="import storage;" * by_bytes,
        buffers=BYTE_BUFFERS if by_bytes else TYPED_BUFFERS,
        gain=rng.uniform(0.5, 2),
        shared=f"static const uint SIZE = {size};\n{shared}",
        formula=formula(rng, rng.randint(1, 4)),
        name=f"{domain}_{number}",
        domain=domain,
        size=size,
        threads="SIZE, 1, 1" if is_flat else "SIZE, SIZE, 1",
        body=BODIES[domain],
    )


def write_project(folder, count):
    """Write `count` kernels, a module that they share, and a manifest. Gives the kernels' paths."""
    files = {
        "manifests/all.yaml": "version: 1\nsources: [../shaders]\n",
        "shaders/common/activations.slang": COMMON,
    }
    for number in range(count):
        domain = list(BODIES)[number % len(BODIES)]
        files[f"shaders/{domain}/{domain}_{number}.slang"] = kernel(number, domain)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in list(files)[2:]]
