"""Join what reflection declares with the variables that an artifact has.

The artifact decides every place, layout and kind of descriptor, and what is used. Reflection
gives the names, and lists what the code has dropped. The two meet at a set and a binding, so an
artifact needs no names. A variable that nothing declares is listed all the same.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from slangkit.interface.layouts import as_laid_out, fits
from slangkit.interface.model import Binding, ConstantBlock, Descriptor, Interface, kind_of
from slangkit.interface.names import Names
from slangkit.interface.types import Array, DataType, Image, Record, ResourceType, Sampler, extent
from slangkit.spirv.types import round_up

Declared = Binding | ConstantBlock


@dataclass(frozen=True, eq=False)
class ReflectedVariable:
    """A resource or a block, as an artifact has it."""

    #: It may be empty, mangled, or another's too.
    name: str
    descriptor: Descriptor | Literal["push"] | None
    set: int | None = None
    binding: int | None = None
    count: int | None = None
    #: A buffer's whole contents, the image or the sampler. None if the artifact does not tell.
    type: ResourceType | None = None
    writable: bool | None = None
    used: bool = True
    #: The code asks for its length.
    measured: bool = False


def join(declared: Interface, variables: Sequence[ReflectedVariable]) -> Interface:
    """A binding that the artifact lacks is marked unused, and a block that it lacks is dropped."""
    everything: list[Declared] = [*declared.bindings, *declared.constants]
    owned, strays = _assign(everything, variables)
    bindings, blocks, measured = [], [], []
    names = Names()
    for one in everything:
        names.claim(one.name)
    for stray in _merged(strays):
        everything.append(_undeclared(stray[0], names))
        owned.append(stray)
    for one, own in zip(everything, owned, strict=True):
        if isinstance(one, Binding):
            bindings.append(_binding(one, own))
        elif own:
            blocks.append(_block(one, own[0]))
        if any(variable.measured for variable in own):
            measured.append(one.name)
    return replace(
        declared,
        bindings=tuple(bindings),
        constants=tuple(blocks),
        measured=tuple(sorted(measured)),
    )


def _assign(
    declared: Sequence[Declared], variables: Sequence[ReflectedVariable]
) -> tuple[list[list[ReflectedVariable]], list[ReflectedVariable]]:
    """The variables of each declaration, and those of none.

    One declaration can have several: a byte-address buffer is viewed as each type that it holds.
    Several declarations can share a place, and then each variable goes to the one most like it.
    """
    owned: list[list[ReflectedVariable]] = [[] for _ in declared]
    at_place: dict[tuple[int | None, int | None], list[int]] = {}
    for index, one in enumerate(declared):
        at_place.setdefault((one.set, one.binding), []).append(index)

    def give(variable: ReflectedVariable, candidates: Iterable[int]) -> bool:
        alike = [index for index in candidates if _is_same_kind(declared[index], variable)]
        if len(alike) > 1:
            alike.sort(key=lambda i: (*_unlikeness(declared[i], variable), len(owned[i])))
        if alike:
            owned[alike[0]].append(variable)
        return bool(alike)

    misplaced = [v for v in variables if not give(v, at_place.get((v.set, v.binding), ()))]
    # Reflection can be wrong about a place. Then only a name is left to go by.
    unplaced = [index for index, own in enumerate(owned) if not own]
    strays = [
        variable
        for variable in misplaced
        if not give(variable, (i for i in unplaced if _is_named(variable, declared[i].name)))
    ]
    return owned, strays


def _is_same_kind(one: Declared, variable: ReflectedVariable) -> bool:
    if isinstance(one, ConstantBlock):
        return variable.descriptor in ("push", "uniform-buffer") and variable.count is None
    if (one.count is None) != (variable.count is None):
        return False
    if one.descriptor is None or variable.descriptor is None:
        return True
    return one.kind == kind_of(_descriptor(variable), variable.count)


def _is_named(variable: ReflectedVariable, name: str) -> bool:
    spelt, wanted = variable.name.replace(".", "_"), name.replace(".", "_")
    return spelt in (wanted, f"entryPointParams_{wanted}", f"globalParams_{wanted}")


def _unlikeness(one: Declared, variable: ReflectedVariable) -> tuple[bool, ...]:
    """What tells apart the declarations at one place, the weightiest first."""
    is_named = _is_named(variable, one.name)
    declared, found = _data(one.type), _data(variable.type)
    if isinstance(one, ConstantBlock):
        return not is_named, not (found and fits(one.type, found))
    if one.stride is not None and (array := _element_array(found)):
        found = array.element
    has_its_type = fits(declared, found) if declared and found else one.type == variable.type
    differs = (one.descriptor != variable.descriptor, one.writable != variable.writable)
    return not is_named, *differs, not has_its_type


def _data(of: ResourceType | None) -> DataType | None:
    return None if isinstance(of, (Image, Sampler)) else of


def _descriptor(variable: ReflectedVariable) -> Descriptor | None:
    return None if variable.descriptor == "push" else variable.descriptor


def _element_array(contents: DataType | None) -> Array | None:
    """The array with no bound that is all of a structured buffer."""
    if isinstance(contents, Record) and len(contents.members) == 1:
        contents = contents.members[0].type if contents.members[0].offset == 0 else None
    return contents if isinstance(contents, Array) and contents.count == 0 else None


def _binding(declared: Binding, own: Sequence[ReflectedVariable]) -> Binding:
    if not own:
        return replace(declared, used=False)
    variable = own[0]
    descriptor = _descriptor(variable) or declared.descriptor
    stride, held = _contents(declared, variable)
    writable = declared.writable
    if all(view.writable is False for view in own):
        writable = False
    return replace(
        declared,
        kind=kind_of(descriptor, variable.count),
        writable=writable,
        count=variable.count,
        used=any(view.used for view in own),
        stride=stride,
        type=held,
        set=variable.set,
        binding=variable.binding,
        descriptor=descriptor,
    )


def _contents(
    declared: Binding, variable: ReflectedVariable
) -> tuple[int | None, ResourceType | None]:
    """A binding's stride and type."""
    named, found = _data(declared.type), variable.type
    if isinstance(found, Image):
        return None, found
    if found is None or isinstance(found, Sampler) or named is None:
        # SPIR-V does not say whether a sampler compares, and bytes have no type.
        return declared.stride, declared.type
    if declared.descriptor == "uniform-buffer":
        held = as_laid_out(named, found)
        return declared.stride if held == named else round_up(extent(held), 16), held
    if declared.stride is not None and (array := _element_array(found)):
        return array.stride, as_laid_out(named, array.element)
    return None, as_laid_out(named, found)


def _block(declared: ConstantBlock, variable: ReflectedVariable) -> ConstantBlock:
    is_push, found = variable.descriptor == "push", _data(variable.type)
    held = as_laid_out(declared.type, found) if found else declared.type
    size = declared.size
    if held != declared.type or (declared.kind == "push") != is_push:
        size = round_up(extent(held), 4 if is_push else 16)
    kind: Literal["push", "uniform"] = "push" if is_push else "uniform"
    return ConstantBlock(declared.name, kind, size, held, variable.set, variable.binding)


def _merged(strays: Sequence[ReflectedVariable]) -> list[list[ReflectedVariable]]:
    """Buffers at one place are views of one binding. Images of different types are not."""
    groups: dict[object, list[ReflectedVariable]] = {}
    for variable in strays:
        image = variable.type if isinstance(variable.type, Image) else None
        key = (variable.set, variable.binding, variable.descriptor, image)
        groups.setdefault(key, []).append(variable)
    return list(groups.values())


def _undeclared(variable: ReflectedVariable, names: Names) -> Declared:
    """A declaration for what the compiler added, such as the heap behind descriptor handles."""
    name = names.claim(variable.name or f"set{variable.set}_binding{variable.binding}")
    contents, descriptor = _data(variable.type), _descriptor(variable)
    if contents and variable.descriptor in ("push", "uniform-buffer") and variable.count is None:
        return ConstantBlock(name, "uniform", round_up(extent(contents), 16), contents)
    is_block = descriptor == "uniform-buffer" and contents is not None
    return Binding(
        name,
        kind_of(descriptor, variable.count),
        writable=bool(variable.writable),
        stride=round_up(extent(contents), 16) if contents and is_block else None,
        # The views of a heap's buffers differ, so to a host they hold bytes.
        type=None if descriptor == "storage-buffer" else variable.type,
        descriptor=descriptor,
        implicit="heap" if variable.count == 0 else "other",
    )
