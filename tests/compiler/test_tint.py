"""Finding and running Tint."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from slangkit.compiler import tint
from slangkit.core.workers import WorkerLost
from snippets import compiled, kernel

DIVERGENT = """\
@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
    if i > 3 { return; }
    workgroupBarrier();
}
"""


@pytest.fixture(scope="module")
def checker(need):
    need("tint")
    running = tint.Tint()
    yield running
    running.close()


def test_an_error_has_its_line_and_its_notes(checker):
    (finding,) = checker.check(DIVERGENT)
    assert "uniform control flow" in finding.message
    assert (finding.severity, finding.location.line, finding.location.column) == ("error", 3, 5)
    assert finding.notes[0].location.line == 2


def test_threads_each_get_their_own_answer(checker):
    with ThreadPoolExecutor(4) as threads:
        answers = threads.map(checker.check, ["\n" * n + "é!" for n in range(20)])
    assert [found[0].location.line for found in answers] == list(range(1, 21))


def test_it_survives_the_death_of_node(checker):
    checker._process.kill()
    assert checker.check("enable f16, subgroups; fn f() {}") == []


def check(checker, declarations, body, threads=64, **changes):
    """Dawn's messages for a kernel whose Interface has these changes."""
    built = compiled(kernel("RWStructuredBuffer<uint> y;" + declarations, body, threads), "wgsl")
    interface = replace(built.interface, **changes)
    return " ".join(finding.message for finding in checker.check(built.code.decode(), interface))


SHARED = ("groupshared uint tile[5000];", "tile[i] = 1; y[i] = tile[y[0]];")
WIDE = {"maxComputeInvocationsPerWorkgroup": 512, "maxComputeWorkgroupSizeX": 512}
#: A kernel, what is made untrue of its Interface, and a word of Dawn's refusal.
UNTRUE = {
    "no f16": (("", "y[i] = uint(half(y[0]) * 3.0h);"), {"features": ()}, "f16"),
    "no subgroups": (("", "y[i] = WaveActiveSum(i);"), {"features": ()}, "subgroups"),
    "no limit on threads": (("", "y[i] = 1;", 512), {"limits": {}}, "512"),
    "no limit on shared memory": (SHARED, {"limits": {}}, "20000"),
    "too low a limit": (SHARED, {"limits": {"maxComputeWorkgroupStorageSize": 19999}}, "20000"),
    "one limit of two": ((*SHARED, 512), {"limits": WIDE}, "20000"),
    "no limit on groups": (
        ("[[vk::binding(0, 4)]] ByteAddressBuffer heap[];", "y[i] = heap[i].Load(0);"),
        {"limits": {}},
        "(5)",
    ),
    "a binding left out": (("", "y[i] = 1;"), {"bindings": ()}, "BindGroupLayout"),
    "a block left out": (("uniform uint n;", "y[i] = n;"), {"constants": ()}, "BindGroupLayout"),
    "another entry point": (("", "y[i] = 1;"), {"entry": "other"}, "other"),
}


@pytest.mark.parametrize("fault", UNTRUE)
def test_a_pipeline_is_made_with_just_what_the_interface_lists(checker, fault):
    source, changes, word = UNTRUE[fault]
    assert check(checker, *source) == ""
    assert word in check(checker, *source, **changes)


def test_a_module_that_makes_no_pipeline_is_invalid(checker):
    source = """
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        override n: u32;
        @compute @workgroup_size(1) fn main() { var a: array<u32, COUNT>; y[0] = a[y[n]]; }
    """
    for count, refusals in (("200", 0), ("20000", 1)):
        built = compiled(source.replace("COUNT", count), "wgsl", suffix=".wgsl")
        assert checker.check(built.code.decode()) == []
        assert len(checker.check(built.code.decode(), built.interface)) == refusals


def test_a_storage_texture_lists_the_feature_that_its_format_needs(checker):
    image = ("RWTexture2D<float4> image;", "image[id.xy] = image[id.yx];")
    assert check(checker, *image) == ""
    assert "ReadWrite" in check(checker, *image, features=())


def fake_package(folder, script):
    package = folder / "node_modules" / "webgpu"
    package.mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"version": "9.9", "type": "module"}))
    (package / "index.js").write_text(script)


def test_the_package_is_found_above_the_working_folder(need, tmp_path, monkeypatch):
    need("node")
    fake_package(tmp_path, "")
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    monkeypatch.delenv("SLANGKIT_TINT_DIR", raising=False)
    assert tint.find() == "9.9"
    monkeypatch.setenv("SLANGKIT_TINT_DIR", str(tmp_path / "deep" / "elsewhere"))
    assert tint.find() is None


def test_a_package_that_cannot_load_is_never_a_pass(need, tmp_path, monkeypatch):
    need("node")
    fake_package(tmp_path, 'throw new Error("wrong platform");')
    monkeypatch.setenv("SLANGKIT_TINT_DIR", str(tmp_path))
    with pytest.raises(WorkerLost, match="wrong platform"):
        tint.Tint().check("")
