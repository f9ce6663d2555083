"""`bitfieldExtract` and `bitfieldInsert` in the CUDA that Slang writes.

Slang spells them out as shifts and masks. It puts no brackets around the operands, so a count of
`a + b` gives `32-a + b`, and it shifts by the whole width for a field that is full or empty. The
operators of that spelling have no spaces around them, which tells them from the operands' own.
"""

from __future__ import annotations

import re

from slangkit.compiler.cuda_functions import outdated

_MASK = re.compile(r"\(uint(8|16|32|64)_t\(1\)<<")
#: What lies between a shifted value and its mask, which a vector repeats in each component.
_BEFORE_MASK = re.compile(r"\)&\((?:make_\w+ ?\(\w+\()?\(*$")
_HELPERS = """
template<typename T> __device__ constexpr T slangkit_mask(uint count)
{ return count < 8 * sizeof(T) ? T((1ull << count) - 1) : T(~0ull); }
__device__ constexpr uint slangkit_spare_bits(uint width, uint count)
{ return (width - count) & (width - 1); }
"""


def mend(prelude: str, body: str) -> tuple[str, str]:
    if not _MASK.search(body):
        return prelude, body
    return prelude + _HELPERS, "\n".join(map(_mended_line, body.split("\n")))


def _mended_line(line: str) -> str:
    position = 0
    while found := _MASK.search(line, position):
        bits, end = found[1], _partner(line, found.start(), 1)
        count, less_one = line[found.end() : end], f")-uint{bits}_t(1)"
        position = found.end()
        if not line.startswith(less_one, end):
            continue  # It is an author's own shift.
        before, after = line[: found.start()], line[end + len(less_one) :]
        after = after.replace(f"({bits}-{count})", f"(slangkit_spare_bits({bits}, {count}))")
        before, position = _with_value_bracketed(before), found.start()
        line = f"{before}slangkit_mask<uint{bits}_t>({count}){_with_offset_bracketed(after)}"
    return line


def _with_value_bracketed(before: str) -> str:
    """`(value>>(offset))&` comes before the mask of an extraction."""
    if not (between := _BEFORE_MASK.search(before)):
        return before
    start = _partner(before, between.start(), -1) + 1
    index = start
    while index < between.start():
        if before.startswith(">>", index) and " " not in (before[index - 1], before[index + 2]):
            return f"{before[:start]}({before[start:index]}){before[index:]}"
        index = (_partner(before, index, 1) if before[index] == "(" else index) + 1
    return before


def _with_offset_bracketed(after: str) -> str:
    """`)<<offset)` follows the first mask of an insertion."""
    if not after.startswith(")<<"):
        return after
    rest = "(" + after.removeprefix(")<<")
    end = _partner(rest, 0, 1)
    return f")<<{rest[:end]}){rest[end:]}"


def _partner(text: str, bracket: int, step: int) -> int:
    """The place of the round bracket that matches this one, in the direction of `step`."""
    depth = 0
    for index in range(bracket, len(text) if step > 0 else -1, step):
        depth += (text[index] == "(") - (text[index] == ")")
        if depth == 0:
            return index
    raise outdated("bit fields")
