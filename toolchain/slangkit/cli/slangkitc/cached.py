"""An input's result from the content-addressed cache, or else from the compiler."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from slangkit.cli.slangkitc.arguments import Input, Options, Refusal
from slangkit.cli.slangkitc.job import DiskWithSource, Job
from slangkit.compiler.products import Compiled, Product
from slangkit.compiler.sources import answer, files_in
from slangkit.compiler.store import Store, own_code
from slangkit.compiler.unit import Unit
from slangkit.core.cache import Cache
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, Location, SlangkitError
from slangkit.core.replay import Signature, signature

if TYPE_CHECKING:
    from slangkit.cli.slangkitc.child import Child

#: Severity, place, text, and whole lines of notes.
Message = tuple[str, str, str, list[str]]
#: The output, its reflection, the files read and the diagnostics: plain data, for `Replay`.
Result = tuple[bytes, str, list[str], list[Message]]

_TIME_LIMIT = 300.0
# Slang has no level for size; its default one inlines and unrolls the least.
_LEVELS = {"-O": "-O2", "-Os": "-O1", "-O0": "-O0"}


class CachedCompiler:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._child: Child | None = None

    def compile(self, source: Input) -> tuple[Result, dict[str, Signature] | None]:
        """The result, and every path that it depends on; None for those if it may not recur."""
        before = signature(source.name)
        job = self._job(source)
        disk = DiskWithSource(job.unit.source, job.text)
        disk.seen[job.unit.source] = before
        try:
            compiled, verdict = self._compiled(job, disk)
        except SlangkitError as error:
            raise Refusal(error) from None
        product = next(iter(compiled.products()), Product())
        findings = [*compiled.findings, *product.findings, *verdict]
        names = _Names(job.unit, source, self._options.include)
        read = dict.fromkeys([names.main, *files_in(compiled.inputs)])
        result = (
            product.code,
            _reflection(job, compiled, product),
            [names.spelt(name) for name in read if name != names.main or source.name != "-"],
            [names.message(finding) for finding in dict.fromkeys(findings)],
        )
        holds = all(answer(q, job.unit, {}, disk) == then for q, then in compiled.inputs.items())
        is_lost = any(finding.kind in ("crash", "timeout") for finding in findings)
        return result, disk.seen if compiled.inputs and holds and not is_lost else None

    def _job(self, source: Input) -> Job:
        options, flags = self._options, self._options.flags
        folder, name = os.path.split(source.shown)
        level = [_LEVELS[flags["-O"]]] if "-O" in flags else []
        unit = Unit(
            os.path.join(os.path.realpath(folder), name),
            tuple(map(os.path.realpath, options.include)),
            tuple(options.defines.items()),
            (*level, *["-g2"] * ("-g" in flags), *options.slang_flags),
        )
        return Job(
            unit,
            _read(source),
            mode="" if options.mode == "-c" else options.mode,
            target=options.target,
            language=source.language,
            stage=source.stage,
            entry=source.entry,
            spirv_version=options.spirv_version,
            strips_names=flags.get("-O") in ("-O", "-Os") and "-g" not in flags,
            reflects="--reflect" in flags,
        )

    def _compiled(self, job: Job, disk: Disk) -> tuple[Compiled, Sequence[Finding]]:
        """The job's outcome, and what WGSL's validator says of it."""
        store = Store(Cache(), {}, disk)
        key = job.keyed(own_code(disk, "cli/slangkitc") + _nvrtc(job))
        known = store.load(key)
        if job.target == "wgsl" and not job.mode:
            return self._validated(job, disk, store, key, known)
        if known is None:
            store.save(key, known := self._run(job))
        return known, ()

    def _validated(
        self, job: Job, disk: Disk, store: Store, key: Unit, known: Compiled | None
    ) -> tuple[Compiled, Sequence[Finding]]:
        from slangkit.compiler.validators import Validators
        from slangkit.core.workers import Worker
        from slangkit.devices.catalog import naga

        validators, worker = Validators(naga(disk), (), disk), Worker("validator")
        try:
            if known is None or validators.pending(known, ["wgsl"]):
                validators.prepare(["wgsl"])
                known = known or self._run(job)
                validators.check(job.unit, known, ["wgsl"], worker)
                store.save(key, known)
        finally:
            validators.close()
            worker.close()
        judged = [p.checks.get(validators.judge("wgsl", p) or "", ()) for p in known.products()]
        return known, judged[0] if judged else ()

    def _run(self, job: Job) -> Compiled:
        from slangkit.cli.slangkitc.child import Child

        self._child = self._child or Child()
        return self._child.compile(job, float(self._options.flags.get("--timeout", _TIME_LIMIT)))

    def close(self) -> None:
        if self._child:
            self._child.close()


def _read(source: Input) -> bytes:
    try:
        if source.name == "-":
            return sys.stdin.buffer.read()
        with open(source.name, "rb") as file:
            return file.read()
    except OSError as error:
        raise Refusal(f"cannot open input file: '{source.name}': {error.strerror}") from None


def _nvrtc(job: Job) -> str:
    """PTX depends on NVRTC's version too."""
    if job.target != "ptx":
        return ""
    from slangkit.compiler import nvrtc

    return str(nvrtc.version())


def _reflection(job: Job, compiled: Compiled, product: Product) -> str:
    if not job.reflects or not product.interface_data:
        return ""
    about = {"version": 1, "target": job.target, "attributes": compiled.entries[0].attributes}
    return json.dumps(about | product.interface_data, indent=2) + "\n"


class _Names:
    """The compiler's names for files, spelt as the command line spelt their folders."""

    def __init__(self, unit: Unit, source: Input, include: Sequence[str]) -> None:
        self._unit, self._source = unit, source
        self.main = os.path.basename(unit.source)
        self._folders = [(unit.folder, os.path.dirname(source.shown))]
        self._folders += zip(unit.include, include, strict=True)

    def spelt(self, name: str) -> str:
        if os.path.normpath(name) == self.main:
            return self._source.shown
        path = self._unit.path_of(name)
        for real, given in sorted(self._folders, key=lambda pair: -len(pair[0])):
            if path.startswith(prefix := os.path.join(real, "")):
                return os.path.join(given, path[len(prefix) :])
        return os.path.join(self._folders[0][1], name) if name.startswith("../") else path

    def _place(self, location: Location | None) -> str:
        if location is None or not location.file:
            return self._source.shown
        return self.spelt(location.file) + (f":{location.line}" if location.line else "")

    def message(self, finding: Finding) -> Message:
        # Advice on manifests is for `slangkit build`.
        is_apt = finding.hint and "manifest" not in finding.hint and "`targets`" not in finding.hint
        text = " ".join((finding.message + (f" ({finding.hint})" if is_apt else "")).splitlines())
        notes = [f"{self._place(note.location)}: note: {note.message}" for note in finding.notes]
        return finding.severity, self._place(finding.location), text, notes
