"""Faults of slangpy's own. A kernel that would meet one is skipped, since it may well be right.

slangpy runs Slang's output as it is, so the repairs that the shipped files get do not reach it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from slangkit.compiler.lexer import lex, location_at
from slangkit.compiler.mends import precise
from slangkit.compiler.overlay import combined_samplers
from slangkit.core.findings import Location, SlangkitError, unsupported
from slangkit.devices.images import not_on_cuda, of_residency
from slangkit.devices.protocol import Program
from slangkit.interface.model import Interface
from slangkit.spirv.module import Module
from slangkit.spirv.types import read_types

#: What went wrong, and where, by the compiler's name for the file.
_Fault = tuple[str, Location | None]

_IGNORES_OFFSETS = "slangpy ignores [[vk::offset]] when it fills a block"
_IGNORES_PRECISE = "slangpy ignores `precise`"
_CHOSEN_BUFFER = (
    "slangpy keeps a buffer that is chosen at run time in a variable, "
    "which NVIDIA's driver misreads"
)
#: Tokens in a source that slangpy does not honour.
_MISREAD = {
    ("vk", "::", "offset"): _IGNORES_OFFSETS,
    ("vk_offset",): _IGNORES_OFFSETS,
    ("precise",): _IGNORES_PRECISE,
}
_NARROW_INTEGER = r"u?int(?:8|16)_t|u?char|u?short"
_NARROW_VARIABLE = re.compile(rf"\b(?:{_NARROW_INTEGER}) +(\w+)")
_HALF_VARIABLE = re.compile(r"\b__half\d? +(\w+)")
_STORED_VARIABLE = re.compile(r"\.Store\([^;]*, *(\w+)(?:\.\w)?\);")
#: Slang's CUDA, once repaired, marks each store of arithmetic with its type or its first operand.
_STORED_OPERAND = re.compile(r"(?:slangkit_as\(|\.Store\([^;]*, *slangkit_wrap<)(\w+)")
#: In our own CUDA, a store into a byte-address buffer: its type, and the value.
_BYTES_STORE = re.compile(r"^ *\(\((\w+)\*\).*?\] = (.*);$", re.MULTILINE)
#: The name that our writer gives to a long expression, and that expression.
_TEMPORARY = re.compile(r"^ *\w+ (v\d*) = (.*);$", re.MULTILINE)
_ARITHMETIC = re.compile(r"[\w<>]+\((?:[-~]|.* [-+*/%&|^<>]+ )")


def refusal(message: str, location: Location | None = None) -> SlangkitError:
    return unsupported(message, location, "test it on a device that runs the shipped file")


def refuse_known(program: Program, api: str, device: Any) -> None:
    faults = _on_cuda(program) if api == "cuda" else _on_graphics_apis(program, api, device)
    for message, place in itertools.chain(_of_resources(program, api), faults):
        path_of = program.source.unit.path_of
        raise refusal(message, place and Location(path_of(place.file), place.line))


def _of_resources(program: Program, api: str) -> Iterator[_Fault]:
    yield from ((reason, None) for reason in of_residency(program.interface))
    for binding in program.interface.bindings:
        if not binding.used:
            continue
        if api == "cuda" and binding.kind in ("texture", "sampler"):
            raise not_on_cuda(binding.name)
        if binding.implicit == "heap":
            yield "slangpy numbers descriptor handles by itself", None
        elif binding.implicit == "counter":
            yield f"slangpy has no way to bind the counter '{binding.name}'", None
        elif binding.descriptor == "combined-image-sampler":
            yield f"slangpy has no way to bind the combined sampler '{binding.name}'", None
        elif binding.descriptor == "uniform-buffer":
            yield f"slangpy fills only the first of the constant buffers '{binding.name}'", None
        elif binding.kind == "other":
            yield f"'{binding.name}' is not a buffer, an image or a sampler", None


def _on_graphics_apis(program: Program, api: str, device: Any) -> Iterator[_Fault]:
    unit = program.source.unit
    if api == "vulkan" and precise.is_in_settings(unit.flags, unit.defines):
        yield _IGNORES_PRECISE, None
    for name, contents in program.source.contents.items():
        if name.endswith(".slang-module"):
            continue
        text = unit.text_of(name, contents)
        for words, fault in _MISREAD.items():
            if place := _find(words, name, text):
                yield fault, place
    # Below shader model 6.3, slangpy asks Slang for SPIR-V 1.3.
    if api == "vulkan" and device.supported_shader_model.name in ("sm_6_0", "sm_6_1", "sm_6_2"):
        for place in _buffer_exchanges(Module(program.code_with_lines)):
            yield "slangpy crashes on InterlockedExchange for this adapter", place
    chooses_buffers = "VariablePointers" in program.interface.capabilities
    if api == "vulkan" and chooses_buffers and "NVIDIA" in device.info.adapter_name:
        yield _CHOSEN_BUFFER, None
    if api == "vulkan" and "NVIDIA" in device.info.adapter_name:
        for name in _null_samplers(program):
            yield f"slangpy leaves the combined sampler '{name}' null, and NVIDIA crashes", None


def unused_combined_samplers(interface: Interface) -> Iterator[str]:
    """The names that they are declared by in a source for SPIR-V."""
    for binding in interface.bindings:
        is_combined = binding.descriptor == "combined-image-sampler" and binding.set is not None
        if is_combined and not binding.used:
            yield binding.name.rpartition(".")[2]


def _null_samplers(program: Program) -> list[str]:
    """The overlay takes unused combined samplers away, unless an alias hides their type."""
    hidden = set(unused_combined_samplers(program.interface))
    for file, contents in program.source.contents.items():
        if hidden and not file.endswith(".slang-module"):
            tokens = lex(program.source.unit.text_of(file, contents))
            hidden -= {name for name, _, _ in combined_samplers(tokens)}
    return sorted(hidden)


def _find(words: tuple[str, ...], name: str, text: str) -> Location | None:
    tokens = lex(text) if words[-1] in text else []
    for index, token in enumerate(tokens):
        if tuple(one.text for one in tokens[index : index + len(words)]) == words:
            return location_at(name, text, token.start)
    return None


def _buffer_exchanges(module: Module) -> Iterator[Location | None]:
    exchanges = [one for one in module.instructions() if one.op == "AtomicExchange"]
    if not exchanges:
        return
    types = read_types(module)
    values = {one.id: one.type for one in (*module.globals.values(), *module.instructions())}
    for exchange in exchanges:
        pointer = types.get(values.get(exchange.args[0], 0))
        if pointer is None or pointer.storage != "Workgroup":
            yield exchange.location


def _on_cuda(program: Program) -> Iterator[_Fault]:
    body = program.code[program.code.find(b"\n#line ") + 1 :].decode()
    operands = set(_STORED_OPERAND.findall(body))
    casts = [operand for operand in operands if re.fullmatch(_NARROW_INTEGER, operand)]
    temporaries = dict(_TEMPORARY.findall(body))
    stores = [(of, temporaries.get(to, to)) for of, to in _BYTES_STORE.findall(body)]
    casts += (
        of for of, to in stores if re.fullmatch(_NARROW_INTEGER, of) and _ARITHMETIC.match(to)
    )
    if casts or operands.intersection(_NARROW_VARIABLE.findall(body)):
        yield "slangpy stores narrow arithmetic four bytes wide on CUDA", None
    halves = operands.union(_STORED_VARIABLE.findall(body)) & set(_HALF_VARIABLE.findall(body))
    if halves or any(of.startswith("__half") for of, _ in stores):
        yield "slangpy stores a half byte by byte on CUDA, which the driver miscompiles", None
