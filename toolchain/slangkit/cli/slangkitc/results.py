"""From a command line's input to the compiler's request, and from its outcome to plain data."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from slangkit.cli.slangkitc.arguments import CompilerOptions, FlagRefusal, Input
from slangkit.compiler.products import Compiled, Product
from slangkit.compiler.request import CompileRequest, Standalone
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Tree, files_in
from slangkit.compiler.standalone.cached import CachedCompiler
from slangkit.compiler.store import own_code
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, Location, SlangkitError
from slangkit.core.replay import Signature, signature

if TYPE_CHECKING:
    from slangkit.compiler.validators import Validators

#: Severity, place, text, and whole lines of notes.
Message = tuple[str, str, str, list[str]]
#: The output, its reflection, the files read and the diagnostics: plain data, for `Replay`.
Result = tuple[bytes, str, list[str], list[Message]]

_TIME_LIMIT = 300.0
# Slang has no level for size; its default one inlines and unrolls the least.
_LEVELS = {"-O": "-O2", "-Os": "-O1", "-O0": "-O0"}


class Results:
    def __init__(self, flags: dict[str, str]) -> None:
        validators = partial(_validators, flags.get("--skip-validator", "").split())
        self._compiler = CachedCompiler(float(flags.get("--timeout", _TIME_LIMIT)), validators)

    def of(
        self, options: CompilerOptions, source: Input
    ) -> tuple[Result, dict[str, Signature] | None]:
        """The result, and every path that it depends on; None for those if it may not recur."""
        unit, disk, before = _unit(options, source), Disk(), signature(source.name)
        disk.assume(unit.source, _read(source), before)
        own_code(disk, "cli/slangkitc")  # A recorded result is of this code too.
        try:
            compiled, verdict = self._compiler.compile(_request(options, source, unit, disk), disk)
        except SlangkitError as error:
            raise FlagRefusal(error) from None
        product = next(iter(compiled.products()), Product())
        findings = [*compiled.findings, *product.findings, *verdict]
        names = _Names(unit, source, options.include)
        read = dict.fromkeys([names.main, *files_in(compiled.inputs)])
        messages = [names.message(finding) for finding in dict.fromkeys(findings)]
        result = (
            product.code,
            _reflection(options, compiled, product),
            [names.spelt(name) for name in read if name != names.main or source.name != "-"],
            messages + _wave_size_note(options, compiled, product, names),
        )
        is_lost = any(finding.kind in ("crash", "timeout") for finding in findings)
        return result, disk.seen if compiled.inputs and not is_lost else None

    def close(self) -> None:
        self._compiler.close()


def _unit(options: CompilerOptions, source: Input) -> Unit:
    flags = options.flags
    folder, name = os.path.split(source.shown)
    level = [_LEVELS[flags["-O"]]] if "-O" in flags else []
    return Unit(
        os.path.join(os.path.realpath(folder), name),
        tuple(map(os.path.realpath, options.include)),
        tuple(options.defines.items()),
        (*level, *["-g2"] * ("-g" in flags), *options.slang_flags),
    )


def _request(options: CompilerOptions, source: Input, unit: Unit, disk: Disk) -> CompileRequest:
    flags = options.flags
    standalone = Standalone(
        mode="" if options.mode == "-c" else options.mode,
        language=source.language,
        spirv_version=options.spirv_version,
        strips_names=flags.get("-O") in ("-O", "-Os") and "-g" not in flags,
        reflects="--reflect" in flags,
        as_slangc="-target" in flags,
        entries=tuple(source.entries),
        linked=tuple(unit.name_of(os.path.realpath(name)) for name in source.linked),
    )
    targets: tuple[str, ...] = () if options.mode in ("-M", "-E") else (options.target,)
    if standalone.reflects and options.target != "spirv":
        targets = ("spirv", *targets)  # Every target's interface draws on the SPIR-V.
    main = {os.path.basename(unit.source): disk.digest(unit.source)}
    snapshot = Snapshot.take(unit, source.entry, main, disk)
    return CompileRequest(snapshot, targets, source.stage, Tree(), standalone=standalone)


def _validators(skip: list[str], disk: Disk, target: str) -> Validators:
    from slangkit.compiler.validators import Validators

    if target != "wgsl":
        return Validators(None, skip, disk)
    from slangkit.devices.catalog import naga

    return Validators(naga(disk), skip, disk)


@cache
def _standard_input() -> bytes:
    return sys.stdin.buffer.read()


def _read(source: Input) -> bytes:
    try:
        if source.name == "-":
            return _standard_input()
        with open(source.name, "rb") as file:
            return file.read()
    except OSError as error:
        raise FlagRefusal(f"cannot open input file: '{source.name}': {error.strerror}") from None


def _reflection(options: CompilerOptions, compiled: Compiled, product: Product) -> str:
    if "--reflect" not in options.flags or not product.interface_data:
        return ""
    about = {"version": 1, "target": options.target, "attributes": compiled.entries[0].attributes}
    return json.dumps(about | product.interface_data, indent=2) + "\n"


def _wave_size_note(
    options: CompilerOptions, compiled: Compiled, product: Product, names: _Names
) -> list[Message]:
    """SPIR-V cannot hold `[WaveSize]`. This is no warning, as the source has nothing to mend."""
    size = (product.interface_data or {}).get("subgroup_size")
    if not size or options.target != "spirv" or "--reflect" in options.flags:
        return []
    text = (
        f"SPIR-V cannot hold [WaveSize({size})]: create the pipeline with a required subgroup "
        f"size of {size} (--reflect writes it as subgroup_size)"
    )
    return [("note", names.place(compiled.entries[0].location()), text, [])]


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

    def place(self, location: Location | None) -> str:
        if location is None or not location.file:
            return self._source.shown
        return self.spelt(location.file) + (f":{location.line}" if location.line else "")

    def message(self, finding: Finding) -> Message:
        # Advice on manifests is for `slangkit build`.
        is_apt = finding.hint and "manifest" not in finding.hint and "`targets`" not in finding.hint
        text = " ".join((finding.message + (f" ({finding.hint})" if is_apt else "")).splitlines())
        notes = [f"{self.place(note.location)}: note: {note.message}" for note in finding.notes]
        return finding.severity, self.place(finding.location), text, notes
