"""Whole trials on the simulator. One project and one worker serve every test here."""

from dataclasses import replace

import numpy as np
import pytest

from slangkit.core.findings import errors
from slangkit.registry.project import Project
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running import memory
from slangkit.verify.running.execute import execute
from slangkit.verify.running.explore import explore
from slangkit.verify.running.runner import Options, Runner
from support import write

ENTRY = """
[shader("compute")] [numthreads(64, 1, 1)] %s
void %s(uint i : SV_DispatchThreadID) { if (i < n) { %s } }
"""
HEAD = """
struct Mote { float at; int age; };
StructuredBuffer<float> x;
RWStructuredBuffer<float> y, z;
RWStructuredBuffer<Mote> motes;
RWStructuredBuffer<uint> words;
RWStructuredBuffer<float3> points;
uniform uint n;
"""
TANH = "let e = exp(1.5957691216 * (x[i] + 0.044715 * x[i] * x[i] * x[i]));"
BODIES = {
    "copy": "y[i] = x[i];",
    "both": "y[i] = x[i]; z[i] = 7;",
    "root": "y[i] = x[i] >= 0 ? sqrt(x[i]) : asfloat(0x7FC00000);",
    "lazy_root": "if (x[i] >= 0) y[i] = sqrt(x[i]);",
    "age": "Mote mote = {x[i], int(i) - 2}; motes[i] = mote;",
    "count": "words[i] = i;",
    "as_words": "words[i] = asuint(x[i] * x[i] * x[i] / 3);",
    "spread": "points[i] = x[i];",
    "gelu": TANH + "y[i] = x[i] * 0.5 * (2 - 2 / (e + 1));",
    "nan_gelu": TANH + "y[i] = x[i] * 0.5 * (1 + (e - 1) / (e + 1));",
    "lanes": "y[i] = x[i / 32 * 32 + WaveGetLaneIndex() % 32];",
    "lanes_32": "y[i] = x[i / 32 * 32 + WaveGetLaneIndex() % 32];",
}
REFERENCES = """
import ctypes, subprocess, sys
import numpy as np

MOTE = np.dtype([("at", "f4"), ("age", "i4")])
def same(x): return x
def root(x): return np.sqrt(x)
def gelu(x): return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))
def cube(x): return x**3 / 3
def padded(x): return np.stack([x, x, x, x * np.nan], 1)
def aged(x, off): return np.array([(v, i - 2 + off) for i, v in enumerate(x)], MOTE).view("f4")
def counted(n, off): return (np.arange(n, dtype="u4") + off).view("f4")
def poison(n): return np.full(n, 0x7FE5A5A5, "u4").view("f4")
def with_z(x, z_is): return {"y": x, "z": 0 * x + z_is}
def with_typo(x): return {"y": x, "yy": x}
def one_size(x): return x.reshape(100)
def misspelt(xx): return xx
def leaves(): sys.exit(3)
def interrupts(): raise KeyboardInterrupt
def talks(x):
    print("from Python")
    subprocess.run([sys.executable, "-c", "print('from a child')"])
    ctypes.CDLL(None).puts(b"from C")
    return x
def rambles(x):
    print("first", "la" * 3_000_000, "last")
    raise ValueError("no" * 1_000_000)
def below(x, y, most):
    assert (y == x).all() and y.max() < most, "too large"
def says_no(y): return bool(y.size == 0)
def accepts(y): pass
def each(x, y, off): return y == x + off
def zero(y): return 0
def with_reason(y): return False, "wrong"
def never_runs(y):
    yield
    assert False
def blind(x): pass
"""
X, Y = "x: {shape: [n]}", "y: {shape: [n], role: out}"
TESTS = {
    "lazy_root": ("lazy_root", [X, Y], "reference: r.py:root"),
    "root": ("root", [X, Y], "reference: r.py:root"),
    "payload": (
        "copy",
        ["x: {shape: [n], fill: {python: r.py:poison}}", Y],
        "reference: r.py:same",
    ),
    "padding": ("spread", [X, "points: {shape: [n, 4], role: out}"], "reference: r.py:padded"),
    "age": ("age", [X, "motes: {shape: [n, 2], role: out}"], "reference: r.py:aged"),
    "count": ("count", ["words: {shape: [n], role: out}"], "reference: r.py:counted"),
    "as_words": ("as_words", [X, "words: {shape: [n], role: out}"], "reference: r.py:cube"),
    "with_z": ("both", [X, Y, "z: {shape: [n], role: scratch}"], "reference: r.py:with_z"),
    "below": ("copy", [X, Y], "check: r.py:below"),
    "says_no": ("copy", [X, Y], "check: r.py:says_no, reference: r.py:same"),
    "unchecked": ("lazy_root", [X, Y], "check: r.py:accepts"),
    "half_judged": ("both", [X, Y, "z: {shape: [n], role: out}"], "check: r.py:accepts"),
    **{
        name: ("copy", [X, Y], f"check: r.py:{name}")
        for name in ("each", "zero", "with_reason", "never_runs", "blind")
    },
    "bad_array": ("copy", [X, Y], "reference: bad.npy"),
    **{name: (name, [X, Y], "reference: r.py:gelu") for name in ("gelu", "nan_gelu")},
    **{name: (name, [X, Y], "reference: r.py:same") for name in ("lanes", "lanes_32")},
    **{
        name: ("copy", [X, Y], f"reference: r.py:{name}")
        for name in (
            *("same", "with_typo", "one_size", "misspelt", "absent"),
            *("leaves", "interrupts", "talks", "rambles"),
        )
    },
}


class Bench:
    def __init__(self, runner, subjects):
        self.runner = runner
        self.subjects = dict(zip(TESTS, subjects, strict=True))

    def run(self, name, **values):
        (result,) = self.runner.run([(self.subjects[name], "sim", {"n": 5, **values})])
        return result

    def faults(self, name, **values):
        return [finding.kind for finding in errors(self.run(name, **values).findings)]

    def trial(self, name, **values):
        return self.runner.prepare(self.subjects[name], "sim", {"n": 5, **values}).trial

    def explore(self, name, count):
        subject = self.subjects[name]
        return explore(self.runner, subject, "sim", list(Space(subject).draw(0, count))).results


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    entries = [
        ENTRY % ("[WaveSize(32)]" if name == "lanes_32" else "", name, body)
        for name, body in BODIES.items()
    ]
    rows = [
        f"  - {{kernel: {kernel}, cases: [{{n: 5}}], buffers: {{{', '.join(buffers)}}}, "
        f"threads: [n], {rest}}}\n"
        for kernel, buffers, rest in TESTS.values()
    ]
    files = {
        "k.slang": HEAD + "".join(entries),
        "m.yaml": "version: 1\nsources: [k.slang]\ntargets: [spirv]\ntests:\n" + "".join(rows),
        "r.py": REFERENCES,
        "bad.npy": "no array",
    }
    folder = write(tmp_path_factory.mktemp("trials"), files)
    with Project([str(folder)], jobs=1) as project, Runner(project, Options(jobs=1)) as runner:
        subjects = find_subjects(project.scan())
        runner.open(["sim"])
        runner.build(subjects)
        yield Bench(runner, subjects)


def test_poison_is_told_from_a_nan_that_the_kernel_wrote(bench):
    assert bench.faults("lazy_root", n=50) == ["unwritten"]
    assert bench.faults("root", n=50) == []
    assert bench.faults("payload") == []
    assert bench.faults("padding") == []


def test_integers_in_a_buffer_of_floats_are_exact(bench):
    assert bench.faults("age", off=0) == bench.faults("count", off=0) == []
    (finding,) = bench.run("age", off=1).findings
    assert "motes[0, 1] (the i32 'age'), is -2, expected -1" in finding.message
    assert bench.faults("count", off=1) == ["mismatch"]


def test_floats_that_a_shader_keeps_in_integers_keep_their_tolerance(bench):
    assert bench.faults("as_words", n=200) == []


def test_a_result_for_what_is_no_output_is_named(bench):
    (warning,) = bench.run("with_z", z_is=7).findings
    assert "'z', whose role is `scratch`" in warning.message
    assert bench.faults("with_z", z_is=8) == ["mismatch"]
    (warning,) = bench.run("with_typo").findings
    assert (warning.severity, warning.hint) == ("warning", "did you mean 'y'?")


def test_a_check_sees_inputs_values_and_outputs(bench):
    passed, failed = bench.run("below", most=9), bench.run("below", most=-9)
    assert (passed.verdict, passed.compared, failed.verdict) == ("pass", 5, "fail")
    assert failed.findings[0].message == "below() raised AssertionError: too large"
    assert bench.faults("says_no") == ["mismatch"]
    assert bench.faults("unchecked", n=50) == ["unwritten"]


def test_only_a_truth_value_is_a_checks_verdict(bench):
    assert (bench.faults("each", off=0), bench.faults("each", off=1)) == ([], ["mismatch"])
    for name in ("zero", "with_reason", "never_runs"):
        assert bench.faults(name) == ["crash"]


def test_an_output_that_the_check_never_sees_is_not_compared(bench):
    assert bench.faults("blind") == ["untested"]
    result = bench.run("half_judged")
    assert (result.verdict, result.compared) == ("pass", 5)
    assert [one.message for one in result.warnings] == ["nothing judges the output 'z'"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("misspelt", "usage"),
        ("absent", "usage"),
        ("bad_array", "usage"),
        ("leaves", "crash"),
        ("interrupts", "crash"),
        ("rambles", "crash"),
    ],
)
def test_a_bad_reference_costs_its_own_result(bench, name, kind):
    result = bench.run(name)
    assert (result.verdict, [finding.kind for finding in result.findings]) == ("error", [kind])
    assert "worker" not in result.findings[0].message
    assert len(result.findings[0].message) + len(result.printed) < 20_000
    assert bench.run("same").verdict == "pass"


def test_what_a_reference_prints_stays_with_its_case(bench):
    assert bench.run("talks").printed == "from Python\nfrom a child\nfrom C\n"
    assert bench.run("same").printed == ""
    printed = bench.run("rambles").printed
    assert (printed[:5], printed[-5:], "bytes are left out" in printed) == ("first", "last\n", True)


def test_a_dump_holds_inputs_expected_and_got(bench):
    arrays = execute(replace(bench.trial("with_z", z_is=8), dump=True)).arrays
    assert set(arrays) == {"x", "y.got", "y.expected", "z.got", "z.expected"}
    np.testing.assert_array_equal(arrays["y.got"], arrays["x"])
    assert (arrays["z.got"][0], arrays["z.expected"][0]) == (7, 8)


def test_a_large_case_is_judged_as_a_small_one_is(bench, monkeypatch):
    trial = bench.trial("lazy_root", n=50)
    small = execute(trial).findings
    monkeypatch.setattr(memory, "_LARGE", 0)
    assert execute(trial).findings == small != ()


def test_a_case_beyond_the_control_groups_memory_is_refused(bench, tmp_path, monkeypatch):
    files = {
        "own": "0::/jobs/ours\n",
        "jobs/ours/memory.max": "max\n",
        "jobs/memory.max": f"{300 << 20}\n",
        "jobs/memory.stat": f"anon {100 << 20}\nfile 5\n",
    }
    monkeypatch.setattr(memory, "_GROUPS", write(tmp_path, files))
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    (finding,) = execute(bench.trial("same", n=10**8)).findings
    assert finding.message.endswith("it needs about 3.0 GiB, and 200 MiB is free")
    assert (finding.kind, "'x', of shape [100000000]" in finding.hint) == ("unsupported", True)


def test_exploring_scales_inputs_and_finds_an_overflow(bench):
    found = bench.explore("nan_gelu", 200)[-1]
    assert "is nan" in found.findings[0].message
    assert (found.case["_scale"], found.case["n"] <= 4) == (10, True)
    assert bench.run("nan_gelu", **found.case).findings == found.findings
    clean = bench.explore("gelu", 60)
    assert {result.verdict for result in clean} == {"pass"}
    assert {result.case.get("_scale") for result in clean} >= {None, 10, 1000}


def test_exploring_finds_a_kernel_that_assumes_32_lanes(bench):
    found = bench.explore("lanes", 200)[-1]
    assert (found.verdict, found.case["n"]) == ("fail", found.case["_subgroup"] + 1)
    assert bench.run("lanes", **found.case).findings == found.findings


def test_a_subgroup_size_that_is_pinned_stays(bench, monkeypatch):
    assert not any("_subgroup" in case for case in Space(bench.subjects["lanes_32"]).draw(0, 40))
    monkeypatch.setattr(bench.runner, "options", Options(jobs=1, subgroup_pinned=True))
    assert {result.verdict for result in bench.explore("lanes", 12)} == {"pass"}


@pytest.mark.parametrize("value", [{"_scale": "big"}, {"_scale": 0}, {"_subgroup": 33}])
def test_a_bad_reserved_value_is_refused(bench, value):
    assert bench.faults("same", **value) == ["usage"]


def test_exploring_that_discards_nearly_all_fails_and_says_why(bench):
    last = bench.explore("one_size", 30)[-1]
    (finding,) = last.findings
    assert (last.verdict, finding.kind) == ("fail", "untested")
    assert "cannot reshape" in finding.notes[0].message
