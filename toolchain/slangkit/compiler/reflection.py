"""Slang's reflection to `Interface` records.

This walks the reflection API and not its JSON, which lacks strides and matrix layouts and
mangles text that is not ASCII.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from slangkit.compiler.library import library
from slangkit.core import dtypes
from slangkit.interface.model import Binding, ConstantBlock, Field, Interface, Specialization
from slangkit.spirv.types import round_up

_STRUCT, _ARRAY, _MATRIX, _VECTOR, _SCALAR, _CONSTANT_BUFFER, _RESOURCE, _SAMPLER = range(1, 9)
_STORAGE_BLOCK, _PARAMETER_BLOCK, _POINTER, _ENUM = 10, 11, 18, 20
_UNIFORM, _SLOT, _SPECIALIZATION, _PUSH = 8, 9, 10, 11
#: Where a resource's number is: a descriptor slot, else a b, t, u or s register.
_REGISTERS = (_SLOT, 2, 3, 4, 7)
_STRUCTURED, _BYTE_ADDRESS, _COLUMN_MAJOR, _BOOL = 6, 7, 2, 2
_DTYPES = dict(enumerate(["i32", "u32", "i64", "u64", "f16", "f32", "f64"], 3))
_DTYPES |= dict(enumerate(["i8", "u8", "i16", "u16", "i64", "u64", "bf16", "u8", "u8"], 10))
_STAGES = ["none", "vertex", "hull", "domain", "geometry", "fragment", "compute", "raygeneration"]
_STAGES += ["intersection", "anyhit", "closesthit", "miss", "callable", "mesh", "amplification"]


class Reflected(NamedTuple):
    attributes: dict[str, Any]
    interface: Interface


def reflect(layout: int, is_cuda: bool = False) -> list[Reflected]:
    """One record for each entry point of a `Request.layout`."""
    api = library().reflect
    entries = [api.getEntryPointByIndex(layout, i) for i in range(api.getEntryPointCount(layout))]
    return [Reflected(_attributes(e), _Walk(is_cuda).interface(layout, e)) for e in entries]


def _attributes(entry: int) -> dict[str, Any]:
    """An attribute's value is its argument; a list if it has several; True if it has none."""
    api, found = library().reflect, {}
    function = api.EntryPoint_getFunction(entry)
    for index in range(api.Function_GetUserAttributeCount(function)):
        attribute = api.Function_GetUserAttribute(function, index)
        values = [
            _argument(attribute, i) for i in range(api.UserAttribute_GetArgumentCount(attribute))
        ]
        name = api.UserAttribute_GetName(attribute).decode().removesuffix("Attribute")
        found[name] = values[0] if len(values) == 1 else values or True
    return found


def _argument(attribute: int, index: int) -> str | int | float | None:
    api = library().reflect
    size, integer, real = ctypes.c_size_t(), ctypes.c_int(), ctypes.c_float()
    if text := api.UserAttribute_GetArgumentValueString(attribute, index, ctypes.byref(size)):
        return ctypes.string_at(text, size.value).decode(errors="replace")
    if api.UserAttribute_GetArgumentValueFloat(attribute, index, ctypes.byref(real)) >= 0:
        return float(f"{real.value:.7g}")
    if api.UserAttribute_GetArgumentValueInt(attribute, index, ctypes.byref(integer)) >= 0:
        return integer.value
    return None


class _Place(NamedTuple):
    """Where the walk is: the dotted name so far, and the offsets that led there."""

    name: str = ""
    offset: int = 0
    set: int = 0
    binding: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    #: The enclosing constant block, and CUDA's kernel argument.
    block: str = ""
    argument: int | None = None

    @property
    def path(self) -> str:
        return f"{self.block}.{self.name}" if self.block else self.name


class _Walk:
    def __init__(self, is_cuda: bool) -> None:
        self.api, self.is_cuda = library().reflect, is_cuda
        self.bindings: list[Binding] = []
        self.blocks: list[ConstantBlock] = []
        self.specialization: list[Specialization] = []

    def interface(self, layout: int, entry: int) -> Interface:
        api = self.api
        shared = [api.GetParameterByIndex(layout, i) for i in range(api.GetParameterCount(layout))]
        shifts, parameter_bytes = self._cuda_shifts(shared) if self.is_cuda else ({}, None)
        fields = [f for v in shared for f in self._variable(v, _Place(offset=shifts.get(v, 0)))]
        self._loose("globalParams", fields, api.getGlobalConstantBufferBinding(layout))
        self._entry_parameters(entry)
        size = (ctypes.c_size_t * 3)()
        api.EntryPoint_getComputeThreadGroupSize(entry, 3, size)
        subgroup_size = ctypes.c_size_t()
        api.EntryPoint_getComputeWaveSize(entry, ctypes.byref(subgroup_size))
        stage = api.EntryPoint_getStage(entry)
        return Interface(
            entry=api.EntryPoint_getName(entry).decode(),
            stage=_STAGES[stage] if stage < len(_STAGES) else "other",
            workgroup_size=tuple(max(1, axis) for axis in size),
            bindings=tuple(self.bindings),
            constants=tuple(self.blocks),
            specialization=tuple(self.specialization),
            parameter_bytes=parameter_bytes,
            subgroup_size=subgroup_size.value or None,
        )

    def _entry_parameters(self, entry: int) -> None:
        api = self.api
        count = api.EntryPoint_getParameterCount(entry)
        variables = [api.EntryPoint_getParameterByIndex(entry, i) for i in range(count)]
        if not self.is_cuda:
            fields = [field for v in variables for field in self._variable(v, _Place())]
            self._loose("entryPointParams", fields, None)
            return
        for argument, variable in enumerate(v for v in variables if self._size(v)):
            start = -api.VariableLayout_GetOffset(variable, _UNIFORM)
            if fields := list(self._variable(variable, _Place(offset=start, argument=argument))):
                size = api.TypeLayout_GetStride(
                    api.VariableLayout_GetTypeLayout(variable), _UNIFORM
                )
                block = ConstantBlock("entryPointParams", "inline", size, tuple(fields))
                self.blocks.append(replace(block, offset=0, argument=argument))

    def _loose(self, name: str, fields: list[Field], binding: int | None) -> None:
        """The block that Slang gathers uniforms into when they stand in none."""
        if not fields:
            return
        size = max(map(_field_end, fields))
        if self.is_cuda:
            self.blocks.append(ConstantBlock(name, "inline", size, tuple(fields), offset=0))
        elif binding is None:
            self.blocks.append(ConstantBlock(name, "push", round_up(size, 4), tuple(fields)))
        else:
            size = round_up(size, 16)
            self.blocks.append(ConstantBlock(name, "uniform", size, tuple(fields), 0, binding))

    def _size(self, variable: int, category: int = _UNIFORM) -> int:
        layout = self.api.VariableLayout_GetTypeLayout(variable)
        return int(self.api.TypeLayout_GetSize(layout, category))

    def _cuda_shifts(self, variables: list[int]) -> tuple[dict[int, int], int]:
        """How far each parameter lies from where reflection says, and the size of them all.

        The CUDA that Slang writes puts an unbounded array last, as a pointer and a count.
        Reflection leaves it in its place, and takes it for a pointer.
        """
        api, shifts, end = self.api, {}, 0
        layouts = {v: api.VariableLayout_GetTypeLayout(v) for v in variables if self._size(v)}
        for variable in sorted(layouts, key=lambda v: self._length(layouts[v]) == 0):
            layout = layouts[variable]
            start = round_up(end, api.TypeLayout_getAlignment(layout, _UNIFORM))
            shifts[variable] = start - api.VariableLayout_GetOffset(variable, _UNIFORM)
            end = start + (16 if self._length(layout) == 0 else self._size(variable))
        return shifts, end

    def _length(self, layout: int) -> int | None:
        """An array's length, 0 if it is unbounded; None for what is no array."""
        if self.api.TypeLayout_getKind(layout) != _ARRAY:
            return None
        count = int(self.api.Type_GetElementCount(self.api.TypeLayout_GetType(layout)))
        return count if count < 2**31 - 1 else 0

    def _variable(self, variable: int, outer: _Place) -> Iterator[Field]:
        """Yield its plain data, and note the resources and blocks within it."""
        api = self.api
        layout = api.VariableLayout_GetTypeLayout(variable)
        name = (api.Variable_GetName(api.VariableLayout_GetVariable(variable)) or b"").decode()
        if self._size(variable, _SPECIALIZATION):
            dtype, boolean = self._scalar(layout, 4)
            number = api.VariableLayout_GetOffset(variable, _SPECIALIZATION)
            self.specialization.append(Specialization(name, dtype, boolean=boolean, id=number))
            return
        register = next((c for c in _REGISTERS if self._size(variable, c)), None)
        is_push = bool(self._size(variable, _PUSH))
        place = outer._replace(
            name=f"{outer.name}.{name}" if outer.name else name,
            offset=outer.offset + api.VariableLayout_GetOffset(variable, _UNIFORM),
            set=outer.set + api.VariableLayout_GetSpace(variable, register or _SLOT),
            binding=outer.binding + api.VariableLayout_GetOffset(variable, register or _SLOT),
        )
        if api.TypeLayout_getKind(layout) in (_CONSTANT_BUFFER, _PARAMETER_BLOCK):
            self._block(layout, place, is_push)
        elif register or self._size(variable):  # a stage's inputs and outputs have neither
            yield from self._value(layout, place)

    def _block(self, layout: int, place: _Place, is_push: bool) -> None:
        element = self.api.TypeLayout_GetElementTypeLayout(layout)
        inner = _Place(set=place.set, binding=place.binding + 1, block=place.path)
        fields = tuple(self._value(element, inner))
        size = self.api.TypeLayout_GetStride(element, _UNIFORM)
        block = ConstantBlock(place.path, "push" if is_push else "uniform", size, fields)
        if size:
            self.blocks.append(block if is_push else replace(block, **self._where(place)))

    def _where(self, place: _Place) -> dict[str, Any]:
        if self.is_cuda:
            return {"offset": place.offset, "argument": place.argument}
        return {"set": place.set, "binding": place.binding}

    def _value(self, layout: int, place: _Place) -> Iterator[Field]:
        api, kind = self.api, self.api.TypeLayout_getKind(layout)
        if kind == _STRUCT:
            for index in range(api.TypeLayout_GetFieldCount(layout)):
                yield from self._variable(api.TypeLayout_GetFieldByIndex(layout, index), place)
        elif kind == _ARRAY:
            stride = api.TypeLayout_GetElementStride(layout, _UNIFORM)
            shape, strides = (*place.shape, self._length(layout) or 0), (*place.strides, stride)
            element = api.TypeLayout_GetElementTypeLayout(layout)
            yield from self._value(element, place._replace(shape=shape, strides=strides))
        elif kind in (_SCALAR, _VECTOR, _MATRIX, _POINTER, _ENUM):
            yield self._field(layout, kind, place)
        else:
            self.bindings.append(self._binding(layout, kind, place))

    def _scalar(self, layout: int, unknown_bytes: int) -> tuple[str, bool]:
        scalar = self.api.Type_GetScalarType(self.api.TypeLayout_GetType(layout))
        return _DTYPES.get(scalar, f"u{8 * unknown_bytes}"), scalar == _BOOL

    def _field(self, layout: int, kind: int, place: _Place) -> Field:
        api, of = self.api, self.api.TypeLayout_GetType(layout)
        shape: tuple[int, ...] = ()
        if kind == _VECTOR:
            shape = (api.Type_GetElementCount(of),)
        elif kind == _MATRIX:
            shape = (api.Type_GetRowCount(of), api.Type_GetColumnCount(of))
        whole = api.TypeLayout_GetSize(layout, _UNIFORM)
        dtype, boolean = self._scalar(
            layout, 4 if kind == _MATRIX else whole // max(shape, default=1)
        )
        strides = (dtypes.size(dtype),) * len(shape)
        if kind == _MATRIX:
            padded = api.TypeLayout_GetStride(layout, _UNIFORM)
            by_column = api.TypeLayout_GetMatrixLayoutMode(layout) == _COLUMN_MAJOR
            step = padded // shape[by_column]
            strides = (strides[0], step) if by_column else (step, strides[0])
        return Field(
            place.name, dtype, place.offset, place.shape + shape, place.strides + strides, boolean
        )

    def _binding(self, layout: int, kind: int, place: _Place) -> Binding:
        api, of = self.api, self.api.TypeLayout_GetType(layout)
        form = api.Type_GetResourceShape(of) & 0xF if kind == _RESOURCE else 0
        count = place.shape[0] if place.shape else None
        role: Literal["buffer", "heap", "texture", "sampler", "other"] = "other"
        if form in (_STRUCTURED, _BYTE_ADDRESS) or kind == _STORAGE_BLOCK:
            role = "buffer" if count is None else "heap"
        elif kind == _SAMPLER or 0 < form < _STRUCTURED:
            role = "sampler" if kind == _SAMPLER else "texture"
        writable = kind == _STORAGE_BLOCK or (form > 0 and api.Type_GetResourceAccess(of) > 1)
        binding = Binding(place.path, role, writable, count, **self._where(place))
        if self.is_cuda and place.block:
            binding = replace(binding, block=place.block)
        if form != _STRUCTURED:
            return binding
        element = api.TypeLayout_GetElementTypeLayout(layout)
        fields = tuple(self._value(element, _Place()))
        return replace(binding, stride=api.TypeLayout_GetStride(element, _UNIFORM), element=fields)


def _field_end(field: Field) -> int:
    reach = sum((count - 1) * step for count, step in zip(field.shape, field.strides, strict=True))
    return field.offset + reach + dtypes.size(field.dtype)
