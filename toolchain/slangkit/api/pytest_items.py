"""A manifest as pytest items: one for each kernel, device and case.

Devices stay open for the whole run. A manifest's compiler lives only while its items run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from slangkit.compiler.validators import Validators
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, SlangkitError, errors, suggest, usage_error
from slangkit.core.targets import DEVICES
from slangkit.devices.catalog import naga
from slangkit.manifest import paths
from slangkit.manifest.model import Values
from slangkit.registry.clashes import macro_warnings
from slangkit.registry.project import Project
from slangkit.report.findings import printable, render
from slangkit.report.results import printed_text
from slangkit.tuning.winners import adopt
from slangkit.verify.cases.subjects import Subject, survey
from slangkit.verify.results import SHIPPED
from slangkit.verify.running.runner import Options, Runner

_RUNNER = pytest.StashKey[Runner]()


def _text(findings: Iterable[Finding]) -> str:
    return "\n".join(line for finding in findings for line in render(finding))


def _warn(node: pytest.Item | pytest.File, findings: Iterable[Finding]) -> None:
    """pytest gathers equal warnings in its summary."""
    for finding in findings:
        node.warn(UserWarning(_text([finding])))


def _runner(config: pytest.Config, project: Project) -> Runner:
    """The run's one runner, set to build with `project`."""
    if _RUNNER not in config.stash:
        chosen, names = config.option, config.option.slangkit_device
        for name in sorted(set(names).difference(DEVICES)):
            raise usage_error(f"unknown device '{name}'", hint=suggest(name, DEVICES))
        if chosen.slangkit_seed < 0 or not 0 < chosen.slangkit_timeout <= 1e6:
            raise usage_error("--slangkit-seed must be 0 or more, and --slangkit-timeout above 0")
        options = Options(
            chosen.slangkit_seed, chosen.slangkit_timeout, jobs=1, strict=chosen.slangkit_strict
        )
        runner = Runner(project, options)
        config.add_cleanup(runner.close)
        runner.open(names)
        config.stash[_RUNNER] = runner
    config.stash[_RUNNER].project = project
    return config.stash[_RUNNER]


class ManifestFile(pytest.File):
    project: Project

    @cached_property
    def _given(self) -> list[str]:
        """A manifest that lists no source tests the kernels of those around it."""
        (manifest,) = paths.load([str(self.path)], Disk())
        return [str(self.path)] + [str(self.path.parent)] * (not manifest.sources + manifest.rows)

    def _open(self) -> Project:
        disk = Disk()
        # A CUDA device compiles the code itself, so NVRTC's check would only be done twice.
        return adopt(Project(self._given, None, Validators(naga(disk), {"nvrtc"}, disk), disk=disk))

    def collect(self) -> Iterator[pytest.Item]:
        try:
            with self._open() as project:
                subjects, refusals = survey(project.scan())
                doubts = macro_warnings(project, project.kernels, {})
            devices = _runner(self.config, project).devices
        except SlangkitError as error:
            raise self.CollectError(_text(error.findings)) from None
        uses: Counter[str] = Counter()

        def named(kernel: str, *parts: str) -> str:
            # `-k` can match a colon, but not an equals sign.
            stem = printable(f"{kernel}[{'-'.join(parts)}")
            uses[stem] += 1
            return f"{stem}]" if uses[stem] == 1 else f"{stem}-{uses[stem]}]"

        for problem in project.problems:
            name = named(problem.id, "compile")
            yield ProblemItem.from_parent(self, name=name, findings=problem.findings)
        for refusal in (r for r in refusals if r.test.location.file == str(self.path)):
            name = named(refusal.test.kernel, "manifest")
            yield ProblemItem.from_parent(self, name=name, findings=refusal.findings)
        _warn(self, doubts)
        for subject in (s for s in subjects if s.test.location.file == str(self.path)):
            for device in devices:
                for case in subject.test.cases:
                    name = named(subject.kernel.id, device, *(f"{k}:{v}" for k, v in case.items()))
                    yield CaseItem.from_parent(self, name=name, work=(subject, device, case))

    def setup(self) -> None:
        self.project = self._open()

    def teardown(self) -> None:
        self.project.close()


class _Item(pytest.Item):
    line = 1

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, SlangkitError):
            return _text(excinfo.value.findings)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name


class ProblemItem(_Item):
    """A source that gave no kernel, or a test that cannot run."""

    def __init__(self, *, findings: tuple[Finding, ...], **more: Any) -> None:
        super().__init__(**more)
        self._findings = findings

    def runtest(self) -> None:
        raise SlangkitError(*self._findings)


class CaseItem(_Item):
    def __init__(self, *, work: tuple[Subject, str, Values], **more: Any) -> None:
        super().__init__(**more)
        self._work, self.line = work, work[0].test.location.line

    def runtest(self) -> None:
        assert isinstance(self.parent, ManifestFile)
        (result,) = _runner(self.config, self.parent.project).run([self._work])
        if result.printed:
            self.add_report_section("call", "stdout", printed_text(result))
        if result.form not in ("", SHIPPED):
            self.user_properties.append(("slangkit_form", f"{result.device}: {result.form}"))
        _warn(self, result.warnings)
        if result.xfail:
            pytest.xfail(printable(result.xfail))
        if result.verdict == "skip":
            raise pytest.skip.Exception(printable(result.reason), _use_item_location=True)
        if result.failed:
            raise SlangkitError(*errors(result.findings))
