"""Which cases a test run takes (listed, given or drawn, and whose shard), printed as they run."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from slangkit.cli.options import Request
from slangkit.core.findings import UsageError, suggest, usage_error
from slangkit.core.text import counted
from slangkit.manifest import document, values
from slangkit.manifest.model import Values
from slangkit.report.results import ResultPrinter
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.reserved import HARD, SEED
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import Result
from slangkit.verify.running.explore import as_yaml, explore
from slangkit.verify.running.runner import Options, Runner


@dataclass
class Cases:
    request: Request
    runner: Runner
    printer: ResultPrinter
    #: This run's part, from 1, and the number of parts.
    shard: tuple[int, int]
    #: There were cases, but the other shards took them all.
    is_spare: bool = False

    def run(self, subjects: Sequence[Subject], given: str | None) -> list[Result]:
        """The listed cases, or else the one that is `given`."""
        listed = [(subject, case) for subject in subjects for case in subject.test.cases]
        cases = _given(subjects, given) if given and subjects else listed
        mine: dict[Subject, list[Values]] = {}
        for subject, case in cases[self.shard[0] - 1 :: self.shard[1]]:
            mine.setdefault(subject, []).append(case)
        self.is_spare = bool(cases) and not mine
        work = [
            (s, device, case) for s in mine for device in self.runner.devices for case in mine[s]
        ]
        results: list[Result] = []
        for result in self.runner.run(work):
            results.append(result)
            self.printer.add(result)
            self.request.console.progress("testing", len(results), len(work))
        self.printer.finish()
        return results

    def explore(self, subjects: Sequence[Subject], count: int) -> list[Result]:
        runner, console = self.runner, self.request.console
        runner.build(subjects)
        results: list[Result] = []
        discarded = 0
        for done, subject in enumerate(subjects):
            console.progress("exploring", done, len(subjects))
            drawn = list(Space(subject).draw(runner.options.seed, count))
            for device in runner.devices:
                if not any(
                    runner.prepare(subject, device, case).trial for case in subject.test.cases
                ):
                    continue
                found = explore(runner, subject, device, drawn[self.shard[0] - 1 :: self.shard[1]])
                discarded += found.discarded
                for result in found.results:
                    results.append(self._with_replay(result) if result.failed else result)
                    self.printer.add(results[-1])
                self.printer.flush()
        self.printer.finish()
        console.say(f"explored {counted(len(results), 'case')}, and discarded {discarded:,} more")
        return results

    def _with_replay(self, result: Result) -> Result:
        request, options = self.request, self.runner.options
        words = ["slangkit", "test", *request.paths]
        words += [f"-I{pattern.text}" for pattern in request.extra.include]
        words += [f"-D{name}={value}" for name, value in request.extra.defines.items()]
        words += ["--id", result.kernel, "-d", result.device]
        for name in ("seed", "timeout", "subgroup_size"):
            if (value := getattr(options, name)) != getattr(Options, name):
                words += [f"--{name.replace('_', '-')}", str(value)]
        command = shlex.join([*words, "--case", as_yaml(result.case)])
        return replace(result, explored={**result.explored, "replay": command})


def _given(subjects: Sequence[Subject], text: str) -> list[tuple[Subject, Values]]:
    """`--case`, for each test that has such values. What it leaves out comes from a listed case."""
    try:
        if ":" not in text:  # as a result's line spells it
            text = ", ".join(pair.replace("=", ": ") for pair in text.replace(",", " ").split())
        row = document.parse("", f"{{{text.strip().removeprefix('{').removesuffix('}')}}}".encode())
        case = {
            name: one
            for name, (one,) in values.alternatives(row, 1, "cases", values.case_value).items()
        }
    except UsageError as error:
        hint = "write it as a manifest does: --case '{rows: 3, k: 2}'"
        raise usage_error(f"cannot read --case: {error.findings[0].message}", hint=hint) from None
    names = set(case) - {SEED, HARD}
    found: list[tuple[Subject, Values]] = []
    for subject in subjects:
        if bases := [base for base in subject.test.cases if names <= base.keys()]:
            base = next((base for base in bases if base.keys() <= case.keys()), bases[0])
            found.append((subject, {k: v for k, v in base.items() if k not in (SEED, HARD)} | case))
    if not found:
        known = {name for subject in subjects for base in subject.test.cases for name in base}
        name = min(names - known or names)
        raise usage_error(f"no selected test has the value '{name}'", hint=suggest(name, known))
    return found
