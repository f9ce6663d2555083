"""The public API, used as its documentation says."""

import gc
import json
import subprocess
import sys

import numpy as np
import pytest

import slangkit
from slangkit import InOut, Out
from support import write

SCALE = """
    import attributes;
    struct Constants { uint count; float2 line; };
    [[vk::push_constant]] Constants constants;
    [[vk::constant_id(0)]] const int SIGN = 1;
    StructuredBuffer<float> x;
    RWStructuredBuffer<float> y;

    [domain("demo")] [shader("compute")] [numthreads(GROUP, 1, 1)]
    void main(uint3 thread : SV_DispatchThreadID)
    {
        if (thread.x < constants.count)
            y[thread.x] = SIGN * constants.line.x * x[thread.x] + constants.line.y;
    }
"""
HEAP = """
    RWByteAddressBuffer heap[];
    struct Constants { uint total_index; uint from; };
    [[vk::push_constant]] Constants constants;

    [shader("compute")] [numthreads(1, 1, 1)]
    void main(uint3 thread : SV_DispatchThreadID)
    {
        uint value = heap[constants.from].Load(4 * thread.x);
        heap[constants.total_index].InterlockedAdd(0, value);
    }
"""
MANIFEST = """
    version: 1
    kernels:
      - {source: scale.slang, parameters: {GROUP: [8, 32]}, attributes: {team: core}}
      - {source: total.slang, dtype: u32, requires: "n % 2 == 0", targets: [spirv, wgsl]}
"""
X = np.arange(20, dtype=np.float32).reshape(4, 5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = {"scale.slang": SCALE, "total.slang": HEAP, "kernels.yaml": MANIFEST}
    return write(tmp_path_factory.mktemp("api"), files)


@pytest.fixture(scope="module")
def registry(folder):
    with slangkit.load(folder) as registry:
        yield registry


@pytest.fixture
def scale(registry):
    def run(buffers=None, **changes):
        given = {"threads": 20, "constants": {"count": 20, "line": [2, 1]}, **changes}
        buffers = buffers or {"x": X, "y": Out(X.shape)}
        return registry.kernel("scale", GROUP=8).run(buffers, **given)

    return run


def test_importing_the_package_imports_nothing_else():
    code = "import sys; had = {*sys.modules}; import slangkit; print({*sys.modules} - had)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "{'slangkit'}\n"


def test_the_public_names_are_these():
    assert all(getattr(slangkit, name) for name in slangkit.__all__)
    assert dir(slangkit) == [
        *("Artifact", "Built", "BuiltKernel", "Device", "DeviceArray", "Error", "Finding"),
        *("Image", "In", "InOut", "Kernel", "LoadedKernel", "Note", "Out", "Registry", "Sampler"),
        *("__version__", "address", "load", "load_built", "open_device"),
    ]
    assert not hasattr(slangkit, "Project")


def test_queries(registry, folder):
    small, large = "demo.scale.generic-GROUP8.f32", "demo.scale.generic-GROUP32.f32"
    assert [kernel.id for kernel in registry] == ["default.total.generic.u32", large, small]
    assert [kernel.id for kernel in registry.find(team="c*", dtype="float32")] == [large, small]
    assert len(registry.find(name=["total", "scale"])) == len(registry) == 3
    assert registry.find(name=[]) == registry.find(colour="red") == []
    kernel = registry.kernel("scale", GROUP=8)
    assert kernel is registry.kernel(small)
    assert (kernel.workgroup_size, kernel.parameters) == ((8, 1, 1), {"GROUP": 8})
    assert (kernel.source, kernel.attributes) == (str(folder / "scale.slang"), {"team": "core"})


def test_a_kernel_must_be_exactly_one(registry):
    with pytest.raises(slangkit.Error, match="did you mean 'scale'"):
        registry.kernel("scael")
    with pytest.raises(slangkit.Error, match=r"2 kernels match 'scale'\n.*GROUP32.*GROUP8"):
        registry.kernel("scale")
    with pytest.raises(slangkit.Error, match="no kernels match 'scale' with GROUP 9"):
        registry.kernel("scale", GROUP=9)


def test_an_artifact_is_what_a_build_writes(registry, tmp_path):
    registry.build(tmp_path, targets=["spirv"])
    kernel = registry.kernel("total")
    artifact = kernel.build("spirv")
    record = json.loads((tmp_path / "registry.json").read_text())["kernels"][0]["artifacts"]
    assert artifact.code == (tmp_path / "spirv" / f"{kernel.id}.spv").read_bytes()
    assert artifact.interface.items() <= record["spirv"].items()
    assert artifact.sha256 == record["spirv"]["sha256"]
    assert artifact.validator
    with pytest.raises(slangkit.Error, match="not built for cuda: its manifest limits it"):
        kernel.build("cuda")
    with pytest.raises(slangkit.Error, match="did you mean 'spirv'"):
        kernel.build("spv")


def test_run_returns_the_outputs(scale, device):
    outputs = scale(device=device, specialize={"SIGN": -1})
    assert list(outputs) == ["y"]
    np.testing.assert_array_equal(outputs["y"], 1 - 2 * X, strict=True)


def test_run_prints_what_the_kernel_prints_even_if_it_fails(tmp_path, capsys):
    source = """
        RWStructuredBuffer<uint> y;
        [shader("compute")] [numthreads(1, 1, 1)] void main() { printf("is %u", 7); y[1] = 1; }
    """
    write(tmp_path, {"k.slang": source})
    with slangkit.load(tmp_path) as registry:
        (kernel,) = registry
        kernel.run({"y": InOut(np.zeros(2, "u4"))}, groups=1, device="sim")
        with pytest.raises(slangkit.Error):
            kernel.run({"y": InOut(np.zeros(1, "u4"))}, groups=1, device="sim")
    assert capsys.readouterr().out.count("thread 0 of workgroup 0: is 7\n") == 2


def test_arrays_of_any_layout_are_read_in_row_order_and_left_alone(scale):
    start = np.full(21, 7, np.float32)
    y = scale({"x": X.astype(">f4").T, "y": InOut(start)}, threads=None, groups=[np.int64(3)])["y"]
    np.testing.assert_array_equal(y, [*(2 * X.T.ravel() + 1), 7])
    assert (start == 7).all()


def test_heap_slots_and_conditions(registry):
    buffers = {"values": np.arange(6, dtype=np.uint32), "total": InOut(np.array(100, np.uint32))}
    run = registry.kernel("total").run
    assert run(buffers, threads=6, constants={"from": "slot(values)", "n": 6})["total"] == 115
    with pytest.raises(slangkit.Error, match="unsupported: it requires n % 2 == 0"):
        run(buffers, threads=5, constants={"from": 0, "n": 5})


def test_findings_raise_with_their_lines(scale, folder):
    with pytest.raises(slangkit.Error) as raised:
        scale({"x": X, "y": Out(19)})
    first = raised.value.findings[0]
    assert (first.kind, first.file, first.line) == (
        "out-of-bounds",
        str(folder / "scale.slang"),
        12,
    )
    assert "y[thread.x] = SIGN" in str(raised.value)
    with pytest.raises(slangkit.Error, match="never wrote 4 of 20 elements of 'y'"):
        scale(threads=16)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": 1}, "exactly one of `threads` and `groups`"),
        ({"threads": None}, "exactly one of `threads` and `groups`"),
        ({"threads": 2.5}, "a count is needed"),
        ({"constants": {"count": 20}}, "needs a value for 'line'"),
        ({"constants": {"cuont": 20}}, "no constant 'cuont'\n.*\n.*did you mean 'count'"),
        ({"constants": {"count": -1, "line": 0}}, "cannot hold -1"),
        ({"constants": {"count": {}}}, "count must be numbers"),
        ({"device": "vulcan"}, "did you mean 'vulkan'"),
        ({"timeout": 0}, "a timeout of 0 s"),
        ({"buffers": {"x": X}}, "needs one buffer for 'y'"),
        ({"buffers": {"x": X.astype(float), "y": Out(20)}}, "'x' is f64, but the kernel declares"),
        ({"buffers": {"x": X > 1, "y": Out(20)}}, "'x' has the dtype bool"),
        ({"buffers": {"x": X, "y": Out(2**40)}}, "the limit is 16 GiB"),
    ],
)
def test_bad_arguments_are_named(scale, changes, message):
    with pytest.raises(slangkit.Error, match=message) as raised:
        scale(**changes)
    assert [finding.kind for finding in raised.value.findings] == ["usage"]


def test_a_broken_source_leaves_the_others_usable(tmp_path):
    write(tmp_path, {"scale.slang": SCALE, "broken.slang": "\nvoid f() { missing(); }"})
    with slangkit.load(tmp_path, defines={"GROUP": 4}) as registry:
        assert [(p.kind, p.line) for p in registry.problems] == [("compile", 1)]
        with pytest.raises(slangkit.Error, match=r"broken.slang:1: error: .*missing"):
            registry.kernel("broken")
        with pytest.raises(slangkit.Error, match=r"broken\.slang:1"):
            registry.build(tmp_path / "out", targets=["spirv"])
    assert (tmp_path / "out/spirv/demo.scale.generic.f32.spv").exists()
    with pytest.raises(slangkit.Error, match="this registry is closed"):
        registry.kernel("scale").build("wgsl")
    with pytest.raises(slangkit.Error, match="no file or folder matches"):
        slangkit.load(tmp_path / "nowhere")


def test_workers_last_as_long_as_a_kernel_is_held(folder, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )
    kernel = slangkit.load(folder).kernel("scale", GROUP=8)
    gc.collect()
    kernel.run({"x": X, "y": Out(1)}, threads=1, constants={"count": 1, "line": 0})
    assert any(process.poll() is None for process in started)
    del kernel
    gc.collect()
    assert all(process.poll() is not None for process in started)
