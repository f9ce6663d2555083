"""What the page shows. Findings and source lines repeat across cases, so each is stored once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from slangkit.build.artifacts import Artifact
from slangkit.core.disk import shown
from slangkit.core.findings import Finding, Location
from slangkit.core.records import to_data
from slangkit.core.targets import DEVICES, TARGETS
from slangkit.core.version import __version__
from slangkit.registry.kernel import Kernel
from slangkit.report.findings import label, printable, source_lines, where
from slangkit.report.html.benchmarks import Timed, bar
from slangkit.report.listing import Listings
from slangkit.report.results import printed_text
from slangkit.verify.results import Pictures, Result, WrongMap, describe_case

_CONTEXT, _WIDEST = 2, 200
#: Further wrong images get only a map of their wrong texels, so that the page stays small.
_MOST_PICTURES = 64


@dataclass(frozen=True)
class Run:
    #: The command's PATH..., for the title.
    paths: Sequence[str]
    kernels: Sequence[Kernel] = ()
    artifacts: Sequence[Artifact] = ()
    results: Sequence[Result] = ()
    #: Failures that belong to no test or artifact, such as drift, by kernel id.
    others: Sequence[tuple[str, Finding]] = ()
    timings: Sequence[Timed] = ()
    listings: Listings | None = None


def page_data(run: Run) -> dict[str, Any]:
    table = _Findings()
    kernels = {kernel.id: _kernel(kernel) for kernel in run.kernels}

    def row(key: str) -> dict[str, Any]:
        """A source that gave no kernel has a row too."""
        return kernels.setdefault(key, _row(key))

    for artifact in run.artifacts:
        row(artifact.kernel.id)["targets"][artifact.target] = {
            "state": "fail" if not artifact.ok else "valid" if artifact.validator else "unchecked",
            "note": artifact.validator or "",
            "findings": table.add(artifact.findings),
        }
    for result in run.results:
        row(result.kernel)["results"].append(_result(result, table))
    for name, finding in run.others:
        if finding not in table.numbers:
            row(name)["others"] += table.add([finding])
    for timed in run.timings:
        if timed.timing:
            row(timed.kernel)["bars"].append(bar(timed))
        elif timed.failed:
            row(timed.kernel)["others"] += table.add(timed.findings)
    built = {artifact.target for artifact in run.artifacts}
    adapters = {result.device: result for result in run.results if result.adapter}
    used = {result.device for result in run.results}
    data = {
        "title": f"slangkit report: {', '.join(run.paths)}",
        "version": __version__,
        "targets": [target for target in TARGETS if target in built],
        "devices": [_device(name, adapters.get(name)) for name in DEVICES if name in used],
        "kernels": [kernels[key] for key in sorted(kernels)],
        "findings": table.findings,
        "sources": table.sources,
        "pictures": to_data(list(table.pictures)),
        "listings": _listings(run.listings),
    }
    return {key: _printable(value) for key, value in data.items()}


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def _listings(listings: Listings | None) -> dict[str, Any]:
    if listings is None:
        return {"files": []}
    files = [
        {
            "file": shown(listing.file),
            "summary": listing.summary,
            "columns": listing.columns,
            "lines": [line[:_WIDEST] for line in source_lines(listing.file)],
            "annotations": {str(line): to_data(one) for line, one in listing.annotations.items()},
        }
        for listing in listings.files
    ]
    return {"title": listings.title, "about": listings.about, "files": files}


def _device(name: str, seen: Result | None) -> dict[str, str]:
    return {"name": name, "about": f"{seen.adapter}; {seen.driver}" if seen else ""}


def _row(key: str) -> dict[str, Any]:
    lists: dict[str, Any] = {name: [] for name in ("facts", "results", "others", "bars")}
    return {"id": key, "status": "", "targets": {}, **lists}


def _kernel(kernel: Kernel) -> dict[str, Any]:
    interface = kernel.interface_data
    facts = [
        ("source", where(kernel.location)),
        ("entry", f"{kernel.entry} ({kernel.stage})"),
        ("workgroup", " x ".join(map(str, interface.get("workgroup_size", ())))),
        ("shared memory", f"{interface.get('shared_bytes', 0):,} bytes"),
        ("features", ", ".join(interface.get("features", ()))),
        ("parameters", describe_case(kernel.parameters)),
        ("untested", kernel.recipe.row.untested),
        *kernel.attributes.items(),
    ]
    excluded = {
        t: {"state": "excluded", "note": why} for t in TARGETS if (why := kernel.why_not(t))
    }
    return _row(kernel.id) | {
        "status": kernel.status,
        "facts": [(name, str(value)) for name, value in facts if value != ""],
        "targets": excluded,
    }


def _result(result: Result, table: _Findings) -> dict[str, Any]:
    data = {
        "device": result.device,
        "case": describe_case(result.case),
        "verdict": result.verdict,
        "xfail": result.xfail,
        "reason": result.reason,
        "printed": printed_text(result),
        "seed": str(result.seed),
        "ran": f"{result.form} {result.hash[:12]}" if result.form else "",
        "findings": table.add(result.findings),
        "maps": [table.map_data(one) for one in result.maps],
        "explored": result.explored,
        "test": where(result.test) if result.failed and result.test else "",
    }
    return {key: value for key, value in data.items() if value or key == "case"}


class _Findings:
    def __init__(self) -> None:
        self.numbers: dict[Finding, int] = {}
        self.findings: list[dict[str, Any]] = []
        #: By place: the line's own number, the first shown line's, and the shown lines.
        self.sources: dict[str, dict[str, Any]] = {}
        self.pictures: dict[Pictures, int] = {}

    def map_data(self, wrong: WrongMap) -> dict[str, Any]:
        data: dict[str, Any] = to_data(replace(wrong, pictures=None))
        if wrong.pictures in self.pictures:
            data["pictures"] = self.pictures[wrong.pictures]
        elif wrong.pictures and len(self.pictures) < _MOST_PICTURES:
            data["pictures"] = self.pictures[wrong.pictures] = len(self.pictures)
        return data

    def add(self, findings: Sequence[Finding]) -> list[int]:
        for finding in (finding for finding in findings if finding not in self.numbers):
            self.numbers[finding] = len(self.findings)
            self.findings.append(
                {
                    "label": label(finding),
                    "message": finding.message,
                    "place": self._place(finding.location),
                    "hint": finding.hint,
                    "notes": [(note.message, self._place(note.location)) for note in finding.notes],
                }
            )
        return [self.numbers[finding] for finding in findings]

    def _place(self, location: Location | None) -> str:
        if location is None:
            return ""
        place, lines = where(location), source_lines(location.file)
        if 0 < location.line <= len(lines):
            first = max(1, location.line - _CONTEXT)
            shown = [line[:_WIDEST] for line in lines[first - 1 : location.line + _CONTEXT]]
            self.sources[place] = {"line": location.line, "first": first, "lines": shown}
        return place
