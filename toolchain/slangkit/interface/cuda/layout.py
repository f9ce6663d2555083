"""The types of Slang's CUDA, laid out by C++'s rule: each member at its next aligned offset.

`tests/interface/test_cuda_layout.py` has NVRTC confirm the rule and the tables here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

from slangkit.core.findings import compile_error
from slangkit.interface.types import (
    Array,
    DataType,
    Matrix,
    Member,
    Pointer,
    Record,
    Scalar,
    Vector,
)
from slangkit.spirv.types import round_up

_STRUCT = re.compile(r"^struct (\w+)\s*\{(.*?)^\};", re.MULTILINE | re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_DECLARATION = re.compile(r"\s*(.*?)\s*(\w+)\s*", re.DOTALL)
_TEMPLATE = re.compile(r"(\w+)\s*<(.*)>", re.DOTALL)

SCALARS = {
    "float": "f32",
    "double": "f64",
    "__half": "f16",
    "__nv_bfloat16": "bf16",
    "char": "i8",
    "short": "i16",
    "int": "i32",
    "longlong": "i64",
    "uchar": "u8",
    "ushort": "u16",
    "uint": "u32",
    "ulonglong": "u64",
    **{
        f"{sign}int{bits}_t": f"{sign or 'i'}{bits}"
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "bool": "u8",
    "__nv_fp8_e4m3": "u8",
    "__nv_fp8_e5m2": "u8",
}
#: The alignments of the vectors of two, three and four that break CUDA's own pattern.
_ODD_VECTORS = {
    "__half": (4, 4, 4),
    "__nv_bfloat16": (4, 2, 2),
    "__nv_fp8_e4m3": (1, 1, 1),
    "__nv_fp8_e5m2": (1, 1, 1),
}
_OBJECTS = ("CUtexObject", "CUsurfObject", "OptixTraversableHandle")
_SAMPLERS = ("SamplerState", "SamplerComparisonState")
_WORD, _PAIR = 8, 16


@dataclass(frozen=True)
class Handle:
    """What refers to memory elsewhere. Only reflection can tell a block from a plain pointer."""

    kind: Literal["buffer", "object", "pointer"]
    #: What a pointer points to, or a structured buffer's element, as the text spells it.
    target: str = ""
    #: The positions of the members that lead to it, outermost first, and the last one's name.
    path: tuple[int, ...] = ()
    name: str = ""
    offset: int = 0


@dataclass(frozen=True)
class CudaType:
    size: int
    alignment: int
    #: It has the handles too, as the plain data that they are.
    tree: DataType
    handles: tuple[Handle, ...] = ()
    #: Where its last member ends, if it is a struct.
    end: int = 0


class CudaTypes:
    def __init__(self, text: str) -> None:
        """`text` is what follows Slang's prelude."""
        self._structs = dict(_STRUCT.findall(text))
        self._known: dict[str, CudaType] = {}

    def of(self, spelling: str) -> CudaType:
        spelling = spelling.strip()
        if spelling not in self._known:
            self._known[spelling] = self._read(spelling)
        return self._known[spelling]

    def members(self, struct: str) -> list[tuple[int, str]]:
        """The offset and the declaration of each."""
        tree, declarations = self.of(struct).tree, split(self._structs[struct], ";")
        assert isinstance(tree, Record)
        return [(one.offset, text) for one, text in zip(tree.members, declarations, strict=True)]

    def record(self, declarations: list[str]) -> CudaType:
        """The struct of these members, each a type and then a name."""
        end, alignment, members = 0, 1, list[Member]()
        handles: list[Handle] = []
        for index, declaration in enumerate(declarations):
            if not (match := _DECLARATION.fullmatch(declaration)):
                raise compile_error(f"cannot read `{declaration.strip()}` in Slang's CUDA")
            held, name = self.of(match[1]), re.sub(r"_\d+$", "", match[2])
            offset = round_up(end, held.alignment)
            members.append(Member(name, offset, held.tree))
            handles += (
                replace(h, path=(index, *h.path), name=h.name or name, offset=offset + h.offset)
                for h in held.handles
            )
            end, alignment = offset + held.size, max(alignment, held.alignment)
        size = round_up(max(end, 1), alignment)
        return CudaType(size, alignment, Record(tuple(members)), tuple(handles), end)

    def _read(self, spelling: str) -> CudaType:
        if spelling.endswith("*"):
            return _handle(Handle("pointer", spelling[:-1]))
        if spelling in self._structs:
            return self.record(split(self._structs[spelling], ";"))
        if spelling in SCALARS:
            return _vector(spelling, 1)
        if spelling[:-1] in SCALARS and spelling[-1] in "1234":
            return _vector(spelling[:-1], int(spelling[-1]))
        if spelling in _OBJECTS or spelling in _SAMPLERS:
            return _handle(Handle("object"))
        if spelling.endswith("ByteAddressBuffer"):
            return _handle(Handle("buffer"))
        template = _TEMPLATE.fullmatch(spelling)
        if template and (found := self._template(template[1], split(template[2], ","))):
            return found
        raise compile_error(
            f"slangkit does not know how CUDA lays out the type {spelling}",
            hint="leave cuda out of this kernel's `targets`",
        )

    def _template(self, name: str, arguments: list[str]) -> CudaType | None:
        if name.endswith("StructuredBuffer"):
            return _handle(Handle("buffer", arguments[0]))
        sizes = [int(word) for word in arguments[1:] if word.isdecimal()]
        if name == "Matrix" and len(sizes) == 2 and arguments[0] in SCALARS:
            row, scalar = _vector(arguments[0], sizes[1]), _scalar(arguments[0])
            matrix = Matrix(scalar, sizes[1], sizes[0], scalar.size, row.size)
            return CudaType(row.size * sizes[0], row.alignment, matrix)
        if name == "FixedArray" and len(sizes) == 1:
            one = self.of(arguments[0])
            array = Array(one.tree, sizes[0], one.size)
            return CudaType(one.size * sizes[0], one.alignment, array, one.handles)
        if name == "Array":  # a pointer to the elements, and their count
            one = self.of(arguments[0])
            return CudaType(_PAIR, _WORD, Array(one.tree, 0, one.size), one.handles)
        return None


def split(text: str, separator: str) -> list[str]:
    """The parts between the separators that stand outside all angle brackets."""
    parts, pending = [], ""
    for piece in _DIRECTIVE.sub("", text).split(separator):
        pending += piece
        if pending.count("<") > pending.count(">"):
            pending += separator
        elif pending.strip():
            parts.append(pending.strip())
            pending = ""
    return parts


def _handle(handle: Handle) -> CudaType:
    if handle.kind != "buffer":
        return CudaType(_WORD, _WORD, Pointer(), (handle,))
    pair = Record((Member("data", 0, Pointer()), Member("count", _WORD, Scalar("u64"))))
    return CudaType(_PAIR, _WORD, pair, (handle,))


def _scalar(spelling: str) -> Scalar:
    return Scalar(SCALARS[spelling], boolean=spelling == "bool")


def _vector(spelling: str, count: int) -> CudaType:
    scalar = _scalar(spelling)
    if count == 1:
        return CudaType(scalar.size, scalar.size, scalar)
    if spelling in _ODD_VECTORS:
        alignment = _ODD_VECTORS[spelling][count - 2]
    else:
        alignment = scalar.size if count == 3 else min(16, scalar.size * count)
    return CudaType(round_up(scalar.size * count, alignment), alignment, Vector(scalar, count))
