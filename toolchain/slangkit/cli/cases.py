"""Which cases a test run takes (listed, given or drawn, and whose shard), printed as they run."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from slangkit.cli.options import Request
from slangkit.core.findings import UsageError, suggest, usage_error
from slangkit.core.text import counted
from slangkit.manifest import document, values
from slangkit.manifest.model import Values
from slangkit.report.results import ResultPrinter
from slangkit.verify.cases.draws import Space
from slangkit.verify.cases.reserved import RESERVED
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
    #: The `key` of each subject whose test turned out to be at fault.
    _refused: set[object] = field(default_factory=set)

    def run(self, subjects: Sequence[Subject], given: str | None) -> list[Result]:
        """The listed cases, or else the one that is `given`."""
        listed = [(subject, case) for subject in subjects for case in subject.test.cases]
        cases = given_cases(subjects, given) if given is not None and subjects else listed
        mine: dict[Subject, list[Values]] = {}
        for subject, case in cases[self.shard[0] - 1 :: self.shard[1]]:
            mine.setdefault(subject, []).append(case)
        self.is_spare = bool(cases) and not mine
        work = [
            (s, device, case) for s in mine for device in self.runner.devices for case in mine[s]
        ]
        total = sum(len(self.runner.on_each_adapter(device)) for _, device, _ in work)
        results: list[Result] = []
        for result in self.runner.run(work):
            results.append(result)
            if result.refusals:
                self._refused.add((result.kernel, result.test))
            self.printer.add(result)
            self.request.console.progress("testing", len(results), total)
        self.printer.finish()
        return results

    def explore(self, subjects: Sequence[Subject], count: int) -> list[Result]:
        runner, console = self.runner, self.request.console
        runner.build(subjects)
        results: list[Result] = []
        discarded = 0
        for done, subject in enumerate(subjects):
            console.progress("exploring", done, len(subjects))
            devices = [device for device in runner.devices if self._can_explore(subject, device)]
            drawn = list(Space(subject).draw(runner.options.seed, count)) if devices else []
            for device, view in ((d, one) for d in devices for one in runner.on_each_adapter(d)):
                found = explore(view, subject, device, drawn[self.shard[0] - 1 :: self.shard[1]])
                discarded += found.discarded
                for result in found.results:
                    results.append(self._with_replay(result))
                    self.printer.add(results[-1])
                self.printer.flush()
        self.printer.finish()
        explored = counted(sum(bool(result.explored) for result in results), "case")
        console.say(f"explored {explored}, and discarded {discarded:,} more")
        return results

    def _can_explore(self, subject: Subject, device: str) -> bool:
        """Whether its listed cases are sound, some run there, and none is known to fail."""
        if subject.key in self._refused:
            return False
        if subject.test.xfail and subject.test.xfail.covers(device):
            self.request.console.note(
                f"{subject.kernel.id} is not explored on {device}, where it is known to fail"
            )
            return False
        try:
            prepared = [self.runner.prepare(subject, device, case) for case in subject.test.cases]
        except UsageError as error:  # a case that this run left to another shard, say
            self.request.console.report(error.findings)
            return False
        return any(one.trial for one in prepared)

    def _with_replay(self, result: Result) -> Result:
        """A drawn case that failed gains the command that runs it again."""
        if "keep" not in result.explored:
            return result
        command = replay_command("test", self.request, self.runner.options, Options(), result)
        return replace(result, explored={**result.explored, "replay": command})


def replay_command(
    name: str, request: Request, options: Options, defaults: Options, result: Result
) -> str:
    """The command line on which the command `name` runs just this result's case."""
    words = ["slangkit", name, *request.paths]
    words += [f"-I{pattern.text}" for pattern in request.extra.include]
    words += [f"-D{macro}={value}" for macro, value in request.extra.defines.items()]
    words += ["--id", result.kernel, "-d", result.device]
    for option in ("seed", "timeout", "subgroup_size"):
        if (value := getattr(options, option)) != getattr(defaults, option):
            words += [f"--{option.replace('_', '-')}", str(value)]
    return shlex.join([*words, "--case", as_yaml(result.case)])


def read_case(text: str) -> Values:
    """The row that `--case` gives."""
    try:
        if ":" not in text:  # as a result's line spells it
            text = ", ".join(pair.replace("=", ": ") for pair in text.replace(",", " ").split())
        row = document.parse("", f"{{{text.strip().removeprefix('{').removesuffix('}')}}}".encode())
        return {
            name: one
            for name, (one,) in values.alternatives(row, 1, "cases", values.case_value).items()
        }
    except UsageError as error:
        hint = "write it as a manifest does: --case '{rows: 3, k: 2}'"
        raise usage_error(f"cannot read --case: {error.findings[0].message}", hint=hint) from None


def given_cases(subjects: Sequence[Subject], text: str) -> list[tuple[Subject, Values]]:
    """`--case`, for each test that has such values. What it leaves out comes from a listed case."""
    case = read_case(text)
    names = set(case).difference(RESERVED)
    found: list[tuple[Subject, Values]] = []
    for subject in subjects:
        if bases := [base for base in subject.test.cases if names <= base.keys()]:
            base = next((base for base in bases if base.keys() <= case.keys()), bases[0])
            whole = {k: v for k, v in base.items() if k not in RESERVED} | dict(case)
            found.append((subject.with_cases([whole]), whole))
    if not found:
        raise _no_test_has(subjects, names)
    return found


def _no_test_has(subjects: Sequence[Subject], names: set[str]) -> UsageError:
    known = {name for subject in subjects for base in subject.test.cases for name in base}
    if names <= known:
        return usage_error(f"no selected test has all of the values {', '.join(sorted(names))}")
    name = min(names - known)
    hint = suggest(name, known)
    if any(name in subject.test.let for subject in subjects):
        hint = f"`let` works out '{name}'; give the values that it is made from"
    elif any(name in subject.kernel.parameters for subject in subjects):
        hint = f"pick a build with --attribute {name}=VALUE"
    return usage_error(f"no selected test has the value '{name}'", hint=hint)
