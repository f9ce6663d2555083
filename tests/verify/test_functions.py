"""Tests of plain functions, from the manifest to the results."""

import pytest

from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import survey
from slangkit.verify.running.runner import Options, Runner
from support import kinds, results_of, slangkit, write

SOURCE = """
    module shapes;
    float pick(float x) { return x; }
    float pick(int n, float y) { return n * y; }
    void split(float x, out int whole, inout float sum) { whole = int(floor(x)); sum += x; }
    T scale<int N, T : __BuiltinFloatingPointType>(T x) { return x * T(N); }
    bool2 above(float2 x, bool flip) { return (x > 0) != flip; }
    float3 turn(float3x2 m, float2 v) { return mul(m, v); }
    struct Ray
    {
        float3 origin; float3 direction;
        __init(float t) { origin = t; direction = -t; }
        float3 at(float t) { return origin + t * direction; }
        [mutating] void advance(float t) { origin += t * direction; }
    }
    namespace tables { float look(StructuredBuffer<float> table, uint i)
    {
        return table[i];
    } }
    [shader("fragment")] float4 unrelated() : SV_Target { return 1; }
    void late(float late, out float kept) { if (late > 0) kept = 0; }
    float slope(float x) { return ddx(x); }
"""
REFERENCES = """
    import numpy as np
    def pick(n, y): return n * y
    def split(x, sum): return {"whole": np.floor(x), "sum": sum + x}
    def scale(x, N): return x * N
    def above(x, flip): return (x > 0) != flip[:, None]
    def turn(m, v): return np.einsum("nij,nj->ni", m, v)
    def made(t):
        rays = np.zeros(len(t), [("origin", "f8", 3), ("direction", "f8", 3)])
        rays["origin"], rays["direction"] = t[:, None], -t[:, None]
        return rays
    def at(this, t): return this["origin"] + t[:, None] * this["direction"]
    def advance(this, t):
        this["origin"] = at(this, t)
        return this
    def look(table, i): return table[np.minimum(i, len(table) - 1)]
    def late(x): return np.where(np.arange(len(x)) < 70, x, 0)
"""
TABLE = "buffers: {table: {shape: [10]}}, reference: r.py:look"
RIGHT = [
    '"pick(int, float)", count: [1, 100], reference: r.py:pick',
    "split, reference: r.py:split",
    "scale, generics: {T: float, N: [2, 3]}, reference: r.py:scale",
    "above, reference: r.py:above",
    "turn, reference: r.py:turn",
    "Ray.__init, reference: r.py:made",
    "Ray.at, reference: r.py:at",
    "Ray.advance, reference: r.py:advance",
    f'"tables::look", arguments: {{i: {{fill: {{integers: [0, 10]}}}}}}, {TABLE}',
]


def project(folder, *tests):
    rows = "".join(f"  - {{source: shapes.slang, function: {test}}}\n" for test in tests)
    files = {"shapes.slang": SOURCE, "r.py": REFERENCES, "m.yaml": f"version: 1\ntests:\n{rows}"}
    return write(folder, files)


def run(folder, device):
    with Project([str(folder / "m.yaml")], jobs=1) as opened:
        subjects, refusals = survey(opened.scan())
        assert refusals == [] and opened.kernels == []
        with Runner(opened, Options(jobs=1)) as runner:
            runner.open([device])
            return list(runner.run([(s, device, c) for s in subjects for c in s.test.cases]))


def test_every_kind_of_function_runs(tmp_path, device):
    results = run(project(tmp_path, *RIGHT), device)
    assert [result.findings for result in results] == [()] * 11
    assert results[0].kernel == "shapes.pick-int-float.function.f32"
    assert [result.compared for result in results[:3]] == [1, 100, 512]


def test_findings_stand_at_the_functions_own_lines(tmp_path):
    stray = f'"tables::look", arguments: {{i: {{fill: {{constant: 10}}}}}}, {TABLE}'
    wrong = '"pick(float)", reference: r.py:late'
    stray, wrong = (r.findings[0] for r in run(project(tmp_path, stray, wrong), "sim"))
    assert (stray.kind, stray.location.line, stray.notes) == ("out-of-bounds", 17, ())
    assert (wrong.kind, wrong.location.line) == ("mismatch", 2) and "return[" in wrong.message


def test_a_derivative_is_refused_in_the_users_file_with_a_way_out(tmp_path):
    (result,) = run(project(tmp_path, "slope, reference: sim"), "sim")
    (finding,) = result.findings
    assert finding.location.file.endswith("shapes.slang") and "fragment shader" in finding.hint


def test_an_unset_parameter_goes_by_its_own_name(tmp_path):
    (result,) = run(project(tmp_path, "late, reference: sim"), "sim")
    assert result.findings[0].message.startswith("'kept' is read before anything sets it")


@pytest.mark.parametrize(
    ("test", "file", "line", "words"),
    [
        ("pick", "shapes.slang", 2, "`pick(int, float)`"),
        ("scale", "shapes.slang", 5, "is generic"),
        ("splat", "shapes.slang", 0, "did you mean 'split'"),
        ("scale, generics: {U: float}", "m.yaml", 3, "no generic parameter 'U'"),
        ("split, arguments: {summ: {}}", "m.yaml", 3, "did you mean 'sum'"),
    ],
)
def test_a_function_that_cannot_be_called_is_a_located_error(tmp_path, test, file, line, words):
    project(tmp_path, f"{test}, reference: r.py:pick")
    with Project([str(tmp_path / "m.yaml")], jobs=1) as opened:
        _, (refusal,) = survey(opened.scan())
    (finding,) = refusal.findings
    assert finding.location.file.endswith(file) and finding.location.line == line
    assert words in f"{finding.message} {finding.hint}"


def test_exploring_shrinks_the_number_of_calls(tmp_path):
    project(tmp_path, '"pick(float)", count: 40, reference: r.py:late')
    done, results = results_of(tmp_path, "-d", "sim", "--explore", "30", "--name", "pick*")
    assert done.returncode == 1 and "no kernel" not in done.stderr
    assert (kinds(results[-1]), results[-1]["case"]["count"]) == (["mismatch"], 71)


def test_check_passes_on_a_project_of_functions_alone(tmp_path):
    project(tmp_path, RIGHT[1])
    done = slangkit("check", "m.yaml", "--strict", "-d", "sim", cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "check passed"), done.stderr
