"""A scan for a terminal: faults as they are found, then the probable preconditions apart."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from slangkit.core.text import counted
from slangkit.report.console import Console
from slangkit.report.findings import printable, render
from slangkit.report.results import ResultPrinter
from slangkit.scanning.scan import Scanned
from slangkit.verify.results import Result, describe_case

#: Of one kernel's probable preconditions.
_CASES_SHOWN = 3


class ScanPrinter:
    def __init__(self, console: Console, verbose: bool, mixed: Collection[str] = ()) -> None:
        self._console, self._verbose = console, verbose
        self._results = ResultPrinter(console, verbose, mixed)
        self._preconditions: list[Result] = []

    def add(self, results: Sequence[Result]) -> None:
        """Those of one kernel."""
        for result in results:
            if "guess" in result.explored:
                self._preconditions.append(result)
            elif result.verdict != "pass" or self._verbose:
                self._results.add(result)
                self._results.flush()
                if "replay" in result.explored:
                    self._console.say(_replay(result))

    def finish(self) -> None:
        console = self._console
        self._results.finish()
        if self._preconditions:
            heading = "These probably break a precondition that the kernel does not state:"
            console.say("", console.style("bold", heading))
        for kernel, group in itertools.groupby(self._preconditions, lambda result: result.kernel):
            results = list(group)
            shown = results if self._verbose else results[:_CASES_SHOWN]
            for result in shown:
                console.say(*self._precondition(result))
                console.annotate(result.warnings[0], f"{kernel} on {result.device}")
            if more := len(results) - len(shown):
                console.say(f"  and {counted(more, 'more case')} of this kernel, which -v shows")

    def _precondition(self, result: Result) -> Iterator[str]:
        style = self._console.style
        about = printable(f"{result.kernel}  {result.device}  {describe_case(result.case)}")
        yield f"{style('yellow', 'warn ')}  {about}".rstrip()
        shown = result.warnings if self._verbose else result.warnings[:1]
        for finding in shown:
            named = replace(finding, message=f"{finding.kind}: {finding.message}", hint="")
            yield from (f"  {line}" for line in render(named, style))
        if more := len(result.warnings) - len(shown):
            yield f"  and {counted(more, 'more finding')} in this case, which -v shows"
        yield _replay(result)


def _replay(result: Result) -> str:
    return f"  to replay it: {printable(str(result.explored['replay']))}"


def tally(scans: Sequence[Scanned], devices: Sequence[str]) -> str:
    """Each kernel counts once, for the worst that came of it."""
    by_kernel: dict[str, list[Result]] = {}
    for scanned in scans:
        by_kernel.setdefault(scanned.kernel.id, []).extend(scanned.results)
    states = [_state(results) for results in by_kernel.values()]
    always, others = ("clean", "faulty"), ("with warnings", "with errors", "skipped")
    shown = [*always, *(state for state in others if state in states)]
    parts = ", ".join(f"{states.count(state):,} {state}" for state in shown)
    draws = counted(sum(scanned.draws for scanned in scans), "draw")
    return f"scanned {counted(len(states), 'kernel')} in {draws} on {', '.join(devices)}: {parts}"


def _state(results: Sequence[Result]) -> str:
    verdicts = {result.verdict for result in results}
    if verdicts & {"fail", "error"}:
        return "faulty" if "fail" in verdicts else "with errors"
    if any(result.warnings for result in results):
        return "with warnings"
    return "clean" if "pass" in verdicts else "skipped"
