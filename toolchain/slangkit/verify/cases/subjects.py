"""Which kernels each test runs, step by step, and with which of its cases."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from slangkit.core.findings import Finding, Location, UsageError, usage_error
from slangkit.manifest.model import FunctionTest, Manifest, Step, Test, Value, Values
from slangkit.registry import query
from slangkit.registry.callers import callers_of
from slangkit.registry.kernel import TUNED_FROM, Kernel
from slangkit.registry.project import Project
from slangkit.registry.query import Selection
from slangkit.verify.cases import pairs, unused
from slangkit.verify.cases.binding import check_names, with_let
from slangkit.verify.cases.built import disagreements
from slangkit.verify.cases.functions import caller_test
from slangkit.verify.cases.gradients import forward_subjects


@dataclass(frozen=True, eq=False)
class Subject:
    """One test of one kernel."""

    #: With only those of its cases that are for this build of the kernel.
    test: Test
    kernel: Kernel
    #: The kernel that each step runs.
    steps: tuple[Kernel, ...]
    #: The names that the manifest or a kernel reads. Any other value is for the user's Python.
    read: frozenset[str] = frozenset()
    #: About the test itself. They go with every case that runs.
    warnings: tuple[Finding, ...] = ()
    #: With `gradient_of`: the tests that could run the forward kernel, the most suitable first.
    forward: tuple[Subject, ...] = ()

    @property
    def key(self) -> tuple[str, Location]:
        """The `kernel` and the `test` of its results."""
        return self.kernel.id, self.test.location

    @property
    def shaders(self) -> tuple[Kernel, ...]:
        """The kernel under test, and the vertex shaders that its draws name."""
        steps = zip(self.test.steps, self.steps, strict=True)
        return self.kernel, *(k for step, k in steps if step.stage == "vertex" and step.kernel)

    def with_kernel(self, kernel: Kernel) -> Subject:
        """The same test of another kernel, such as a candidate in tuning."""
        steps = tuple(kernel if step is self.kernel else step for step in self.steps)
        cases = [{**case, **disagreements(kernel, case)} for case in self.test.cases]
        return replace(self.with_cases(cases), kernel=kernel, steps=steps)

    def with_cases(self, cases: Sequence[Values]) -> Subject:
        return replace(self, test=replace(self.test, cases=tuple(cases)))


@dataclass(frozen=True)
class Refusal:
    """A test that does not fit its kernels, and so cannot run."""

    test: Test | FunctionTest
    findings: tuple[Finding, ...]


def find_subjects(project: Project, selection: Selection | None = None) -> list[Subject]:
    """Raises `UsageError` if any test is refused."""
    subjects, refusals = survey(project, selection)
    if refusals:
        raise UsageError(*(finding for refusal in refusals for finding in refusal.findings))
    return subjects


def survey(
    project: Project, selection: Selection | None = None
) -> tuple[list[Subject], list[Refusal]]:
    """The selected kernels' subjects, and every test that is refused."""
    subjects: list[Subject] = []
    refusals = []
    for manifest in project.manifests:
        found: list[Subject] = []
        tests: tuple[Test | FunctionTest, ...] = (*manifest.tests, *manifest.function_tests)
        for test in sorted(tests, key=lambda test: test.location):
            try:
                if isinstance(test, FunctionTest):
                    found += _function_subjects(project, manifest, test)
                else:
                    found += _subjects(project, project.kernels_in(manifest), test)
            except UsageError as error:
                refusals.append(Refusal(test, error.findings))
        subjects += _sharing_values(found)
    subjects = _with_forward_kernels(project, subjects, refusals)
    project.callers = [subject.kernel for subject in subjects if subject.kernel.unit.caller]
    return _selected(subjects, selection or Selection()), refusals


def _selected(subjects: Sequence[Subject], selection: Selection) -> list[Subject]:
    """Choosing a vertex shader chooses its draws, unless their fragment shader is left out."""
    kernels = {kernel for subject in subjects for kernel in subject.shaders}
    chosen, allowed = set(selection.of(kernels)), set(replace(selection, globs={}).of(kernels))
    return [one for one in subjects if one.kernel in allowed and chosen.intersection(one.shaders)]


def _with_forward_kernels(
    project: Project, subjects: Sequence[Subject], refusals: list[Refusal]
) -> list[Subject]:
    """Adds to `refusals` each gradient's test whose forward kernel has no test that fits."""
    linked = []
    for subject in subjects:
        try:
            if gradient := subject.test.gradient_of:
                forward = forward_subjects(subject, gradient, subjects)
                read = subject.read.union(*(one.read for one in forward))
                subject = replace(subject, forward=forward, read=read)
            linked.append(subject)
        except UsageError as error:
            is_new = all(one.test.location != subject.test.location for one in refusals)
            # A source that did not compile may hold the forward kernel, and is reported itself.
            if is_new and not project.problems:
                refusals.append(Refusal(subject.test, error.findings))
    return linked


def _function_subjects(project: Project, manifest: Manifest, test: FunctionTest) -> list[Subject]:
    return [
        subject
        for caller in callers_of(project, manifest, test)
        for subject in _subjects(project, [caller.kernel], caller_test(test, caller))
    ]


def _subjects(project: Project, every: Sequence[Kernel], test: Test) -> list[Subject]:
    # A kernel that tuning made has the tests of the one that it was made from, and no others.
    kernels = [kernel for kernel in every if TUNED_FROM not in kernel.attributes]
    patterns = [test.kernel, *(step.kernel for step in test.steps if step.kernel)]
    # A source that did not compile may hold the missing kernel, and is reported itself.
    if project.problems and not all(query.matching(pattern, kernels) for pattern in patterns):
        return []
    subjects = [
        Subject(test, kernel, _step_kernels(project, test, kernel, kernels))
        for kernel in _tested(test, kernels, is_complete=not project.problems)
    ]
    users = [subject.steps for subject in subjects]
    read, warnings = frozenset(unused.names_read(test, users)), tuple(unused.idle_keys(test, users))
    crossed = [tuple(pairs.check_varyings(test, steps)) for steps in users]
    subjects = [
        replace(subject, read=read, warnings=warnings + own)
        for subject, own in zip(subjects, crossed, strict=True)
    ]
    if not project.problems and not any(pairs.lacks_code(test, steps) for steps in users):
        check_names(test, users)
    if not _may_be_broken(project, subjects):
        for case in (*test.cases, *(test.bench.cases if test.bench else ())):
            _demand_build(subjects, case)
    subjects = [_with_own_cases(subject) for subject in subjects]
    by_id = {subject.kernel.id: subject for subject in subjects}
    made = ((by_id.get(kernel.attributes.get(TUNED_FROM, "")), kernel) for kernel in every)
    return subjects + [origin.with_kernel(kernel) for origin, kernel in made if origin]


def _tested(test: Test, kernels: Sequence[Kernel], is_complete: bool) -> list[Kernel]:
    """The kernels that the test names, less those that it excludes."""
    named = query.require(test.kernel, kernels, test.location)
    for step in (step for step in test.steps if step.stage == "fragment" and not step.kernel):
        named = pairs.of_stage(step, test.kernel, named)
    excluded: set[Kernel] = set()
    for pattern in test.exclude:
        if is_complete:
            query.require(pattern, kernels, test.location)
        excluded.update(query.matching(pattern, named))
    if kept := [kernel for kernel in named if kernel not in excluded]:
        return kept
    if is_complete:
        raise usage_error(f"`exclude` leaves no kernel of '{test.kernel}'", test.location)
    return []


def _step_kernels(
    project: Project, test: Test, tested: Kernel, kernels: Sequence[Kernel]
) -> tuple[Kernel, ...]:
    """From the last step to the first, since a vertex shader goes with its fragment shader."""
    found: list[Kernel] = []
    for step in reversed(test.steps):
        if step.stage != "vertex":
            found.append(_step_kernel(step, tested, kernels))
        elif step.kernel:
            found.append(_step_kernel(step, found[-1], kernels))
        else:
            found.append(pairs.grid_shader(project, found[-1]))
    return tuple(reversed(found))


def _step_kernel(step: Step, tested: Kernel, kernels: Sequence[Kernel]) -> Kernel:
    """Of the step's matches, the one that is most like the kernel under test."""
    if not step.kernel:
        return tested
    found = pairs.of_stage(step, step.kernel, query.require(step.kernel, kernels, step.location))
    is_vertex = step.stage == "vertex"
    for key in ("source" if is_vertex else "id", "dtype", "variant", "domain"):
        found = [k for k in found if getattr(k, key) == getattr(tested, key)] or found
    if len(found) > 1:
        ids = ", ".join(kernel.id for kernel in found[:4])
        raise usage_error(
            f"'{step.kernel}' could be any of {ids}", step.location, "name one by its id"
        )
    return found[0]


def _disagreements(subject: Subject, case: Values) -> dict[str, Value]:
    with contextlib.suppress(UsageError):  # binding the case reports it
        case = with_let(subject.test, subject.kernel, case)
    return {k: v for kernel in subject.steps for k, v in disagreements(kernel, case).items()}


def _may_be_broken(project: Project, subjects: Sequence[Subject]) -> bool:
    """Whether the build that a case asks for may be one that did not compile."""
    broken = {problem.recipe.base.source for problem in project.problems}
    return not subjects or any(k.source in broken for subject in subjects for k in subject.steps)


def _demand_build(subjects: Sequence[Subject], case: Values) -> None:
    """Refuse a case that asks for compiled-in values which none of the test's kernels has."""
    others = []
    for subject in subjects:
        if not (built := _disagreements(subject, case)):
            return
        others.append(built)
    test, nearest = subjects[0].test, min(others, key=len)
    name = next(iter(nearest))
    asked = f"{name}={case[name]}" if name in case else f"{name}={test.let[name].text}"
    has = ", ".join(dict.fromkeys(f"{name}={built[name]}" for built in others if name in built))
    hint = f"list every value under the row's `parameters`; a case then picks the build by {name}"
    if name == "dtype":
        hint = "add it to the row's `dtypes`, or give the buffers a `dtype` of their own"
    message = f"a case asks for {asked}, but '{test.kernel}' is compiled with {has}"
    raise usage_error(message, test.places.get(name, test.location), hint)


def _with_own_cases(subject: Subject) -> Subject:
    """A build that no case is for keeps them all, so that each is seen to be skipped."""

    def own(cases: tuple[Values, ...]) -> tuple[Values, ...]:
        return tuple(case for case in cases if not _disagreements(subject, case)) or cases

    test = subject.test
    bench = test.bench and replace(test.bench, cases=own(test.bench.cases))
    return replace(subject, test=replace(test, cases=own(test.cases), bench=bench))


def _sharing_values(subjects: Sequence[Subject]) -> list[Subject]:
    """Tests may share values through an anchor. One that any of them uses is not idle."""
    by_place: dict[Location, dict[Location, Subject]] = {}
    for subject in subjects:
        for place in subject.test.places.values():
            by_place.setdefault(place, {})[subject.test.location] = subject

    def is_shared(name: str, place: Location, subject: Subject) -> bool:
        own = {(function.file, function.name) for function in subject.test.functions}
        return any(
            name in other.read or any((f.file, f.name) not in own for f in other.test.functions)
            for other in by_place[place].values()
        )

    shared = []
    for subject in subjects:
        unread = [item for item in subject.test.places.items() if item[0] not in subject.read]
        used_elsewhere = {name for name, place in unread if is_shared(name, place, subject)}
        shared.append(replace(subject, read=subject.read | used_elsewhere))
    return shared
