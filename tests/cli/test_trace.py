"""The store behind a mismatch, and `slangkit trace` and `slangkit profile` as commands."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from slangkit.core.findings import UsageError
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.registry.project import Project
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.execute import execute
from slangkit.verify.running.runner import Options, Runner
from slangkit.verify.running.trial import Question
from support import write

FILES = {
    "k.slang": """\
        import storage;
        StructuredBuffer<float> x;
        RWStructuredBuffer<float> y;
        groupshared float tile[4];
        float doubled(float a) {
            return a * 2;
        }
        [shader("compute")] [numthreads(4, 1, 1)]
        void rows(uint3 t : SV_DispatchThreadID, uint lane : SV_GroupIndex, uniform uint n) {
            float sum = 0;
            for (uint i = 0; i < n; i++)
                sum += x[t.x * n + i];
            tile[lane] = sum;
            GroupMemoryBarrierWithGroupSync();
            float parts[2];
            parts[0] = tile[3 - lane];
            parts[1] = WaveReadLaneAt(sum, 3);
            let twice = doubled(parts[lane & 1]);
            y[t.x] = twice;
        }
        struct Mote { float3 at; int age; }
        RWStructuredBuffer<Mote> motes;
        ByteAddressBuffer narrow;
        RWByteAddressBuffer halves;
        RWStructuredBuffer<uint> count;
        Texture2D<float4> source;
        [format("rgba32f")] RWTexture2D<float4> target;
        [shader("compute")] [numthreads(2, 2, 1)]
        void mixed(uint3 t : SV_DispatchThreadID) {
            uint i = t.y * 4 + t.x;
            Mote m = motes[i];
            m.at = float3(1, x[i], x[7 - i]);
            m.age = -int(i);
            motes[i] = m;
            store_bf16(halves, i, load_bf16(narrow, i) * 2);
            InterlockedAdd(count[0], i);
            float4 colour = source[t.xy];
            target[t.xy] = colour.bgra;
        }
    """,
    "r.py": """\
        import numpy as np
        def counting(n):
            return np.arange(8 * n).reshape(8, n)
        def eight():
            return np.arange(8)
        def texels():
            return np.arange(32).reshape(2, 4, 4)
        def rows(x):
            sums = x.sum(axis=1)
            right = 2 * sums[[3, 3, 1, 3, 7, 7, 5, 7]]
            return right + (np.arange(8) == 6)
        def mixed(motes, narrow, source):
            return {"motes": motes, "halves": narrow, "count": [0], "target": source}
    """,
    "m.yaml": """\
        version: 1
        sources: [k.slang]
        tests:
          - kernel: rows
            cases: [{n: [5, 1]}]
            buffers:
              x: {shape: [8, n], fill: {python: r.py:counting}}
              y: {shape: [8], role: out}
            threads: 8
            reference: r.py:rows
          - kernel: mixed
            buffers:
              x: {shape: [8], fill: {python: r.py:eight}}
              motes: {shape: [8], dtype: record, role: inout}
              narrow: {shape: [8], dtype: bf16, fill: {python: r.py:eight}}
              halves: {shape: [8], dtype: bf16, role: out}
              count: {shape: [1], dtype: u32, role: inout, fill: {constant: 0}}
            images:
              source: {size: [4, 2], format: rgba32float, fill: {python: r.py:texels}}
              target: {size: [4, 2], format: rgba32float, role: out}
            threads: [4, 2]
            reference: r.py:mixed
    """,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write(made := tmp_path_factory.mktemp("trace"), FILES)
    return made


@pytest.fixture(scope="module")
def trials(folder):
    project = Project([str(folder / "m.yaml")], jobs=1)
    with project.scan(), Runner(project, Options(jobs=1)) as runner:
        runner.open(["sim"])
        runner.build(subjects := find_subjects(project))
        return {s.kernel.entry: runner.prepare(s, "sim", s.test.cases[0]).trial for s in subjects}


def ask(trial, element="", thread=None, limit=100):
    """Each line of the traces as `line number: text`, indented by its depth."""
    evidence = execute(replace(trial, question=Question(element, thread, limit)))
    if refusals := [finding for finding in evidence.findings if finding.kind == "usage"]:
        raise UsageError(*refusals)
    return [
        f"{line.location.line if line.location else ''}: {' ' * line.depth}{line.text}"
        for trace in evidence.observations.traces
        for line in trace
    ]


def without_indices(lines):
    return [line for line in lines if not line.endswith("an index")]


def test_a_mismatch_stands_at_the_store_of_its_worst_element(trials):
    found = [f for trial in trials.values() for f in execute(trial).findings]
    places = {re.search(r"of '([\w.]+)'", f.message)[1]: f for f in found}
    lines = {name: finding.location.line for name, finding in places.items()}
    assert lines == {
        "y": 19,
        "motes.at": 34,
        "motes.age": 34,
        "halves": 35,
        "count": 36,
        "target": 38,
    }
    assert places["y"].notes[0].message == "thread 2 of workgroup 1 stores y[6] here"
    # Its neighbour in the same word is another thread's.
    assert places["halves"].notes[0].message == "thread (1, 1) of workgroup 1 stores halves[7] here"
    assert places["count"].notes[0].message.endswith("in the last of 8 writes to it")


def test_why_leads_through_a_call_an_array_shared_memory_and_a_loop(trials):
    assert without_indices(ask(trials["rows"], "y[6]")) == [
        ": y[6] is 270.0, expected 271.0",
        "19: y[6] = 270.0, stored by thread 2 of workgroup 1",
        "18:  twice = 270.0",
        "16:   parts[0] = 135.0",
        "16:    tile[1] = 135.0",
        "13:     tile[1] = 135.0, stored by thread 1 of workgroup 1",
        "12:      sum = 135.0",
        "12:       x[5, 4] = 29.0",
        "12:      sum = 106.0, a round earlier",
        "12:       x[5, 3] = 28.0",
        "12:      sum = 25.0, 4 rounds earlier",
        "11:       sum = 0.0",
        "12:       x[5, 0] = 25.0",
    ]


def test_why_follows_a_shuffle_to_the_other_thread(trials):
    assert "12:     sum = 185.0, in thread 3 of workgroup 1" in ask(trials["rows"], "y[5]")


@pytest.mark.parametrize(
    ("element", "wanted", "unwanted"),
    [
        ("motes[2].at.z", "32:   x[5] = 5.0", "x[2]"),
        ("motes[2].at[1]", "32:   x[2] = 2.0", "x[5]"),
        ("motes[2]", "33:  m.age = -2", "motes[3]"),
        ("halves[3]", "35:  narrow[3] = 3", "narrow[2]"),
        ("count[0]", "36: count[0] += 7, stored by thread (1, 1) of workgroup 1", "+= 0"),
        ("target[x=1, y=0].r", "37:  colour.z = 6.0", "colour.x"),
        ("target[0, 1, 2]", "37:   source[y=0, x=1] = (4.0, 5.0, 6.0, 7.0)", "colour.z"),
        ("x[1]", ": no thread stores it", "stored"),
    ],
)
def test_why_takes_fields_narrow_numbers_atomics_and_texels(trials, element, wanted, unwanted):
    lines = ask(trials["mixed"], element)
    assert wanted in lines
    assert unwanted not in "\n".join(lines)


@pytest.mark.parametrize(
    ("element", "words"),
    [
        ("motes[8].age", r"outside 'motes.age', whose shape is \[8\]"),
        ("motes[1].agee", "did you mean 'motes.age'"),
        ("mote[1]", "did you mean 'motes'"),
        ("target[x=1]", "has the axes x, y"),
        ("target", "more than 16 numbers"),
        ("x[-1]", "cannot read"),
    ],
)
def test_a_wrong_element_is_refused(trials, element, words):
    with pytest.raises(UsageError, match=words):
        ask(trials["mixed"], element)


def test_a_threads_steps_are_listed_by_line_up_to_the_limit(trials):
    lines = ask(trials["rows"], thread=(5, 0, 0))
    assert lines[0] == ": thread 1 of workgroup 1"
    assert "12: reads x[5, 1] = 26.0; sum = 51.0" in lines
    leaving = lines.index("11: i = 5; false")
    assert lines[leaving + 1 : leaving + 3] == ["13: stores tile[1] = 135.0", "14: barrier"]
    assert lines[-1] == "19: stores y[5] = 370.0"
    assert ask(trials["rows"], thread=(5, 0, 0), limit=3)[4:] == [
        ": and more, which a higher --limit shows"
    ]
    with pytest.raises(UsageError, match=r"no thread 0,1,0 ran \(the case has 8 x 1 x 1 threads"):
        ask(trials["rows"], thread=(0, 1, 0))


def test_the_trace_command_prints_places_on_stdout(command, folder):
    done = command(folder, "trace", "rows", "m.yaml", "--case", "n=1", "--why", "y[6]")
    assert done.returncode == 0
    assert re.search(r"^k.slang:12 +x\[5, 0\] = 5.0$", done.stdout, re.MULTILINE)
    assert command(folder, "trace", "rows", "m.yaml").returncode == 2
    assert "did you mean 'rows'" in command(folder, "trace", "row", "m.yaml", "--thread", 0).stderr


def test_the_profile_command_writes_a_table_json_and_a_page(command, folder):
    done = command(folder, "profile", "rows", "m.yaml", "--json", "-", "--html", "p.html")
    document = json.loads(done.stdout)
    (store,) = (line for line in document["lines"] if line["line"] == 19)
    assert (store["file"], store["requests"], store["sectors"]) == ("k.slang", 2, 2)
    assert document["total"]["sectors"] == sum(line["sectors"] for line in document["lines"])
    assert re.search(r"^k.slang:19 +4 +88% +2 +100% +y\[t.x\] = twice;$", done.stderr, re.MULTILINE)
    assert '"title":"Profile"' in (folder / "p.html").read_text()


def test_a_drawn_pixel_is_traced_into_its_fragment_shader_and_both_stages_are_covered(tmp_path):
    project = Project(
        [str(shutil.copytree(f"{PACKAGE_FOLDER}/template_graphics", tmp_path / "p") / "manifests")],
        jobs=1,
    )
    options = Options(jobs=1, observe=ObservationRequest(coverage=True))
    with project.scan(), Runner(project, options) as runner:
        runner.open(["sim"])
        runner.build([subject := find_subjects(project)[-1]])
        trial = runner.prepare(subject, "sim", subject.test.cases[0]).trial
    lines = "\n".join(ask(trial, "image[x=30, y=30].r"))
    assert re.search(r"stored by the fragment at y=30, x=30 of triangle \d\n.* colour.x = ", lines)
    assert " input.normal.z = 1.0" in lines
    # The square has four vertices and covers a quarter of the pixels. Helpers do not count.
    assert set(execute(trial).observations.coverage.lines.values()) == {4, 64 * 48 // 4}
