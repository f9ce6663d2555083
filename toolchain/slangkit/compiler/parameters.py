"""An entry point's resources and constants, where Slang's reflection says that they are.

This is a claim, which `interface/join.py` then holds against the artifact.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from slangkit.compiler import reflected_types as slang
from slangkit.compiler.library import library
from slangkit.compiler.reflected_types import UNIFORM, data_type, name_of
from slangkit.interface.images import descriptor_of
from slangkit.interface.model import Binding, ConstantBlock, Descriptor, Specialization, kind_of
from slangkit.interface.names import Names
from slangkit.interface.types import (
    DataType,
    Member,
    Record,
    ResourceType,
    Sampler,
    Scalar,
    dotted,
    extent,
)
from slangkit.spirv.types import round_up

# Slang counts a variable's offset in each of several categories.
_B_REGISTER, _T_REGISTER, _U_REGISTER, _S_REGISTER = 2, 3, 4, 7
_SLOT, _SPECIALIZATION, _PUSH, _WHOLE_SETS = 9, 10, 11, 20
#: Where a resource's number is: in a descriptor slot, or else in a register.
_REGISTERS = (_SLOT, _B_REGISTER, _T_REGISTER, _U_REGISTER, _S_REGISTER)
# A resource's shape.
_STRUCTURED, _BYTE_ADDRESS, _ACCELERATION_STRUCTURE, _COMBINED = 6, 7, 9, 0x100
#: On CUDA an array with no bound is a pointer and a count.
_UNBOUNDED_ARRAY_BYTES = 16


@dataclass(frozen=True)
class _Path:
    """Where the walk is: the dotted name so far, and the offsets that led there."""

    name: str = ""
    #: By category.
    offsets: Mapping[int, int] = field(default_factory=dict)
    spaces: Mapping[int, int] = field(default_factory=dict)
    #: The lengths of the arrays around it.
    lengths: tuple[int, ...] = ()
    #: CUDA only: the enclosing constant block, and the kernel's argument.
    block: str | None = None
    argument: int | None = None


class ReflectedParameters:
    def __init__(self, layout: int, entry: int, is_cuda: bool) -> None:
        api = self._api = library().reflect
        self._is_cuda = is_cuda
        self.bindings: list[Binding] = []
        self.blocks: list[ConstantBlock] = []
        self.specialization: list[Specialization] = []
        #: CUDA only: the size of the global parameters.
        self.size: int | None = None
        shared = [api.GetParameterByIndex(layout, i) for i in range(api.GetParameterCount(layout))]
        count = api.EntryPoint_getParameterCount(entry)
        own = [api.EntryPoint_getParameterByIndex(entry, index) for index in range(count)]
        self._declared = [name_of(variable) for variable in (*shared, *own)]
        self._names, self._constant_names = Names(self._declared), Names(self._declared)
        #: The slot that the resources in a parameter block count from.
        self._first_slot = 0
        if is_cuda:
            self._cuda_globals(shared)
            self._cuda_arguments(own)
        else:
            self._globals(shared, api.getGlobalParamsVarLayout(layout))
            self._entry_parameters(own, api.EntryPoint_getVarLayout(entry))

    def _globals(self, variables: list[int], scope: int) -> None:
        members = self._scope((variable, _Path()) for variable in variables)
        self._loose("globalParams", members, scope)

    def _entry_parameters(self, variables: list[int], scope: int) -> None:
        path = self._moved(_Path(), scope)
        # Slang's code, unlike its reflection, counts on from the entry point's own first slot.
        self._first_slot = path.offsets.get(_SLOT, 0)
        members = self._scope((variable, path) for variable in variables)
        self._loose("entryPointParams", members, scope)

    def _loose(self, name: str, members: list[Member], scope: int) -> None:
        """The block that Slang gathers uniforms into when they stand in none."""
        if members:
            record, layout = Record(tuple(members)), self._api.VariableLayout_GetTypeLayout(scope)
            size = round_up(extent(record), 4 if _PUSH in self._categories(layout) else 16)
            self._add_block(
                self._names.claim(name), size, record, layout, self._moved(_Path(), scope)
            )

    def _cuda_globals(self, variables: list[int]) -> None:
        """Slang's CUDA puts an unbounded array last. Its reflection leaves it in its place."""
        api, paths, end = self._api, {}, 0
        layouts = {v: api.VariableLayout_GetTypeLayout(v) for v in variables if self._size(v)}
        for variable in sorted(layouts, key=lambda v: self._is_unbounded(layouts[v])):
            layout = layouts[variable]
            start = round_up(end, api.TypeLayout_getAlignment(layout, UNIFORM))
            shift = start - api.VariableLayout_GetOffset(variable, UNIFORM)
            paths[variable] = _Path(offsets={UNIFORM: shift})
            is_unbounded = self._is_unbounded(layout)
            end = start + (_UNBOUNDED_ARRAY_BYTES if is_unbounded else self._size(variable))
        self.size = end
        if members := self._scope((variable, paths[variable]) for variable in layouts):
            record, name = Record(tuple(members)), self._names.claim("globalParams")
            self.blocks.append(ConstantBlock(name, "inline", extent(record), record, offset=0))

    def _cuda_arguments(self, variables: list[int]) -> None:
        """Each is an argument of the kernel. Together their blocks are `entryPointParams`."""
        api = self._api
        for argument, variable in enumerate(filter(self._size, variables)):
            shift = -api.VariableLayout_GetOffset(variable, UNIFORM)
            path = _Path(offsets={UNIFORM: shift}, argument=argument)
            if members := self._scope([(variable, path)]):
                size = api.TypeLayout_GetStride(api.VariableLayout_GetTypeLayout(variable), UNIFORM)
                block = ConstantBlock("entryPointParams", "inline", size, Record(tuple(members)))
                self.blocks.append(replace(block, offset=0, argument=argument))

    def _size(self, variable: int) -> int:
        layout = self._api.VariableLayout_GetTypeLayout(variable)
        return int(self._api.TypeLayout_GetSize(layout, UNIFORM))

    def _is_unbounded(self, layout: int) -> bool:
        return self._api.TypeLayout_getKind(layout) == slang.ARRAY and not slang.length_of(layout)

    def _categories(self, layout: int) -> list[int]:
        count = self._api.TypeLayout_GetCategoryCount(layout)
        return [self._api.TypeLayout_GetCategoryByIndex(layout, index) for index in range(count)]

    def _moved(self, path: _Path, variable: int, name: str = "") -> _Path:
        """The path to a variable, from that to the type that holds it."""
        api, offsets, spaces = self._api, dict(path.offsets), dict(path.spaces)
        for category in self._categories(api.VariableLayout_GetTypeLayout(variable)):
            offsets[category] = offsets.get(category, 0) + api.VariableLayout_GetOffset(
                variable, category
            )
            spaces[category] = spaces.get(category, 0) + api.VariableLayout_GetSpace(
                variable, category
            )
        return _Path(
            dotted(path.name, name), offsets, spaces, path.lengths, path.block, path.argument
        )

    def _scope(self, variables: Iterable[tuple[int, _Path]]) -> list[Member]:
        """Note the resources among the outermost variables, and give their plain data."""
        members, names = [], Names(self._declared)
        for variable, outer in variables:
            layout, name = self._api.VariableLayout_GetTypeLayout(variable), name_of(variable)
            path = self._moved(outer, variable, name)
            if _SPECIALIZATION in self._categories(layout):
                self._specialization(layout, path)
                continue
            self._resources_in(layout, path, variable)
            if held := data_type(layout):
                members.append(Member(names.claim(name), path.offsets.get(UNIFORM, 0), held))
        return members

    def _specialization(self, layout: int, path: _Path) -> None:
        scalar, name = slang.scalar_type(layout, 4), self._constant_names.claim(path.name)
        number = path.offsets[_SPECIALIZATION]
        self.specialization.append(Specialization(name, scalar.dtype, None, scalar.boolean, number))

    def _resources_in(self, layout: int, path: _Path, variable: int) -> None:
        api, kind = self._api, self._api.TypeLayout_getKind(layout)
        if kind == slang.STRUCT:
            for member in slang.fields_in(layout):
                held = api.VariableLayout_GetTypeLayout(member)
                if api.TypeLayout_getKind(held) not in (slang.SCALAR, slang.VECTOR, slang.MATRIX):
                    self._resources_in(held, self._moved(path, member, name_of(member)), member)
        elif kind == slang.ARRAY:
            inner = replace(path, lengths=(*path.lengths, slang.length_of(layout)))
            self._resources_in(api.TypeLayout_GetElementTypeLayout(layout), inner, variable)
        elif kind in slang.BLOCK_KINDS:
            self._block(layout, replace(path, name=self._names.claim(path.name)), variable)
        elif kind in slang.RESOURCE_KINDS:
            self._resource(layout, replace(path, name=self._names.claim(path.name)), variable)

    def _block(self, layout: int, path: _Path, variable: int) -> None:
        api = self._api
        container = api.VariableLayout_GetTypeLayout(api.TypeLayout_getContainerVarLayout(layout))
        if _WHOLE_SETS in self._categories(container):
            own_set = path.offsets[_WHOLE_SETS]
            spaces = dict.fromkeys(_REGISTERS, own_set)
            path = replace(path, offsets={_WHOLE_SETS: own_set}, spaces=spaces)
            inner = replace(path, offsets={_WHOLE_SETS: own_set, _SLOT: self._first_slot})
        elif self._is_cuda:
            inner = _Path(path.name, block=path.name)
        else:
            inner = path
        contents = api.TypeLayout_GetElementVarLayout(layout)
        element = api.VariableLayout_GetTypeLayout(contents)
        self._resources_in(element, self._moved(inner, contents), variable)
        size, held = api.TypeLayout_GetStride(element, UNIFORM), data_type(element) or Record(())
        if not size and not self._is_cuda:  # CUDA has a pointer even to a block with no data
            return
        if path.lengths:
            self._add_binding("uniform-buffer", held, container, path, stride=size)
        else:
            self._add_block(path.name, size, held, container, path)

    def _add_block(self, name: str, size: int, held: DataType, layout: int, path: _Path) -> None:
        if _PUSH in self._categories(layout):
            self.blocks.append(ConstantBlock(name, "push", size, held))
        else:
            place = self._place(layout, path)
            self.blocks.append(ConstantBlock(name, "uniform", size, held, **place))

    def _place(self, layout: int, path: _Path) -> dict[str, Any]:
        if self._is_cuda:
            return {"offset": path.offsets.get(UNIFORM, 0), "argument": path.argument}
        categories = self._categories(layout)
        register = next((each for each in _REGISTERS if each in categories), _SLOT)
        return {"set": path.spaces.get(register, 0), "binding": path.offsets.get(register, 0)}

    def _add_binding(
        self,
        descriptor: Descriptor | None,
        held: ResourceType | None,
        layout: int,
        path: _Path,
        **more: Any,
    ) -> None:
        count = math.prod(path.lengths) if path.lengths else None
        binding = Binding(
            path.name,
            kind_of(descriptor, count),
            count=count,
            type=held,
            block=path.block,
            descriptor=descriptor,
            **(self._place(layout, path) | more),
        )
        self.bindings.append(binding)

    def _resource(self, layout: int, path: _Path, variable: int) -> None:
        api, kind = self._api, self._api.TypeLayout_getKind(layout)
        of = api.TypeLayout_GetType(layout)
        form = api.Type_GetResourceShape(of) & 0xF if kind == slang.RESOURCE else 0
        writable = kind == slang.STORAGE_BLOCK or (form > 0 and api.Type_GetResourceAccess(of) > 1)
        if kind == slang.SAMPLER:
            sampler = Sampler(comparison=api.Type_GetName(of) == b"SamplerComparisonState")
            self._add_binding("sampler", sampler, layout, path)
        elif kind in (slang.STORAGE_BLOCK, slang.TEXTURE_BUFFER):
            held = data_type(api.TypeLayout_GetElementTypeLayout(layout))
            self._add_binding("storage-buffer", held, layout, path, writable=writable)
        elif form == _STRUCTURED:
            self._structured_buffer(layout, path, writable)
        elif form == _BYTE_ADDRESS:
            self._add_binding("storage-buffer", None, layout, path, writable=writable)
        elif form in slang.DIMENSIONS:
            self._image(layout, path, variable, writable)
        elif form == _ACCELERATION_STRUCTURE:
            self._add_binding("acceleration-structure", None, layout, path)
        else:
            self._add_binding(None, None, layout, path, writable=writable)

    def _structured_buffer(self, layout: int, path: _Path, writable: bool) -> None:
        api = self._api
        element = api.TypeLayout_GetElementTypeLayout(layout)
        stride, held = api.TypeLayout_GetStride(element, UNIFORM), data_type(element) or Record(())
        self._add_binding("storage-buffer", held, layout, path, writable=writable, stride=stride)
        if counter := api.TypeLayout_GetExplicitCounter(layout):
            at = self._moved(path, counter, "counter")
            facts = {"writable": True, "stride": 4, "implicit": "counter"}
            self._add_binding("storage-buffer", Scalar("i32"), layout, at, **facts)

    def _image(self, layout: int, path: _Path, variable: int, writable: bool) -> None:
        """A target that has no combined samplers gives one two slots, or two registers."""
        api, image = self._api, slang.image_type(layout, variable)
        if self._is_cuda and writable and not image.format:
            image = replace(image, format=slang.plain_format(layout))
        is_combined = bool(api.Type_GetResourceShape(api.TypeLayout_GetType(layout)) & _COMBINED)
        sampler_at = None
        if is_combined and _S_REGISTER in self._categories(layout):
            sampler_at = path.spaces.get(_S_REGISTER, 0), path.offsets.get(_S_REGISTER, 0)
        elif is_combined and api.TypeLayout_GetSize(layout, _SLOT) == 2:
            sampler_at = path.spaces.get(_SLOT, 0), path.offsets.get(_SLOT, 0) + 1
        descriptor = descriptor_of(image, writable, has_sampler=is_combined and not sampler_at)
        self._add_binding(descriptor, image, layout, path, writable=writable)
        if sampler_at:
            path = replace(path, name=dotted(path.name, "sampler"))
            facts = {"set": sampler_at[0], "binding": sampler_at[1], "implicit": "sampler"}
            self._add_binding("sampler", Sampler(comparison=image.depth), layout, path, **facts)
