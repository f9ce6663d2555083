"""`--coverage` and its minimums."""

import pytest

from support import write

FILES = {
    "common.slang": """\
        float clipped(float a) {
            if (a < 0)
                return 0;
            return a;
        }
        float never_called(float a) {
            return a * 3;
        }
    """,
    "k.slang": """\
        import common;
        RWStructuredBuffer<float> y;
        [shader("compute")] [numthreads(4, 1, 1)]
        void k(uint3 t : SV_DispatchThreadID, uniform float sign) {
            y[t.x] = clipped(sign);
        }
    """,
    "idle.slang": """\
        RWStructuredBuffer<float> y;
        [shader("compute")] [numthreads(4, 1, 1)]
        void idle(uint3 t : SV_DispatchThreadID) {
            if (t.x > 1)
                y[t.x] = 1;
        }
    """,
    "r.py": "def k(sign):\n    return [max(sign, 0)] * 4\ndef clipped(a):\n    return a",
    "m.yaml": """\
        version: 1
        sources: [k.slang, idle.slang]
        targets: [spirv]
        tests:
          - kernel: k
            cases: [{sign: [1, -1, 2]}]
            buffers: {y: {shape: [4], role: out}}
            threads: 4
            reference: r.py:k
    """,
    "f.yaml": """\
        version: 1
        tests:
          - function: clipped
            source: common.slang
            count: 64
            arguments: {a: {fill: {uniform: [1, 2]}}}
            reference: r.py:clipped
    """,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write(made := tmp_path_factory.mktemp("coverage"), FILES)
    return made


def records(text):
    found = [record.split() for record in text.split("end_of_record")[:-1]]
    return {lines[1].removeprefix("SF:"): set(lines[2:]) for lines in found}


def test_cases_are_merged_and_a_kernel_that_never_ran_counts_as_missed(command, folder):
    done = command(folder, "test", "m.yaml", "-d", "sim", "--coverage", "-")
    assert done.returncode == 0
    files = records(done.stdout)
    branches = {"BRDA:2,0,0,4", "BRDA:2,0,1,8", "BRF:2", "BRH:2"}
    assert files["common.slang"] == branches | {"DA:2,12", "DA:3,4", "DA:4,8", "LF:3", "LH:3"}
    assert {"BRDA:4,0,0,-", "DA:4,0", "DA:5,0", "LH:0"} <= files["idle.slang"]
    assert "never ran on sim, so counted as missed: " in done.stderr
    assert "coverage: lines 4 of 7 (57.1%), branches 2 of 4 (50%)" in done.stderr


def test_the_caller_of_a_function_adds_no_branch(command, folder):
    done = command(folder, "test", "f.yaml", "-d", "sim", "--coverage", "-")
    assert {"BRF:2", "BRH:1", "DA:3,0", "DA:4,64"} <= records(done.stdout)["common.slang"]


def test_a_minimum_fails_the_run_and_the_gate(command, folder):
    done = command(folder, "test", "m.yaml", "-d", "sim", "--min-coverage", 57.2)
    assert done.returncode == 1
    assert "reached 4 of 7 (57.1%) of the lines, and the minimum is 57.2%" in done.stderr
    assert command(folder, "test", "m.yaml", "-d", "sim", "--min-coverage", 57).returncode == 0
    gate = ("check", "m.yaml", "-d", "sim", "--min-branch-coverage", 51, "--junit", "out.xml")
    assert "check failed: coverage" in command(folder, *gate).stdout
    assert "of the branches" in (folder / "out.xml").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-d vulkan --coverage c.info", "add -d sim"),
        ("--shard 1/2 --min-coverage 5", "one shard cannot tell"),
    ],
)
def test_coverage_that_cannot_be_measured_is_refused(command, folder, arguments, words):
    done = command(folder, "test", "m.yaml", *arguments.split())
    assert done.returncode == 2 and words in done.stderr
