"""Records, counters, heaps and pointers, from a manifest to each device.

Each scene is a kernel's body and a test. One project serves them all.
"""

# ruff: noqa: E501

import os
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import slangkit
from slangkit.build.artifacts import build
from slangkit.core.findings import UsageError
from slangkit.devices.sim import Simulator
from slangkit.interface.packing import Packing
from slangkit.interface.types import Array, Matrix, Member, Record, Scalar, Vector
from slangkit.registry.project import Project
from slangkit.verify.cases import inputs
from slangkit.verify.cases.binding import bind
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.subjects import survey
from slangkit.verify.running import fit
from slangkit.verify.running.execute import execute
from slangkit.verify.running.explore import explore
from slangkit.verify.running.runner import Options, Runner
from support import write
from verify.trial_rig import TrialRig

TYPES = """
struct Light { float3 colour; int power; };
struct Mote { float3 at; bool alive; uint age; Light lights[2]; float2x3 turn; row_major float2x3 by_row; };
struct Node { float3 value; Node* next; };
struct Pose { Light lights[2]; float2x3 turn; row_major float2x3 by_row; };
struct Material { Texture2D<float>.Handle map; StructuredBuffer<float>.Handle gains; };
struct Row { float* data; uint count; };
"""
MOTES = "StructuredBuffer<Mote> x; RWStructuredBuffer<Mote> y;"
STEP = """Mote m = x[i]; m.at = mul(float2(1, 2), m.turn) + m.by_row[1]; m.alive = !m.alive; m.age++;
    m.lights[1].colour += m.lights[0].power; m.turn[0][2] = 5;"""
APPEND = "StructuredBuffer<float> x; AppendStructuredBuffer<Light> y;"
LIGHT = "Light l = {x[n - 1 - i] * float3(0, 1, 2), 7};"
WALK = "float3 sum = 0; for (Node* at = head + i; at != nullptr; at = at.next) sum += at.value;"
HANDLE = "DescriptorHandle<%sStructuredBuffer<%s>>"
#: By name: the variables, and the body for thread `i` of `n`.
KERNELS = {
    "step": (MOTES, STEP + "y[i] = m;"),
    "late": (MOTES, STEP + "if (i == 3) { m.lights[1].colour.z += 1; m.alive = true; } y[i] = m;"),
    "lazy": (MOTES, "y[i].at = x[i].at;"),
    "meddle": ("RWStructuredBuffer<Light> x, y;", "y[i] = x[i]; if (i == 2) x[i].power = 999;"),
    "racy": ("RWStructuredBuffer<Light> x, y;", "y[i] = x[i]; y[1].power = i;"),
    "copy": ("StructuredBuffer<Light> x; RWStructuredBuffer<Light> y;", "y[i] = x[i];"),
    "twice": ("StructuredBuffer<float3> x; RWStructuredBuffer<float3> y;", "y[i] = 2 * x[i];"),
    "keep": (APPEND, LIGHT + "if (l.colour.y > 0) y.Append(l);"),
    "keep_all": (APPEND, LIGHT + "y.Append(l);"),
    "drain": ("ConsumeStructuredBuffer<float> x; RWStructuredBuffer<float> y;", "y[i] = x.Consume();"),
    "blocks": ("ConstantBuffer<Light> x[3]; RWStructuredBuffer<float3> y;", "y[i] = x[2].colour;"),
    "heaps": (
        "StructuredBuffer<Light> ls[2]; RWStructuredBuffer<float3> ys[2]; uniform uint x_index, y_index;",
        "ys[y_index][i] = ls[x_index][i].colour;",
    ),
    "handles": (
        f"uniform {HANDLE % ('', 'float')} x; uniform {HANDLE % ('RW', 'float')} y;",
        "y[i] = 2 * x[i];",
    ),
    "posed": (
        f"uniform {HANDLE % ('', 'Pose')} x; uniform {HANDLE % ('RW', 'float3')} y;",
        "y[i] = x[i].turn[1] + 2 * x[i].by_row[0] + x[i].lights[1].colour;",
    ),
    "handled_block": (
        "uniform ConstantBuffer<Pose>.Handle x; RWStructuredBuffer<float3> y;",
        "y[i] = (*x).turn[1] + 2 * (*x).by_row[0] + (*x).lights[1].colour;",
    ),
    "material": (
        "StructuredBuffer<Material> materials; uniform SamplerState.Handle near; uniform RWStructuredBuffer<float>.Handle y;",
        "let m = materials[0]; y[i] = m.gains[i] * m.map.SampleLevel(near, float2((i + 0.5) / n, 0.5), 0);",
    ),
    "walk": ("uniform Node* head; uniform float3* y;", WALK + "y[i] = sum;"),
    "link": ("uniform Node* y;", "y[i].next = nullptr; if (i > 0) y[i].next = y + (i - 1);"),
    "rows": ("StructuredBuffer<Row> rows; RWStructuredBuffer<float> y;", "y[i] = rows[1].data[i];"),
    "table": (
        "StructuredBuffer<uint64_t> rows; RWStructuredBuffer<float> y;",
        "y[i] = ((float*)rows[1])[i];",
    ),
    "shifted": ("uniform float* from; uniform float* y;", "y[i] = from[int(i) - 2];"),
}  # fmt: skip
REFERENCES = """
import numpy as np, slangkit

def step(x):
    y = x.copy()
    y["at"] = np.array([1, 2]) @ x["turn"] + x["by_row"][:, 1]
    y["alive"], y["age"], y["turn"][:, 0, 2] = ~x["alive"], x["age"] + 1, 5
    y["lights"]["colour"][:, 1] += x["lights"]["power"][:, :1]
    return y
def same(x): return x
def twice(x): return 2 * x
def near(x): return {"colour": x["colour"] + 0.01, "power": x["power"]}
def colours(x): return {"colour": x["colour"]}
def listed(): return {"colour": [[1, 2, 3], [5, 6, 7]], "power": [4, 8]}
def kept(x): return {"colour": np.outer(x[x > 0], [0, 1, 2]), "power": np.full((x > 0).sum(), 7)}
def all_kept(x): return {"colour": np.outer(x, [0, 1, 2]), "power": np.full(len(x), 7)}
def one_off(x): return all_kept(x + (np.arange(len(x)) == 4))
def drained(x, n): return {"y": x[:n], "x.counter": 0}
def first(x, n): return np.tile(posed(x), (n, 1))
def third(x, n): return np.tile(x["colour"][2], (n, 1))
def colour(x): return x["colour"]
def posed(x): return x["turn"][:, 1] + 2 * x["by_row"][:, 0] + x["lights"]["colour"][:, 1]
def shaded(x, picture): return x * picture.ravel()
def chain(n): return np.where(np.arange(n) == 0, 0, slangkit.address("x", np.arange(n) - 1))
def astray(n): return slangkit.address("z", np.arange(n))
def sums(x): return np.cumsum(x["value"], 0)
def linked(y, n): return {"value": y["value"], "next": (np.arange(n) > 0) * slangkit.address("y", np.arange(n) - 1)}
def looped(y, n): return {"value": y["value"], "next": slangkit.address("y", (np.arange(n) - 1) % n)}
def alive(y): assert y["alive"].dtype == bool
"""
X, Y = "x: {shape: [n], dtype: record}", "y: {shape: [n], dtype: record, role: out}"
FLAT_X, FLAT_Y = "x: {shape: [n]}", "y: {shape: [n], role: out}"
ROWS = f"{FLAT_X}, z: {{shape: [1]}}, {FLAT_Y}"


def having(buffer, keys):
    return f"{buffer[:-1]}, {keys}}}"


def ref(name, more=""):
    return f"reference: 'r.py:{name}', {more}"


NODES = having(X, "fill: {next: {python: 'r.py:chain'}}")
MATERIALS = f"{FLAT_X}, {FLAT_Y}, materials: {{shape: [1], dtype: record, fill: {{values: [slot(picture), 0, slot(x), 0]}}}}"
PICTURE = "images: {picture: {size: [n, 1], format: r16float}}, samplers: {near: {}}"
LINKS = "y: {shape: [n], dtype: record, role: inout}"
#: By name: the kernel, the buffers, and the test's other keys.
RIGHT = {
    "nested": ("step", f"{X}, {Y}", ref("step")),
    "as_on_sim": ("step", f"{X}, {Y}", "reference: sim"),
    "vectors": ("twice", f"{X}, {Y}", ref("twice")),
    "appended": ("keep", f"{FLAT_X}, {Y}", ref("kept")),
    "appended_as_on_sim": ("keep", f"{FLAT_X}, {Y}", "reference: sim"),
    "consumed": ("drain", f"x: {{shape: [n + 3], counter: n}}, {having(FLAT_Y, 'order: any')}", ref("drained")),
    "blocks": ("blocks", f"x: {{shape: [3], dtype: record}}, {Y}", ref("third")),
    "heaps": ("heaps", f"{X}, {Y}, z: {{shape: [1]}}", ref("colour", "bindings: {ls: [x], ys: [z, y]}")),
    "handles": ("handles", f"{FLAT_X}, {FLAT_Y}", ref("twice")),
    "handled_records": ("posed", f"{having(X, 'type: Pose')}, {having(Y, 'type: f32x3')}", ref("posed")),
    "handled_block": ("handled_block", f"x: {{shape: [1], dtype: record}}, {Y}", ref("first")),
    "stored_handles": ("material", MATERIALS, ref("shaded", PICTURE)),
    "list": ("walk", f"{NODES}, {Y}", ref("sums", "constants: {head: address(x)}")),
    "list_as_on_sim": ("walk", f"{NODES}, {Y}", "reference: sim, constants: {head: address(x)}"),
    "linked": ("link", LINKS, ref("linked")),
    "stored": ("rows", f"{ROWS}, rows: {{shape: [2], dtype: record, fill: {{values: [address(z), 1, address(x), n]}}}}", ref("same")),
    "table": ("table", f"{ROWS}, rows: {{shape: [2], dtype: u64, fill: {{values: [address(z), address(x)]}}}}", ref("same")),
    "offset": ("shifted", f"{FLAT_X}, {FLAT_Y}", ref("same", "constants: {from: address(x) + 2}")),
}  # fmt: skip
OTHERS = {
    "late": ("late", f"{having(X, 'fill: {alive: {constant: 1}}')}, {Y}", ref("step")),
    "lazy": ("lazy", f"{X}, {Y}", "check: 'r.py:alive'"),
    "meddle": ("meddle", f"{X}, {Y}", ref("same")),
    "racy": ("racy", f"{X}, {Y}", ref("same")),
    "loose": ("copy", f"{X}, {having(Y, 'tolerance: {colour: {atol: 0.02}}')}", ref("near")),
    "tight": ("copy", f"{X}, {Y}", ref("near", "tolerance: {power: {atol: 5}}")),
    "values": ("copy", "x: {shape: [2], dtype: record, fill: {values: [1, 2, 3, 4, 5, 6, 7, 8]}}, y: {shape: [2], dtype: record, role: out}", ref("listed", "constants: {n: 2}")),
    "partial": ("copy", f"{X}, {Y}", ref("colours")),
    "flat": ("twice", "x: {shape: [n, 3]}, y: {shape: [n, 3], role: out}", ref("twice")),
    "too_many": ("keep_all", f"{having(FLAT_X, 'fill: {constant: -1}')}, {Y}", ref("kept")),
    "one_off": ("keep_all", f"{FLAT_X}, {Y}", ref("one_off")),
    "looped": ("link", LINKS, ref("looped")),
    "before": ("shifted", f"{FLAT_X}, {FLAT_Y}", ref("same", "constants: {from: address(x) + 1}")),
    "short": ("shifted", f"{FLAT_X}, y: {{shape: [n + 1], role: out}}", "reference: sim, constants: {from: address(x) + 2}"),
    "astray": ("walk", f"{NODES.replace('chain', 'astray')}, {Y}", ref("sums", "constants: {head: address(x)}")),
    "wrong_handle": ("material", MATERIALS.replace("slot(x)", "slot(picture)"), ref("shaded", PICTURE)),
    "fill_slip": ("copy", f"{having(X, 'fill: {color: normal}')}, {Y}", ref("same")),
    "tolerance_slip": ("copy", f"{X}, {having(Y, 'tolerance: {pover: exact}')}", ref("same")),
    "type_slip": ("copy", f"{having(X, 'type: Lihgt')}, {Y}", ref("same")),
    "few_blocks": ("blocks", f"x: {{shape: [2], dtype: record}}, {Y}", ref("third")),
    "address_slip": ("shifted", f"{FLAT_X}, {FLAT_Y}", ref("same", "constants: {from: address(xs)}")),
    "no_counter": ("copy", f"{having(X, 'counter: 1')}, {Y}", ref("same")),
}  # fmt: skip
TESTS = RIGHT | OTHERS
FIRST_LINE = 4


class Scenes:
    def __init__(self, project, runner):
        self.runner, names = runner, list(TESTS)
        subjects, refusals = survey(project)
        self.subjects = {names[s.test.location.line - FIRST_LINE]: s for s in subjects}
        self.refusals = {names[r.test.location.line - FIRST_LINE]: r.findings for r in refusals}

    def prepared(self, name, device="sim"):
        if device not in self.runner.devices:
            self.runner.open([device])
        self.runner.build([self.subjects[name]])
        return self.runner.prepare(self.subjects[name], device, {"n": 6})

    def findings(self, name):
        try:
            return self.refusals.get(name) or execute(self.prepared(name).trial).findings
        except UsageError as error:
            return error.findings


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    entry = '[shader("compute")] [numthreads(8, 1, 1)] void main(uint i : SV_DispatchThreadID)'
    files = {
        f"{name}.slang": f"{TYPES}{head} uniform uint n;\n{entry} {{ if (i < n) {{ {body} }} }}"
        for name, (head, body) in KERNELS.items()
    }
    rows = [
        f"  - {{kernel: {kernel}, cases: [{{n: 6}}], buffers: {{{buffers}}}, threads: n, {rest}}}\n"
        for kernel, buffers, rest in TESTS.values()
    ]
    files |= {"m.yaml": "version: 1\nsources: [.]\ntests:\n" + "".join(rows), "r.py": REFERENCES}
    folder = write(tmp_path_factory.mktemp("records"), files)
    with Project([str(folder)], jobs=1) as project, Runner(project, Options(jobs=1)) as runner:
        assert not project.scan().problems
        yield Scenes(project, runner)


#: What a device's own API lacks.
LACKS = {
    "webgpu": {"list", "list_as_on_sim", "linked", "stored", "table", "offset", "stored_handles"},
    # Slang cannot write CUDA for a struct that points at its own kind.
    "nvrtc": {"list", "list_as_on_sim", "linked", "stored_handles", "handled_block"},
}


@pytest.mark.parametrize("device", ["sim", "vulkan", "webgpu", "nvrtc"])
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(scenes, need, name, device):
    need(device)
    prepared = scenes.prepared(name, device)
    result = scenes.runner.submit(prepared).result()
    if name in LACKS.get(device, ()):
        assert prepared.trial is None and result.findings
    elif result.findings and result.findings[0].message.endswith(f"which {device} lacks"):
        pytest.skip(result.findings[0].message)
    else:
        assert (result.verdict, result.findings) == ("pass", ())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("late", {"mismatch": ["y[3].alive is true, expected false", "y[3].lights[1].colour[2] is"]}),
        ("meddle", {"input-modified": ["x[2].power was"]}),
        ("racy", {"race": ["y[1].power"], "mismatch": ["y[1].power is"]}),
        ("loose", {}),
        ("values", {}),
        ("tight", {"mismatch": ["of 'y.colour' are wrong"], "usage": []}),
        ("partial", {"crash": ["colours() gives nothing for 'y.power'"]}),
        ("flat", {"usage": ["f32x3 has 12 bytes and a stride of 16"]}),
        ("too_many", {"mismatch": ["the counter of 'y' ends at 6, but the reference gives 0"]}),
        ("one_off", {"mismatch": ["2 of 18 elements of 'y.colour'"]}),
        ("looped", {"mismatch": ["y[0].next is null, expected address(y) + 5"]}),
        ("before", {"out-of-bounds": ["x[-1]"], "mismatch": []}),
        ("short", {"unwritten": ["the first is y[6]"]}),
        ("astray", {"usage": ["the pointers 'x.next' hold"]}),
        ("wrong_handle", {"out-of-bounds": ["where nothing of its kind is bound"], "mismatch": []}),
        ("fill_slip", {"usage": ["'x' lacks a field 'color'"]}),
        ("tolerance_slip", {"usage": ["'y' lacks a field 'pover'"]}),
        ("type_slip", {"usage": ["elements are of type 'Lihgt'"]}),
        ("few_blocks", {"usage": ["an array of 3 constant buffers, and gets 2"]}),
        ("address_slip", {"usage": ["'address(xs)' names 'xs', which is no buffer"]}),
        ("no_counter", {"usage": ["'x' has no counter"]}),
    ],
)  # fmt: skip
def test_what_is_wrong_is_named_and_placed(scenes, name, expected):
    findings = scenes.findings(name)
    assert {finding.kind for finding in findings} <= set(expected), findings
    assert all(finding.location.line for finding in findings)
    for kind, texts in expected.items():
        said = "\n".join(finding.message for finding in findings if finding.kind == kind)
        assert all(text in said for text in texts), said


def test_fields_are_unwritten_and_padding_never_is(scenes):
    firsts = [f.message.rpartition(" ")[2] for f in scenes.findings("lazy")]
    fields = ["alive", "age", "lights[0].colour[0]", "lights[0].power", "turn[0][0]"]
    assert firsts == [f"y[0].{field}" for field in (*fields, "by_row[0][0]")]


def test_each_target_has_its_own_layout_of_the_same_values(scenes):
    subject = scenes.subjects["nested"]
    vulkan, cuda = (
        inputs.make_buffers(bind(subject.test, subject.kernel, [artifact], {"n": 50}), 0)["x"]
        for target in ("spirv", "cuda")
        for artifact in build(scenes.runner.project, [subject.kernel], [target])
    )
    assert vulkan.packing.stride > cuda.packing.stride
    assert [one.packing.fields[1].dtype for one in (vulkan, cuda)] == ["u32", "u8"]
    motes = inputs.elements(vulkan)
    assert np.array_equal(motes, inputs.elements(cuda))
    assert set(motes["alive"]) == {False, True} and motes["lights"]["power"].min() < 0


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("handled_records", None),
        ("handled_block", "a handle to a constant buffer"),
        ("stored_handles", "descriptor handles in 'materials'"),
    ],
)
def test_a_handle_that_cuda_takes_for_the_resource_itself_is_a_named_skip(scenes, name, why):
    (artifact,) = build(scenes.runner.project, [scenes.subjects[name].kernel], ["cuda"])
    found = fit.artifact_misfit(artifact, "nvrtc", Simulator().info)
    assert why in found.message if why else found is None


def test_a_dump_holds_structured_arrays(scenes):
    arrays = execute(replace(scenes.prepared("nested").trial, dump=True)).arrays
    assert np.array_equal(arrays["y.got"]["age"], arrays["x"]["age"] + 1)
    assert arrays["y.expected"]["lights"]["colour"].shape == (6, 2, 3)


@pytest.mark.parametrize(("name", "smallest"), [("nested", 0), ("appended", 0), ("late", 4)])
def test_exploring_shrinks_a_fault_and_raises_no_false_alarm(scenes, name, smallest):
    scenes.prepared(name)
    subject = scenes.subjects[name]
    results = explore(scenes.runner, subject, "sim", list(Space(subject).draw(0, 10))).results
    assert [r.case["n"] for r in results if r.failed] == ([smallest] if smallest else [])


def test_kernel_run_takes_and_returns_them(scenes):
    folder = os.path.dirname(scenes.subjects["nested"].kernel.source)
    with slangkit.load(*(f"{folder}/{k}.slang" for k in ("walk", "keep", "twice"))) as registry:

        def run(name, buffers, **constants):
            return registry.kernel(name).run(buffers, threads=3, constants={"n": 3, **constants})

        nodes = np.zeros(3, [("next", "i8"), ("value", "f8", 3)])
        nodes["value"], nodes["next"][:2] = [[1], [10], [100]], slangkit.address("x", [1, 2])
        out = slangkit.Out(3, "record")
        sums = run("walk", {"x": nodes, "y": out}, head=slangkit.address("x"))["y"]
        assert sums.tolist() == [[111] * 3, [110] * 3, [100] * 3]

        kept = run("keep", {"x": np.float32([1, -1, 2]), "y": out})
        assert kept["y.counter"] == 2 and sorted(kept["y"]["colour"][:, 2]) == [2, 4]

        points = np.arange(9, dtype="f4").reshape(3, 3)
        doubled = run("twice", {"x": slangkit.In(points, "record"), "y": out})["y"]
        assert np.array_equal(doubled, 2 * points)
        with pytest.raises(slangkit.Error, match="a stride of 16"):
            run("twice", {"x": points, "y": out})
        with pytest.raises(slangkit.Error, match=r"gives nothing for 'x\.next'"):
            run("walk", {"x": nodes[["value"]], "y": out}, head="address(x)")


def test_a_byte_is_named_by_the_path_to_it():
    number = Scalar("f32")
    by_column = Matrix(number, 2, 3, row_stride=4, column_stride=8)
    inner = Record((Member("v", 0, Vector(number, 3)),))
    members = (Member("m", 0, by_column), Member("list", 32, Array(inner, 2, 16)))
    packing = Packing(Record(members), 64)
    paths = [packing.path(offset) for offset in (4, 16, 24, 52, 60)]
    assert paths == [".m[1][0]", ".m[0][2]", "", ".list[1].v[1]", ""]


def test_a_files_number_must_fit_its_field(tmp_path):
    source = "struct R { uint n; }; RWStructuredBuffer<R> x;"
    source += '[shader("compute")] [numthreads(1, 1, 1)] void main() { x[0].n += 1; }'
    buffer = "x: {shape: [1], dtype: record, role: inout, fill: {file: x.npy}}"
    test = f"kernel: k, threads: 1, buffers: {{{buffer}}}, reference: sim"
    with closing(TrialRig(tmp_path, {"k.slang": source}, {"k": test})) as rig:
        for number in (1e12, 0.5, -1.0):
            np.save(tmp_path / "x.npy", np.array([(number,)], [("n", "f8")]))
            why = f"the stored array gives {number} for 'x.n', which is of type u32"
            assert rig.faults("k") == [f"usage: {why}"]
