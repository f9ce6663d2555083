"""One request's calls of Slang, and the way from Slang's output to each target's product."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import astuple, replace
from functools import partial

from slangkit.compiler import backends, cuda, diagnostics, imports, mends, specializing
from slangkit.compiler.lexer import locate
from slangkit.compiler.library import Invocation, library
from slangkit.compiler.marks import marked_functions
from slangkit.compiler.mends import render_targets
from slangkit.compiler.mends.defaults import computed_defaults
from slangkit.compiler.mends.provenance import Provenance, Rewrite
from slangkit.compiler.products import Entry, Product
from slangkit.compiler.reflection import Reflected, reflect
from slangkit.compiler.request import CompileRequest, Standalone
from slangkit.compiler.sources import Sources, files_in
from slangkit.compiler.unit import CALLER, with_flags
from slangkit.core.findings import Finding, Location, SlangkitError, errors
from slangkit.core.records import to_data
from slangkit.interface.model import Interface

#: Entry points for Slang to compile, by name and stage. With none it takes all that are marked.
Chosen = Sequence[tuple[str, str]]

#: The targets that come of CUDA.
CUDA_TARGETS = ("cuda", "ptx")
_PARSE_ONLY = ("-target", "spirv", "-no-codegen", "-ignore-capabilities")
#: The optimizer's own complaint, and all that Slang says when an exception leaves it.
_ABORTED = re.compile(r"spirv-opt:|error\[E99998\]")


class Translation:
    def __init__(self, request: CompileRequest, has_spirv: bool = True) -> None:
        """Without `has_spirv`, CUDA comes from Slang's backend, and no SPIR-V is made for it."""
        self.request = request
        self.sources = Sources(request.snapshot, request.tree)
        #: Slang's warnings so far.
        self.findings: list[Finding] = []
        self._options = request.standalone or Standalone()
        #: The flags with which the code was generated.
        self._flags = self.sources.unit.flags
        #: The Slang target that each of ours is made from, where that is another.
        made_from = {"wgsl": "spirv"} | dict.fromkeys(
            CUDA_TARGETS, "spirv" if has_spirv else "cuda"
        )
        self._made = list(dict.fromkeys(made_from.get(t, t) for t in request.targets))

    def describe(self) -> list[Entry]:
        """The unit's entry points, with no code generated and no target's abilities checked.

        One that Slang refuses is left out, and its errors are among the findings.
        """
        with self.parse() as invocation:
            try:
                self.hear(invocation)
                return self.entries(invocation)
            except SlangkitError as error:
                self.findings += error.findings
        return [] if self.sources.unit.caller else self._sound_entries()

    def signature(self) -> Entry:
        """The unit's function, as an entry whose attributes are its signature."""
        from slangkit.compiler.signatures import signature

        name = self.sources.unit.function
        with self.parse() as invocation:
            self.hear(invocation)
            found = signature(invocation.layout(0), name, self.sources.texts)
        return Entry(name, "function", to_data(found), {"": list(astuple(found.location))}, None)

    def _sound_entries(self) -> list[Entry]:
        """Slang checks every marked entry point unless it is told one, so ask for each alone."""
        names = marked_functions(self.sources.texts.get(self.sources.main, ""))
        sound: list[Entry] = []
        refusals: set[str] = set()
        for name in names if len(names) > 1 else ():
            with self.call("-entry", name, *_PARSE_ONLY) as invocation:
                if invocation.ok and not errors(diagnostics.parse(invocation.diagnostics)):
                    sound += self.entries(invocation)
                elif invocation.diagnostics in refusals:
                    break  # The fault is the file's, and every other entry point has it too.
                else:
                    refusals.add(invocation.diagnostics)
        return sound

    def entries(self, invocation: Invocation) -> list[Entry]:
        return [self._entry(found) for found in reflect(invocation.layout(0))]

    def build(self) -> list[Entry]:
        """Build every target from one call, since parsing is most of a small kernel's cost.

        Unless the request names an entry point, the unit must have one. If not, this gives none.
        """
        name = CALLER if self.sources.unit.caller else self.request.snapshot.entry
        chosen = [(name, self.request.stage)] if name else []
        with self.generate(chosen) as invocation:
            self.hear(invocation)
            found = self.reflected(invocation)
            return [self.finish(invocation, chosen, found)] if len(found[0]) == 1 else []

    def call(self, *arguments: str) -> AbstractContextManager[Invocation]:
        """Call Slang on the source with these arguments, and then the unit's flags."""
        start = [*self.sources.arguments(self._options.language), *self._options.linked]
        return imports.request([*start, *arguments, *self.sources.unit.flags], self.sources)

    def parse(self) -> AbstractContextManager[Invocation]:
        return self.call(*(("-entry", CALLER) if self.sources.unit.caller else ()), *_PARSE_ONLY)

    @contextmanager
    def generate(self, chosen: Chosen) -> Iterator[Invocation]:
        """If the optimizer aborts, go without it. The mends and the validator then say why."""
        with self._generate(chosen, self.sources.unit.flags) as invocation:
            has_aborted = not invocation.ok and _ABORTED.search(invocation.diagnostics)
            if not has_aborted or "spirv" not in self._made:
                yield invocation
                return
        with self._generate(chosen, with_flags(self._flags, "-O0")) as invocation:
            yield invocation

    def _generate(
        self, chosen: Chosen, flags: tuple[str, ...]
    ) -> AbstractContextManager[Invocation]:
        self._flags = flags
        return imports.request(self._arguments(chosen, self._made, flags), self.sources)

    def generate_plain(
        self, chosen: Chosen, target: str, generates: bool
    ) -> AbstractContextManager[Invocation]:
        """As slangc would: with Slang's own backend, and with no lines added for our mends."""
        whole = [] if len(chosen) == 1 else ["-whole-program"]
        arguments = [*self._inputs(chosen), "-target", target, *whole, *self.sources.unit.flags]
        arguments += [] if generates else ["-no-codegen"]
        return imports.request(arguments, self.sources)

    def _arguments(self, chosen: Chosen, made: Sequence[str], flags: tuple[str, ...]) -> list[str]:
        arguments = self._inputs(chosen)
        arguments += backends.arguments(made, replace(self.sources.unit, flags=flags))
        if version := self._options.spirv_version:
            arguments += ["-profile", "spirv_" + version.replace(".", "_")]
        request = self.request
        if request.standalone and request.snapshot.entry and request.targets[-1] == "spirv":
            arguments += ["-fvk-use-entrypoint-name"]
        return arguments

    def _inputs(self, chosen: Chosen) -> list[str]:
        """The source and its entry points, specialized as the unit says."""
        sources, unit = self.sources, self.sources.unit
        arguments = [*sources.arguments(self._options.language), *self._options.linked]
        spelt = {entry[0]: list(entry[2:]) for entry in self._options.entries}
        if (unit.generics or unit.externs) and not sources.texts:
            with self.parse() as invocation:  # It reads every source, and so every declaration.
                _heard(invocation, sources)
        for name, stage in chosen:
            arguments += ["-entry", name, *(["-stage", stage] if stage else [])]
            given = (
                specializing.generic_arguments(unit, name, sources.texts)
                if unit.generics
                else spelt.get(name, [])
            )
            arguments += [word for argument in given for word in ("-specialize", argument)]
        if unit.generics and not chosen:
            specializing.generic_arguments(unit, "", sources.texts)
        if unit.externs:
            exports = specializing.exports(unit, sources.texts, os.path.splitext(sources.main)[0])
            sources.generated[specializing.EXPORTS_FILE] = exports
            arguments.append(specializing.EXPORTS_FILE)
        return arguments + specializing.conformance_arguments(unit)

    def hear(self, invocation: Invocation, expected: str = "") -> None:
        """Keep Slang's warnings, but for one that says what is `expected`. Raise its errors."""
        self.findings += _heard(invocation, self.sources, expected)

    def reflected(self, invocation: Invocation) -> list[list[Reflected]]:
        """For each of Slang's targets, its entry points."""
        return [reflect(invocation.layout(i), made == "cuda") for i, made in enumerate(self._made)]

    def finish(self, invocation: Invocation, chosen: Chosen, found: list[list[Reflected]]) -> Entry:
        """The first entry point, with a product for each target."""
        entry, targets = self._entry(found[0][0]), list(self.request.targets)
        raw = {t: (invocation.code(i), found[i][0].interface) for i, t in enumerate(self._made)}
        if "spirv" in raw and raw["spirv"][0]:
            code, interface = raw["spirv"]
            try:
                raw["spirv"] = (
                    mends.mend(code, self._provenance(invocation, chosen, "spirv")),
                    interface,
                )
            except Exception as error:
                del raw["spirv"]
                lost = [t for t in ("spirv", *targets) if t in ("spirv", "wgsl")]
                entry.products = {t: Product(findings=_unmended(error, entry)) for t in lost}
                targets = [target for target in targets if target not in lost]
        if "glsl" in raw:
            code, interface = raw["glsl"]
            provenance = self._provenance(invocation, chosen, "glsl")
            raw["glsl"] = render_targets.mend_glsl(code, provenance), interface
        ways = cuda.Ways(
            lambda: reflect(invocation.cuda_layout(), is_cuda=True)[0].interface,
            lambda: raw.get("cuda") or self._slang_cuda(chosen),
            "it has several entry points" if len(found[0]) > 1 else "",
        )
        spirv = self.request.spirv
        entry.products |= backends.finish(raw, targets, entry, self.sources, spirv, ways)
        return entry

    def _slang_cuda(self, chosen: Chosen) -> tuple[bytes, Interface]:
        arguments = self._arguments(chosen, ["cuda"], self.sources.unit.flags)
        with imports.request(arguments, self.sources) as invocation:
            _heard(invocation, self.sources)
            return invocation.code(0), reflect(invocation.layout(0), is_cuda=True)[0].interface

    def _provenance(self, invocation: Invocation, chosen: Chosen, target: str) -> Provenance:
        sources, layout = self.sources, invocation.layout(self._made.index(target))
        return Provenance(
            sources.texts,
            set(files_in(sources.inputs)) <= sources.texts.keys(),
            self._flags,
            sources.unit.defines,
            computed_defaults(layout),
            render_targets.misplaced(layout),
            partial(self._recompile, chosen),
        )

    def _recompile(self, chosen: Chosen, flags: tuple[str, ...], rewrite: Rewrite | None) -> bytes:
        sources = self.sources.with_overlay(rewrite) if rewrite else self.sources
        with library().request(self._arguments(chosen, ["spirv"], flags), sources) as invocation:
            _heard(invocation, sources)
            return invocation.code(0)

    def _entry(self, found: Reflected) -> Entry:
        name, interface = found.interface.entry, found.interface
        location, marks = locate(self.sources.texts, name, list(found.attributes))
        places = {key: list(astuple(place)) for key, place in {"": location, **marks}.items()}
        return Entry(name, interface.stage, found.attributes, places, to_data(interface))


def _heard(invocation: Invocation, sources: Sources, expected: str = "") -> list[Finding]:
    """Slang's warnings. If it failed, they are raised together with its errors."""
    found = diagnostics.parse(invocation.diagnostics, sources.ambiguous)
    if expected:
        found = [f for f in found if f.severity == "error" or expected not in f.message]
    if not invocation.ok and not errors(found):
        reason = invocation.diagnostics.strip() or "Slang failed and gave no reason"
        found.append(Finding("compile", reason, Location(sources.main)))
    if errors(found):
        raise SlangkitError(*found)
    return found


def _unmended(error: Exception, entry: Entry) -> tuple[Finding, ...]:
    if isinstance(error, SlangkitError):
        return tuple(replace(f, location=f.location or entry.location()) for f in error.findings)
    return (diagnostics.own_fault(error, "mending the SPIR-V", entry.location()),)
