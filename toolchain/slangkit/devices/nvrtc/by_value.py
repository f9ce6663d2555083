"""A kernel's CUDA, changed so that its parameters travel with each launch.

The shipped text reads them from a constant of the module, and from memory that the constant points
to. To fill those costs the host more than the launch does. Here the constant becomes an argument of
the same name and type, and its small blocks and its heaps become further arguments. The body
stays as it is. This needs all uses of the constant to lie in the kernel itself, as they do in the
text of our own writer.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from slangkit.interface.cuda.layout import CudaTypes, split
from slangkit.interface.cuda.reflect import area_of
from slangkit.interface.model import Interface

GLOBALS = "SLANG_globalParams"
#: This many slots of a heap travel with the launch. Any others are read through its pointer.
NEAR_SLOTS = 16
#: Every launch copies its arguments, and threads that index them apart take turns. So what is
#: larger than this stays in memory.
_MOST_GLOBAL_BYTES, _MOST_BLOCK_BYTES = 2048, 256

_HEAD = re.compile(
    rf'extern "C" \{{ __constant__ (\w+) {GLOBALS}; \}}\s*'
    r'(extern "C" __global__ void \w+)\((.*)\)\n'
)
#: A struct of the kernel's own. Those of the support code stand on one line.
_STRUCT = re.compile(r"^struct \w+\n\{\n.*?^\};\n", re.MULTILINE | re.DOTALL)
_HEAP = f"""template<typename T> struct sk_Heap
{{
    struct
    {{
        T first[{NEAR_SLOTS}];
        const T* all;
        __device__ T operator[](size_t slot) const
        {{
            if (slot < {NEAR_SLOTS}) return first[slot];
            return all[slot];
        }}
    }} data;
    size_t count;
}};
"""


class CudaForm(NamedTuple):
    text: str
    #: The position of each added argument, by the name of its block or heap. None is the constant.
    arguments: Mapping[str | None, int]


def by_value(text: str, interface: Interface) -> CudaForm:
    """Text that cannot be changed so is given back as it is, with no added arguments."""
    head = _HEAD.search(text)
    if not head or (interface.parameter_bytes or 0) > _MOST_GLOBAL_BYTES:
        return CudaForm(text, {})
    before, body = text[: head.start()], text[head.end() :]
    signature = split(head[3], ",")
    arguments: dict[str | None, int] = {None: len(signature)}
    signature.append(f"const __grid_constant__ {head[1]} {GLOBALS}")
    for name, spelling, member in _pointed_to(before, head[1], interface):
        arguments[name], own = len(signature), f"sk_given{len(signature)}"
        if spelling.endswith("*"):
            held, use = spelling.removesuffix("*"), f"(&{own})"
        else:
            held, use = "sk_Heap" + spelling.removeprefix("Array"), own
        signature.append(f"const __grid_constant__ {held} {own}")
        body = re.sub(rf"\b{GLOBALS}\.{member}\b", use, body)
    return CudaForm(f"{before}{_HEAP}{head[2]}({', '.join(signature)})\n{body}", arguments)


def _pointed_to(text: str, struct: str, interface: Interface) -> Iterator[tuple[str, str, str]]:
    """The small blocks and the heaps in the constant itself: the name, type and member of each."""
    names = {
        block.offset: block.name
        for block in interface.constants
        if block.kind != "inline"
        and area_of(block, interface) is None
        and block.size <= _MOST_BLOCK_BYTES
    }
    names |= {
        heap.offset: heap.name
        for heap in interface.bindings
        if heap.count == 0 and heap.used and heap.kind != "sampler"
        if heap.block is None and heap.argument is None
    }
    for offset, declaration in CudaTypes("".join(_STRUCT.findall(text))).members(struct):
        spelling, _, member = declaration.rpartition(" ")
        # A struct may start with a block, and then that block is no member of the constant itself.
        if offset in names and (spelling.endswith("*") or spelling.startswith("Array<")):
            yield names[offset], spelling, member
