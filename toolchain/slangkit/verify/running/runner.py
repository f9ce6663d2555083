"""Run subjects' cases on devices. Each device has its own workers, and they run side by side."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from slangkit.build.artifacts import Artifact, build_pairs
from slangkit.core.findings import Finding, Location, UsageError, errors, suggest, usage_error
from slangkit.core.targets import DEVICE_TARGETS, DEVICES
from slangkit.core.workers import Pool, Worker, WorkerLost
from slangkit.devices import catalog
from slangkit.devices.protocol import DeviceInfo
from slangkit.manifest.model import Values
from slangkit.registry.kernel import Kernel
from slangkit.registry.project import Project
from slangkit.simulator.observations import ObservationRequest
from slangkit.verify.cases import gradients
from slangkit.verify.cases.binding import bind, broken_condition, clash, program_of, with_let
from slangkit.verify.cases.functions import without_caller
from slangkit.verify.cases.reserved import HARD, HARD_KINDS, SEED
from slangkit.verify.cases.subjects import Subject
from slangkit.verify.results import SHIPPED, Result
from slangkit.verify.running import fit
from slangkit.verify.running.job import joint_hash
from slangkit.verify.running.kept import KeptEvidence
from slangkit.verify.running.trial import Evidence, Trial
from slangkit.verify.running.verdicts import settle

#: The simulator keeps time itself, and gets this much longer so that it can say where it was.
_GRACE = 10.0
_RUNS_OF_A_TRACE = 5
_CUTS_SHORT = ("compile", "crash", "timeout", "unsupported", "usage")
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
#: A user's check fails by `assert`, which an optimizing Python would leave out.
_WITH_ASSERTS = {"PYTHONOPTIMIZE": ""}


@dataclass(frozen=True)
class Options:
    seed: int = 0
    timeout: float = 60.0
    subgroup_size: int = 32
    jobs: int | None = None
    #: Warnings about a test count as failures.
    strict: bool = False
    #: The user chose `subgroup_size`, so exploring draws no other.
    subgroup_pinned: bool = False
    #: What the simulator is to record of every case.
    observe: ObservationRequest = field(default_factory=ObservationRequest)


@dataclass(frozen=True)
class Prepared:
    """A result before its trial. With no `trial`, it is already final."""

    result: Result
    trial: Trial | None = None
    #: The build's warnings of what this target cannot express. They may explain a failure.
    cautions: tuple[Finding, ...] = ()


class Runner:
    """Use it as a context manager: `open` devices, `build` subjects, then `run` their cases."""

    def __init__(
        self, project: Project, options: Options | None = None, kept: KeptEvidence | None = None
    ) -> None:
        self.project, self.options, self.kept = project, options or Options(), kept
        self.devices: dict[str, DeviceInfo] = {}
        #: Why each device that was looked for and not found is missing.
        self.missing: dict[str, Finding] = {}
        self.pools: dict[str, Pool] = {}
        #: A cluster may have a device on several kinds of adapter. These are all but the first.
        self._further: dict[str, list[tuple[DeviceInfo, Pool]]] = {}
        self._artifacts: dict[tuple[Kernel, str], Artifact] = {}

    def open(self, names: Sequence[str] = (), required: bool = True) -> None:
        """Those devices, or every one that is there. One that is named must be there."""
        with ExitStack() as on_failure:
            probes = {
                name: {
                    on_failure.enter_context(pool): pool.run(partial(catalog.probe, name))
                    for pool in self._new_pools(name)
                }
                for name in dict.fromkeys(names or DEVICES)
            }
            for name, asked in probes.items():
                self._adopt(name, {pool: probe.result() for pool, probe in asked.items()})
            on_failure.pop_all()
        if names and required and self.missing:
            raise UsageError(
                *(
                    Finding("usage", f"the device {name} is missing: {why.message}", hint=why.hint)
                    for name, why in self.missing.items()
                )
            )

    def _new_pools(self, device: str) -> list[Pool]:
        executor, name = self.project.executor, f"{device} worker"
        if not catalog.TRAITS[device].is_simulated:
            return executor.pools_by_machine(name, _WITH_ASSERTS)
        size = executor.width(self.options.jobs)
        return [executor.pool(name, size, _WITH_ASSERTS | (_ONE_THREAD if size > 1 else {}))]

    def _adopt(self, device: str, probed: Mapping[Pool, DeviceInfo | Finding]) -> None:
        """Of the machines that have the device, those with one adapter and driver share a pool."""
        why = Finding("unsupported", "the cluster has no node left")
        alike: dict[tuple[str, str], tuple[DeviceInfo, list[Pool]]] = {}
        for pool, found in probed.items():
            if isinstance(found, Finding):
                why = found
                pool.close()
            else:
                alike.setdefault((found.adapter, found.driver), (found, []))[1].append(pool)
        if not alike:
            self.missing[device] = why
            return
        kinds = (alike[kind] for kind in sorted(alike))
        first, *further = ((info, self.project.executor.joined(pools)) for info, pools in kinds)
        self.devices[device], self.pools[device] = first
        self._further[device] = further

    def on_each_adapter(self, device: str) -> list[Runner]:
        """This runner, and for each further adapter a view of it that has the device there."""
        views = [self]
        for info, pool in self._further.get(device, ()):
            view = copy.copy(self)
            view.devices, view.pools, view._further = {device: info}, {device: pool}, {}
            views.append(view)
        return views

    @property
    def mixed_devices(self) -> list[str]:
        """Those that are open on more than one kind of adapter."""
        return [device for device, further in self._further.items() if further]

    def build(self, subjects: Iterable[Subject]) -> None:
        """Build, in parallel, all that these subjects need on the open devices."""
        pairs: dict[tuple[Kernel, str], None] = {}
        adapters = [(d, one.devices[d]) for d in self.devices for one in self.on_each_adapter(d)]
        for subject in subjects:
            for device, info in adapters:
                if not any(fit.kernel_misfit(kernel, device, info) for kernel in subject.steps):
                    targets = {DEVICE_TARGETS[device]} | self._reference_target(subject)
                    pairs |= {(kernel, t): None for kernel in subject.steps for t in targets}
                    forward = (kernel for one in subject.forward for kernel in one.steps)
                    pairs |= {
                        (kernel, DEVICE_TARGETS[catalog.SIMULATOR]): None for kernel in forward
                    }
        built = build_pairs(self.project, [pair for pair in pairs if pair not in self._artifacts])
        self._artifacts |= {(artifact.kernel, artifact.target): artifact for artifact in built}
        for device, info in adapters if self.project.executor.is_local else ():
            own = (one for one in built if one.target == DEVICE_TARGETS[device] and one.ok)
            self._prepare_ahead(device, info, own)

    def _prepare_ahead(self, device: str, info: DeviceInfo, artifacts: Iterable[Artifact]) -> None:
        executor, what = self.project.executor, f"compiling for {device}"
        with executor.pool(f"{device} compiler", executor.width(self.options.jobs)) as pool:
            futures = catalog.prepare_ahead(device, map(program_of, artifacts), info, pool)
            self.project.progress(what, 0, len(futures))
            for done, _ in enumerate(as_completed(futures), 1):
                self.project.progress(what, done, len(futures))

    @property
    def artifacts(self) -> list[Artifact]:
        """All that `build` has made so far."""
        return list(self._artifacts.values())

    @staticmethod
    def _reference_target(subject: Subject) -> set[str]:
        has_leeway = subject.test.has_draws and not any(
            kernel.why_not(DEVICE_TARGETS[catalog.SIMULATOR]) for kernel in subject.steps
        )
        if subject.test.reference == catalog.SIMULATOR or has_leeway:
            return {DEVICE_TARGETS[catalog.SIMULATOR]}
        return set()

    def prepare(self, subject: Subject, device: str, case: Values) -> Prepared:
        """Bind one case of a built subject. Raises `UsageError` for a bad manifest."""
        test, kernel, info = subject.test, subject.kernel, self.devices[device]
        seed, hard = _inputs_of(case, self.options.seed, test.location)
        result = Result(kernel.id, device, case, (), test.location, seed)
        result = replace(result, adapter=info.adapter, driver=info.driver)

        def ended(*findings: Finding) -> Prepared:
            return Prepared(replace(result, findings=tuple(dict.fromkeys(findings))))

        for step, written in zip(subject.steps, test.steps, strict=True):
            if why := fit.stage_misfit(step, written) or fit.kernel_misfit(step, device, info):
                return ended(why)
        whole_case = with_let(test, kernel, case)
        for step in subject.steps:
            if why := broken_condition(step, whole_case):
                return ended(why)
        artifacts = [self._artifacts[step, DEVICE_TARGETS[device]] for step in subject.steps]
        simulated = [
            self._artifacts[s, t] for t in self._reference_target(subject) for s in subject.steps
        ]
        # What the simulator makes of an invalid module is no reference either.
        objections = [finding for one in artifacts + simulated for finding in errors(one.findings)]
        objections = list(dict.fromkeys(objections))
        if absent := [artifact for artifact in artifacts + simulated if not artifact.exists]:
            return ended(*absent[0].findings)
        for artifact in artifacts:
            if why := fit.artifact_misfit(artifact, device, info):
                return ended(*objections, why)
        bound = bind(test, kernel, artifacts, case)
        for step, launch in zip(subject.steps, bound.stages, strict=True):
            if why := clash(launch) if DEVICE_TARGETS[device] == "spirv" else None:
                return ended(replace(why, location=step.location))
        if why := fit.dispatch_misfit(bound, kernel, device, info):
            return ended(*objections, why)
        shipped = joint_hash([artifact.product.sha256 for artifact in artifacts])
        trial = Trial(
            replace(test, cases=()),
            bound,
            device,
            kernel.location,
            seed=seed,
            hard=hard,
            timeout=self.options.timeout,
            subgroup_size=self.options.subgroup_size,
            simulated=bind(test, kernel, simulated, case) if simulated else None,
            observe=self.options.observe,
        )
        if subject.forward:
            if not isinstance(forward := self._forward_trial(subject, trial, whole_case), Trial):
                return ended(*forward)
            trial = replace(trial, forward=forward)
        cautions = tuple(f for one in artifacts for f in one.findings if f.kind == "unsupported")
        return Prepared(replace(result, findings=tuple(objections), hash=shipped), trial, cautions)

    def _forward_trial(
        self, subject: Subject, backward: Trial, values: Values
    ) -> Trial | Sequence[Finding]:
        """The first of the forward kernel's builds that takes these values, or why none does."""
        assert subject.test.gradient_of
        reasons: list[Finding] = []
        for one in subject.forward:
            case = gradients.forward_case(one.test, values)
            whole_case = with_let(one.test, one.kernel, case)
            if why := next(
                filter(None, (broken_condition(k, whole_case) for k in one.steps)), None
            ):
                reasons.append(replace(why, message=f"for the forward kernel, {why.message}"))
                continue
            artifacts = [self._artifacts[k, DEVICE_TARGETS[catalog.SIMULATOR]] for k in one.steps]
            if absent := [artifact for artifact in artifacts if not artifact.exists]:
                return absent[0].findings
            if objections := [f for artifact in artifacts for f in errors(artifact.findings)]:
                return objections
            bound = bind(one.test, one.kernel, artifacts, case)
            gradients.check_pairs(subject.test.gradient_of, backward.bound, bound)
            trial = Trial(
                replace(one.test, cases=()), bound, catalog.SIMULATOR, one.kernel.location
            )
            return replace(trial, timeout=backward.timeout, subgroup_size=backward.subgroup_size)
        return reasons[:1]

    def submit(self, prepared: Prepared) -> Future[Result]:
        """The result as the judge gives it, with no regard to `xfail` or `strict`."""
        if prepared.trial is None:
            done: Future[Result] = Future()
            done.set_result(prepared.result)
            return done
        trial = prepared.trial
        return self.pools[trial.device].run(
            lambda worker: conclude(prepared.result, gather(trial, worker))
        )

    def run(self, work: Sequence[tuple[Subject, str, Values]]) -> Iterator[Result]:
        """The settled results, in the order of `work`. A bad case costs only its own.

        Where a device has several kinds of adapter, a subject's cases run on each in turn.
        """
        self.build({subject: None for subject, _, _ in work})
        prepared = []
        for (subject, device), items in itertools.groupby(work, lambda item: item[:2]):
            cases = [case for _, _, case in items]
            for view, case in itertools.product(self.on_each_adapter(device), cases):
                one = view._prepare_or_refuse(subject, device, case)
                prepared.append((subject, view.pools[device], one))
        futures = [
            pool.run(partial(self._gather, one.trial, one.result.adapter)) if one.trial else None
            for _, pool, one in prepared
        ]
        for (subject, _, one), future in zip(prepared, futures, strict=True):
            evidence = future.result() if future else None
            result = conclude(one.result, evidence) if evidence else one.result
            if result.verdict == "fail":
                result = replace(result, findings=(*result.findings, *one.cautions))
            yield settle(result, subject, evidence, self.options.strict)

    def _gather(self, trial: Trial, adapter: str, worker: Worker) -> Evidence:
        if self.kept is None:
            return gather(trial, worker)
        return self.kept.evidence(trial, adapter, partial(gather, worker=worker))

    def _prepare_or_refuse(self, subject: Subject, device: str, case: Values) -> Prepared:
        try:
            return self.prepare(subject, device, case)
        except UsageError as error:
            place = subject.test.location
            return Prepared(Result(subject.kernel.id, device, case, error.findings, place))

    def close(self) -> None:
        for pool in self.pools.values():
            pool.close()
        for _, pool in itertools.chain(*self._further.values()):
            pool.close()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _inputs_of(case: Values, seed: int, place: Location) -> tuple[int, tuple[str, ...]]:
    own, hard = case.get(SEED, seed), tuple(filter(None, str(case.get(HARD, "")).split("+")))
    if not isinstance(own, int) or own < 0:
        raise usage_error(f"{SEED} must be a whole number of at least 0, but is '{own}'", place)
    for kind in set(hard).difference(HARD_KINDS):
        raise usage_error(
            f"unknown kind of input '{kind}' in {HARD}", place, suggest(kind, HARD_KINDS)
        )
    return own, hard


def time_limit(trial: Trial) -> float:
    is_simulated = trial.simulated or trial.forward or catalog.TRAITS[trial.device].is_simulated
    runs = _RUNS_OF_A_TRACE if trial.question else 1
    return runs * trial.timeout + (_GRACE if is_simulated else 0.0)


def _attempt(trial: Trial) -> Evidence:
    """The workers' task. NumPy is imported there, and not by whoever sends it."""
    from slangkit.verify.running.execute import execute

    return execute(trial)


def gather(trial: Trial, worker: Worker) -> Evidence:
    try:
        # A worker that replaces a lost one opens its device on time of its own.
        if isinstance(why := catalog.probe(trial.device, worker), Finding):
            return Evidence((replace(why, kind="crash", location=trial.location),))
        evidence = worker.call(_attempt, trial, timeout=time_limit(trial))
    except WorkerLost as lost:
        return Evidence((replace(lost.findings[0], location=trial.location),))
    except UsageError as error:
        return Evidence(error.findings, answered=False)
    if any(launch.program.source.unit.caller for launch in trial.bound.launches):
        findings = (without_caller(finding, trial.location) for finding in evidence.findings)
        return replace(evidence, findings=tuple(findings))
    return evidence


def conclude(result: Result, evidence: Evidence) -> Result:
    # A device that refuses code repeats what its validator has said, and has no line for it.
    fresh = [f for f in evidence.findings if f.kind != "compile" or not result.findings]
    # A case that was cut short has not said in which form the device would have run it.
    is_cut_short = any(finding.kind in _CUTS_SHORT for finding in errors(evidence.findings))
    return replace(
        result,
        findings=(*result.findings, *fresh),
        hash=evidence.hash or result.hash,
        form=evidence.form or ("" if is_cut_short else SHIPPED),
        seconds=round(evidence.seconds, 4),
        maps=evidence.maps,
        printed=evidence.printed,
        compared=evidence.compared,
        observations=evidence.observations,
    )
