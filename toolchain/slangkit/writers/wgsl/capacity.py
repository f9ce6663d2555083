"""The types that WGSL can hold, and how large a shader may be.

WGSL guarantees modest sizes, and lets a compiler take more. Past a guarantee the kernel gets a
warning. Past what Tint takes, it is refused.
"""

from __future__ import annotations

from dataclasses import replace

from slangkit.core.findings import Finding, Location, SlangkitError, unsupported
from slangkit.spirv.types import Type, natural_layout
from slangkit.writers.structured.pointers import HANDLES
from slangkit.writers.structured.tree import Body, Symbols, operations
from slangkit.writers.wgsl.expressions import NARROW, WIDE

WAY_OUT = "leave wgsl out of this kernel's `targets`"
#: Tint's limits. It counts a statement and each block of it as a level of their own.
MOST_LEVELS, MOST_CASES, MOST_ELEMENTS = 126, 16383, 65535
_MOST_VALUE_BYTES, _MOST_PARTS = 65536, 32767
#: What every WGSL compiler allows for all of a function's variables together.
GUARANTEED_VARIABLE_BYTES = 8192

_DTYPES = {"bool", "u32", "i32", "f16", "bf16", "f32", "f64", *NARROW, *WIDE}
_USE_A_BUFFER = "keep it in a StructuredBuffer, and read one element at a time"
_USE_AN_INDEX = "declare an array of them, and keep an index"
#: By how a type's kind starts: why WebGPU cannot have it, and what to do.
_FOREIGN_KINDS = {
    "Cooperative": (
        "WGSL has no cooperative matrices or vectors",
        f"add a variant that multiplies tiles in shared memory, or {WAY_OUT}",
    ),
    "Image": ("WGSL cannot keep a texture in a variable", _USE_AN_INDEX),
    "Sample": ("WGSL cannot keep a sampler in a variable", _USE_AN_INDEX),
    "RayQuery": ("WGSL has no ray queries", WAY_OUT),
    "Acceleration": ("WGSL has no ray queries", WAY_OUT),
}


def check_values(symbols: Symbols, body: Body) -> None:
    """Refuse the first operation whose result or constant WGSL cannot hold."""
    checked: set[Type] = set()
    declared = symbols.module.globals
    for op in operations(body):
        if op.name.startswith("InterpolateAt"):
            hint = "mark the input `centroid` or `sample`, or add its derivatives times the offset"
            raise unsupported("WGSL interpolates an input at one place only", op.location, hint)
        constants = [symbols.types.get(declared[arg].type) for arg in op.args if arg in declared]
        for of in (op.type, *constants):
            if of and of not in checked and of.kind not in HANDLES:
                checked.add(of)
                check_value(of, op.location)


def check_value(of: Type, location: Location | None) -> int:
    """The bytes that a value of this type takes in WGSL, if it can be held at all."""
    if of.kind in ("Pointer", "Void"):
        return 4
    check_type(of, location)
    size = carried_layout(of)[0]
    if size > _MOST_VALUE_BYTES or of.count > _MOST_PARTS:
        raise unsupported(
            f"this table or variable takes {size:,} bytes, and in WGSL one may have at most "
            f"{_MOST_VALUE_BYTES:,} bytes and {_MOST_PARTS:,} elements",
            location,
            _USE_A_BUFFER,
        )
    return size


def check_type(of: Type, location: Location | None) -> None:
    for start, (message, hint) in _FOREIGN_KINDS.items():
        if of.kind.startswith(start):
            raise unsupported(message, location, hint)
    if of.dtype and of.dtype not in _DTYPES:
        hint = f"keep the bits in an integer and convert them with arithmetic, or {WAY_OUT}"
        raise unsupported(f"WGSL has no {of.dtype} numbers", location, hint)
    if of.kind == "Vector" and of.count > 4:
        raise unsupported("WGSL has no vectors longer than 4", location, "use an array")
    if of.element and of.kind != "Pointer":
        check_type(of.element, location)
    for member in of.members:
        check_type(member.type, location)


def too_long(what: str, count: int, location: Location | None, hint: str) -> SlangkitError:
    message = f"{what} needs {count:,} elements in WGSL, which allows {MOST_ELEMENTS:,}"
    return unsupported(message, location, hint)


def beyond_guarantee(total: int, largest: Location | None) -> Finding:
    message = (
        f"the kernel's tables and variables take {total:,} bytes, and WGSL guarantees only "
        f"{GUARANTEED_VARIABLE_BYTES:,}, so a browser may refuse it"
    )
    hint = f"the largest is used here: {_USE_A_BUFFER}"
    return Finding("unsupported", message, largest, hint, severity="warning")


def carried_layout(of: Type) -> tuple[int, int]:
    """The size and alignment of a value in WGSL, where narrow numbers take 32 bits."""
    return natural_layout(_widened(of))


def _widened(of: Type) -> Type:
    if of.kind == "Pointer":
        return Type(of.id, "Int", "u32")
    return replace(
        of,
        kind="Array" if of.kind == "Vector" and of.dtype in WIDE else of.kind,
        dtype="u32" if of.dtype in (*NARROW, "bf16") else of.dtype,
        element=of.element and _widened(of.element),
        members=tuple(replace(member, type=_widened(member.type)) for member in of.members),
    )
