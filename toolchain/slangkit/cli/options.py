"""The options that commands share, and the project that they describe."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import click

from slangkit.core.disk import Disk, write_if_changed
from slangkit.core.findings import Finding, usage_error
from slangkit.core.replay import Replay, Signature
from slangkit.core.targets import DEVICES, OPTIONAL_VALIDATORS, TARGETS
from slangkit.manifest.model import IDENTITY, Pattern, Settings
from slangkit.manifest.paths import default_paths
from slangkit.registry.query import NAME_OR_ID, Selection
from slangkit.report import filters
from slangkit.report.causes import report_by_cause
from slangkit.report.console import Console

if TYPE_CHECKING:
    from slangkit.compiler.tint import Tint
    from slangkit.core.workers import Executor
    from slangkit.registry.kernel import Kernel
    from slangkit.registry.project import Project

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
#: The compiler's store depends on the other packages itself.
_OWN_PACKAGES = ("cli", "report", "build", "registry", "manifest", "modules", "tuning")

targets_option = click.option(
    "-t", "--target", "targets", multiple=True, type=click.Choice(TARGETS, case_sensitive=False),
    help="A target. Default: the manifest's, else spirv, wgsl and cuda.",
)  # fmt: skip
devices_option = click.option(
    "-d", "--device", "devices", multiple=True, type=click.Choice(DEVICES, case_sensitive=False),
    help="A device. Default: every one that is available.",
)  # fmt: skip

html_option = click.option(
    "--html", type=click.Path(), metavar="FILE", help="Write a report as one self-contained page."
)


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


@dataclass
class Request:
    """The sources that a command is to read, and the kernels among them that it is about."""

    console: Console
    paths: Sequence[str]
    selection: Selection
    extra: Settings
    jobs: int | None
    skipped: Sequence[str]
    disk: Disk = field(default_factory=Disk)
    #: None for workers on this machine.
    executor: Executor | None = None
    #: One that runs already, and outlives the project.
    tint: Tint | None = None
    #: The remote cache or the cluster had trouble, which the next run may not have.
    _was_troubled: bool = False

    def open(
        self, skip: Iterable[str] = (), left_out: Mapping[str, Sequence[str]] | None = None
    ) -> Project:
        """The project, not yet scanned. `skip` names validators that this command can spare."""
        from slangkit.compiler.validators import Validators
        from slangkit.devices.catalog import naga
        from slangkit.registry.project import Project
        from slangkit.tuning.winners import adopt

        validators = Validators(
            naga(self.disk), {*self.skipped, *skip}, self.disk, self.tint, self.warn
        )
        project = Project(
            self.paths,
            self.extra,
            validators,
            self.jobs,
            self.console.progress,
            self.disk,
            executor=self.executor,
            warn=self.warn,
            left_out=left_out,
        )
        return adopt(project)

    def warn(self, finding: Finding) -> None:
        self._was_troubled = True
        self.console.report([finding])

    def select(self, project: Project) -> list[Kernel]:
        """The selected kernels. Sources that failed, and filters without effect, are reported."""
        from slangkit.registry.clashes import macro_warnings

        kernels, problems = (
            self.selection.of(project.kernels),
            project.problems_among(self.selection),
        )
        report_by_cause(self.console, (f for problem in problems for f in problem.findings))
        self.console.report(macro_warnings(project, kernels, self.extra.defines))
        records = [k.identity() for k in project.tested_kernels] if self.selection else []
        is_spared = project.left_out or self.selection.unchanged
        if kernels or problems or is_spared or self.selection.of(project.callers):
            self.report_filters(records, [p.known for p in project.problems])
        else:
            self.report_nothing(records)
        return kernels

    def report_filters(
        self, records: Sequence[Mapping[str, Any]], broken: Sequence[Mapping[str, str]]
    ) -> None:
        """Name each glob that selects nothing."""
        unmatched = filters.unmatched(self.selection, records, broken)
        self.console.report([*unmatched, *filters.outweighed(self.selection, records)])

    def report_nothing(self, records: Sequence[Mapping[str, Any]], is_query: bool = False) -> None:
        """Say that none of the kernels with these `records` is selected. A query may find none."""
        message = f"there is no kernel in {', '.join(self.paths)}"
        hint = 'an entry point has an attribute such as [shader("compute")]; try `slangkit init`'
        finding = Finding("usage", message, hint=hint)
        if records and self.selection:
            finding = filters.nothing_selected(self.selection, records)
        self.console.report(
            [replace(finding, severity="warning") if is_query and records else finding]
        )

    def remember(
        self,
        written: Mapping[str, Signature] | None = None,
        stdout: str | None = None,
        code: int = 0,
    ) -> None:
        """Let the same command be answered from this run while no file moves."""
        said = "".join(self.console.stdout) if stdout is None else stdout
        self.record(Replay(sys.argv[1:]), said, "".join(self.console.stderr), code, written=written)

    def record(
        self,
        replay: Replay,
        *answer: Any,
        written: Mapping[str, Signature] | None = None,
        disk: Disk | None = None,
    ) -> None:
        """The answer holds while slangkit, `written` and all that the run read stay as they are.

        Another `disk` stands for what the run read.
        """
        from slangkit.compiler.store import own_files

        if self._was_troubled:
            return
        disk = disk or self.disk
        for path in own_files(*_OWN_PACKAGES):
            disk.watch(path)
        replay.record(self.disk.started_ns, disk.seen, written or {}, *answer)


def _pairs(items: Sequence[str], flag: str) -> list[tuple[str, str]]:
    pairs = [item.partition("=")[::2] for item in items]
    for name, _ in pairs:
        if not name.isidentifier():
            raise usage_error(
                f"'{name}' after {flag} is not a name", hint=f"write {flag} NAME=VALUE"
            )
    return pairs


def _excluded(items: Sequence[str]) -> dict[str, list[str]]:
    excluded = {NAME_OR_ID: [item for item in items if "=" not in item]}
    for key, glob in _pairs([item for item in items if "=" in item], "--exclude"):
        excluded.setdefault(key, []).append(glob or "*")
    return excluded


def reads_sources(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command PATH..., -I, -D, -j and the selecting flags, as one first `Request`."""

    @together(
        click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path()),
        *(
            click.option(
                f"--{key}", multiple=True, metavar="GLOB", help=f"Select kernels by {key}."
            )
            for key in (*IDENTITY, "id")
        ),
        click.option(
            "--attribute",
            multiple=True,
            metavar="KEY=GLOB",
            help="Select by any other attribute or parameter.",
        ),
        click.option(
            "--exclude",
            multiple=True,
            metavar="[KEY=]GLOB",
            help="Leave out kernels by name or id, or by any attribute or parameter.",
        ),
        click.option(
            "-I",
            "include",
            multiple=True,
            type=click.Path(),
            metavar="DIR",
            help="Look for imports here too.",
        ),
        click.option(
            "-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro."
        ),
        click.option(
            "-j",
            "--jobs",
            type=click.IntRange(1),
            metavar="N",
            help="Workers. Default: one a core.",
        ),
        click.option(
            "--skip-validator",
            multiple=True,
            type=click.Choice(OPTIONAL_VALIDATORS),
            help="Do without this validator.",
        ),
        click.pass_obj,
    )
    @functools.wraps(command)
    def wrapper(console: Console, /, **given: Any) -> Any:
        globs = {key: list(given.pop(key)) for key in (*IDENTITY, "id")}
        for key, glob in _pairs(given.pop("attribute"), "--attribute"):
            globs.setdefault(key, []).append(glob or "*")
        selection = Selection(globs, _excluded(given.pop("exclude")))
        include = tuple(Pattern(os.getcwd(), folder) for folder in given.pop("include"))
        extra = Settings(include=include, defines=dict(_pairs(given.pop("defines"), "-D")))
        disk = Disk()
        paths = given.pop("paths") or default_paths(disk)
        jobs, skipped = given.pop("jobs"), given.pop("skip_validator")
        return command(Request(console, paths, selection, extra, jobs, skipped, disk), **given)

    return wrapper


def write_report(path: str, text: str) -> None:
    """`-` is standard output."""
    if path == "-":
        sys.stdout.write(text + "\n")
    else:
        write_if_changed(path, (text + "\n").encode(errors="backslashreplace"))
