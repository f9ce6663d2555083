"""Which kernels each test runs, step by step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from slangkit.core.findings import usage_error
from slangkit.manifest.model import Manifest, Step, Test
from slangkit.registry import query
from slangkit.registry.kernel import TUNED_FROM, Kernel
from slangkit.registry.project import Project
from slangkit.registry.query import Selection
from slangkit.verify.cases.binding import check_names


@dataclass(frozen=True, eq=False)
class Subject:
    """One test of one kernel."""

    test: Test
    kernel: Kernel
    #: The kernel that each step runs.
    steps: tuple[Kernel, ...]

    def with_kernel(self, kernel: Kernel) -> Subject:
        """The same test of another kernel, such as a candidate in tuning."""
        steps = tuple(kernel if step is self.kernel else step for step in self.steps)
        return Subject(self.test, kernel, steps)


def find_subjects(project: Project, selection: Selection | None = None) -> list[Subject]:
    subjects: list[Subject] = []
    for manifest in project.manifests:
        for test in manifest.tests:
            subjects += _subjects(project, manifest, test)
    chosen = set((selection or Selection()).of({subject.kernel for subject in subjects}))
    return [subject for subject in subjects if subject.kernel in chosen]


def _subjects(project: Project, manifest: Manifest, test: Test) -> list[Subject]:
    every = project.kernels_in(manifest)
    # A kernel that tuning made has the tests of the one that it was made from, and no others.
    kernels = [kernel for kernel in every if TUNED_FROM not in kernel.attributes]
    patterns = [test.kernel, *(step.kernel for step in test.steps if step.kernel)]
    # A source that did not compile may hold the missing kernel, and is reported itself.
    if project.problems and not all(query.matching(pattern, kernels) for pattern in patterns):
        return []
    subjects = [
        Subject(test, kernel, tuple(_step_kernel(step, kernel, kernels) for step in test.steps))
        for kernel in query.require(test.kernel, kernels, test.location)
    ]
    if not project.problems:
        check_names(test, [subject.steps for subject in subjects])
    by_id = {subject.kernel.id: subject for subject in subjects}
    made = ((by_id.get(kernel.attributes.get(TUNED_FROM, "")), kernel) for kernel in every)
    return subjects + [origin.with_kernel(kernel) for origin, kernel in made if origin]


def _step_kernel(step: Step, tested: Kernel, kernels: Sequence[Kernel]) -> Kernel:
    """Of the step's matches, the one that is most like the kernel under test."""
    if not step.kernel:
        return tested
    found = query.require(step.kernel, kernels, step.location)
    for key in ("id", "dtype", "variant", "domain"):
        found = [k for k in found if getattr(k, key) == getattr(tested, key)] or found
    if len(found) > 1:
        ids = ", ".join(kernel.id for kernel in found[:4])
        raise usage_error(
            f"'{step.kernel}' could be any of {ids}", step.location, "name one by its id"
        )
    return found[0]
