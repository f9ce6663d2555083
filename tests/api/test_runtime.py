"""Kernels called in this process, on arrays that stay on the device."""

import json
import mmap
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slangkit
from slangkit.core.findings import SlangkitError
from slangkit.runtime import dlpack
from support import results_of, write

SOURCE = """
    import attributes;
    import storage;
    [vk::constant_id(0)] const int SIGN = 1;
    [requires("count % 2 == 0")] [shader("compute")] [numthreads(8, 1, 1)]
    void affine(uint3 t: SV_DispatchThreadID, StructuredBuffer<float> x,
                RWStructuredBuffer<float> y, uniform uint count, uniform float2 by)
    {
        if (t.x < count) y[t.x] = SIGN * by.x * x[t.x] + by.y;
    }

    struct Mote { float3 place; bool alive; float2x2 turn; };
    [shader("compute")] [numthreads(1, 1, 1)]
    void move(uint3 t: SV_DispatchThreadID, RWStructuredBuffer<Mote> motes,
              StructuredBuffer<float3> steps)
    {
        if (motes[t.x].alive) motes[t.x].place += steps[t.x] * motes[t.x].turn[0][1];
    }

    [shader("compute")] [numthreads(1, 1, 1)]
    void blend(uint3 t: SV_DispatchThreadID, Texture2D<float4> picture, SamplerState smooth,
               [format("rgba32f")] WTexture2D<float4> target)
    {
        target.Store(t.xy, picture.SampleLevel(smooth, float2(0.5, 0.5), 0));
    }

    [shader("compute")] [numthreads(1, 1, 1)]
    void pick(Texture2D<uint4> labels, SamplerState one, SamplerState four,
              RWStructuredBuffer<float> y)
    {
        y[0] = labels.SampleLevel(one, float2(0.5), 0).x + labels.GatherRed(four, float2(0.5)).x;
    }

    [shader("compute")] [numthreads(1, 1, 1)]
    void shade(Sampler2D<float4> pictures[2], RWStructuredBuffer<float> y, uniform uint which)
    {
        y[0] = pictures[which].SampleLevel(float2(0.5), 0).x;
    }

    [shader("compute")] [numthreads(1, 1, 1)]
    void table(RWStructuredBuffer<float> y, uniform float2x3 rows, uniform uint at)
    {
        y[0] = rows[1][at];
    }

    [shader("compute")] [numthreads(1, 1, 1)]
    void follow(uint3 t: SV_DispatchThreadID, uniform float* first, uniform float add)
    {
        first[t.x] += add;
    }

    [vk::constant_id(1)] const int WIDTH = 8;
    [shader("compute")] [numthreads(WIDTH, 1, 1)]
    void count(uint3 t: SV_DispatchThreadID, RWStructuredBuffer<float> y) { y[t.x] = t.x; }
"""
HEAP = """
    import attributes;
    import storage;
    RWByteAddressBuffer heap[];
    struct Push { uint from_index; uint to_index; float gain; };
    [vk::push_constant] Push push;
    [dtype("bf16")] [shader("compute")] [numthreads(4, 1, 1)]
    void widen(uint3 t: SV_DispatchThreadID)
    {
        store_f32(heap[push.to_index], t.x, push.gain * load_bf16(heap[push.from_index], t.x));
    }
"""
X = np.arange(20, dtype="f4")
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0" / "out"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("runtime"), {"k.slang": SOURCE, "heap.slang": HEAP})
    with slangkit.load(folder) as registry:
        yield registry


@pytest.fixture
def opened(device):
    with slangkit.open_device(device) as opened:
        yield opened


@pytest.fixture
def sim():
    with slangkit.open_device("sim") as opened:
        yield opened


def bf16(values):
    import ml_dtypes

    return np.asarray(values, ml_dtypes.bfloat16)


def test_calls_run_in_order_on_resident_arrays(registry, opened):
    affine = opened.load(registry.kernel("affine"), specialize={"SIGN": -1})
    a, b = opened.array(X), opened.array(np.zeros_like(X))
    for step in range(3):
        affine({"x": a, "y": b}, threads=20, constants={"count": 20, "by": (2, step)})
        a, b = b, a
    assert np.array_equal(a.numpy(), -8 * X)
    b.write(X + 1)
    affine({"x": b, "y": a}, groups=[1], constants={"count": np.int64(4), "by": np.ones(2)})
    affine({"x": b, "y": a}, threads=0, constants={"count": 20, "by": (0, 0)})
    assert np.array_equal(a.numpy(), np.where(X < 4, -X, -8 * X))


def test_a_heap_takes_arrays_by_name_or_as_a_list(registry, opened):
    widen = opened.load(registry.kernel("widen"))
    narrow, wide = opened.array(bf16(X)), opened.array(np.zeros_like(X))
    widen({"to": wide, "from": narrow}, threads=20, constants={"gain": 2})
    assert np.array_equal(wide.numpy(), 2 * X)
    slots = {"from_index": 0, "to_index": 2.0, "gain": 3}
    widen({"heap": [narrow, narrow, wide]}, threads=20, constants=slots)
    assert np.array_equal(wide.numpy(), 3 * X)


def test_records_take_each_devices_layout(registry, opened):
    move = opened.load(registry.kernel("move"))
    values = np.zeros(3, [("alive", "?"), ("turn", "f8", (2, 2)), ("place", "f8", 3)])
    values["alive"], values["turn"], values["place"] = [1, 0, 1], [[0, 2], [5, 0]], 1
    steps = X[:9].reshape(3, 3)
    motes = move.array("motes", values)
    move({"motes": motes, "steps": move.array("steps", steps)}, threads=3)
    assert np.array_equal(motes.numpy()["place"], 1 + 2 * steps * [[1], [0], [1]])


def test_many_calls_keep_their_own_constants_and_their_order(registry, opened):
    """There are enough to fill several batches, of two kernels and with writes between them."""
    affine, widen = (opened.load(registry.kernel(name)) for name in ("affine", "widen"))
    arrays, expected = [opened.array(X) for _ in range(3)], [X, X, X]
    narrow = opened.array(bf16(X))
    for step in range(150):
        x, y = step % 3, (step + 1) % 3
        constants = {"count": 20, "by": (-1, step)}
        affine({"x": arrays[x], "y": arrays[y]}, threads=20, constants=constants)
        expected[y] = step - expected[x]
        if step % 70 == 69:
            arrays[x].write(expected[x] + 1)
            widen({"to": arrays[x], "from": narrow}, threads=4, constants={"gain": step})
            narrow.write(bf16(X + step // 69))
            first = step * (X + step // 69 - 1)
            expected[x] = np.where(X < 4, first, expected[x] + 1)
            affine({"x": arrays[x], "y": arrays[y]}, threads=8, constants=constants)
            expected[y] = np.where(X < 8, step - expected[x], expected[y])
    assert np.array_equal([one.numpy() for one in arrays], expected)


def test_a_call_that_wgpu_refuses_costs_no_other(registry, need):
    need("webgpu")
    with slangkit.open_device("webgpu") as opened:
        affine = opened.load(registry.kernel("affine"))
        blend, samplers = opened.load(registry.kernel("blend")), {"smooth": slangkit.Sampler()}
        x, y = opened.array(X), opened.array(np.zeros_like(X))
        image = opened.image(np.zeros((2, 2, 4)), "rgba32float")
        for by in (1, 2):
            affine({"x": x, "y": y}, threads=20, constants={"count": 20, "by": (by, 0)})
            with pytest.raises(slangkit.Error, match="wgpu refused"):
                blend({"picture": image, "target": image}, threads=1, samplers=samplers)
        assert np.array_equal(y.numpy(), 2 * X)


@pytest.mark.parametrize("name", ["vulkan", "slangpy", "webgpu"])
def test_calls_without_a_wait_take_bounded_memory(registry, need, name):
    need(name)
    if not (pages := Path("/proc/self/statm")).exists():
        pytest.skip("this system does not tell a process's memory")
    with slangkit.open_device(name) as opened:
        affine = opened.load(registry.kernel("affine"))
        arrays, sizes = {"x": opened.array(X), "y": opened.array(X)}, []
        for calls in (2500, 5000):
            for step in range(calls):
                affine(arrays, threads=1, constants={"count": 20, "by": (1, step)})
            sizes.append(int(pages.read_text().split()[1]) * mmap.PAGESIZE)
        assert sizes[1] - sizes[0] < 16 << 20 and arrays["y"].numpy()[0] == 4999


@pytest.mark.parametrize("name", ["slangpy", "webgpu"])
def test_kept_bindings_do_not_keep_a_dropped_array(registry, need, name):
    need(name)
    with slangkit.open_device(name) as opened:
        affine, x, y = opened.load(registry.kernel("affine")), opened.array(X), opened.array(X)
        held = x._stored.resident.allocation
        for by in (1, 2):
            affine({"x": x, "y": y}, threads=20, constants={"count": 20, "by": (by, 0)})
        del x
        assert np.array_equal(y.numpy(), 2 * X)
        assert sys.getrefcount(held) == 2


@pytest.mark.parametrize("name", ["sim", "vulkan"])
def test_a_wrong_image_or_sampler_is_refused_at_the_call(registry, need, name):
    need(name)
    with slangkit.open_device(name) as opened:
        blend, texels = opened.load(registry.kernel("blend")), np.ones((2, 2, 4))
        good = {key: opened.image(texels, "rgba32float") for key in ("picture", "target")}
        plain, comparing = slangkit.Sampler(), slangkit.Sampler(compare="less")
        for wrong, sampler, why in (
            (
                {"picture": opened.image([texels], "rgba8unorm", dimension="3d")},
                plain,
                "a 2d image",
            ),
            ({"picture": opened.image([texels] * 2, "rgba8unorm")}, plain, "with one layer"),
            ({"picture": opened.image(texels, "rgba8uint")}, plain, "reads as f32"),
            ({"target": opened.image(texels, "rgba8unorm")}, plain, "has the format rgba32float"),
            ({}, comparing, "needs a sampler without `compare`"),
        ):
            with pytest.raises(slangkit.Error, match=why):
                blend(good | wrong, threads=1, samplers={"smooth": sampler})
            opened.wait()


@pytest.mark.parametrize("name", ["sim", "vulkan", "slangpy", "webgpu", "nvrtc"])
def test_images_and_samplers(registry, need, name):
    need(name)
    with slangkit.open_device(name) as opened:
        blend = opened.load(registry.kernel("blend"))
        picture = opened.image(X[:16].reshape(2, 2, 4), "rgba16float")
        target = opened.image(np.zeros((1, 3, 4)), "rgba32float")
        smooth = {"smooth": slangkit.Sampler("linear")}
        blend({"picture": picture, "target": target}, threads=(3, 1), samplers=smooth)
        assert np.allclose(target.numpy(), [[X[6:10]] * 3], atol=0.05)


@pytest.mark.parametrize("name", ["sim", "vulkan", "nvrtc"])
def test_a_pointer_takes_an_array(registry, need, name):
    need(name)
    with slangkit.open_device(name) as opened:
        follow, values = opened.load(registry.kernel("follow")), opened.array(X)
        follow({}, threads=20, constants={"first": values, "add": 1})
        follow({}, threads=1, constants={"first": values.address + 4, "add": 10})
        assert np.array_equal(values.numpy(), X + 1 + 10 * (X == 1))
        with pytest.raises(slangkit.Error, match="'first' is f64, but the kernel declares"):
            follow({}, threads=1, constants={"first": opened.array(X.astype("f8")), "add": 1})


@pytest.mark.parametrize("name", ["sim", "vulkan", "webgpu"])
def test_threads_are_divided_by_the_specialized_workgroup(registry, need, name):
    need(name)
    with slangkit.open_device(name) as opened:
        count = opened.load(registry.kernel("count"), specialize={"WIDTH": 4})
        count({"y": (y := opened.array(np.zeros_like(X)))}, threads=20)
        assert count.workgroup_size == (4, 1, 1) and np.array_equal(y.numpy(), X)
        with pytest.raises(slangkit.Error, match="4,096 threads in a workgroup"):
            opened.load(registry.kernel("count"), specialize={"WIDTH": 4096})


def test_a_tests_threads_are_divided_by_it_too(tmp_path):
    test = """
        version: 1
        sources: [k.slang]
        tests:
          - {kernel: count, cases: [{WIDTH: 4}], threads: [20],
             buffers: {y: {shape: [20], role: out, reference: y.npy}}}
    """
    np.save(write(tmp_path, {"k.slang": SOURCE, "m.yaml": test}) / "y.npy", X)
    _, results = results_of(tmp_path, "m.yaml", "-d", "sim", "-j1")
    assert [result["verdict"] for result in results] == ["pass"]


GOOD = {"count": 20, "by": (1, 0)}
SPELLED_OUT = {"entryPointParams.count": 3, "by": (1, 0)}


@pytest.mark.parametrize(
    ("kernel", "arrays", "keys", "message"),
    [
        ("affine", {"x": X}, {}, "needs an array for 'y'"),
        ("affine", {"x": X, "y": X, "z": X}, {}, "has no variable 'z'"),
        (
            "affine",
            {"x": X.astype("f8"), "y": X},
            {},
            "'x' is f64, but the kernel declares",
        ),
        ("affine", {"x": X.astype("i4"), "y": X}, {}, "'x' is i32"),
        ("affine", {"x": [X, X], "y": X}, {}, "'x' takes one array, but is given 2"),
        ("affine", {"x": X, "y": X}, {"constants": {"count": 2}}, "needs a value for 'by'"),
        ("affine", {"x": X, "y": X}, {"constants": GOOD | {"cout": 1}}, "no constant 'cout'"),
        ("affine", {"x": X, "y": X}, {"constants": GOOD | {"count": -2}}, "cannot hold -2"),
        ("affine", {"x": X, "y": X}, {"constants": GOOD | {"by": X}}, "holds 2 values"),
        ("affine", {"x": X, "y": X}, {"constants": GOOD | {"count": 3}}, "requires count % 2 == 0"),
        (
            "affine",
            {"x": X, "y": X},
            {"constants": GOOD | {"count": np.array(3)}},
            "requires count",
        ),
        ("affine", {"x": X, "y": X}, {"constants": SPELLED_OUT}, "requires count"),
        ("affine", {"x": X, "y": X}, {"constants": [20, 1]}, "`constants` must be a dict"),
        ("affine", {0: X, 1: X}, {}, "`buffers` must be a dict"),
        ("affine", {"x": X, "y": X}, {"threads": 2.5}, "whole numbers"),
        ("affine", {"x": X, "y": X}, {"threads": -1}, "negative"),
        ("affine", {"x": X, "y": X}, {"threads": (1, 10**6)}, "groups, and sim allows"),
        ("affine", {"x": X, "y": X}, {"groups": 1}, "exactly one of"),
        ("affine", {"x": X, "y": X}, {"stream": 7}, "sim has no streams"),
        ("move", {"motes": X[:0], "steps": X[:12].reshape(4, 3)}, {"constants": {}}, "16 bytes"),
        ("move", {"motes": X[:0], "steps": X[:6]}, {"constants": {}}, "each element takes 16"),
        ("widen", {"from": X, "to": X}, {"constants": {"gain": 1}}, "is for bf16"),
        ("widen", {"from": bf16(X), "to": X}, {"constants": {"gain": "1"}}, "needs a number"),
        ("blend", {"picture": X, "target": X}, {"constants": {}}, "must be an image"),
    ],
)
def test_a_wrong_call_is_refused_before_it_is_queued(registry, sim, kernel, arrays, keys, message):
    def put(values):
        return list(map(put, values)) if isinstance(values, list) else sim.array(values)

    loaded, resident = sim.load(registry.kernel(kernel)), {n: put(v) for n, v in arrays.items()}
    with pytest.raises(slangkit.Error, match=message):
        loaded(resident, **{"threads": 20, "constants": GOOD, **keys})
    assert not sim._session.device._queue


def test_arrays_belong_to_one_open_device(registry, sim):
    affine, x = sim.load(registry.kernel("affine")), sim.array(X)
    with pytest.raises(slangkit.Error, match="'y' is a ndarray, and not an array on sim"):
        affine({"x": x, "y": X}, threads=20, constants=GOOD)
    with slangkit.open_device("sim") as other:
        y = other.array(X)
        with pytest.raises(slangkit.Error, match="belongs to another"):
            affine({"x": x, "y": y}, threads=20, constants=GOOD)
    with pytest.raises(slangkit.Error, match="closed"):
        y.numpy()
    with pytest.raises(slangkit.Error, match="did you mean 'vulkan'"):
        slangkit.open_device("vulcan")


def test_a_dropped_array_serves_the_calls_that_are_queued(registry, opened):
    affine, y = opened.load(registry.kernel("affine")), opened.array(np.zeros_like(X))
    affine({"x": opened.array(X), "y": y}, threads=20, constants=GOOD)
    assert len(opened._session._dropped) == 1
    assert np.array_equal(y.numpy(), X)
    assert not opened._session._dropped


def test_the_simulator_raises_its_findings_at_the_wait(registry, sim):
    affine = sim.load(registry.kernel("affine"))
    affine({"x": sim.array(X), "y": sim.array(X[:10], name="short")}, threads=20, constants=GOOD)
    with pytest.raises(slangkit.Error, match=r"short\[10\]") as caught:
        sim.wait()
    assert (caught.value.findings[0].kind, caught.value.findings[0].line) == ("out-of-bounds", 8)


FROM_A_FOLDER = """
import subprocess, sys
import numpy as np, slangkit
from slangkit.compiler import library
subprocess.Popen = library.Library = None
built = slangkit.load_built(sys.argv[1])
with slangkit.open_device("sim") as device:
    twice = device.load(built.kernel("twice", variant="plain"))
    x, y = device.array(np.arange(4, dtype="f4")), device.array(np.zeros(4, "f4"))
    twice({"x": x, "y": y}, threads=4, constants={"len": 4})
    print(y.numpy().tolist())
"""


def test_a_folder_that_the_first_release_built_runs_without_slang():
    said = subprocess.check_output([sys.executable, "-c", FROM_A_FOLDER, RELEASED], text=True)
    assert said == "[0.0, 2.0, 4.0, 6.0]\n"


@pytest.mark.parametrize("name", ["vulkan", "webgpu", "nvrtc"])
def test_a_built_folder_runs_on_each_target(registry, tmp_path, need, name):
    need(name)
    folder = write(tmp_path, {"heap.slang": HEAP})
    with slangkit.load(folder) as own:
        own.build(folder / "out", targets=[{"vulkan": "spirv", "webgpu": "wgsl"}.get(name, "cuda")])
    (kernel,) = slangkit.load_built(folder / "out").find(dtype="bf16")
    with slangkit.open_device(name) as opened:
        wide = opened.array(np.zeros_like(X))
        arrays = {"from": opened.array(bf16(X)), "to": wide}
        opened.load(kernel)(arrays, threads=20, constants={"gain": 2})
        assert np.array_equal(wide.numpy(), 2 * X)


def test_a_damaged_folder_is_named(tmp_path, sim):
    with pytest.raises(slangkit.Error, match=r"there is no registry\.json"):
        slangkit.load_built(tmp_path)
    folder = shutil.copytree(RELEASED, tmp_path / "out")
    (folder / "spirv" / "default.twice.plain.f32.spv").write_bytes(b"other")
    built = slangkit.load_built(folder)
    with pytest.raises(slangkit.Error, match=r"plain\.f32\.spv: .*not the one"):
        sim.load(built.kernel("default.twice.plain.f32"))
    with pytest.raises(slangkit.Error, match="has no spirv"):
        sim.load(built.kernel("fill"))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"attributes": {', '"attributes": null, "was": {'),
        ('"workgroup_size": [', '"workgroup_size": [], "was": ['),
        ('"workgroup_size": [', '"workgroup_size": [0, 1, 1], "was": ['),
        ('"shared_bytes": ', '"shared_bytes": "x", "was": '),
        ('"used": ', '"used": null, "was": '),
        ('"kind": "push"', '"kind": "x"'),
        ('"size": ', '"size": 1, "was": '),
        ('"binding": ', '"binding": -1, "was": '),
        ('"dtype": "u32"', '"dtype": "u24"'),
    ],
)
def test_a_wrong_value_in_a_record_is_damage(tmp_path, sim, right, wrong):
    listing = shutil.copytree(RELEASED, tmp_path / "out") / "registry.json"
    listing.write_text(json.dumps(json.loads(listing.read_text())).replace(right, wrong))
    with pytest.raises(slangkit.Error, match=r"registry\.json: .* is damaged"):
        sim.load(slangkit.load_built(listing.parent).kernel("default.twice.plain.f32"))


def test_defaults_of_any_kind_are_no_damage(tmp_path, sim):
    source = """
        [vk::constant_id(0)] const bool ON = true;
        [vk::constant_id(1)] const int BY = -3;
        [shader("compute")] [numthreads(2, 1, 1)]
        void k(RWStructuredBuffer<int> y) { if (ON) y[0] = BY; }
    """
    with slangkit.load(write(tmp_path, {"k.slang": source})) as own:
        own.build(tmp_path / "out", targets=["spirv"])
    assert sim.load(slangkit.load_built(tmp_path / "out").kernel("k")).workgroup_size == (2, 1, 1)


def test_the_winner_is_that_of_the_nearest_shape(tmp_path):
    document = json.loads((RELEASED / "registry.json").read_text())
    for record, size in zip(document["kernels"][-2:], (10**6, 100), strict=True):
        record["wins"] = [{"family": "f", "device": "vulkan", "adapter": "A", "case": {"n": size}}]
    (tmp_path / "registry.json").write_text(json.dumps(document))
    built = slangkit.load_built(tmp_path)
    assert built.best("f", {"n": 5000}).variant == "plain"
    assert built.best("f", {"n": 50000}, device="vulkan", adapter="A").variant == "plain-THREADS64"
    assert built.best("f", device="nvrtc") is None
    with pytest.raises(slangkit.Error, match="did you mean 'vulkan'"):
        built.best("f", device="vulcan")
    with pytest.raises(slangkit.Error, match="'n' needs a number"):
        built.best("f", {"n": "5"})


def test_a_capsule_gives_its_tensor():
    values = np.zeros((4, 6), "f2")[1:]
    tensor = dlpack.read_capsule("x", values.__dlpack__())
    assert tensor == (values.ctypes.data, "f16", 36, 6)
    for wrong, why in ((values.T, "not contiguous"), (np.zeros(2, "c8"), "dtype")):
        with pytest.raises(SlangkitError, match=why):
            dlpack.read_capsule("x", wrong.__dlpack__())
    with pytest.raises(SlangkitError, match="not in the memory of CUDA"):
        dlpack.describe("x", values, 0)


@pytest.mark.parametrize("name", ["sim", "vulkan", "slangpy"])
def test_integers_are_not_filtered(registry, need, name):
    need(name)
    nearest, linear = slangkit.Sampler(filter="nearest"), slangkit.Sampler(filter="linear")
    with slangkit.open_device(name) as opened:
        pick = opened.load(registry.kernel("pick"))
        arrays = {"labels": opened.image(np.full((1, 1, 4), 3), "rgba8uint"), "y": opened.array(X)}
        for one, why in ((linear, "'.*labels' holds integers"), ([], "needs a sampler for")):
            with pytest.raises(slangkit.Error, match=why):
                pick(arrays, threads=1, samplers={"one": one, "four": nearest})
        four = linear if name == "sim" else nearest
        pick(arrays, threads=1, samplers={"one": nearest, "four": four})
        assert arrays["y"].numpy()[0] == 6


def test_a_call_that_stops_the_simulator_costs_no_earlier_result_and_no_write(registry, sim):
    count, shade = (sim.load(registry.kernel(name)) for name in ("count", "shade"))
    before, after = sim.array(-X), sim.array(-X)
    arrays = {"pictures": [sim.image(np.ones((1, 1, 4)), "rgba8unorm")], "y": after}
    comparing = {"pictures": slangkit.Sampler(compare="less")}
    with pytest.raises(slangkit.Error, match="needs a sampler without `compare`"):
        shade(arrays, threads=1, constants={"which": 0}, samplers=comparing)
    count({"y": before}, threads=16)
    shade(arrays, threads=1, constants={"which": 1}, samplers={"pictures": slangkit.Sampler()})
    after.write(X)
    with pytest.raises(slangkit.Error, match="at index 1, where only"):
        sim.wait()
    assert np.array_equal(before.numpy()[:16], X[:16]) and np.array_equal(after.numpy(), X)


def test_arguments_of_the_wrong_shape_or_type_are_refused(registry, sim):
    table, y, texels = sim.load(registry.kernel("table")), sim.array(X), np.ones((1, 1, 4))
    good = {"rows": X[:6].reshape(2, 3), "at": 0}

    def call(constants):
        table({"y": y}, threads=1, constants=constants)

    for wrong, why in (
        (lambda: call(good | {"rows": good["rows"].T}), r"'rows' is .*given \[3, 2\]"),
        (lambda: call(good | {"at": []}), r"'at' is .*given \[0\]"),
        (lambda: call(good | {"rows": [np.ones((2, 2)), np.ones((2, 3))]}), "make no array"),
        (lambda: call(X), "`constants` must be a dict"),
        (lambda: sim.load(registry.kernel("count"), specialize=[4]), "`specialize` must be a dict"),
        (lambda: table.array(0, X), "no structured buffer '0'"),
        (lambda: sim.image(texels.astype(str), "rgba8unorm"), "holds real numbers"),
        (lambda: sim.image(texels, ["rgba8unorm"]), "unknown format"),
        (lambda: sim.image(texels, "rgba8unorm", mips=None), "`mips` must be a list"),
        (lambda: slangkit.open_device("sim", timeout=None), "`timeout` needs a number"),
    ):
        with pytest.raises(slangkit.Error, match=why):
            wrong()
    call(good)
    assert y.numpy()[0] == 3
