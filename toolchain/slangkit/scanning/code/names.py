"""The constants and the resources of a kernel, under the names that a drafted test gives them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from slangkit.core import dtypes
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.interface.packing import Packing, pointers_in
from slangkit.interface.types import (
    DataType,
    Field,
    Image,
    Pointer,
    Record,
    Sampler,
    Vector,
    dotted,
)

#: Names that already mean something in an expression or in YAML.
_TAKEN = (
    *("dtype", "dtype_bytes", "workgroup_x", "workgroup_y", "workgroup_z"),
    *("true", "false", "True", "False", "inf", "nan", "Inf", "NaN", "null"),
    *("and", "or", "not", "if", "else"),
)
_SLOT_ENDING = re.compile(r"(?<=.)_?(idx|index|slot|handle|id)(_x)?$", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    """`numHeads` and `num_heads` both give `num` and `heads`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


class Namer:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*_TAKEN, *taken}

    def fresh(self, wanted: str, ending: str = "value") -> str:
        stem = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_") or ending
        stem = f"{ending}_{stem}" if stem[0].isdigit() else stem
        name, number = stem, 1
        while name in self._taken:
            name = f"{stem}_{ending}{number if number > 1 else ''}"
            number += 1
        self._taken.add(name)
        return name


@dataclass(frozen=True)
class Constant:
    """One value of a case. Each component of a vector has its own, and an array has one for all."""

    name: str
    dtype: str
    is_boolean: bool = False
    #: Its key under `constants`, or else under `specialize`.
    key: str = ""
    #: That of its whole field.
    shape: tuple[int, ...] = ()
    #: Which component of a vector it is. None if it stands for its whole field.
    component: int | None = None
    pointer: Pointer | None = None
    is_specialization: bool = False
    #: A specialization constant's default.
    default: int | float | None = None

    @property
    def is_float(self) -> bool:
        return dtypes.is_float(self.dtype)


@dataclass(frozen=True)
class Resource:
    """A buffer, an image or a sampler that the kernel reaches."""

    name: str
    kind: Literal["buffer", "image", "sampler"]
    #: None for a buffer that only a pointer reaches.
    binding: Binding | None = None
    #: In an array: the constant that holds its slot, or the slot itself.
    slot: str | int | None = None
    #: The constant that holds its address.
    address: str = ""
    #: The buffer, and the field of its records, that hold its address.
    stored_in: tuple[str, str] | None = None
    #: The type of a buffer's elements. A byte-address buffer has none.
    packing: Packing | None = None

    @property
    def image(self) -> Image | None:
        return self.binding.image if self.binding else None


def packing_of(binding: Binding) -> Packing | None:
    if not binding.stride or binding.type is None or isinstance(binding.type, (Image, Sampler)):
        return None
    return Packing(binding.type, binding.stride)


def target_of(pointer: Pointer | None) -> Packing | None:
    if pointer is None or pointer.target is None or not pointer.stride:
        return None
    return Packing(pointer.target, pointer.stride)


def without_slot_ending(name: str) -> str:
    """`weights` for `weights_idx`."""
    return _SLOT_ENDING.sub("", name)


class KernelConstants:
    """A kernel's constants by name, and by the places at which its code finds them."""

    def __init__(self, interface: Interface, namer: Namer) -> None:
        self.by_name: dict[str, Constant] = {}
        #: By block and byte offset. Of an array, only the first element is listed.
        self.by_offset: dict[tuple[str, int], Constant] = {}
        self.by_specialization_id: dict[int, Constant] = {}
        fields = [(block, field) for block in interface.constants for field in block.fields]
        endings = [_ending(block, field) for block, field in fields]
        for (block, field), ending in zip(fields, endings, strict=True):
            key = ending if endings.count(ending) == 1 else dotted(block.name, field.name)
            for offset, constant in _constants_of(block, field, key, namer):
                self.by_name[constant.name] = self.by_offset[block.name, offset] = constant
        for given in interface.specialization:
            constant = Constant(
                namer.fresh(given.name),
                given.dtype,
                given.boolean,
                given.name,
                is_specialization=True,
                default=given.default,
            )
            self.by_name[constant.name] = self.by_specialization_id[given.id or 0] = constant


def _ending(block: ConstantBlock, field: Field) -> str:
    return dotted(block.name, field.name).rpartition(".")[2]


def _is_vector(held: DataType, field: str) -> bool:
    for part in filter(None, field.split(".")):
        if not isinstance(held, Record):
            return False
        held = next((member.type for member in held.members if member.name == part), held)
    return isinstance(held, Vector)


def _constants_of(
    block: ConstantBlock, field: Field, key: str, namer: Namer
) -> Iterator[tuple[int, Constant]]:
    pointer = dict(pointers_in(block.type)).get(field.name)
    width = dtypes.size(field.dtype)
    if _is_vector(block.type, field.name) and not dtypes.is_float(field.dtype):
        for index, axis in enumerate("xyzw"[: field.shape[0]]):
            name = namer.fresh(f"{key}_{axis}")
            component = Constant(name, field.dtype, field.boolean, key, field.shape, index)
            yield field.offset + index * width, component
        return
    # A pointer leaves its own name to the buffer that it points to.
    name = namer.fresh(f"{key}_address" if pointer else key)
    whole = Constant(name, field.dtype, field.boolean, key, field.shape, pointer=pointer)
    has_components = bool(field.shape) and field.strides[-1] == width
    for index in range(min(field.shape[-1], 4) if has_components else 1):
        yield field.offset + index * width, whole
