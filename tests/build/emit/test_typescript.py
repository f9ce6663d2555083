"""The TypeScript bindings: checked by `tsc --strict`, and run under Dawn."""

import ml_dtypes
import numpy as np
import pytest

from lowering.harness import kernel, program
from slangkit.build.emit import typescript
from slangkit.build.emit.model import HostArtifact, HostKernel
from typescript_host import TypeScriptHost

HOSTILE = '"`${process.exit(3)}` */ </script> \\ \n \u2028 é'
SOURCES = {
    "axpy": kernel(
        """
        struct Push { uint x; uint y; uint out, count; float gains[2]; bool negate; uint _pad; };
        [[vk::push_constant]] Push push; RWByteAddressBuffer heap[];
        [SpecializationConstant] const int BIAS = 0;
        """,
        """
        if (i >= push.count) return;
        float sum = push.gains[0] * heap[push.x].Load<float>(i * 4)
            + push.gains[1] * heap[push.y].Load<float>(i * 4) + BIAS;
        heap[push.out].Store<float>(i * 4, push.negate ? -sum : sum);
        """,
    ),
    "plain": kernel(
        """
        [[vk::binding(0, 2)]] StructuredBuffer<float> x;
        [[vk::binding(5, 0)]] RWStructuredBuffer<float> y;
        RWStructuredBuffer<float> unused; uniform float2x2 m; uniform uint64_t big;
        """,
        "y[i] = x[i] + m[i / 2][i % 2] + uint(big >> 40);",
        threads=4,
    ),
    "rooms": kernel(
        """
        struct Lamp { float power; int2 cell; };
        struct Room { bool on; float2x3 turn; Lamp lamps[2]; half dim; int16_t low; int64_t big; };
        RWStructuredBuffer<Room> rooms;
        """,
        "rooms[i].lamps[1].power = 1;",
    ),
    "bits": kernel("RWStructuredBuffer<uint> y; uniform uint16_t2 n;", "y[0] = n.x;", threads=1),
}
FLOATS = [0, -0.0, 1, 0.1, 65504, 65520, 1e-7, 2**-25, 1 + 2**-11, 1 + 3 * 2**-8, -1e30, 3e-39]
HOST = """
import { allocate, find, load, read, type Storage } from "./kernels.js";

export async function main(device: GPUDevice) {
  const floats = async (from: Storage) => [...new Float32Array(await read(device, from))];
  const filled = (values: number[]) => {
    const buffer = device.createBuffer({ size: 4 * values.length, usage: 0x8c });
    device.queue.writeBuffer(buffer, 0, new Float32Array(values));
    return buffer;
  };
  const failure = (action: () => void) => {
    try { action(); } catch (error) { return (error as Error).message; }
    return "";
  };
  const axpy = await load(device, "axpy", { BIAS: 100 });
  const constants = { x: 0, y: 1, out: 2, count: 3, gains: [2, 10], negate: false };
  const [x, y, out] = [filled([1, 2, 3]), filled([4, 5, 6]), filled([0, 0, 0, 7])];
  axpy.dispatch({ buffers: { heap: [x, y, out] }, constants, threads: [3] });
  const separate = await floats(out);

  const [a, b] = allocate(device, [12, 12]);
  device.queue.writeBuffer(a.buffer, a.offset, new Float32Array([1, 2, 3]));
  const encoder = device.createCommandEncoder();
  axpy.dispatch({ buffers: { heap: [a, a, b] }, constants, groups: [1] }, encoder);
  const negated = { ...constants, negate: true };
  axpy.dispatch({ buffers: { heap: [b, x, b] }, constants: negated, groups: [1] }, encoder);
  device.queue.submit([encoder.finish()]);

  const plain = await load(device, "plain");
  const both = filled([1, 2, 3, 4]);
  const own = { m: [10, 20, 30, 40], big: 5n << 40n };
  plain.dispatch({ buffers: { x: both, y: both }, constants: own, groups: [1] });

  const locked = device.createBuffer({ size: 16, usage: 0x80 });
  const errors = [
    failure(() => axpy.dispatch({ buffers: { heap: [locked, x] }, constants, groups: [1] })),
    // @ts-expect-error: a constant is missing
    failure(() => plain.dispatch({ buffers: { x, y }, constants: { big: 1n }, groups: [1] })),
    // @ts-expect-error: a buffer is missing
    failure(() => plain.dispatch({ buffers: { x }, constants: own, groups: [1] })),
  ];
  // @ts-expect-error: there is no such kernel
  errors.push(await load(device, "toString").then(() => "", (error: Error) => error.message));
  const { attributes, workgroupSize } = find("plain")!;
  const results = { separate, chained: await floats(b), inPlace: await floats(both) };
  return { ...results, errors, attributes, workgroupSize };
}
"""


def host_kernel(name, source):
    built = program(source)
    artifacts = {"wgsl": HostArtifact(built.code, "", built.interface)}
    attributes = {"note": HOSTILE, HOSTILE: 1, "__proto__": {"a": 1}}
    return HostKernel(name, HOSTILE, "d", "v", "f32", "stable", attributes, {}, artifacts)


@pytest.fixture(scope="module")
def compiled(need, tmp_path_factory):
    """A folder with the bindings and a host program, as JavaScript."""
    kernels = [host_kernel(name, source) for name, source in SOURCES.items()]
    kernels.append(host_kernel(HOSTILE, SOURCES["bits"]))
    files = typescript.emit(kernels) | {"host.ts": HOST}
    files["kernels.ts"] += "export { fromShortFloat, shortFloat };\n"
    return TypeScriptHost(tmp_path_factory.mktemp("typescript"), files, need)


def test_lowered_kernels_run_under_dawn(compiled, need):
    need("vulkan")
    assert compiled.run_on_dawn() == {
        "separate": [142, 154, 166, 7],
        "chained": [-334, -368, -402],
        "inPlace": [16, 27, 38, 49],
        "errors": [
            "axpy: a heap's buffers need COPY_SRC and COPY_DST, or must come from allocate()",
            "plain: the constant m is missing",
            "plain: the buffer y is missing",
            "toString is not a compute kernel in this build",
        ],
        "attributes": {"note": HOSTILE, HOSTILE: 1, "__proto__": {"a": 1}},
        "workgroupSize": [4, 1, 1],
        "invalid": "",
    }


def test_16_bit_floats_round_as_numpy_does(compiled):
    script = (
        'import { shortFloat } from "./kernels.js";'
        f"console.log(JSON.stringify([10, 7].map((n) => {FLOATS}.map((x) => shortFloat(x, n)))));"
    )
    with np.errstate(over="ignore"):
        want = [np.array(FLOATS).astype(t).view("u2").tolist() for t in ("f2", ml_dtypes.bfloat16)]
    assert compiled.evaluate(script) == want


def test_every_16_bit_float_is_read_as_numpy_reads_it(compiled):
    script = (
        'import { fromShortFloat } from "./kernels.js";'
        "const all = (n) => Array.from({ length: 65536 }, (_, x) => `${fromShortFloat(x, n)}`);"
        "console.log(JSON.stringify([10, 7].map(all)));"
    )
    for got, dtype in zip(compiled.evaluate(script), ("f2", ml_dtypes.bfloat16), strict=True):
        want = np.arange(65536, dtype="u2").view(dtype).astype("f4")
        np.testing.assert_array_equal(np.array(got, float).astype("f4"), want)


def test_elements_of_every_type_lie_where_the_type_tree_says(compiled):
    script = (
        'import { pack, unpack } from "./kernels.js";'
        "const lamp = (n) => ({ power: n, cell: [-n, 2] });"
        "const one = { on: true, turn: [[1, 2, 3], [4, 5, 6]], lamps: [lamp(7), lamp(8)],"
        " dim: 0.5, low: -3, big: -(2n ** 40n) };"
        "const bytes = pack('rooms', 'rooms', [one, one]);"
        "const text = (x) => JSON.stringify(x, (_, v) => typeof v == 'bigint' ? `${v}n` : v);"
        "const same = text(unpack('rooms', 'rooms', bytes)) === text([one, one]);"
        "console.log(JSON.stringify([same, [...new Uint8Array(bytes)]]));"
    )
    same, data = compiled.evaluate(script)
    rooms = program(SOURCES["rooms"]).interface.bindings[0]
    types = {"u32": "u4", "f32": "f4", "i32": "i4", "f16": "f2", "i16": "i2", "i64": "i8"}
    second = {
        f.name: np.ndarray(f.shape, types[f.dtype], bytes(data), rooms.stride + f.offset, f.strides)
        for f in rooms.element
    }
    assert same and len(data) == 2 * rooms.stride
    assert {name: values.tolist() for name, values in second.items()} == {
        "on": 1,
        "turn": [[1, 2, 3], [4, 5, 6]],
        "lamps.power": [7, 8],
        "lamps.cell": [[-7, 2], [-8, 2]],
        "dim": 0.5,
        "low": -3,
        "big": -(2**40),
    }


def test_a_kernel_without_wgsl_is_left_out():
    absent = HostKernel("absent", "n", "d", "v", "f32", "stable", {}, {}, {})
    assert typescript.emit([absent]) == typescript.emit([])
