"""Every way in which a test can end, on every device."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from slangkit.core import dtypes
from slangkit.core.workers import Pool
from slangkit.devices import catalog
from support import kernel_source, kinds, results_of, slangkit, wait_for, write

HEAD = "RWStructuredBuffer<float> x; uniform uint n;"
RIGHT = "if (id.x < n) result[id.x] = 2 * x[id.x];"
BODIES = {
    "right": RIGHT,
    "mismatch": "if (id.x < n) result[id.x] = id.x == 7 ? 99 : 2 * x[id.x];",
    "unwritten": "if (id.x < n - 2) result[id.x] = 2 * x[id.x];",
    "input_modified": RIGHT + "if (id.x == 3) x[3] = 0;",
    "out_of_bounds": "if (id.x <= n) result[id.x] = 2 * x[min(id.x, n - 1)];",
    "measuring": "uint m, s; x.GetDimensions(m, s); if (id.x < m) result[id.x] = 2 * x[id.x];",
    "compile": "result[0] = missing;",
}
MANIFEST = """
    version: 1
    sources: [.]
    tests:
      - kernel: "*"
        cases: [{n: 20}]
        buffers:
          x: {shape: [n], fill: {constant: 1}}
          result: {shape: [n], role: out}
        threads: [n]
        reference: ref.py:double
"""
REFERENCE = "def double(x):\n    return 2 * x\n"


def project(folder, bodies=None, manifest=MANIFEST, reference=REFERENCE):
    sources = {
        f"{k}.slang": kernel_source(head=HEAD, body=b) for k, b in (bodies or {"k": RIGHT}).items()
    }
    return write(folder, {**sources, "m.yaml": manifest, "ref.py": reference})


def test_each_fault_is_found_and_named(tmp_path, device):
    done, results = results_of(project(tmp_path, BODIES), "-d", device)
    by_name = {result["kernel"].split(".")[1]: result for result in results}
    assert done.returncode == 1
    assert {name: (r["verdict"], kinds(r)) for name, r in by_name.items()} == {
        "right": ("pass", []),
        "measuring": ("pass", []),
        "mismatch": ("fail", ["mismatch"]),
        "unwritten": ("fail", ["unwritten"]),
        "input_modified": ("fail", ["input-modified"]),
        "out_of_bounds": ("fail", ["out-of-bounds"]),
        "compile": ("error", ["compile"]),
    }
    finding = by_name["mismatch"]["findings"][0]
    assert (finding["file"], finding["line"]) == ("mismatch.slang", 5)
    assert finding["message"] == (
        "1 of 20 elements of 'result' is wrong: result[7] is 99.0, expected 2.0 "
        "(tolerance: rtol 1e-05, atol 1e-05)"
    )
    evidence = by_name["right"]
    assert (evidence["case"], evidence["seed"], len(evidence["hash"])) == ({"n": 20}, 0, 64)
    assert evidence["driver"]
    assert ("slangpy" in evidence["form"]) == (device in ("slangpy", "cuda"))


def features_of(device):
    with Pool("probe", 1) as pool:
        return pool.run(partial(catalog.probe, device)).result().features


def test_storage_carries_every_dtype_through_a_heap(tmp_path, device):
    source = """
        import storage;
        struct Push { uint from_index; uint to_idx; uint n; uint _pad; };
        [[vk::push_constant]] Push push;
        RWByteAddressBuffer heap[];
        [shader("compute")] [numthreads(32, 1, 1)]
        void main(uint3 id : SV_DispatchThreadID) {
            if (id.x >= push.n) return;
            let value = DTYPE_LOAD(heap[push.from_index], push.n - 1 - id.x);
            DTYPE_STORE(heap[push.to_idx], id.x, value + value + value);
        }
    """
    manifest = f"""
        version: 1
        kernels: [{{source: k.slang, dtypes: [{", ".join(dtypes.NAMES)}]}}]
        tests:
          - kernel: k
            cases: [{{n: 37}}]
            buffers: {{to: {{shape: [n], role: out, slot: 2}}, from: {{shape: [n]}}}}
            threads: [n]
            reference: ref.py:triple
            tolerance: {{ulp: 1}}
    """
    reference = "def triple(**given):\n    return 3 * given['from'][::-1]\n"
    write(tmp_path, {"k.slang": source, "m.yaml": manifest, "ref.py": reference})
    done, results = results_of(tmp_path, "-d", device)
    if "runtimeDescriptorArray" in str(results[0]["findings"]) and not os.environ.get("CI"):
        pytest.skip(f"{device} has no heaps without a bound")
    verdicts = {result["kernel"].rpartition(".")[2]: result["verdict"] for result in results}
    # The module holds every other dtype in 32-bit words, on a device that lacks it.
    lacking = {"f16", "f64"}.difference(features_of(device))
    assert verdicts == {n: "skip" if n in lacking else "pass" for n in dtypes.NAMES}, done.stderr


def test_steps_share_buffers_and_the_simulator_can_be_the_reference(tmp_path, device):
    head = "StructuredBuffer<float> x; uniform uint n; [SpecializationConstant] const uint BY = 2;"
    body = "if (id.x < n / BY) { float s = 0; for (uint i = 0; i < BY; i++) s += x[id.x * BY + i];"
    test = """
          - kernel: fold
            cases: [{n: 24}]
            buffers:
              x: {shape: [n]}
              half: {shape: [n / 2], role: scratch}
              result: {shape: [n / 6], role: out}
            steps:
              - {bindings: {result: half}, threads: [n / 2]}
              - {bindings: {x: half}, constants: {n: n / 2}, specialize: {BY: 3}, groups: [1]}
            reference: """
    files = {
        "fold.slang": kernel_source(head=head, body=body + " result[id.x] = s; }"),
        "m.yaml": f"        version: 1\n        sources: [.]\n        tests:{test}sim{test}r.py:f",
        "r.py": "def f(x):\n    return x.reshape(-1, 6).sum(1)",
    }
    done, results = results_of(write(tmp_path, files), "-d", device)
    assert [result["verdict"] for result in results] == ["pass", "pass"], done.stderr


def test_a_device_that_disagrees_with_the_simulator_fails(tmp_path, need):
    need("vulkan")
    bodies = {"lanes": "if (id.x < n) result[id.x] = WaveGetLaneCount() * x[0];", "idle": ";"}
    folder = project(tmp_path, bodies, MANIFEST.replace("ref.py:double", "sim"))
    results = results_of(folder, "-d", "vulkan", "--subgroup-size", "128")[1]
    assert [kinds(result) for result in results] == [["unwritten"], ["mismatch"]]


def test_what_a_device_cannot_run_is_a_skip_and_alone_is_no_pass(tmp_path, need):
    need("webgpu")
    rows = """kernels:
      - {source: k.slang, variant: sized, requires: n % 8 == 0}
      - {source: k.slang, variant: limited, targets: [spirv]}
      - {source: k.slang, variant: gifted, requires: cooperative-matrix}
      - {source: k.slang, variant: wide}
    tests:"""
    manifest = MANIFEST.replace("tests:", rows).replace("threads: [n]", "groups: [1, 70000]")
    done, results = results_of(project(tmp_path, manifest=manifest), "-d", "webgpu")
    assert [(r["verdict"], r["findings"][0]["message"]) for r in results] == [
        ("skip", "it requires cooperative-matrix, which webgpu lacks"),
        ("skip", "it is not built for wgsl: its manifest limits it to spirv"),
        ("skip", "it requires n % 8 == 0"),
        ("skip", "it has 70,000 groups along y, and webgpu allows 65,535"),
    ]
    assert (done.returncode, "nothing ran: every case was skipped" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        (
            "{n: 20}]\n        buffers",
            "{m: 20}]\n        buffers",
            9,
            "uses 'n', which has no value",
        ),
        ("result:", "resutl:", 8, "no buffer variable 'resutl'\n"),
        ("threads: [n]", "threads: [n]\n        constants: {m: 1}", 4, "no constant 'm'"),
        (
            "threads: [n]",
            "threads: [n]\n        constants: {n: -1}",
            10,
            "u32, which cannot hold -1",
        ),
        ("x: {shape: [n]", "x: {shape: [n, 100000, 100000]", 7, "the limit is 16 GiB"),
        ("ref.py:double", "ref.py:doubel", 10, "did you mean 'double'"),
        ('"*"', "q", 4, "no kernel matches 'q'"),
    ],
)
def test_a_manifest_that_does_not_fit_its_kernel(tmp_path, old, new, line, words):
    done = slangkit("test", "-d", "sim", cwd=project(tmp_path, manifest=MANIFEST.replace(old, new)))
    assert (done.returncode, done.stderr.partition(" ")[0]) == (2, f"m.yaml:{line}:")
    assert words in done.stderr


def test_a_reference_that_raises_shows_the_users_frames_alone(tmp_path):
    reference = "def helper(x):\n    return x.reshape(3, 3)\ndef double(x):\n    return helper(x)\n"
    done, (result,) = results_of(project(tmp_path, reference=reference), "-d", "sim")
    (finding,) = result["findings"]
    assert finding["message"].startswith("double() raised ValueError: cannot reshape")
    assert [(f["file"], f["line"]) for f in (finding, *finding["notes"])] == [
        ("ref.py", 2),
        ("ref.py", 4),
    ]
    assert "Traceback" not in done.stderr


def test_a_stored_array_is_never_unpickled(tmp_path):
    import numpy as np

    folder = project(tmp_path, manifest=MANIFEST.replace("ref.py:double", "wanted.npy"))
    np.save(folder / "wanted.npy", np.full(20, 2.0))
    assert slangkit("test", "-d", "sim", cwd=folder).returncode == 0
    np.save(folder / "wanted.npy", np.array([print] * 20, object))
    done = slangkit("test", "-d", "sim", cwd=folder)
    assert (done.returncode, "cannot read wanted.npy" in done.stderr) == (2, True)


def test_a_killed_worker_costs_one_named_result(tmp_path):
    reference = """
        import os, pathlib, time
        def double(x, n):
            if n == 2:
                pathlib.Path("pid.tmp").write_text(str(os.getpid()))
                os.rename("pid.tmp", "pid")
                time.sleep(600)
            return 2 * x
    """
    project(tmp_path, manifest=MANIFEST.replace("n: 20", "n: [1, 2, 3]"), reference=reference)
    command = [sys.executable, "-m", "slangkit", "test", "-d", "sim", "-j", "1"]
    run = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    wait_for((tmp_path / "pid").exists)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    said = run.communicate()[0]
    assert "ERROR  default.k.generic.f32  sim  n=2\n" in said
    assert "crash: the sim worker was ended by SIGKILL while running the reference" in said
    assert (run.returncode, said.splitlines()[-1]) == (1, "2 passed, 0 failed, 1 error on sim")


def test_an_endless_loop_costs_one_result(tmp_path):
    bodies = {"endless": "while (x[0] > 0) result[0] = 1;", "right": RIGHT}
    results = results_of(project(tmp_path, bodies), "-d", "sim", "--timeout", "2")[1]
    assert [(result["verdict"], kinds(result)) for result in results] == [
        ("error", ["timeout"]),
        ("pass", []),
    ]


def test_shards_cover_each_case_once_and_a_seed_repeats(tmp_path):
    manifest = MANIFEST.replace("n: 20", "n: [8, 9, 10]").replace(", fill: {constant: 1}", "")
    folder = project(tmp_path, {"k": BODIES["mismatch"]}, manifest)

    def seen(*arguments):
        results = results_of(folder, "-d", "sim", *arguments)[1]
        return [(result["case"]["n"], result["findings"][0]["message"]) for result in results]

    whole = seen()
    assert sorted(seen("--shard", "1/2") + seen("--shard", "2/2")) == whole
    assert not set(seen("--seed", "1")) & set(whole)


def test_each_reference_imports_its_own_neighbours(tmp_path):
    reference = "def double(x):\n    from util import BY\n    return BY * x\n"
    for name, factor in {"a": 2, "b": 3}.items():
        project(tmp_path / name, {name: RIGHT}, reference=reference)
        write(tmp_path / name, {"util.py": f"BY = {factor}"})
    results = results_of(tmp_path, "-d", "sim", "-j", "1")[1]
    assert [kinds(result) for result in results] == [[], ["mismatch"]]


def test_a_reference_file_that_does_not_load_is_blamed_itself(tmp_path):
    said = slangkit("test", "-d", "sim", cwd=project(tmp_path, reference="def other()\n")).stdout
    assert "ref.py:1: crash: loading ref.py raised SyntaxError" in said


def test_a_padded_element_has_the_shipped_layout(tmp_path, device):
    head = "StructuredBuffer<float3> x; uniform uint n;"
    manifest = MANIFEST.replace("[n], fill: {constant: 1}", "[n, width]")
    folder = project(tmp_path, manifest=manifest.replace("n: 20", "n: 20, width: [3, 4]"))
    source = kernel_source(head=head, body="if (id.x < n) result[id.x] = x[id.x].z;")
    write(folder, {"k.slang": source, "ref.py": "def double(x):\n    return x[:, 2]"})
    verdicts = [result["verdict"] for result in results_of(folder, "-d", device)[1]]
    assert verdicts == (["pass", "fail"] if device in ("cuda", "nvrtc") else ["error", "pass"])


def test_hlsl_runs_unless_its_registers_share_a_binding(tmp_path, need):
    need("vulkan")
    source = """
        StructuredBuffer<float> x : register(t0);
        RWStructuredBuffer<float> result : register(u%d);
        cbuffer C : register(b2) { uint n; };
        [numthreads(8, 1, 1)]
        void main(uint3 id : SV_DispatchThreadID) { if (id.x < n) result[id.x] = BY * x[id.x]; }
    """
    manifest = MANIFEST.replace("[.]", '["*.hlsl"]\n    flags: [-D, BY=2]')
    write(project(tmp_path, manifest=manifest), {"a.hlsl": source % 1, "b.hlsl": source % 0})
    results = results_of(tmp_path, "-d", "sim", "-d", "vulkan")[1]
    assert [result["verdict"] for result in results] == ["pass", "pass", "error", "error"]
    assert "are both at set 0, binding 0" in results[-1]["findings"][0]["message"]
