"""Users' text stays text in JUnit, JSON, GitHub's annotations and CSV."""

import csv
import io
import json
import math
import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from slangkit.core.findings import Finding, Location, Note
from slangkit.report import github, results
from slangkit.report.console import Console
from slangkit.verify.results import Result
from support import slangkit, write

MARKUP = "</failure><b a='1' c=\"2\">&amp; ]]> é 100%0A"
COMMANDS = "first\n::warning::second\r  ::stop-commands::x ##[error]third"


def failure(text, file="k.slang"):
    finding = Finding("mismatch", text, Location(file, 1), text, (Note(text),))
    return Result(text, "sim", {"form": text}, (finding,))


def test_junit_gives_markup_back_as_text():
    (case,) = ElementTree.fromstring(results.as_junit([failure(MARKUP)])).iter("testcase")
    assert (case.get("classname"), case.get("name")) == (MARKUP, f"sim form={MARKUP}")
    assert [(child.tag, child.get("message"), len(child)) for child in case] == [
        ("failure", MARKUP, 0)
    ]
    assert case[0].text.count(MARKUP) == 3


def test_junit_spells_out_what_xml_cannot_hold():
    report = results.as_junit([failure("\0\x1b[0m\udc80\uffff", "\x01.slang")])
    (found,) = ElementTree.fromstring(report.encode()).iter("failure")
    assert found.get("message") == r"\x00\x1b[0m\udc80\uffff"


def test_junit_counts_each_verdict_and_the_gate():
    def ending(*kinds):
        return Result("k", "sim", {}, tuple(Finding(kind, "why") for kind in kinds))

    ran = [ending(), ending("race"), ending("timeout"), ending("unsupported")]
    root = ElementTree.fromstring(results.as_junit(ran, [("k", Finding("drift", "moved"))]))
    counts = [[e.get(key) for key in ("tests", "failures", "errors", "skipped")] for e in root]
    assert counts == [["4", "1", "1", "1"], ["1", "1", "0", "0"]]


def test_json_is_strict():
    report = results.as_json([failure(MARKUP), Result("k", "sim", {"low": -math.inf})])
    first, second = json.loads(report, parse_constant=pytest.fail)["results"]
    assert (first["findings"][0]["message"], second["case"]) == (MARKUP, {"low": "-inf"})


def test_an_annotation_is_one_line_that_decodes_to_the_text():
    finding = Finding("race", COMMANDS + MARKUP, Location("a,line=9::b.slang", 3))
    line = github.annotation(finding, "k,file=x\n")
    fields, message = re.fullmatch(r"::error ([^:\r\n]*)::([^\r\n]*)", line).groups()
    assert [unquote(field) for field in fields.split(",")] == [
        "file=a,line=9::b.slang",
        "line=3",
        "title=k,file=x\n: race",
    ]
    assert unquote(message) == COMMANDS + MARKUP


def test_the_log_around_the_annotations_holds_no_command(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    console = Console()
    console.report([Finding("compile", COMMANDS, Location("::debug::.slang"))])
    printer = results.ResultPrinter(console)
    printer.add(failure(COMMANDS))
    printer.flush()
    lines = "".join(capsys.readouterr()).splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::") or "##[" in line]
    assert [line[:13] for line in commands] == ["::error file="] * 2
    assert any("stop-commands" in line for line in set(lines) - set(commands))


def test_csv_holds_no_formula(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\n=1"]
    attributes = {f"a{n}": text for n, text in enumerate(cells)} | {"=b": 'x,"y"\nz'}
    files = {
        "=k.slang": '[shader("compute")] [numthreads(1, 1, 1)] void run() {}',
        "m.yaml": json.dumps(
            {"version": 1, "kernels": [{"source": "=k.slang", "attributes": attributes}]}
        ),
    }
    done = slangkit("list", "m.yaml", "--format", "csv", cwd=write(tmp_path, files))
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert [row[f"a{n}"] for n in range(len(cells))] == [f"'{text}" for text in cells]
    assert (row["source"], row["'=b"]) == ("'=k.slang", 'x,"y"\nz')
