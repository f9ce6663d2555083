"""What `slangkitc`'s modes make of a source. Every outcome is an entry with one product."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from slangkit.compiler import spirv_tools
from slangkit.compiler.lexer import lex, location_at
from slangkit.compiler.library import Invocation
from slangkit.compiler.marks import STAGE_MARK
from slangkit.compiler.products import Entry, Product
from slangkit.compiler.request import Standalone
from slangkit.compiler.translate import Chosen, Translation
from slangkit.core.disk import digest
from slangkit.core.findings import SlangkitError, compile_error, errors
from slangkit.core.stages import STAGE_NAMES, stage_in_name
from slangkit.core.targets import TARGETS, has_stage
from slangkit.spirv.module import HEADER_WORDS, spans, to_words

#: The targets whose one file can hold several entry points.
_MANY_ENTRIES = ("spirv", "cuda", "metal", "hlsl")
# Slang's codes for: no such entry point, one of another stage, and one of no stage.
_WRONG_ENTRY = re.compile(r"\[E3800[067]\]")
# And for: a missing import, and the preprocessor's errors.
_UNREADABLE = re.compile(r"error\[E(00001|00017|15\d{3})\]")
_GLSL_VERSION = re.compile(r"^\s*#\s*version\s+\d{3}\b", re.MULTILINE)
_OP_NAME, _OP_MEMBER_NAME = 5, 6


def make(translation: Translation, options: Standalone) -> Entry:
    if options.mode == "-M":
        return _scan(translation)
    if options.mode == "-E":
        return _preprocess(translation)
    chosen = [(name, stage) for name, stage, *_ in options.entries]
    target = translation.request.targets[-1]
    if options.mode not in ("", "-S") or target not in TARGETS:
        from slangkit.compiler.standalone import plain

        stage = translation.request.stage
        return plain.make(translation, options.mode, chosen or [("main", stage)] * bool(stage))
    stages = [*(stage for _, stage in chosen if stage), *_stages_named(translation)]
    if not all(has_stage(target, stage) for stage in stages):
        _refuse_lacking_stages(translation, chosen)
    if not chosen:
        return _build(translation, options)
    with translation.generate(chosen) as invocation:
        return _finish(translation, options, invocation, chosen)


def _stages_named(translation: Translation) -> list[str]:
    """The stages that the request or the source's text names, which is cheaper than parsing."""
    sources = translation.sources
    sources.read(sources.main)
    stages = [_stage(translation), *STAGE_MARK.findall(sources.texts[sources.main])]
    return [stage for stage in stages if stage]


def _refuse_lacking_stages(translation: Translation, chosen: Chosen) -> None:
    """Slang's CUDA backend dies of a stage that it lacks, so Slang is first only asked for them."""
    request, target = translation.request, translation.request.targets[-1]
    with translation.parse() as invocation:
        marked = translation.entries(invocation) if invocation.ok else []
    stages = {entry.name: entry.stage for entry in marked}
    name, stage = request.snapshot.entry, _stage(translation)
    for one, given in chosen or ([(name, stage)] if name or stage else stages.items()):
        its_stage = given or stages.get(one, "compute")
        if not has_stage(target, its_stage):
            raise compile_error(f"{target} has no {its_stage} stage")


def _scan(translation: Translation) -> Entry:
    """Imports are found only by parsing. As with glslc, faults in the code are no matter."""
    with translation.parse() as invocation:
        if _UNREADABLE.search(invocation.diagnostics):
            _hear(translation, invocation)
    return _text_entry("")


def _preprocess(translation: Translation) -> Entry:
    """Slang prints the tokens all on one line."""
    with translation.call("-E") as invocation:
        _hear(translation, invocation)
        return _text_entry("".join(_lines(invocation.printed)))


def _build(translation: Translation, options: Standalone) -> Entry:
    """Try the likely entry point first, which spares most files a second parse."""
    stage, name = _stage(translation), translation.request.snapshot.entry
    likely = [(name or "main", stage)] if name or stage else []
    with translation.generate(likely) as invocation:
        if not likely or not _WRONG_ENTRY.search(invocation.diagnostics):
            return _finish(translation, options, invocation, likely)
    with translation.parse() as invocation:
        if not invocation.ok:
            _hear(translation, invocation)
        found = [(entry.name, entry.stage) for entry in translation.entries(invocation)]
    if fitting := [(n, s) for n, s in found if name in ("", n) and stage in ("", s)]:
        with translation.generate(fitting) as invocation:
            return _finish(translation, options, invocation, fitting)
    raise _no_entry_point(stage, name, found)


def _stage(translation: Translation) -> str:
    """From the flag, else `#pragma shader_stage(...)`, else a name like `sky.frag.slang`."""
    sources, from_pragma = translation.sources, ""
    sources.read(sources.main)
    text = sources.texts[sources.main]
    tokens = lex(text) if "shader_stage" in text else []
    words = [token.text for token in tokens]
    for index in range(len(tokens) - 4):
        if words[index : index + 4] == ["#", "pragma", "shader_stage", "("]:
            if (word := words[index + 4]) not in STAGE_NAMES:
                place = location_at(sources.main, text, tokens[index].start)
                raise compile_error(f"invalid stage name: '{word}'", place)
            from_pragma = STAGE_NAMES[word]
            break
    options = translation.request.standalone
    from_name = "" if options and options.as_slangc else stage_in_name(sources.main)
    return translation.request.stage or from_pragma or from_name


def _hear(translation: Translation, invocation: Invocation) -> None:
    sources = translation.sources
    options = translation.request.standalone
    is_allowed = options and (options.as_slangc or options.language == "glsl")
    if sources.needs and not is_allowed and _GLSL_VERSION.search(sources.texts[sources.main]):
        raise compile_error("this is GLSL", hint="slangkitc compiles Slang and HLSL; use glslc")
    # Slang does not know the pragma that names a stage, and would warn of it.
    translation.hear(invocation, expected="'#pragma shader_stage'")


def _finish(
    translation: Translation, options: Standalone, invocation: Invocation, chosen: Chosen
) -> Entry:
    target = translation.request.targets[-1]
    if not invocation.ok and "no exported symbols" in invocation.diagnostics:
        raise _no_entry_point()
    _hear(translation, invocation)
    found = translation.reflected(invocation)
    if options.as_slangc and target == "wgsl" and len(found[0]) > 1 and not options.reflects:
        from slangkit.compiler.standalone import plain

        return plain.several_in_wgsl(translation, chosen)
    _check_count([one.interface.entry for one in found[0]], target, options)
    entry = translation.finish(invocation, chosen, found)
    product = entry.products[target]
    is_checked = "-skip-spirv-validation" not in translation.sources.unit.flags
    verdicts = product.checks.values() if is_checked else ()
    if failures := errors(chain(product.findings, *verdicts)):
        place = entry.location()
        raise SlangkitError(*(replace(f, location=f.location or place) for f in failures))
    entry.products = {target: _spirv(product, options) if target == "spirv" else product}
    return entry


def _check_count(names: Sequence[str], target: str, options: Standalone) -> None:
    if not names:
        raise _no_entry_point()
    if len(names) > 1 and (options.reflects or target not in _MANY_ENTRIES):
        what = "--reflect" if options.reflects else f"--target={target}"
        hint = f"choose from {', '.join(names)} with -fentry-point="
        raise compile_error(f"{what} takes one entry point", hint=hint)


def _spirv(product: Product, options: Standalone) -> Product:
    code = product.code
    version = f"{code[6]}.{code[5]}"
    if options.spirv_version and version > options.spirv_version:
        message = f"this code needs SPIR-V {version}, and the target is {options.spirv_version}"
        raise compile_error(message, hint="raise --target-env= or --target-spv=")
    code = _without_names(code) if options.strips_names else code
    code = spirv_tools.disassemble(code).encode() if options.mode == "-S" else code
    return replace(product, sha256=digest(code), body=code)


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
