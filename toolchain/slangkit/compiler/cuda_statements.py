"""Faults in the statements of Slang's CUDA. Slang writes one statement to a line."""

from __future__ import annotations

import re

from slangkit.core.findings import Location, unsupported

#: A temporary that points at an element of a structured buffer.
_ELEMENT = re.compile(r" *\S.* \* (_S\d+) = \(&\(.*\]\);")
_EMPTY_FUNCTION = re.compile(
    r"^__device__ (?!void\b).*\(CU\w+Object .*\n\{\s*(#line.*\s*)*\}", re.MULTILINE
)
_UNCOUNTED = re.compile(r"not available in CUDA \*/ \*\(\(&(\w+)\)\) = 0;")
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


def _place(body: str, position: int) -> Location | None:
    directives = list(_LINE.finditer(body, 0, position))
    files = [directive[2] for directive in directives if directive[2]]
    if not files or files[-1].endswith(".meta.slang"):
        return None
    last = directives[-1]
    return Location(files[-1], int(last[1]) + body.count("\n", last.end() + 1, position))
