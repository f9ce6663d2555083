import shlex

from support import kernel_source, kinds, results_of, slangkit, write

HEAD = "StructuredBuffer<float> x; uniform uint n;"
MANIFEST = """
    version: 1
    sources: [k.slang]
    tests:
      - kernel: k
        cases:
          - {n: 128}
        buffers:
          x: {shape: [n]}
          result: {shape: [1], role: out}
        groups: [1]
        reference: ref.py:%s
"""
REFERENCES = """
    def total(x):
        return x.sum()
    def largest(x):
        return x.max()
    def picky(x):
        assert len(x) % 2 == 0
        return x.sum()
"""
SUM = "float s = 0; for (uint i = 0; i < %s; i++) s += x[i]; result[0] = s;"
MAX = "float s = %s; for (uint i = 0; i < n; i++) s = max(s, x[i]); result[0] = s;"


def explore(folder, body, rest, draws=40):
    source = kernel_source(head=HEAD, body=body)
    write(folder, {"k.slang": source, "m.yaml": MANIFEST % rest, "ref.py": REFERENCES})
    return results_of(folder, "-d", "sim", "--explore", draws)


def test_a_lost_tail_is_found_shrunk_kept_and_replayed(tmp_path):
    done, results = explore(tmp_path, SUM % "(n > 8 ? n & ~3 : n)", "total")
    found = results[-1]
    assert (done.returncode, results[0]["verdict"], kinds(found)) == (1, "pass", ["mismatch"])
    assert found["case"] == {"n": 9, "_seed": 0}
    replayed = slangkit(*shlex.split(found["explored"]["replay"])[1:], cwd=tmp_path)
    assert found["findings"][0]["message"] in replayed.stdout
    manifest = tmp_path / "m.yaml"
    manifest.write_text(manifest.read_text().replace("- {n: 128}", found["explored"]["keep"]))
    assert results_of(tmp_path, "-d", "sim")[1][0]["findings"] == found["findings"]


def test_an_exact_test_meets_infinities(tmp_path):
    exact = "largest\n        tolerance: exact"
    found = explore(tmp_path, MAX % "-3.4028235e38", exact, draws=150)[1][-1]
    assert "expected -inf" in found["findings"][0]["message"]
    assert found["case"]["n"] <= 4
    assert explore(tmp_path, MAX % "x[0]", exact)[0].returncode == 0


def test_nan_comes_only_on_request(tmp_path):
    found = explore(tmp_path, MAX % "x[0]", "largest\n        hard: [nan]")[1][-1]
    assert "nan" in found["case"]["_hard"]


def test_rounding_raises_no_alarm_under_a_tolerance_that_held_by_luck(tmp_path):
    tight = "total\n        tolerance: {rtol: 2e-7}\n        ranges: {n: [100, 600]}"
    results = explore(tmp_path, SUM % "n", tight)[1]
    assert {result["verdict"] for result in results[1:]} == {"pass"}
    listed = slangkit("test", "-d", "sim", "--case", "n=599", cwd=tmp_path)
    assert "mismatch" in listed.stdout


def test_draws_keep_to_ranges_and_where_and_repeat(tmp_path):
    rest = "total\n        ranges: {n: [10, 50]}\n        where: n % 5 == 0"
    runs = [[r["case"] for r in explore(tmp_path, SUM % "n", rest)[1][1:]] for _ in range(2)]
    assert runs[0] == runs[1]
    assert {case["n"] for case in runs[0]} <= {10, 15, 20, 25, 30, 35, 40, 45, 50}
    assert len(runs[0]) == 40


def test_a_draw_that_the_reference_cannot_answer_is_discarded_and_counted(tmp_path):
    done, results = explore(tmp_path, SUM % "n", "picky")
    assert done.returncode == 0
    assert 1 < len(results) < 41
    assert f"discarded {41 - len(results)} more" in done.stderr


def test_a_device_that_skips_the_listed_cases_too_does_not_fail_exploring(tmp_path):
    """The simulator has no clock, and finds that out only when it loads the code."""
    body = SUM % "n" + " if (n == 0) result[0] = getRealtimeClockLow();"
    _, results = explore(tmp_path, body, "total", draws=6)
    assert [result["verdict"] for result in results] == ["skip"] * 7
