"""What a manifest's tests come to: nothing is dropped, and green means that something held."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from support import kinds, write

SOURCE = """
    import attributes;
    struct Push { uint n; };
    [[vk::push_constant]] Push push;
    [[vk::constant_id(0)]] const float FACTOR = 2;
    StructuredBuffer<float> x;
    RWStructuredBuffer<float> y;
    #define KERNEL(name, value) [shader("compute")] [numthreads(8, 1, 1)] \\
        void name(uint3 id : SV_DispatchThreadID) { if (id.x < push.n) y[id.x] = value; }
    KERNEL(right, FACTOR * x[id.x])
    KERNEL(wrong, 7)
    [status("stable")] [requires("n % 64 == 0")] KERNEL(picky, 2 * x[id.x])
    [status("stable")] [requires("nvrtc")] KERNEL(foreign, 2 * x[id.x])
"""
REFERENCES = """
    def twice(x): return 2 * x
    def scaled(x, FACTOR): return FACTOR * x
    def shifted(x, shift): return 2 * x + shift
    def anything(x, **rest): return 2 * x
    def misspelt(cuont): return 0
    def loud(x, n):
        print(f"<b>n is {n}\\x1b[0m")
        return 2 * x
"""
HEAD = """version: 1
sources: [k.slang]
x-usual: &t
  kernel: right
  buffers: {x: {shape: [n]}, y: {shape: [n], role: out}}
  threads: n
  reference: r.py:twice
tests:
"""


@pytest.fixture
def run(command, tmp_path):
    """Run tests that are given by their own keys. The first stands on line 9."""

    def call(tests, *arguments, verb="test"):
        manifest = HEAD + "".join(f"  - {{<<: *t, {keys}}}\n" for keys in tests)
        write(tmp_path, {"k.slang": SOURCE, "r.py": REFERENCES, "m.yaml": manifest})
        reports = ("--json", "r.json", "--junit", "r.xml")
        devices = () if "-d" in arguments else ("-d", "sim")
        done = command(tmp_path, verb, "m.yaml", *devices, *reports, *arguments)
        done.results = json.loads((tmp_path / "r.json").read_text())["results"]
        done.verdicts = [result["verdict"] for result in done.results]
        done.junit = ElementTree.parse(tmp_path / "r.xml")
        return done

    return call


def test_let_and_specialization_constants_take_effect(run):
    tests = [
        "cases: {w: [2, 3], h: 5}, let: {area: w * h, n: area + 1}, tolerance: {atol: 1e-7 * n}",
        "cases: {n: 4, FACTOR: [3, 0.5]}, reference: 'r.py:scaled'",
    ]
    done = run(tests, "--strict")
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert [result["compared"] for result in done.results] == [11, 16, 4, 4]
    given = run(tests[:1], "--case", "w=7", "--explore", 6)
    assert given.returncode == 0
    assert len({result["case"]["w"] for result in given.results}) > 2
    for result in given.results:
        assert result["compared"] == result["case"]["w"] * result["case"]["h"] + 1


def test_a_value_that_nothing_uses_is_named_once(run):
    tests = [
        "cases: {n: [1, 2], factor: 3}",
        "cases: {n: 1}, let: {spare: 2 * n}",
        "cases: {n: 1, FACTOR: 9}, specialize: {FACTOR: 2}",
        "cases: &shared {n: 1, shift: 0, _seed: 1}, reference: 'r.py:shifted'",
        "cases: *shared",
        "cases: {n: 1, other: 1}, reference: 'r.py:anything'",
    ]
    done = run(tests, "--strict")
    assert done.returncode == 0
    assert [line for line in done.stderr.split("\n") if "warning" in line] == [
        "m.yaml:9: warning: nothing uses the value 'factor'",
        "m.yaml:10: warning: nothing uses the value 'spare'",
        "m.yaml:11: warning: nothing uses the value 'FACTOR'",
    ]
    assert "did you mean 'FACTOR'?" in done.stderr


def test_a_bad_test_costs_only_its_own_results(run):
    done = run(
        [
            "kernel: rihgt",
            "cases: {n: [1, 2]}, reference: 'r.py:misspelt', xfail: no excuse",
            "cases: {n: [-1, 1]}",
            "cases: {n: 1}, tolerance: {atol: -n}",
        ],
        *("--explore", 1),
    )
    assert done.returncode == 2
    assert done.verdicts == ["error"] * 4 + ["pass", "error"]
    assert "1 passed, 0 failed, 5 errors on sim" in done.stdout
    assert done.stderr.count("asks for 'cuont'") == 1
    assert "m.yaml:9: error: no kernel matches 'rihgt'" in done.stderr
    assert done.junit.getroot().get("errors") == "5"


def test_an_empty_case_passes_only_beside_one_that_compares_something(run):
    tests = ["cases: {n: [0, 1]}", "kernel: wrong, cases: {n: 0}"]
    done = run(tests)
    assert (done.returncode, done.verdicts) == (0, ["pass", "pass", "skip"])
    alone = run(tests, "--case", "n=0")
    assert (alone.returncode, alone.verdicts) == (1, ["skip", "skip"])
    assert "no element was compared" in alone.stdout


def test_a_known_failure_does_not_fail_the_run(run, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    done = run(
        [
            "kernel: wrong, cases: {n: [1, 2]}, xfail: {reason: a <stub>, kinds: mismatch}",
            "kernel: picky, cases: {n: 1}, xfail: never reached",
        ],
        *("--strict", "--explore", 5, "--name", "wrong", "--name", "picky"),
    )
    assert (done.returncode, done.verdicts) == (0, ["skip"] * 3)
    assert [result["xfail"] for result in done.results] == ["a <stub>", "a <stub>", ""]
    assert kinds(done.results[0]) == ["mismatch"]
    assert "xfail  default.wrong.generic.f32  sim  2 cases: a <stub>" in done.stdout
    assert "1 skipped, 2 known failures" in done.stdout
    assert done.junit.find(".//skipped").get("message") == "known failure: a <stub>"
    assert "::warning file=m.yaml,line=9" in done.stderr
    assert "::error" not in done.stderr


def test_xfail_excuses_nothing_else(run):
    done = run(
        [
            "cases: {n: 1}, xfail: mended since",
            "kernel: wrong, cases: {n: 1}, xfail: {reason: r, kinds: [race]}",
            "kernel: wrong, cases: {n: 1}, xfail: {reason: r, devices: [webgpu]}",
            "cases: {n: 1}, xfail: {reason: r, devices: [webgpu]}",
        ]
    )
    assert (done.returncode, done.verdicts) == (1, ["fail", "fail", "fail", "pass"])
    assert kinds(done.results[0]) == ["unexpected-pass"]
    assert "`xfail` expects race, and not mismatch" in done.stderr


def test_check_names_a_stable_kernel_that_never_ran(run):
    tests = ["cases: {n: 1}", "kernel: picky, cases: {n: 1}", "kernel: foreign, cases: {n: 1}"]
    done = run(tests, "-t", "spirv", verb="check")
    assert done.returncode == 0
    assert "1 of 4 kernels has no test" in done.stdout
    assert done.stderr.count("every case of") == 1
    assert "stable kernel default.picky.generic.f32 was skipped on sim" in done.stderr
    strict = run(tests, "-t", "spirv", "--strict", verb="check")
    assert (strict.returncode, strict.stdout.split("\n")[-2]) == (1, "check failed: coverage")
    assert strict.junit.find(".//testsuite[@name='gate']").get("failures") == "1"
    tests[1] = "kernel: picky, cases: {n: [64, 1]}"
    assert run(tests, "-t", "spirv", "--strict", "--shard", "1/2", verb="check").returncode == 0


def test_what_a_reference_prints_is_shown_with_a_failure_and_under_verbose(run):
    tests = ["cases: {n: 1}, reference: 'r.py:loud'"]
    tests += ["kernel: wrong, cases: {n: 2}, reference: 'r.py:loud'"]
    done = run(tests)
    assert "n is 1" not in done.stdout
    assert "  printed:\n    <b>n is 2\\x1b[0m\n" in done.stdout
    assert done.results[0]["printed"] == "<b>n is 1\x1b[0m\n"
    assert done.junit.find(".//system-out").text == "<b>n is 1\\x1b[0m"
    assert "n is 1" in run(tests, "-v").stdout


def test_dump_holds_the_first_case_that_fails(run, tmp_path):
    done = run(["cases: {n: 1}", "kernel: wrong, cases: {n: [3, 4]}"], "--dump", "out/case.npz")
    assert "out/case.npz holds default.wrong.generic.f32 n=3 on sim (fail)" in done.stdout
    with np.load(tmp_path / "out/case.npz") as arrays:
        assert arrays["y.got"].tolist() == [7, 7, 7]
        assert np.array_equal(arrays["y.expected"], 2 * arrays["x"])


def test_a_filter_that_matches_nothing_is_named_and_fails_no_gate(run):
    filters = ("--name", "right", "--name", "wrnog")
    done = run(["cases: {n: 1}"], *filters, "--strict")
    assert (done.returncode, done.verdicts) == (0, ["pass"])
    assert "warning: --name wrnog matches no kernel\n  hint: did you mean 'wrong'?" in done.stderr


def test_the_terminal_says_once_that_other_bytes_ran(run, need):
    need("slangpy")
    done = run(["cases: {n: [1, 2]}"], "-d", "sim", "-d", "slangpy")
    (line,) = (line for line in done.stdout.split("\n") if "shipped" in line)
    assert line.startswith("not the shipped bytes in 2 cases on slangpy: compiled by slangpy")
