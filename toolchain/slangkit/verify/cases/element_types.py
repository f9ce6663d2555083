"""The shader's element type for each buffer of `dtype: record`, in the artifacts' own layout.

It is the type through which a kernel reaches the buffer: a variable's, a heap's, a handle's, or
the target of a pointer that holds the buffer's address. The manifest's `type` chooses where there
are several.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from slangkit.core import addresses
from slangkit.core.findings import UsageError, suggest, usage_error
from slangkit.interface.model import Binding
from slangkit.interface.packing import Packing, pointers_in
from slangkit.interface.types import DataType, Image, Matrix, Pointer, Record, Sampler, Vector
from slangkit.manifest.model import RECORD, BufferSpec, Test
from slangkit.verify.cases.launch import Launch


def packings_for(test: Test, launches: Sequence[Launch]) -> dict[str, Packing]:
    found = {}
    for spec in (spec for spec in test.buffers if spec.dtype == RECORD):
        direct = [list(reaching(spec.name, launch)) for launch in launches]
        seen = [packing for of_step in direct for packing in of_step]
        if spec.type:
            choices = _named(spec, seen, launches)
        else:
            # A step that only clears or copies the buffer may take it for plain numbers.
            own = [of for step, of in zip(test.steps, direct, strict=True) if not step.kernel]
            choices = _structs([p for of in own for p in of]) or _structs(seen)
            choices = choices or next(filter(None, own), seen) or _indirect(launches)
        found[spec.name] = _only(spec, choices)
        _require_one_layout(spec, found[spec.name], seen)
    return found


def reaching(buffer: str, launch: Launch) -> Iterator[Packing]:
    """The types of the variables that are bound to it, and of the constants that point into it."""
    interface = launch.program.interface
    for binding in interface.bindings:
        if buffer not in launch.bindings.get(binding.name, ()):
            continue
        if binding.seen_as:
            yield from (Packing(view.element, view.stride) for view in binding.seen_as)
        elif packing := _element(binding):
            yield packing
    for block in interface.constants:
        for name, pointer in pointers_in(block.type):
            held = launch.constants[block.name][name].reshape(-1).tolist()
            is_reached = any(addresses.locate(address, [buffer]) for address in held)
            if is_reached and (packing := _target(pointer)):
                yield packing


def name_of(packing: Packing) -> str:
    """What `type` calls it: a struct's name, or a form such as `f32x3`."""
    of = packing.type
    if isinstance(of, Record):
        return of.name or "struct"
    if isinstance(of, Pointer):
        return "address"
    sizes = packing.fields[0].shape if isinstance(of, (Vector, Matrix)) else None
    if sizes is None:
        return packing.fields[0].describe()
    return "x".join([packing.fields[0].describe().partition("[")[0], *map(str, sizes)])


def _element(binding: Binding) -> Packing | None:
    if not binding.stride or binding.type is None or isinstance(binding.type, (Image, Sampler)):
        return None
    return Packing(binding.type, binding.stride)


def _target(pointer: Pointer) -> Packing | None:
    return Packing(pointer.target, pointer.stride) if pointer.target and pointer.stride else None


def _targets(of: DataType) -> Iterator[Packing]:
    """All that a type's pointers lead to, at any distance."""
    for _, pointer in pointers_in(of):
        if packing := _target(pointer):
            yield packing
            yield from _targets(packing.type)


def _indirect(launches: Sequence[Launch]) -> list[Packing]:
    """The types that the kernels can reach through what is stored in other buffers."""
    found: list[Packing] = []
    for interface in (launch.program.interface for launch in launches):
        for element in filter(None, map(_element, interface.bindings)):
            found += _targets(element.type)
        for block in interface.constants:
            for first in filter(None, (_target(p) for _, p in pointers_in(block.type))):
                found += _targets(first.type)
    return found


def _structs(packings: list[Packing]) -> list[Packing]:
    return [packing for packing in packings if isinstance(packing.type, Record)]


def _named(spec: BufferSpec, seen: list[Packing], launches: Sequence[Launch]) -> list[Packing]:
    interfaces = [launch.program.interface for launch in launches]
    pointed = [p for face in interfaces for block in face.constants for p in _targets(block.type)]
    bound = [p for face in interfaces for p in map(_element, face.bindings) if p]
    groups = (seen, _indirect(launches), pointed, bound)
    for group in groups:
        if named := [packing for packing in group if name_of(packing) == spec.type]:
            return named
    # CUDA's text does not always keep a struct's name.
    if unnamed := [p for p in seen if isinstance(p.type, Record) and not p.type.name]:
        return unnamed
    known = dict.fromkeys(name_of(packing) for group in groups for packing in group)
    message = f"the kernel has no buffer or pointer whose elements are of type '{spec.type}'"
    raise usage_error(message, spec.location, suggest(spec.type, known))


def _only(spec: BufferSpec, choices: list[Packing]) -> Packing:
    names = list(dict.fromkeys(map(name_of, choices)))
    if not names:
        raise usage_error(
            f"'{spec.name}' has `dtype: {RECORD}`, but the kernel gives its elements no type",
            spec.location,
            "name one with `type: STRUCT`; a byte-address buffer takes a plain dtype such as u32",
        )
    if len(names) > 1:
        message = f"the elements of '{spec.name}' could be {' or '.join(names)}"
        raise usage_error(message, spec.location, f"choose with `type: {names[0]}`")
    return choices[0]


def _require_one_layout(spec: BufferSpec, chosen: Packing, seen: list[Packing]) -> None:
    """Steps share a buffer's bytes, as they would in any host program."""
    for other in seen:
        if name_of(other) == name_of(chosen) and _layout(other) != _layout(chosen):
            raise _two_layouts(spec, chosen, other)


def _layout(packing: Packing) -> object:
    return packing.stride, [(f.offset, f.shape, f.strides) for f in packing.fields]


def _two_layouts(spec: BufferSpec, one: Packing, other: Packing) -> UsageError:
    if one.stride != other.stride:
        how = f"with strides of {one.stride} and of {other.stride} bytes"
    else:
        how = "with their fields at different offsets"
    return usage_error(
        f"the elements of '{spec.name}' are read as {name_of(one)} in two layouts, {how}",
        spec.location,
        "pointers, constant buffers and compiler flags each have layout rules of their own",
    )
