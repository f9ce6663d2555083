"""What an earlier release stored opens whole, and what it generated keeps its names and layouts."""

import json
import pathlib
import re
import shutil

import pytest

from slangkit.build import emit
from slangkit.core.records import to_data
from slangkit.tuning import stored
from slangkit.tuning.baseline import Baseline
from slangkit.tuning.bench import Measurement
from slangkit.tuning.winners import Winner
from support import results_of, slangkit

RELEASED = pathlib.Path(__file__).parent / "0.1.0"
QUICKLY = ("-j1", *(f"--skip-validator={name}" for name in ("tint", "naga", "nvrtc")))
#: These follow from the code or the clock, and no host relies on their values.
FREE_TO_CHANGE = {"sha256", "bytes", "validation", "hash", "seconds", "driver"}


def copy_to(folder):
    return pathlib.Path(shutil.copytree(RELEASED, folder / "project"))


def load(path):
    return json.loads(path.read_text())


def losses(old, new, path=""):
    """Where `new` lacks or changes something that `old` has. It may have more."""
    if isinstance(old, dict):
        for key in old.keys() - FREE_TO_CHANGE:
            yield from losses(old[key], new[key], f"{path}.{key}") if key in new else [path + key]
    elif isinstance(old, list) and path.endswith("features"):
        yield from [] if set(old) <= set(new) else [path]
    elif isinstance(old, list) and len(old) <= len(new):
        for index, (one, other) in enumerate(zip(old, new, strict=False)):
            yield from losses(one, other, f"{path}[{index}]")
    elif old != new:
        yield f"{path}: {old} became {new}"


def test_the_comparison_can_fail():
    old = {"a": [{"offset": 4}], "b": 1}
    assert list(losses(old, {"a": [{"offset": 4, "more": 0}, {}], "b": 1})) == []
    assert len(list(losses(old, {"a": [{"offset": 8}]}))) == 2


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The project, after a build into its old output folder."""
    folder = copy_to(tmp_path_factory.mktemp("released"))
    done = slangkit("build", "-o", "out", *QUICKLY, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_registry_keeps_every_key_and_the_arena_its_rows(rebuilt):
    old, new = load(RELEASED / "out/registry.json"), load(rebuilt / "out/registry.json")
    assert [kernel["id"] for kernel in new["kernels"]] == [k["id"] for k in old["kernels"]]
    assert old["kernels"][-1]["artifacts"]["wgsl"]["arena"]["version"] == 1
    assert list(losses(old, new)) == []


def declarations(text):
    """The lines of each C struct, Rust struct or TypeScript interface, by its first line."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
    found, module = {}, ""
    start = r"^ *(typedef struct|pub struct|constants!|(?:export )?interface|pub mod)"
    for match in re.finditer(start + r"(.*)\{\n(?=((?:.*\n)*?) *\})", text, re.MULTILINE):
        if match[1] == "pub mod":
            module = match[2] if "_" in match[2] else module.split("/")[0] + "/" + match[2]
        else:
            lines = [" ".join(line.split()) for line in match[3].splitlines()]
            found[module, match[2]] = list(filter(None, lines))
    return found


@pytest.mark.parametrize("name", ["kernels.h", "kernels.rs", "kernels.ts"])
def test_bindings_keep_their_names_and_layouts(rebuilt, name):
    old, new = (declarations((root / "out" / name).read_text()) for root in (RELEASED, rebuilt))
    assert len(old) >= 10
    for key, lines in old.items():
        if name == "kernels.ts":
            assert set(lines) <= set(new[key]), key
        else:  # a host may initialize a struct by position, so new members come last
            assert new[key][: len(lines)] == lines, key


def test_cuda_structs_keep_their_names_and_layouts(tmp_path):
    folder = copy_to(tmp_path)
    slangkit("build", "scene.slang", "-t", "cuda", "-o", "new", "--emit=c", *QUICKLY, cwd=folder)
    old, new = ((folder / name).read_text() for name in ("cuda_kernels.h", "new/kernels.h"))
    first = "typedef struct slangkit_default_scene"
    assert old[old.index(first) :].removesuffix("\n\n#endif\n") in new


def test_bindings_can_be_made_from_the_old_registry_alone():
    """A build of some kernels or targets leaves the old records of the others in place."""
    out = RELEASED / "out"
    records = load(out / "registry.json")["kernels"]
    made = emit.emit(["c"], records, lambda one: (out / one["path"]).read_bytes())["kernels.h"]
    old, first = (out / "kernels.h").read_text(), "typedef struct slangkit_default_"
    assert old[old.index(first) :].removesuffix("\n\n#endif\n") in made


def test_the_old_record_says_which_outputs_are_ours(tmp_path):
    folder = copy_to(tmp_path)
    (folder / "out/spirv/mine.spv").write_text("not slangkit's")
    manifest = folder / "kernels.yaml"
    manifest.write_text(manifest.read_text().replace("scene.slang, ", ""))
    assert slangkit("build", "kernels.yaml", "-o", "out", *QUICKLY, cwd=folder).returncode == 0
    assert not list(folder.glob("out/*/*scene*"))
    assert (folder / "out/spirv/mine.spv").exists()


def test_the_old_lock_shows_only_real_drift(tmp_path):
    folder = copy_to(tmp_path)
    # That release misplaced some of the bindings that a kernel does not use.
    lock, unused = folder / "slangkit.lock", "binding unused: read-only texture at set "
    assert unused in lock.read_text()
    lock.write_text(lock.read_text().replace(unused, unused + "1"))
    check = ("check", "-d", "sim", *QUICKLY)
    done = slangkit(*check, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr

    # Locking one kernel upgrades the file, and leaves the others' facts as they were.
    slangkit("lock", "--name", "fill", "-j1", cwd=folder)
    assert "version: 2" in lock.read_text()
    source = folder / "scene.slang"
    source.write_text(source.read_text().replace("gains[2]", "gains[3]"))
    done = slangkit(*check, cwd=folder)
    drifted = re.findall(r"drift: (\S+) drifted", done.stdout + done.stderr)
    assert (done.returncode, drifted) == (1, ["default.scene.generic.f32"])


def test_a_new_lock_holds_what_the_old_one_lacked(tmp_path):
    folder = copy_to(tmp_path)
    slangkit("lock", "--name", "picture", "-j1", cwd=folder)
    source = folder / "picture.slang"
    edited = source.read_text().replace("WaveSize(32)", "WaveSize(64)")
    source.write_text(edited.replace("Sampler2D<float4>", "Sampler3D<float4>"))
    done = slangkit("check", "--name", "picture", "-d", "sim", *QUICKLY, cwd=folder)
    assert "subgroup size was '32', and is '64'" in done.stdout + done.stderr
    assert "descriptor picture was 'combined-image-sampler 2d" in done.stdout + done.stderr


def test_results_keep_every_key(rebuilt):
    _, results = results_of(rebuilt, "-d", "sim", "-j1")
    assert list(losses(load(RELEASED / "results.json")["results"], results)) == []


@pytest.mark.parametrize(
    ("name", "key", "kind"),
    [("baseline.json", "measurements", Measurement), ("kernels.tuned.json", "winners", Winner)],
)
def test_timings_are_read_whole(name, key, kind):
    records = stored.read(name, (RELEASED / name).read_bytes(), key, kind, "")
    assert records and list(losses(load(RELEASED / name)[key], to_data(records))) == []


def test_the_old_baseline_judges_a_new_timing():
    path = RELEASED / "baseline.json"
    same = stored.read(str(path), path.read_bytes(), "measurements", Measurement, "")[0]
    assert Baseline(str(path)).change(same, 0.05).slower_by == 0
