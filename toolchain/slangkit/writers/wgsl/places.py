"""Which group and binding each resource gets, and the layout of what it holds.

A compute kernel that has only buffers keeps Vulkan's. Any other shader follows the rules of
Slang's own WGSL target, so that a host can take its WGSL from either compiler. What has no place
by those rules, or a place that is taken, gets a spare one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from slangkit.core.findings import Location
from slangkit.interface import types as tree
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.spirv.types import Type

#: A group and a binding.
Slot = tuple[int, int]
#: Where spare bindings start. The stages of a pipeline are lowered apart, and must not meet.
_FIRST_SPARE = {"compute": 0, "vertex": 256, "fragment": 512}


@dataclass(frozen=True)
class SlangRules:
    """What Slang's WGSL target makes of an entry point."""

    entry: str
    bindings: tuple[Binding, ...] = ()
    blocks: tuple[ConstantBlock, ...] = ()
    #: The resources whose place the other stage of the same file uses for something else.
    displaced: frozenset[str] = frozenset()
    #: The SPIR-V negates the position's y, which is meant for Vulkan alone.
    inverts_y: bool = False
    #: Where each array of textures or samplers is declared, by name.
    arrays: Mapping[str, Location] = field(default_factory=dict)


def slot_of(resource: Binding | ConstantBlock) -> Slot:
    return resource.set or 0, resource.binding or 0


class Places:
    def __init__(self, source: Interface, rules: SlangRules | None) -> None:
        rules = rules or SlangRules("")
        self._first_spare, self._displaced = _FIRST_SPARE[source.stage], rules.displaced
        self.bindings = {binding.name: binding for binding in rules.bindings}
        self.blocks = {block.name: block for block in rules.blocks}
        self.arrays = rules.arrays
        self._wanted: dict[str, Slot] = {}
        self._declared: set[Slot] = set()
        everything: list[Binding | ConstantBlock] = [*source.bindings, *source.constants]
        for resource in [*everything, *rules.bindings, *rules.blocks]:
            if resource.binding is not None:
                self._wanted[resource.name] = slot_of(resource)
                self._declared.add(slot_of(resource))
        self._given: set[Slot] = set()

    def claim(self, name: str, group: int = 0, length: int = 1) -> Slot:
        """The first of `length` places in a row. `group` serves one that has no place to want."""
        wanted = self._wanted.get(name)
        if wanted is None or wanted in self._given or name in self._displaced or length > 1:
            return self.spare(wanted[0] if wanted else group, length)
        self._given.add(wanted)
        return wanted

    def spare(self, group: int, length: int = 1) -> Slot:
        taken = self._declared | self._given
        runs = ([(group, first + n) for n in range(length)] for first in count(self._first_spare))
        run = next(run for run in runs if taken.isdisjoint(run))
        self._given.update(run)
        return run[0]

    def unclaimed(self, binding: Binding) -> Binding:
        """How the Interface lists a resource that the WGSL leaves out."""
        return replace(self.bindings.get(binding.name, binding), used=False)


def laid_out_as(held: Type, wanted: tree.DataType) -> Type | None:
    """`held` with the offsets and strides of `wanted`; None if they differ in more than those."""
    if held.kind == "Struct":
        return _struct_as(held, wanted)
    if held.kind not in ("Array", "RuntimeArray"):
        return None if isinstance(wanted, (tree.Record, tree.Array)) else held
    if isinstance(wanted, tree.Matrix):
        return replace(held, stride=_matrix_stride(wanted))
    if not isinstance(wanted, tree.Array) or held.element is None:
        return None
    element = laid_out_as(held.element, wanted.element)
    return element and replace(held, element=element, stride=wanted.stride)


def _struct_as(held: Type, wanted: tree.DataType) -> Type | None:
    if isinstance(wanted, tree.Record) and len(wanted.members) == len(held.members):
        placed = wanted.members
    elif len(held.members) == 1:  # Slang wraps matrices and arrays in structs.
        placed = (tree.Member("", 0, wanted),)
    else:
        return None
    members = []
    for member, place in zip(held.members, placed, strict=True):
        inner = laid_out_as(member.type, place.type)
        if inner is None:
            return None
        stride = member.matrix_stride and _matrix_stride(place.type)
        members.append(replace(member, type=inner, offset=place.offset, matrix_stride=stride))
    return replace(held, members=tuple(members))


def _matrix_stride(of: tree.DataType) -> int:
    """From one vector to the next in a matrix, or in the matrices of an array."""
    return max(stride for _, stride in tree.axes_of(of)[0][-2:])
