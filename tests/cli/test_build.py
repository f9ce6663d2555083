import hashlib
import json
import signal
import subprocess
import sys

import pytest

from support import children_of, is_running, kernel_source, slangkit, wait_for, write

QUICK = ["--skip-validator", "nvrtc", "--skip-validator", "naga", "--skip-validator", "tint"]
FILES = {
    "shaders/a.slang": kernel_source(head="import shared_part;", body="result[0] = part();"),
    "shaders/b.slang": kernel_source(),
    "shaders/lib/shared_part.slang": "public float part() { return 2; }",
}
A, B = "default.a.generic.f32", "default.b.generic.f32"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def build(folder, *arguments, code=0, env=None):
    done = slangkit("build", *arguments, *QUICK, cwd=folder, env=env)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def start(folder, *arguments):
    command = [sys.executable, "-m", "slangkit", "build", *arguments, *QUICK]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def outputs(folder, read=lambda path: path.read_bytes()):
    found = (path for path in (folder / "build").rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder / "build").as_posix(): read(path) for path in found}


def registry(folder):
    kernels = json.loads((folder / "build/registry.json").read_text())["kernels"]
    return {kernel["id"]: kernel for kernel in kernels}


@pytest.fixture
def built(tmp_path):
    build(write(tmp_path, FILES))
    return tmp_path


def test_registry_json_describes_each_file(built):
    files = outputs(built)
    assert len(files) == 7
    kernel = registry(built)[A]
    assert (kernel["source"], list(kernel["artifacts"])) == ("a.slang", ["spirv", "wgsl", "cuda"])
    for artifact in kernel["artifacts"].values():
        assert hashlib.sha256(files[artifact["path"]]).hexdigest() == artifact["sha256"]
        assert artifact["workgroup_size"] == [64, 1, 1]
    verdicts = [artifact["validation"]["verdict"] for artifact in kernel["artifacts"].values()]
    assert verdicts == ["valid", "unchecked", "unchecked"]


def test_bytes_do_not_depend_on_the_checkout_the_jobs_or_the_cache(built, tmp_path_factory):
    other = write(tmp_path_factory.mktemp("é x") / "deeper", FILES)
    build(other, "-j", "1", env={"SLANGKIT_CACHE_DIR": str(other / ".cache")})
    assert outputs(other) == outputs(built)


def test_an_edit_rewrites_only_what_it_changes_and_is_explained(built):
    def times():
        return outputs(built, lambda path: path.stat().st_mtime_ns)

    before = times()
    assert build(built).stdout.endswith("2 kernels in build: up to date\n")
    write(built, {"shaders/lib/shared_part.slang": "public float part() { return 31; }"})
    said = build(built, "--explain").stdout
    assert f"{A}: compiled: shaders/lib/shared_part.slang changed\n" in said
    assert B not in said
    moved = {name for name, time in times().items() if before[name] != time}
    assert moved == {"registry.json", f"spirv/{A}.spv", f"wgsl/{A}.wgsl", f"cuda/{A}.cu"}


def test_an_output_that_was_damaged_or_lost_is_made_again(built):
    build(built)
    good = outputs(built)
    (built / f"build/spirv/{A}.spv").write_bytes(b"damaged")
    (built / f"build/cuda/{B}.cu").unlink()
    build(built)
    assert outputs(built) == good


def test_only_our_own_outputs_of_removed_kernels_go(built):
    write(built, {"build/spirv/mine.spv": "mine", f"build/wgsl/{B}.wgsl": "edited by hand"})
    (built / "shaders/b.slang").unlink()
    build(built)
    assert {name for name in outputs(built) if A not in name} == {
        *("registry.json", "spirv/mine.spv", f"wgsl/{B}.wgsl")
    }
    assert list(registry(built)) == [A]


@pytest.mark.parametrize("narrowed", [["--name", "a"], ["shaders/b.slang"], ["-t", "spirv"]])
def test_a_filtered_build_removes_nothing(built, narrowed):
    before = set(outputs(built))
    build(built, *narrowed)
    assert set(outputs(built)) == before
    assert [len(kernel["artifacts"]) for kernel in registry(built).values()] == [3, 3]


def test_a_build_goes_on_past_failures_and_groups_them(built):
    heap = kernel_source(head="Texture2D images[];", body="result[0] = images[id.x][id.xy].x;")
    write(built, {"shaders/b.slang": heap, "shaders/c.slang": heap, "shaders/d.slang": "nonsense"})
    done = build(built, code=1)
    assert "    2  wgsl: WebGPU has no unbounded arrays of textures\n" in done.stdout
    assert (
        "shaders/c.slang:2: unsupported: WebGPU has no unbounded arrays of textures" in done.stderr
    )
    assert f"wgsl/{B}.wgsl" not in outputs(built)
    assert list(registry(built)[B]["failures"]) == ["wgsl"]
    table = slangkit("list", "--portability", "--name", "b", *QUICK, cwd=built).stdout
    assert table.splitlines()[1].split() == [B, "valid", "[1]", "failed", "[2]", "unchecked"]
    assert "[1] needs descriptor-indexing" in table
    assert "[2] shaders/b.slang:2: WebGPU has no unbounded arrays of textures" in table


def test_strict_refuses_what_no_validator_saw(built):
    assert "no validator checked the wgsl" in build(built, "--strict", code=1).stderr
    build(built, "--strict", "-t", "spirv")


@pytest.mark.parametrize(("validator", "needs"), [("tint", "tint"), ("naga", "webgpu")])
def test_invalid_wgsl_is_not_written(tmp_path, need, validator, needs):
    need(needs)
    source = "@compute @workgroup_size(1)\nfn main() {\n  let x: u32 = 1.5f;\n}"
    skip = ["--skip-validator", "tint"] * (validator == "naga")
    done = slangkit("build", *skip, cwd=write(tmp_path, {"k.wgsl": source}))
    assert (done.returncode, list(outputs(tmp_path))) == (1, ["registry.json"])
    assert done.stderr.startswith("k.wgsl:3: error: ")


def test_nvrtc_checks_cuda_and_gives_ptx(tmp_path, need):
    need("nvrtc-compiler")
    broken = (
        'void f() { __target_switch { case cuda: __intrinsic_asm "nonsense()"; default: return; } }'
    )
    write(
        tmp_path, {"a.slang": kernel_source(), "b.slang": kernel_source(head=broken, body="f();")}
    )
    done = slangkit("build", "-t", "cuda", "-t", "ptx", cwd=tmp_path)
    assert "b.slang:5: error: " in done.stderr
    assert set(outputs(tmp_path)) == {"registry.json", f"cuda/{A}.cu", f"ptx/{A}.ptx"}


def test_a_layout_that_differs_between_targets_is_a_warning(tmp_path):
    head = "struct P { float a; float3 b; }; StructuredBuffer<P> ps;"
    write(tmp_path, {"k.slang": kernel_source(head=head, body="result[0] = ps[0].b.x;")})
    warning = build(tmp_path).stderr.splitlines()[0]
    assert warning.startswith("k.slang:5: warning: 'ps.b' lies at byte 16")
    assert "on spirv, but at byte 4" in warning


@pytest.mark.parametrize(
    ("pattern", "outcome"),
    [
        ("{name}", "spirv/a.spv"),
        ("all", "would both be written"),
        ("../{name}", "would not lie in"),
    ],
)
def test_output_names(tmp_path, pattern, outcome):
    manifest = f'version: 1\nsources: [shaders]\ntargets: [spirv]\noutput: "{pattern}"'
    done = slangkit("build", "m.yaml", cwd=write(tmp_path, {**FILES, "m.yaml": manifest}))
    assert outcome in (outputs(tmp_path) if done.returncode == 0 else done.stderr)


def many(folder, count=6):
    body = f"result[0] = {abs(hash(folder)) % 9973};"
    return write(folder, {f"shaders/k{n}.slang": kernel_source(body=body) for n in range(count)})


def test_builds_at_once_share_a_folder_and_a_cache(tmp_path):
    runs = [start(many(tmp_path), "-j", "1"), start(tmp_path, "-j", "1", "--name", "k[01]")]
    assert [run.wait() for run in runs] == [0, 0]
    assert (len(outputs(tmp_path)), len(registry(tmp_path))) == (19, 6)


@linux_only
@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_build_leaves_no_worker_and_the_next_is_whole(tmp_path, how, code):
    run = start(many(tmp_path, 12))
    workers = wait_for(lambda: children_of(run.pid))
    run.send_signal(how)
    assert run.wait() == code
    wait_for(lambda: not any(map(is_running, workers)))
    write(tmp_path, {"build/spirv/.slangkit-tmp-1-1": "half a file"})
    build(tmp_path)
    assert len(outputs(tmp_path)) == 37
    assert not list((tmp_path / "build").rglob(".slangkit-tmp*"))


def test_bindings_follow_the_folder_until_they_are_deleted(built):
    build(built, "--emit", "c")
    before = outputs(built)["kernels.c"]
    write(built, {"shaders/b.slang": kernel_source(body="result[0] = 5;")})
    write(built, {"build/kernels.h": "// as a formatter left it"})
    build(built, "--name", "b")
    after = outputs(built)["kernels.c"]
    assert b"formatter" not in outputs(built)["kernels.h"]
    write(built, {f"build/spirv/{A}.spv": "damaged"})
    assert "bindings embed this artifact" in build(built, "--name", "b", code=2).stderr
    build(built)
    assert before != after == outputs(built)["kernels.c"]
    (built / "build/kernels.h").unlink()
    build(built)
    assert len(outputs(built)) == 7


@pytest.mark.parametrize("text", ["junk", '{"version": 1, "kernels": [3, {"id": "x"}]}'])
def test_a_damaged_registry_costs_no_other_kernel_its_files(built, text):
    good = outputs(built)
    write(built, {"build/registry.json": text})
    for _ in range(2):
        assert "now lacks 1 other kernel" in build(built, "--name", "a", "-t", "spirv").stderr
        assert set(outputs(built)) == set(good)
    build(built)
    assert outputs(built) == good


@pytest.mark.parametrize(
    "text", ["junk", '{"version": 1, "files": [], "notes": {"x": 1, "y": {"origin": 2}}}']
)
def test_a_damaged_record_leaves_no_removed_kernel_in_the_registry(built, text):
    write(built, {"build/.slangkit-outputs.json": text})
    (built / "shaders/b.slang").unlink()
    build(built)
    assert list(registry(built)) == [A]


@pytest.mark.parametrize("output", [".", "shaders"])
def test_outputs_beside_the_sources_are_no_sources_and_hide_none(tmp_path, output):
    write(tmp_path, FILES)
    for _ in range(2):
        assert "2 kernels in" in build(tmp_path, ".", "-o", output, "--depfile", "d/k.d").stdout
    rule = (tmp_path / "d/k.d").read_text()
    assert ("shaders/a.slang" in rule, ".spv" in rule) == (True, False)
