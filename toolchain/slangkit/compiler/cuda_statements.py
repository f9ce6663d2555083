"""Faults in the statements of Slang's CUDA. Slang writes one statement to a line."""

from __future__ import annotations

import re

from slangkit.core import dtypes
from slangkit.core.findings import Location, unsupported
from slangkit.interface.cuda.layout import CudaTypes
from slangkit.interface.types import Array, DataType, Matrix, Record, extent, fields_of
from slangkit.spirv.types import round_up

#: A temporary that points at an element of a structured buffer.
_ELEMENT = re.compile(r" *\S.* \* (_S\d+) = \(&\(.*\]\);")
_EMPTY_FUNCTION = re.compile(
    r"^__device__ (?!void\b).*\(CU\w+Object .*\n\{\s*(#line.*\s*)*\}", re.MULTILINE
)
_UNCOUNTED = re.compile(r"not available in CUDA \*/ \*\(\(&(\w+)\)\) = 0;")
#: An array of structs or matrices that a byte-address buffer loads whole, or a variable it stores.
_WHOLE_ARRAY = re.compile(r"\.Load<(FixedArray<[^()]*>) *>\(|\.Store\([^;]*,(\w+)\);")
_LINE = re.compile(r'^#line (\d+)(?: "(.*)")?$', re.MULTILINE)


def read_in_order(body: str) -> str:
    """Read each element where the source does.

    Slang takes an element's address there, but may put the read into a later statement, after a
    call or a store that changes it. Such an address is first used to read, within its own block.
    """
    lines = body.split("\n")
    for index, line in enumerate(lines):
        if not (declared := _ELEMENT.fullmatch(line)):
            continue
        name = declared[1]
        for later in range(index + 1, len(lines)):
            if lines[later].strip() in ("{", "}"):
                break
            if not (use := re.search(rf"\b{name}\b", lines[later])):
                continue
            before, after = lines[later][: use.start()], lines[later][use.end() :]
            if _is_read(before, after):
                lines[index] += f" auto {name}_read = *{name};"
                lines[later] = f"{before}(&{name}_read){after}"
            break
    return "\n".join(lines)


def _is_read(before: str, after: str) -> bool:
    is_followed = before.endswith("*") or after.startswith("->")
    is_addressed = before.rstrip("(*").endswith("&")
    return is_followed and not is_addressed and " = " not in after


def sign_literals(body: str) -> str:
    """C++ reads the digits of the least `int64_t` as unsigned, and then compares without a sign."""
    return body.replace("-9223372036854775808LL", "longlong(9223372036854775808ULL)")


def refuse_stubs(body: str) -> None:
    """Slang writes nothing, or zero, for what CUDA's images cannot do."""
    hint = "do without it, or leave cuda out of this kernel's `targets`"
    if found := _EMPTY_FUNCTION.search(body):
        message = "Slang's CUDA gives no value for this use of an image or a texel buffer"
        raise unsupported(message, _place(body, found.start()), hint)
    for found in _UNCOUNTED.finditer(body):
        if re.search(rf"(?<![&\w]){found[1]}\b(?! =)", body[found.end() :]):
            message = "Slang's CUDA counts every image's layers and levels as 0"
            raise unsupported(message, _place(body, found.start()), hint)


def refuse_unpacked_arrays(body: str, may_be_row_major: bool) -> None:
    """At an aligned offset of a byte-address buffer, Slang copies an array as C++ lays it out."""
    for found in _WHOLE_ARRAY.finditer(body) if "FixedArray<" in body else ():
        declared = found[2] and re.search(rf"(FixedArray<[^()=;]*>) +{found[2]}\b", body)
        spelling = declared[1] if declared else found[1] or ""
        if not re.search(r"Matrix<|\w_\d", spelling):
            continue  # Scalars and vectors are mended.
        if not _is_packed(CudaTypes(body).of(spelling).tree, may_be_row_major):
            raise unsupported(
                "Slang's CUDA puts this array at the wrong bytes of a byte-address buffer",
                _place(body, found.start()),
                "load and store its elements one by one",
            )


def _is_packed(of: DataType, may_be_row_major: bool) -> bool:
    def after(end: int, part: DataType) -> int:
        return round_up(end, max((dtypes.size(one.dtype) for one in fields_of(part)), default=1))

    if isinstance(of, Array):
        is_tight = of.stride == after(extent(of.element), of.element)
        return is_tight and _is_packed(of.element, may_be_row_major)
    if isinstance(of, Record):
        end = 0
        for member in of.members:
            start = after(end, member.type)
            if member.offset != start or not _is_packed(member.type, may_be_row_major):
                return False
            end = start + extent(member.type)
        return True
    return not fields_of(of)[0].boolean and (may_be_row_major or not isinstance(of, Matrix))


def _place(body: str, position: int) -> Location | None:
    directives = list(_LINE.finditer(body, 0, position))
    files = [directive[2] for directive in directives if directive[2]]
    if not files or files[-1].endswith(".meta.slang"):
        return None
    last = directives[-1]
    return Location(files[-1], int(last[1]) + body.count("\n", last.end() + 1, position))
