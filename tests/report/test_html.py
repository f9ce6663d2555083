"""The page, as Chromium draws it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from slangkit.core.findings import Finding, Location, Note, UsageError
from slangkit.manifest.paths import TEMPLATE
from slangkit.report.coverage import listings
from slangkit.report.html import Run, Timed, page, read_saved
from slangkit.simulator.observations import Coverage, Line, Way
from slangkit.tuning.timing import Timing
from slangkit.verify.results import Result, WrongMap
from support import slangkit, write

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--allow-file-access-from-files", "--virtual-time-budget=5000", "--dump-dom"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
#: The page allows no script but its own, so a second page holds it in a frame and works it.
DRIVER = """<iframe src="report.html" width="1200" height="800"></iframe><pre></pre><script>
onload = async () => {
  const page = frames[0].document, seen = {};
  const all = (query) => [...page.querySelectorAll(query)];
  const texts = (query) => all(query).map((node) => node.textContent);
  const press = (text) => all("button").find((b) => b.textContent.startsWith(text)).click();
  const search = (text) => {
    all("#search")[0].value = text;
    all("#search")[0].dispatchEvent(new Event("input"));
  };
  try { %s } catch (error) { seen.error = String(error); }
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture
def browse(need, tmp_path):
    """Run a script against report.html, and return what it put in `seen`."""
    need("chromium")

    def run(script, shown=None):
        if shown:
            (tmp_path / "report.html").write_text(page(shown), encoding="utf-8")
        (driver := tmp_path / "driver.html").write_text(DRIVER % script)
        command = ["chromium", *FLAGS, f"--user-data-dir={tmp_path}/profile", driver.as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
        seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", done.stdout, re.S)[1]))
        assert "error" not in seen
        return seen

    return run


def timed(kernel, seconds, **more):
    return Timed(kernel, "vulkan", "card", "", {"n": 1}, Timing(seconds, 0.1, 9), 1e9, **more)


def test_a_check_shows_its_race_and_its_bad_edge(browse, tmp_path):
    files = {
        "edge.slang": """
            RWStructuredBuffer<float> y;
            groupshared float kept;
            [shader("compute")] [numthreads(8, 8, 1)]
            void main(uint3 at : SV_DispatchThreadID, uint lane : SV_GroupIndex)
            {
                if (lane == 0) kept = 1;
                y[at.y * 19 + at.x] = kept;
            }
        """,
        "r.py": "def ones():\n    return [[1] * 19] * 17",
        "m.yaml": """
            version: 1
            sources: [edge.slang, template/shaders]
            tests:
              - kernel: edge
                buffers: {y: {shape: [17, 19], role: out}}
                groups: [2, 2]
                reference: r.py:ones
        """,
        "b.json": """{"version": 1, "measurements": [{"kernel": "demo.saxpy.generic.f32",
            "device": "cuda", "adapter": "card", "driver": "", "case": {}, "bytes": 2e6,
            "timing": {"seconds": 0.001, "spread": 0, "samples": 5}}]}""",
    }
    shutil.copytree(TEMPLATE, tmp_path / "template")
    options = ["-t", "spirv", "-d", "sim", "--html", "report.html", "--html-bench", "b.json"]
    assert slangkit("check", "m.yaml", *options, cwd=write(tmp_path, files)).returncode == 1
    seen = browse("""
        seen.rows = all("tr.kernel").map((row) => [...row.cells].map((cell) => cell.textContent));
        const race = all(".finding").find((f) => f.firstChild.textContent.startsWith("race"));
        seen.sides = [...race.querySelectorAll(".struck")].map((line) => line.textContent);
        seen.wrong = texts("rect.wrong");
        seen.figures = texts(".figures");
    """)
    assert seen["rows"] == [
        ["default.edge.generic.f32", "experimental", "valid", "1 of 1 fail"],
        ["demo.saxpy.generic.f32", "experimental", "valid", ""],
    ]
    assert sorted(seen["sides"]) == [
        "6    if (lane == 0) kept = 1;",
        "7    y[at.y * 19 + at.x] = kept;",
    ]
    edge = {
        f"row {r}, column {c}: 100% wrong" for r in range(17) for c in range(19) if max(r, c) > 15
    }
    assert edge <= set(seen["wrong"])
    assert seen["figures"] == ["2.00 GB/s 1.00 ms "]


def test_users_text_stays_text(browse, tmp_path):
    text = "</script><!--<img src=x onerror=alert(1)><b>&lt;{script}"
    (source := tmp_path / "<i>.slang").write_text(text)
    place = Location(str(source), 1)
    finding = Finding("race", text, place, text, (Note(text), Note(text, place)))
    result = Result(
        *(text, "sim", {"form": text}, (finding,), place),
        adapter=text,
        maps=(WrongMap(text, (2,), (1, 1), ((1.0, 0.0),)),),
        explored={"draw": 1, "drawn": text, "keep": text, "replay": text},
    )
    shown = Run([text], results=[result], timings=[timed(text, 1, share=0.5, ceiling=text)])
    seen = browse(
        """
        all("tr.kernel")[0].click();
        seen.made = all("img, i, script, [onerror]").map((node) => node.tagName);
        seen.places = ["title", "#devices", ".card h3", "h4", ".finding p", ".struck", ".note pre",
            ".note p", "figcaption", ".paste", ".bars .id", ".figures", "tr.kernel", "tr.detail",
        ].map((query) => texts(query)[0]);
        const script = page.createElement("script");
        script.textContent = "document.title = 'ran'";
        page.body.append(script);
        seen.title = page.title;
        """,
        shown,
    )
    assert seen["made"] == ["SCRIPT", "SCRIPT"]
    assert [text in place for place in seen["places"]] == [True] * 14
    assert seen["title"] == f"slangkit report: {text}"


def test_a_thousand_kernels_can_be_searched_filtered_and_paged(browse):
    faults = {7: "race", 900: "mismatch", 950: "unsupported"}
    results = [
        Result(f"lib.op{n:03}.plain.f32", device, {"n": size}, findings)
        for n in range(1000)
        for findings in [(Finding(faults[n], f"fault {n}"),) if n in faults else ()]
        for device in ("sim", "vulkan")
        for size in range(5)
    ]
    bars = [timed("lib.op001.a.f32", 0.004), timed("lib.op001.b.f32", 0.001, regressed=True)]
    seen = browse(
        """
        const ids = () => texts("button.id").map((id) => id.slice(4, 9));
        seen.tally = texts("#tally .badge");
        seen.cards = texts("#findings h3");
        seen.first = ids().length;
        all("#kernels .more")[0].click();
        seen.then = ids().length;
        seen.bars = all(".bar").map((bar) => bar.getBoundingClientRect().width);
        search("OP99 f32");
        seen.byId = ids();
        search("mismatch");
        seen.byFinding = ids();
        search("");
        for (const filter of ["failed", "skipped"]) { press(filter); seen[filter] = ids(); }
        seen.link = frames[0].location.hash;
        const colour = () => frames[0].getComputedStyle(page.body).backgroundColor;
        seen.colours = [colour(), (press("Light"), colour())];
        """,
        Run(["manifests"], results=results, timings=bars),
    )
    assert seen["tally"][:3] == [
        "3 of 1,002 kernels failed",
        "9,970 cases passed",
        "20 cases failed",
    ]
    assert seen["cards"] == [f"lib.op{n}.plain.f32 on sim, vulkan" for n in ("007", "900")]
    assert (seen["first"], seen["then"]) == (100, 1002)
    assert seen["bars"][0] == pytest.approx(4 * seen["bars"][1], 0.01)
    assert (seen["byId"], seen["byFinding"]) == ([f"op99{n}" for n in range(10)], ["op900"])
    assert (seen["failed"], seen["skipped"]) == (["op001", "op007", "op900"], ["op950"])
    assert seen["link"] == "#search=&show=skipped"
    assert len(set(seen["colours"])) == 2


def test_the_page_asks_for_nothing():
    text = page(Run(["."]))
    assert "default-src 'none'" in text
    assert re.findall(r"https?://[^\"]*|\b(?:src|href)=|url\(", text) == [
        "http://www.w3.org/2000/svg"
    ]


@pytest.mark.parametrize("seconds", ['"fast"', "0", "NaN", "Infinity"])
def test_damaged_timings_are_refused(tmp_path, seconds):
    timing = f'"timing": {{"seconds": {seconds}, "spread": 0, "samples": 1}}'
    record = (
        f'{{"kernel": "k", "device": "d", "adapter": "", "driver": "", "case": {{}}, {timing}}}'
    )
    (path := tmp_path / "b.json").write_text(f'{{"version": 1, "measurements": [{record}]}}')
    with pytest.raises(UsageError, match="a figure in this file is no number"):
        read_saved(str(path))


def test_known_failures_warnings_and_printed_text_are_shown(browse):
    wrong = Finding("mismatch", "it is wrong")
    idle = Finding("usage", "nothing uses it", severity="warning")
    results = [
        Result("a", "sim", {"n": 1}, (wrong,), xfail="not yet"),
        Result("a", "sim", {"n": 2}, (idle,)),
        Result("b", "sim", {}, (wrong,), printed="<b>seen</b>\n"),
    ]
    script = """
        all("tr.kernel")[0].click();
        seen.badges = texts(".badge.xfail");
        seen.detail = texts("tr.detail")[0];
        seen.printed = texts("#findings pre");
    """
    seen = browse(script, Run(["."], results=results))
    assert seen["badges"] == ["1 case failed as known", "1 of 2 xfail", "xfail"]
    assert "known failure: not yet" in seen["detail"]
    assert "nothing uses it" in seen["detail"]
    assert seen["printed"] == ["<b>seen</b>"]


def test_coverage_annotates_the_source_as_text(browse, tmp_path):
    write(tmp_path, {"k.slang": "if (a < b)\n    c = '<img src=x>';\n// idle\n"})
    first, second = (Line(str(tmp_path / "k.slang"), number) for number in (1, 2))
    coverage = Coverage(
        {first: 1200, second: 0}, {Way(first, 1, 0, 0): 0, Way(first, 1, 0, 1): 1200}
    )
    seen = browse(
        """await new Promise((done) => setTimeout(done, 50));
        seen.partly = texts(".listing .doubtful td");
        seen.missed = texts(".listing .bad td");
        seen.images = all("img").length;""",
        Run(["."], listings=listings(coverage)),
    )
    assert seen["partly"] == ["1,200", "0 / 1,200", "1", "if (a < b)"]
    assert seen["missed"] == ["0", "", "2", "    c = '<img src=x>';"]
    assert seen["images"] == 0
