"""A registry and its kernels, as the public API shows them."""

from __future__ import annotations

import copy
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from slangkit.api.records import (
    Artifact,
    Finding,
    Image,
    In,
    InOut,
    Out,
    Sampler,
    public,
    public_errors,
)
from slangkit.api.selection import Globs, selection_of, the_one
from slangkit.build import artifacts
from slangkit.build.publish import Destination, Scope, publish
from slangkit.compiler.validators import Validators
from slangkit.core.disk import Disk
from slangkit.core.findings import SlangkitError, errors, suggest, unsupported, usage_error
from slangkit.core.targets import DEVICE_TARGETS, DEVICES, TARGETS
from slangkit.devices.catalog import SIMULATOR, naga
from slangkit.manifest.model import Pattern, Settings
from slangkit.manifest.paths import default_paths
from slangkit.registry import kernel as inner
from slangkit.registry import query
from slangkit.registry.project import Project
from slangkit.registry.recipes import spelled
from slangkit.tuning import winners
from slangkit.verify.running.runner import Options, Runner

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from slangkit.runtime.shipped import Shipped

StrPath = str | os.PathLike[str]


def load(
    *paths: StrPath,
    include: Sequence[StrPath] = (),
    defines: Mapping[str, str | float] | None = None,
) -> Registry:
    """Read sources, manifests or folders of them, as a command reads its PATH..., -I and -D."""
    disk = Disk()
    given = [os.path.abspath(path) for path in paths or default_paths(disk)]
    extra = Settings(
        include=tuple(Pattern(os.getcwd(), os.fspath(folder)) for folder in _several(include)),
        defines={name: spelled(value) for name, value in (defines or {}).items()},
    )
    with public_errors():
        session = _Session(
            winners.adopt(Project(given, extra, Validators(naga(disk), set(), disk), disk=disk))
        )
        session.project.scan()
    return Registry(session, given)


def _several(given: Any) -> list[Any]:
    """One name where a list belongs would otherwise be read letter by letter."""
    return [given] if isinstance(given, (str, os.PathLike)) else list(given)


def _known(name: str, choices: Sequence[str], what: str) -> str:
    if name not in choices:
        raise usage_error(f"unknown {what} '{name}'", hint=suggest(str(name), choices))
    return name


class _Session:
    """The workers behind a registry. They end on `close`, or once nothing can reach them."""

    def __init__(self, project: Project) -> None:
        self._project, self.runner = project, Runner(project, Options(jobs=1))
        self.close = weakref.finalize(self, _close, project, self.runner)

    @property
    def project(self) -> Project:
        if not self.close.alive:
            raise usage_error("this registry is closed", hint="load it again")
        return self._project


def _close(project: Project, runner: Runner) -> None:
    runner.close()
    project.close()


class Kernel:
    """One entry point, with one choice of dtype and parameters. A `Registry` makes them."""

    def __init__(self, session: _Session, kernel: inner.Kernel) -> None:
        self._session, self._kernel = session, kernel
        self.id: str = kernel.id
        self.name: str = kernel.name
        self.domain: str = kernel.domain
        self.variant: str = kernel.variant
        self.dtype: str = kernel.dtype
        self.status: str = kernel.status
        self.source: str = kernel.source
        self.entry: str = kernel.entry
        self.stage: str = kernel.stage
        self.targets: tuple[str, ...] = kernel.targets
        self.workgroup_size: tuple[int, ...] = kernel.interface.workgroup_size
        self.attributes: Mapping[str, Any] = copy.deepcopy(kernel.attributes)
        self.parameters: Mapping[str, Any] = dict(kernel.parameters)

    def __repr__(self) -> str:
        return f"<Kernel {self.id}>"

    def build(self, target: str) -> Artifact:
        """Compile and validate it for one target. Nothing is written but the cache."""
        with public_errors():
            made = self._built(_known(target, TARGETS, "target"))
        return Artifact(
            target=target,
            code=made.product.code,
            sha256=made.product.sha256,
            validator=made.validator,
            interface=copy.deepcopy(made.product.interface_data or {}),
        )

    def _built(self, target: str) -> artifacts.Artifact:
        if why := self._kernel.why_not(target):
            raise unsupported(f"{self.id} is not built for {target}: {why}", self._kernel.location)
        (made,) = artifacts.build(self._session.project, [self._kernel], [target])
        if not made.ok:
            raise SlangkitError(*errors(made.findings))
        return made

    def _shipped(self, device: str) -> Shipped:
        from slangkit.runtime.shipped import from_project

        return from_project(self._built(DEVICE_TARGETS[device]))

    def run(
        self,
        buffers: Mapping[str, NDArray[Any] | In | Out | InOut | Image],
        *,
        threads: int | Sequence[int] | None = None,
        groups: int | Sequence[int] | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        specialize: Mapping[str, float] | None = None,
        bindings: Mapping[str, str | Sequence[str]] | None = None,
        samplers: Mapping[str, Sampler] | None = None,
        device: str = SIMULATOR,
        timeout: float = 60.0,
    ) -> dict[str, NDArray[Any]]:
        """Dispatch it once in a worker, and return a new array for each `Out` and `InOut`.

        A hidden counter comes back as `X.counter`.
        Everything is bound as in a manifest. Any finding raises `Error`.
        """
        from slangkit.api import launch  # NumPy is imported only by those who run something

        with public_errors():
            runner, _ = self._session.runner, self._session.project
            call = launch.describe(
                self._kernel, buffers, threads, groups, constants, specialize, bindings, samplers
            )
            if _known(device, DEVICES, "device") not in runner.devices:
                runner.open([device], required=False)
                if why := runner.missing.pop(device, None):
                    raise unsupported(
                        f"the device {device} is missing: {why.message}", None, why.hint
                    )
            return launch.run(runner, call, device, timeout)


class Registry:
    """The kernels that `load` found, in the order of their ids. It is for one thread at a time."""

    def __init__(self, session: _Session, paths: Sequence[str]) -> None:
        self._session, self._paths, project = session, paths, session.project
        self._kernels = {kernel: Kernel(session, kernel) for kernel in project.kernels}
        #: Why sources gave no kernel. One that does not compile leaves the others usable.
        self.problems: tuple[Finding, ...] = tuple(
            public(finding) for problem in project.problems for finding in problem.findings
        )

    def __iter__(self) -> Iterator[Kernel]:
        return iter(self._kernels.values())

    def __len__(self) -> int:
        return len(self._kernels)

    def find(self, /, **globs: Globs | Mapping[str, Globs]) -> list[Kernel]:
        """Those that match every keyword: an attribute, a parameter or `id`, and its globs.

        `exclude` takes a dict of the same form, and leaves out what matches any of it.
        """
        return [self._kernels[kernel] for kernel in selection_of(globs).of(self._kernels)]

    def kernel(self, name: str, /, **globs: Globs | Mapping[str, Globs]) -> Kernel:
        """The one kernel with that name, id or glob that also matches the keywords."""
        with public_errors():
            named = query.matching(name, self._kernels)
            if not named:  # a source that did not compile is the likely cause
                try:
                    query.require(name, list(self._kernels))
                except SlangkitError as error:
                    problems = self._session.project.problems
                    causes = (finding for problem in problems for finding in problem.findings)
                    raise SlangkitError(*error.findings, *causes) from None
            selection = selection_of(globs)
            return self._kernels[the_one(selection.of(named), named, name, selection)]

    def build(self, folder: StrPath, *, targets: Sequence[str] = ()) -> None:
        """Write artifacts and `registry.json` as `slangkit build` does. Then raise what failed."""
        with public_errors():
            project = self._session.project
            targets = [_known(target, TARGETS, "target") for target in _several(targets)]
            made = artifacts.build(project, project.kernels, targets)
            failures = [finding for problem in project.problems for finding in problem.findings]
            failures += (finding for artifact in made for finding in errors(artifact.findings))
            if not made and not failures:
                raise usage_error("there is nothing to build")
            destination = Destination(os.path.abspath(folder))
            scope = Scope(self._paths, targets=targets)
            publish(project, project.kernels, made, destination, scope, winners.of)
            if failures:
                raise SlangkitError(*failures)

    def close(self) -> None:
        """End the compiler's and the devices' worker processes."""
        self._session.close()

    def __enter__(self) -> Registry:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
