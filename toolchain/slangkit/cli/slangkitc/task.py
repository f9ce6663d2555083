"""What the compiler's process does for one job. Every outcome is a `Compiled` of one product."""

from __future__ import annotations

import ctypes
import os
import re
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, replace
from itertools import chain

from slangkit.cli.slangkitc.arguments import STAGE_NAMES, STAGES
from slangkit.cli.slangkitc.job import DiskWithSource, Job
from slangkit.compiler import backends, diagnostics, spirv_tools
from slangkit.compiler.lexer import lex, locate, location_at
from slangkit.compiler.library import Request, library
from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.reflection import reflect
from slangkit.compiler.sources import Sources
from slangkit.core.disk import digest
from slangkit.core.findings import Finding, SlangkitError, UsageError, compile_error, errors
from slangkit.spirv.module import HEADER_WORDS, spans, to_words

_MADE_FROM = {"wgsl": "spirv", "ptx": "cuda"}
#: The targets whose one file can hold several entry points.
_MANY_ENTRIES = ("spirv", "cuda", "metal", "hlsl")
_PARSE_ONLY = ("-target", "spirv", "-no-codegen", "-ignore-capabilities")
# Slang's codes for: no such entry point, one of another stage, and one of no stage.
_WRONG_ENTRY = re.compile(r"\[E3800[067]\]")
# And for: a missing import, and the preprocessor's errors.
_UNREADABLE = re.compile(r"error\[E(00001|00017|15\d{3})\]")
_OP_NAME, _OP_MEMBER_NAME = 5, 6


def compile_job(job: Job) -> Compiled:
    task = _Task(job)
    compiled = Compiled(task.sources.inputs, compiler=library().version)
    try:
        work = {"-M": task.scan, "-E": task.preprocess}.get(job.mode, task.build)
        compiled.entries = [work()]
    except UsageError:  # a file that cannot be read now, which no cache may remember
        raise
    except SlangkitError as error:
        task.findings += error.findings
    compiled.findings = tuple(task.findings)
    return compiled


class _Task:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.sources = Sources(job.unit, {}, DiskWithSource(job.unit.source, job.text))
        self.findings: list[Finding] = []
        self._pragma = self._stage_pragma()
        *before, main = self.sources.arguments()
        self._arguments = [*before, *(["-lang", job.language] if job.language else []), main]

    def _stage_pragma(self) -> tuple[str, int]:
        """The word in `#pragma shader_stage(...)`, which Slang does not know, and its place."""
        self.sources.read(self.sources.main)
        text = self.sources.texts[self.sources.main]
        tokens = lex(text) if "shader_stage" in text else []
        words = [token.text for token in tokens]
        for index in range(len(tokens) - 4):
            if words[index : index + 4] == ["#", "pragma", "shader_stage", "("]:
                return words[index + 4], tokens[index].start
        return "", 0

    def _stage(self) -> str:
        """From the flag, else the pragma, else an extension, as in `sky.frag.slang`."""
        main, (word, position) = self.sources.main, self._pragma
        if word and word not in STAGE_NAMES:
            place = location_at(main, self.sources.texts[main], position)
            raise compile_error(f"invalid stage name: '{word}'", place)
        named = [STAGES[part] for part in main.split(".")[1:][-2:] if part in STAGES]
        return self._job.stage or STAGE_NAMES.get(word) or (named[-1] if named else "")

    def _hear(self, request: Request) -> None:
        """Keep the warnings, and raise the errors."""
        found = [
            finding
            for finding in diagnostics.parse(request.diagnostics)
            if not (finding.severity == "warning" and "'#pragma shader_stage'" in finding.message)
        ]
        if "'glsl' module not available" in request.diagnostics:
            raise compile_error("this is GLSL", hint="slangkitc compiles Slang and HLSL; use glslc")
        if errors(found):
            raise SlangkitError(*found)
        if not request.ok:
            raise compile_error(request.diagnostics.strip() or "Slang failed and gave no reason")
        self.findings += found

    def scan(self) -> Entry:
        """Imports are found only by parsing. As with glslc, faults in the code are no matter."""
        with self._parse() as request:
            if _UNREADABLE.search(request.diagnostics):
                self._hear(request)
        return _text_entry("")

    def preprocess(self) -> Entry:
        """Slang prints the tokens on standard output, all on one line."""
        arguments = [*self._arguments, "-E", *self._job.unit.flags]
        with tempfile.TemporaryFile() as printed:
            saved = os.dup(1)
            os.dup2(printed.fileno(), 1)
            try:
                with library().request(arguments, self.sources) as request:
                    self._hear(request)
            finally:
                ctypes.CDLL(None if os.name == "posix" else "ucrtbase").fflush(None)
                os.dup2(saved, 1)
                os.close(saved)
            printed.seek(0)
            return _text_entry("".join(_lines(printed.read().decode(errors="replace"))))

    def build(self) -> Entry:
        """Try the likely entry point first, which spares most files a second parse."""
        stage, name = self._stage(), self._job.entry
        with self._request([(name or "main", stage)] if name or stage else []) as request:
            if not (name or stage) or not _WRONG_ENTRY.search(request.diagnostics):
                return self._finish(request)
        with self._parse() as request:
            if not request.ok:
                self._hear(request)
            found = [
                (one.interface.entry, one.interface.stage) for one in reflect(request.layout(0))
            ]
        if fitting := [(n, s) for n, s in found if name in ("", n) and stage in ("", s)]:
            with self._request(fitting) as request:
                return self._finish(request)
        raise _no_entry_point(stage, name, found)

    def _parse(self) -> AbstractContextManager[Request]:
        arguments = [*self._arguments, *_PARSE_ONLY, *self._job.unit.flags]
        return library().request(arguments, self.sources)

    @property
    def _made(self) -> list[str]:
        """Slang's targets. Every target's interface draws on the SPIR-V, as in a build."""
        target = _MADE_FROM.get(self._job.target, self._job.target)
        return ["spirv", target] if self._job.reflects and target != "spirv" else [target]

    def _request(self, entries: Sequence[tuple[str, str]]) -> AbstractContextManager[Request]:
        job, arguments = self._job, [*self._arguments]
        for name, stage in entries:
            arguments += ["-entry", name, *(["-stage", stage] if stage else [])]
        arguments += backends.arguments(self._made, job.unit, None)
        if job.spirv_version:
            arguments += ["-profile", "spirv_" + job.spirv_version.replace(".", "_")]
        if job.entry and job.target == "spirv":
            arguments += ["-fvk-use-entrypoint-name"]
        return library().request(arguments, self.sources)

    def _finish(self, request: Request) -> Entry:
        target = self._job.target
        if not request.ok and "no exported symbols" in request.diagnostics:
            raise _no_entry_point()
        self._hear(request)
        found = [reflect(request.layout(i), made == "cuda") for i, made in enumerate(self._made)]
        self._check_count([one.interface.entry for one in found[0]])
        attributes, first = found[0][0]
        place = locate(self.sources.texts, first.entry)[0]
        entry = Entry(first.entry, first.stage, attributes, {"": list(astuple(place))}, None)
        raw = {made: (request.code(i), found[i][0].interface) for i, made in enumerate(self._made)}
        product = backends.finish(raw, [target], entry, self.sources, None)[target]
        if failures := errors(chain(product.findings, *product.checks.values())):
            raise SlangkitError(*(replace(f, location=f.location or place) for f in failures))
        entry.products[target] = self._spirv(product) if target == "spirv" else product
        return entry

    def _check_count(self, names: Sequence[str]) -> None:
        job = self._job
        if not names:
            raise _no_entry_point()
        if len(names) > 1 and (job.reflects or job.target not in _MANY_ENTRIES):
            what = "--reflect" if job.reflects else f"--target={job.target}"
            hint = f"choose from {', '.join(names)} with -fentry-point="
            raise compile_error(f"{what} takes one entry point", hint=hint)

    def _spirv(self, product: Product) -> Product:
        job, code = self._job, product.code
        version = f"{code[6]}.{code[5]}"
        if job.spirv_version and version > job.spirv_version:
            message = f"this code needs SPIR-V {version}, and the target is {job.spirv_version}"
            raise compile_error(message, hint="raise --target-env= or --target-spv=")
        code = _without_names(code) if job.strips_names else code
        code = spirv_tools.disassemble(code).encode() if job.mode == "-S" else code
        return replace(product, sha256=digest(code), body=code, lines=b"")


def _no_entry_point(
    stage: str = "", name: str = "", found: Sequence[tuple[str, str]] = ()
) -> SlangkitError:
    message = " ".join(filter(None, ["no", stage, "entry point", name and f"'{name}'"]))
    hint = 'mark one with [shader("STAGE")], or pass -fshader-stage= and -fentry-point='
    marked = ", ".join(f"{entry} for {its_stage}" for entry, its_stage in found)
    return compile_error(message, hint=f"it has {marked}" if found else hint)


def _text_entry(text: str) -> Entry:
    return Entry("", "", {}, {}, None, {"text": Product(body=text.encode())})


def _lines(text: str) -> Iterator[str]:
    """A line for each statement and brace."""
    start = depth = 0
    for token in lex(text):
        depth += (token.text == "(") - (token.text == ")")
        if token.text in (";", "{", "}") and depth <= 0:
            yield text[start : token.end].strip() + "\n"
            start = token.end
    if rest := text[start:].strip():
        yield rest + "\n"


def _without_names(code: bytes) -> bytes:
    words = to_words(code)
    kept = list(words[:HEADER_WORDS])
    for opcode, start, end in spans(words):
        kept += () if opcode in (_OP_NAME, _OP_MEMBER_NAME) else words[start:end]
    return struct.pack(f"<{len(kept)}I", *kept)
