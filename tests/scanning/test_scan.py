"""`slangkit scan` on sources with no manifest: its verdicts, its replays and its drafts."""

import json
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from support import kinds, results_of, slangkit, write

ENTRY = '[shader("compute")] [numthreads(64, 1, 1)]'
THREAD = "uint3 id : SV_DispatchThreadID"
GROUP = "uint3 group : SV_GroupID, uint lane : SV_GroupIndex"

SOUND = f"""
import attributes;
struct Mote {{ float3 place; uint kind; float age; }};
struct Push {{ uint x_idx, table_idx, out_idx, rows, cols, op; float* far; }};
[[vk::push_constant]] Push push;
[[vk::binding(0, 1)]] RWByteAddressBuffer heap[];
[[vk::constant_id(0)]] const bool NEGATE = false;
RWStructuredBuffer<Mote> motes;
AppendStructuredBuffer<uint> old;
RWStructuredBuffer<float> y;
Texture2D<float4> photo;
SamplerState smooth;
[format("rgba8")] RWTexture2D<float4> thumbnail;

{ENTRY} void row_sums({THREAD}) {{
    if (id.x >= push.rows) return;
    float sum = 0;
    for (uint k = 0; k < push.cols; k++)
        sum += asfloat(heap[push.x_idx].Load((id.x * push.cols + k) * 4));
    if (push.op == 7)
        sum *= 2;
    if (NEGATE)
        sum = -sum;
    heap[push.out_idx].Store(id.x * 4, asuint(sum));
}}
{ENTRY} void ageing({THREAD}) {{
    uint count, stride;
    motes.GetDimensions(count, stride);
    if (id.x >= count) return;
    if (motes[id.x].kind == 2)
        old.Append(id.x);
    motes[id.x].age += 1;
}}
{ENTRY} void by_pointer({THREAD}) {{
    if (id.x < push.rows) y[id.x] = push.far[2 * id.x + 1];
}}
[shader("compute")] [numthreads(8, 8, 1)] void shrink({THREAD}) {{
    uint2 size;
    thumbnail.GetDimensions(size.x, size.y);
    if (any(id.xy >= size)) return;
    thumbnail[id.xy] = photo.SampleLevel(smooth, (id.xy + 0.5) / size, 0);
}}
[requires("rows % 64 == 0")]
{ENTRY} void whole_groups({THREAD}) {{
    if (id.x >= push.rows) return;
    AllMemoryBarrierWithGroupSync();
    y[id.x] = 1;
}}
{ENTRY} void idle() {{}}
"""

SUSPECT = f"""
StructuredBuffer<float> x;
StructuredBuffer<uint> picks;
RWStructuredBuffer<float> y;
uniform uint n, taps;
groupshared float tile[64];

{ENTRY} void reverse({GROUP}) {{
    uint at = group.x * 64 + lane;
    tile[lane] = at < n ? x[at] : 0;
    if (at < n) y[at] = tile[63 - lane]; // reverse
}}
{ENTRY} void one_too_many({THREAD}) {{
    if (id.x <= n) y[id.x] = 1; // one_too_many
}}
{ENTRY} void filter({THREAD}) {{
    if (id.x >= n) return;
    float window[16];
    for (uint k = 0; k < taps; k++) window[k] = x[id.x * taps + k]; // filter
    y[id.x] = window[0];
}}
[shader("compute")] [numthreads(128, 1, 1)] void stage(uint3 thread : SV_GroupThreadID) {{
    if (thread.x < taps) tile[thread.x] = x[thread.x]; // stage
    GroupMemoryBarrierWithGroupSync();
    if (thread.x == 0) y[0] = tile[0];
}}
{ENTRY} void scatter({THREAD}) {{
    if (id.x < n) y[picks[id.x]] = x[id.x]; // scatter
}}
{ENTRY} void butterfly({THREAD}) {{
    float other = WaveReadLaneAt(float(id.x), WaveGetLaneIndex() ^ 16); // butterfly
    if (id.x < n) y[id.x] = other;
}}
"""


def scan(folder, *arguments):
    done = slangkit("scan", "-j1", *arguments, "--json", "-", cwd=folder)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)["results"]


def found(results, name):
    return [r for r in results if r["kernel"].split(".")[1] == name and r["findings"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = {"sound/kernels.slang": SOUND, "suspect/kernels.slang": SUSPECT}
    return write(tmp_path_factory.mktemp("scan"), files)


@pytest.fixture(scope="module")
def sound(folder):
    return scan(folder, "sound", "--write-tests", "drafts", "--coverage", "sound.lcov")


@pytest.fixture(scope="module")
def suspect(folder):
    return scan(folder, "suspect")


@pytest.fixture(scope="module")
def drafts(folder, sound):
    tests = yaml.safe_load((folder / "drafts/scanned.yaml").read_text())["tests"]
    return {test["kernel"].split(".")[1]: test for test in tests}


def test_sound_kernels_on_every_kind_of_resource_scan_clean(sound):
    done, results = sound
    assert [result for result in results if result["findings"]] == []
    assert done.returncode == 0
    assert "scanned 6 kernels" in done.stderr
    assert "6 clean, 0 faulty" in done.stderr


def test_the_draws_reach_every_line(folder, sound):
    counts = [row for row in (folder / "sound.lcov").read_text().split() if row.startswith("DA:")]
    assert len(counts) > 15
    assert [row for row in counts if row.endswith(",0")] == []


@pytest.mark.parametrize(
    ("name", "verdict", "kind", "case", "guess"),
    [
        ("reverse", "fail", "race", {"n": 1}, None),
        ("one_too_many", "fail", "out-of-bounds", {"n": 1, "y_length": "n"}, None),
        ("filter", "pass", "out-of-bounds", {"n": 1, "taps": 17}, "and not with taps=16"),
        ("stage", "pass", "out-of-bounds", {"taps": 65}, "and not with taps=64"),
        ("scatter", "pass", "race", None, "the contents of 'picks'"),
        ("butterfly", "pass", "undefined", {"n": 1, "_subgroup": 8}, "subgroups of 32"),
    ],
)
def test_a_fault_fails_and_a_broken_precondition_warns(suspect, name, verdict, kind, case, guess):
    (result,) = found(suspect[1], name)
    finding = result["findings"][0]
    assert (result["verdict"], finding["kind"]) == (verdict, kind)
    assert finding["severity"] == ("warning" if guess else "error")
    assert finding["text"].endswith(f"// {name}")
    assert result["case"] == (case or result["case"])
    assert (guess or "") in result["explored"].get("guess", "")


def test_preconditions_are_listed_apart_and_only_faults_fail_the_run(folder, suspect):
    faults, _, preconditions = suspect[0].stderr.partition("These probably break a precondition")
    assert suspect[0].returncode == 1
    assert ("FAIL" in faults, "warn" in faults, "FAIL" in preconditions) == (True, False, False)
    assert "0 clean, 2 faulty, 4 with warnings" in preconditions


@pytest.mark.parametrize(("name", "code"), [("one_too_many", 1), ("filter", 0)])
def test_the_printed_command_replays_the_finding(folder, suspect, name, code):
    (result,) = found(suspect[1], name)
    assert result["explored"]["replay"] in suspect[0].stderr
    done, (again,) = scan(folder, *shlex.split(result["explored"]["replay"])[2:])
    assert (done.returncode, again["case"]) == (code, result["case"])
    assert [f["message"] for f in again["findings"]] == [f["message"] for f in result["findings"]]


def test_drafted_shapes_are_expressions_of_the_constants(drafts):
    assert drafts["row_sums"]["buffers"] == {
        "x": {"shape": ["rows", "cols"]},
        "out": {"shape": ["rows"], "role": "out"},
    }
    assert drafts["row_sums"]["groups"] == ["ceil_div(rows, workgroup_x)"]
    assert drafts["by_pointer"]["buffers"]["far"]["shape"] == ["rows", 2]
    assert drafts["shrink"]["images"]["thumbnail"]["size"] == ["image_width", "image_height"]
    assert {case["rows"] % 64 for case in drafts["whole_groups"]["cases"]} == {0}


def test_drafted_tests_pass_as_written(folder, drafts):
    done, results = results_of(folder, "drafts", "-d", "sim", "-j1")
    assert (done.returncode, done.stderr.count("warning")) == (0, 0), done.stderr
    assert {result["verdict"] for result in results} == {"pass"}
    assert len({result["kernel"] for result in results}) == len(drafts) == 5
    references = (folder / "drafts/scanned_references.py").read_text()
    assert "def row_sums(x, rows, cols, op, NEGATE):" in references
    compile(references, "references", "exec")


def test_a_draft_is_never_replaced(folder, drafts):
    before = (folder / "drafts/scanned.yaml").read_bytes()
    done = slangkit("scan", "sound", "--write-tests", "drafts", cwd=folder)
    assert (done.returncode, "is there already" in done.stderr) == (2, True)
    assert (folder / "drafts/scanned.yaml").read_bytes() == before


def test_a_case_with_an_unknown_value_is_refused(folder, suspect):
    done = slangkit("scan", "suspect", "--name", "filter", "--case", "{tap: 3}", cwd=folder)
    assert (done.returncode, "did you mean 'taps'?" in done.stderr) == (2, True)


def test_what_a_manifest_states_is_no_guess(folder, suspect):
    manifest = """
        version: 1
        sources: [suspect]
        tests:
          - kernel: scatter
            cases: [{n: 9, taps: 0}]
            buffers:
              x: {shape: [n]}
              picks: {shape: [n], dtype: u32, fill: {integers: [0, 2]}}
              y: {shape: [2], role: inout}
            threads: [n]
            reference: nowhere.py:unused
    """
    write(folder, {"stated.yaml": manifest})
    done, results = scan(folder, "stated.yaml", "--name", "scatter")
    assert (done.returncode, [kinds(r) for r in results if r["findings"]]) == (1, [["race"]])


def test_only_what_changed_is_scanned_and_the_reports_hold_its_fault(tmp_path):
    source = f"RWStructuredBuffer<float> y;\n{ENTRY} void NAME({THREAD}) {{ y[id.x] = id.x; }}"
    write(tmp_path, {f"{name}.slang": source.replace("NAME", name) for name in ("kept", "edited")})
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *command], cwd=tmp_path, check=True, capture_output=True)
    write(tmp_path, {"edited.slang": source.replace("NAME", "edited").replace("y[id.x]", "y[0]")})
    reports = ("--junit", "junit.xml", "--html", "report.html")
    done, results = scan(tmp_path, ".", "--changed-since", "HEAD", *reports)
    assert (done.returncode, {r["kernel"] for r in results}) == (1, {"default.edited.generic.f32"})
    assert [f.get("type") for f in ElementTree.parse(tmp_path / "junit.xml").iter("failure")] == [
        "race"
    ]
    assert "slangkit scan . --id default.edited" in (tmp_path / "report.html").read_text()


COMPARED = f"""
StructuredBuffer<float> x; RWStructuredBuffer<float> y; RWByteAddressBuffer words; uniform uint n;
ByteAddressBuffer pairs;
void add(uint at, float value) {{
    uint seen = 0, assumed;
    do {{
        assumed = seen;
        words.InterlockedCompareExchange(at * 4, assumed, asuint(asfloat(assumed) + value), seen);
    }} while (seen != assumed);
}}
void put(uint at, float value) {{
    uint shift = (at & 1) * 16, seen = words.Load(at / 2 * 4), assumed;
    do {{
        assumed = seen;
        uint word = (assumed & ~(0xFFFFu << shift)) | (asuint(value) >> 16 << shift);
        words.InterlockedCompareExchange(at / 2 * 4, assumed, word, seen);
    }} while (seen != assumed);
}}
float get(uint at) {{ return asfloat(pairs.Load(at / 2 * 4) >> (at & 1) * 16 << 16); }}
// No two devices agree on this, so it stands for a miscompile.
float wild(float value) {{ return sin(value * 1e20); }}

{ENTRY} void agrees({THREAD}) {{ if (id.x < n) y[id.x] = sin(x[id.x]); }}
{ENTRY} void differs({THREAD}) {{ if (id.x < n) y[id.x] = wild(x[id.x]); }}
{ENTRY} void power({THREAD}) {{ if (id.x < n) y[id.x] = max(pow(x[id.x], x[0] * 0 + 2), 0); }}
{ENTRY} void power_differs({THREAD}) {{ if (id.x < n) y[id.x] = wild(pow(x[id.x], 1.5)); }}
{ENTRY} void always_nan({THREAD}) {{
    if (id.x < n) y[id.x] = max(log(-abs(x[id.x])), -2) + wild(x[id.x]);
}}
{ENTRY} void sums({THREAD}) {{ if (id.x < n) add(id.x % 3, sin(x[id.x])); }}
{ENTRY} void sums_differ({THREAD}) {{ if (id.x < n) add(id.x % 3, wild(x[id.x])); }}
{ENTRY} void halves({THREAD}) {{ if (id.x < n) put(id.x, exp(get(id.x))); }}
{ENTRY} void low_halves_differ({THREAD}) {{ if (id.x < n) put(id.x * 2, wild(get(id.x))); }}
{ENTRY} void overlapping({THREAD}) {{ put(id.x % 3, wild(get(id.x))); }}
{ENTRY} void crowded({THREAD}) {{ if (id.x < n) put(id.x % 3, get(id.x)); }}

Texture2D<float4> photo; SamplerState smooth;
{ENTRY} void filtered({THREAD}) {{
    float2 at = float2(id.x, id.x * 3 % n) / n;
    if (id.x < n) y[id.x] = (photo.SampleLevel(smooth, at, 0).r - 0.5) * 8;
}}
"""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    return write(tmp_path_factory.mktemp("compared"), {"k.slang": COMPARED})


def test_only_a_real_difference_from_the_simulator_fails(compared, need):
    need("vulkan")
    done, results = scan(compared, ".", "-d", "vulkan")
    seen = {}
    for result in (result for result in results if result["device"] == "vulkan"):
        own = seen.setdefault(result["kernel"].split(".")[1], set())
        own.update((finding["severity"], finding["kind"]) for finding in result["findings"])
    differing = ("differs", "power_differs", "sums_differ", "low_halves_differ")
    assert done.returncode == 1
    assert seen == {
        **{name: set() for name in ("agrees", "power", "sums", "halves", "crowded", "filtered")},
        **{name: {("error", "mismatch")} for name in differing},
        **{name: {("warning", "mismatch")} for name in ("always_nan", "overlapping")},
    }
    assert "computes a NaN on sim" in done.stderr
    assert "several threads replace one element of 'words'" in done.stderr


def test_a_draft_gives_numbers_and_types_words_by_how_they_are_made(compared):
    scan(
        compared, ".", "--name", "power", "--name", "sums", "--name", "halves", "--write-tests", "d"
    )
    tests = yaml.safe_load((compared / "d/scanned.yaml").read_text())["tests"]
    (compared / "d/scanned.yaml").unlink()
    buffers = {test["kernel"].split(".")[1]: test["buffers"] for test in tests}
    assert buffers["power"]["x"]["fill"] == {"uniform": [0.125, 1]}
    assert buffers["sums"]["words"].get("dtype", "f32") == "f32"
    assert [buffer["dtype"] for buffer in buffers["halves"].values()] == ["bf16", "bf16"]


def test_a_draft_avoids_what_devices_may_differ_in_or_else_says_so(compared, tmp_path):
    scan(compared, ".", "--name", "crowded", "--name", "overlapping", "--write-tests", tmp_path)
    text = (tmp_path / "scanned.yaml").read_text()
    assert yaml.safe_load(text)["tests"][0]["cases"] == [{"n": 3}]
    assert text.count("may differ") == 1
    assert "'words', in an order that is not fixed.\n  - kernel: default.overlapping" in text


def test_a_draft_takes_stored_matrices_and_upper_halves_for_floats(tmp_path):
    source = """
        using namespace linalg; StructuredBuffer<float> x; RWByteAddressBuffer totals, shorts;
        typealias Total =
            CoopMat<float, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixAccumulator>;
        [shader("compute")] [numthreads(32, 1, 1)] void main(uint i : SV_GroupIndex) {
            Total(x[0]).Store<CoopMatMatrixLayout.RowMajor>(totals, 0, 16);
            shorts.Store<uint16_t>(i * 2, uint16_t(asuint(x[i]) >> 16));
        }
    """
    scan(write(tmp_path, {"k.slang": source}), ".", "--write-tests", "d")
    (test,) = yaml.safe_load((tmp_path / "d/scanned.yaml").read_text())["tests"]
    held = {name: buffer.get("dtype", "f32") for name, buffer in test["buffers"].items()}
    assert held == {"x": "f32", "totals": "f32", "shorts": "bf16"}
