"""What `trace` and `profile` share: they run one case of one kernel on the simulator."""

from __future__ import annotations

from dataclasses import dataclass, replace

import click

from slangkit.cli.cases import given_cases
from slangkit.cli.options import Request, together
from slangkit.cli.test import seed_option, timeout_option
from slangkit.core.findings import SlangkitError, UsageError, errors, suggest, usage_error
from slangkit.devices.catalog import SIMULATOR
from slangkit.manifest.model import Values
from slangkit.registry import query
from slangkit.registry.project import Project
from slangkit.report.findings import printable
from slangkit.report.results import ResultPrinter
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.cases.subjects import Subject, survey
from slangkit.verify.results import Result
from slangkit.verify.running.runner import Options, Runner
from slangkit.verify.running.trial import Question

kernel_argument = click.argument("kernel")
case_options = together(
    click.option("--case", metavar="ROW", help="Run this case, not the first: '{rows: 3, k: 2}'."),
    seed_option,
    timeout_option,
)


@dataclass(frozen=True)
class OneCase:
    kernel: str
    case: str | None
    seed: int
    timeout: float

    def choose(self, request: Request, project: Project) -> tuple[Subject, Values]:
        """The first case of the first test of the first kernel that is named."""
        subjects, refusals = survey(project.scan(), request.selection)
        named = query.matching(self.kernel, dict.fromkeys(k for s in subjects for k in s.steps))
        # A kernel's own tests go before those in which it is only one step.
        own = [subject for subject in subjects if subject.kernel in named]
        chosen = own or [s for s in subjects if any(step in named for step in s.steps)]
        if not chosen:
            request.select(project)
            request.console.report(f for refusal in refusals for f in refusal.findings)
            raise _no_test(self.kernel, project, subjects)
        listed = [(subject, case) for subject in chosen for case in subject.test.cases]
        cases = listed if self.case is None else given_cases(chosen, self.case)
        if others := list(dict.fromkeys(subject.kernel.id for subject, _ in cases))[1:]:
            some = ", ".join(others[:5]) + ", ..." * (len(others) > 5)
            request.console.note(printable(f"'{self.kernel}' also names {some}"))
        return cases[0]

    def run(
        self,
        request: Request,
        project: Project,
        chosen: tuple[Subject, Values],
        observe: ObservationRequest,
        question: Question | None = None,
    ) -> Result:
        """Prints the verdict as `test` does. Raises where the case cannot be run or asked that."""
        subject, case = chosen
        with Runner(project, Options(self.seed, self.timeout, jobs=1, observe=observe)) as runner:
            runner.open([SIMULATOR])
            runner.build([subject])
            prepared = runner.prepare(subject, SIMULATOR, case)
            if prepared.trial is None:
                raise SlangkitError(*errors(prepared.result.findings))
            trial = replace(prepared.trial, question=question)
            result = runner.submit(replace(prepared, trial=trial)).result()
        if result.refusals:
            raise UsageError(*result.refusals)
        printer = ResultPrinter(request.console, verbose=True)
        printer.add(result)
        printer.finish()
        return result


def _no_test(name: str, project: Project, subjects: list[Subject]) -> UsageError:
    if query.matching(name, project.kernels):
        hint = "add a test, or let `slangkit scan --write-tests DIR` draft one"
        return usage_error(f"no selected test runs '{name}'", hint=hint)
    names = (n for subject in subjects for n in (subject.kernel.id, subject.kernel.name))
    return usage_error(f"there is no kernel '{name}'", hint=suggest(name, names))
