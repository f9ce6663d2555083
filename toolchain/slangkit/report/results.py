"""Test results for a terminal, as JSON, and as JUnit XML."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from slangkit.core.findings import Finding, errors
from slangkit.core.records import to_data
from slangkit.core.text import counted
from slangkit.report.console import Console
from slangkit.report.findings import finding_data, printable, render, where
from slangkit.verify.results import SHIPPED, Result, describe_case

VERSION = 1
_COLOURS = {"pass": "green", "skip": "yellow", "fail": "red", "error": "red"}
_NUMBER = re.compile(r"(?<![\w'])[-+]?\d[\d,.]*(e[-+]?\d+)?")


class ResultPrinter:
    """One line for a test's passes on a device, each failure in full once, and skips by reason."""

    def __init__(
        self, console: Console, verbose: bool = False, mixed: Collection[str] = ()
    ) -> None:
        """The `mixed` devices run on several kinds of adapter, so their lines name the adapter."""
        self._console, self._verbose, self._mixed = console, verbose, mixed
        self._group: list[Result] = []
        self._seen: set[object] = set()
        self._skips: dict[str, list[Result]] = {}

    def add(self, result: Result) -> None:
        if result.verdict == "skip" and not result.xfail and not self._verbose:
            self._skips.setdefault(result.reason, []).append(result)
            self._warn(result)
            return
        if self._group and _group_of(self._group[0]) != _group_of(result):
            self.flush()
        self._group.append(result)

    def flush(self) -> None:
        group, self._group = self._group, []
        self._say_quiet([result for result in group if not result.failed and not result.xfail])
        self._say_quiet([result for result in group if result.xfail])
        for result in filter(lambda result: result.failed, group):
            self._say_failed(result)
        for result in group:
            self._warn(result)

    def finish(self) -> None:
        self.flush()
        skips, self._skips = self._skips, {}
        for reason, same in skips.items():
            first, *others = dict.fromkeys(result.kernel for result in same)
            line = replace(
                same[0],
                kernel=f"{first} and {len(others):,} more" if others else first,
                device=", ".join(dict.fromkeys(_place(result, self._mixed) for result in same)),
                adapter="",
            )
            self._console.say(self._headline(line, f"{counted(len(same), 'case')}: {reason}"))

    def _say_quiet(self, results: Sequence[Result]) -> None:
        """Cases of one test that leave the run green. Without -v they share a line."""
        if not results:
            return
        first = results[0]
        lines = [(first, counted(len(results), "drawn case" if first.explored else "case"))]
        if self._verbose:
            lines = [(result, describe_case(result.case)) for result in results]
        for result, text in lines:
            reason = result.xfail or result.reason
            self._console.say(self._headline(result, ": ".join(filter(None, [text, reason]))))
            if self._verbose:
                self._console.say(*self._details(result) if result.xfail else _printed(result))
        if first.xfail:
            known = Finding("untested", first.reason, first.test, severity="warning")
            self._console.annotate(known, f"{first.kernel} on {first.device}")

    def _say_failed(self, result: Result) -> None:
        self._console.say(
            self._headline(result, describe_case(result.case)), *self._details(result)
        )
        # A fault of the manifest is a diagnostic, and is given once however many cases it costs.
        self._console.report(result.refusals)
        for finding in errors(result.findings):
            self._console.annotate(finding, f"{result.kernel} on {result.device}")

    def _warn(self, result: Result) -> None:
        """Each warning once, though its numbers may differ from case to case."""
        for finding in result.warnings:
            if self._is_new((finding.location, _NUMBER.sub("", finding.message))):
                self._console.report([finding])

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _headline(self, result: Result, text: str) -> str:
        word = result.verdict.upper() if result.failed else result.verdict
        word = "xfail" if result.xfail else word
        verdict = self._console.style(_COLOURS[result.verdict], f"{word:<5}")
        place = _place(result, self._mixed)
        return f"{verdict}  {printable(result.kernel)}  {place}  {printable(text)}".rstrip()

    def _details(self, result: Result) -> Iterator[str]:
        quoted = None
        for finding in errors(result.findings):
            if finding in result.refusals:
                continue
            # Later cases tend to meet the same fault, so they get its first line alone.
            key = (
                result.kernel,
                finding.kind,
                finding.location,
                *finding.message.split("'")[1:2],
                *(note.location for note in finding.notes if note.location),
            )
            lines = list(render(finding, self._console.style, quote=finding.location != quoted))
            quoted = finding.location
            is_new = self._is_new(key) or self._verbose or result.explored
            yield from (f"  {line}" for line in (lines if is_new else lines[:1]))
        yield from _printed(result)
        if "keep" in result.explored:
            yield printable(
                f"  found at draw {result.explored['draw']} as {result.explored['drawn']}"
            )
            yield f"  to keep it, add to the `cases` at {result.test and where(result.test)}:"
            yield from (
                f"    {line}" for line in printable(str(result.explored["keep"])).split("\n")
            )
            yield f"  to replay it: {printable(str(result.explored['replay']))}"


def _printed(result: Result) -> Iterator[str]:
    if result.printed:
        yield "  printed:"
        yield from (f"    {line}" for line in printed_text(result).split("\n"))


def printed_text(result: Result) -> str:
    """What the kernel and the user's Python printed, made safe for a terminal and for XML."""
    return printable(result.printed.replace("\r\n", "\n")).rstrip("\n")


def _group_of(result: Result) -> tuple[Any, ...]:
    return result.kernel, result.device, result.adapter, result.driver, result.test


def _place(result: Result, mixed: Collection[str]) -> str:
    if result.device in mixed and result.adapter:
        return printable(f"{result.device} ({result.adapter}, {result.driver})")
    return result.device


def _mixed_devices(results: Sequence[Result]) -> set[str]:
    kinds = {(result.device, result.adapter, result.driver) for result in results if result.adapter}
    return {device for device, count in Counter(kind[0] for kind in kinds).items() if count > 1}


def tally(results: Sequence[Result]) -> str:
    counts = Counter("xfail" if result.xfail else result.verdict for result in results)
    parts = [f"{counts['pass']:,} passed", f"{counts['fail']:,} failed"]
    parts += [counted(counts["error"], "error")] if counts["error"] else []
    parts += [f"{counts['skip']:,} skipped"] if counts["skip"] else []
    parts += [counted(counts["xfail"], "known failure")] if counts["xfail"] else []
    return ", ".join(parts)


def other_forms(results: Sequence[Result]) -> Iterator[str]:
    """A line for each form in which something other than the shipped bytes ran."""
    by_form: dict[str, list[Result]] = {}
    for result in results:
        if result.form not in ("", SHIPPED):
            by_form.setdefault(result.form, []).append(result)
    for form, same in by_form.items():
        devices = ", ".join(dict.fromkeys(result.device for result in same))
        yield f"not the shipped bytes in {counted(len(same), 'case')} on {devices}: {form}"


def result_data(result: Result) -> dict[str, Any]:
    maps = tuple(replace(one, pictures=None) for one in result.maps)
    data = to_data(replace(result, maps=maps, observations=None))
    # JSON has no word for infinity or NaN.
    case = {
        k: str(v) if isinstance(v, float) and not math.isfinite(v) else v
        for k, v in result.case.items()
    }
    findings = [finding_data(finding) for finding in result.findings]
    test = where(result.test) if result.test else None
    head = {
        "kernel": result.kernel,
        "device": result.device,
        "case": case,
        "verdict": result.verdict,
    }
    return {**head, **data, "case": case, "findings": findings, "test": test}


def as_json(results: Sequence[Result], **more: Any) -> str:
    document = {"version": VERSION, "results": [result_data(result) for result in results], **more}
    return json.dumps(document, indent=1)


def _text(findings: Sequence[Finding]) -> str:
    return "\n".join(line for finding in findings for line in render(finding))


def as_junit(results: Sequence[Result], others: Sequence[tuple[str, Finding]] = ()) -> str:
    """`others` are named failures that belong to no test, such as drift or a failed build."""
    from xml.etree import ElementTree as xml

    root = xml.Element("testsuites", name="slangkit")
    suites: dict[str, xml.Element] = {}
    gate = [Result(name, "gate", {}, (finding,)) for name, finding in others]
    mixed = _mixed_devices(results)
    for result in [*results, *gate]:
        if result.device not in suites:
            suites[result.device] = xml.SubElement(root, "testsuite", name=result.device)
        name = printable(f"{_place(result, mixed)} {describe_case(result.case)}".strip())
        case = xml.SubElement(
            suites[result.device], "testcase", name=name, time=str(result.seconds)
        )
        case.set("classname", printable(result.kernel))
        verdict = "fail" if result.device == "gate" else result.verdict
        if tag := {"fail": "failure", "error": "error", "skip": "skipped"}.get(verdict):
            kind = "xfail" if result.xfail else errors(result.findings)[0].kind
            detail = xml.SubElement(case, tag, message=printable(result.reason), type=kind)
            detail.text = _text(result.findings)
        if result.printed:
            xml.SubElement(case, "system-out").text = printed_text(result)
        if result.warnings and not tag:
            xml.SubElement(case, "system-err").text = _text(result.warnings)
    for element in (root, *root):
        element.set("tests", str(len(list(element.iter("testcase")))))
        for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(list(element.iter(tag)))))
    xml.indent(root)
    return xml.tostring(root, "unicode", xml_declaration=False).join(
        ['<?xml version="1.0" encoding="UTF-8"?>\n', ""]
    )
