"""C++ identifiers: which are taken, and unique names like the source's."""

from __future__ import annotations

import re

# Keywords, the macros of the usual compilers, and what the written code calls by name.
_TAKEN = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor break case catch char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit
    continue decltype default delete do dynamic_cast else enum explicit export extern false for
    friend goto if inline mutable namespace new noexcept not not_eq nullptr operator or or_eq
    private protected public register reinterpret_cast requires restrict return signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
    assert errno linux unix stdin stdout stderr offsetof main size_t int8_t dim3 std
    threadIdx blockIdx blockDim gridDim warpSize min max printf
    EOF NAN NULL INFINITY BUFSIZ Array FixedArray GlobalParams SamplerState SamplerComparisonState
    """.split()  # noqa: SIM905
)
_FAMILIES = re.compile(
    r"(bool|u?(char|short|int|long|longlong)|float|double)\d?$|atomic[A-Z]|cuda[A-Z]|CU[a-z_D]"
    r"|(tex|surf)(\dD|Cube)|(RW)?(Structured|ByteAddress)Buffer$|(M|FLT|DBL|FP|HUGE|SLANG)_"
    r"|[A-Z]+_(MAX|MIN|BIT)$|(a?(sin|cos|tan)h?|atan2|exp2?|log2?|pow|r?sqrt|fabs|fm(in|ax|od|a)"
    r"|floor|ceil|trunc|rint|(ld|fr)exp|modf|copysign)f?$"
)
_FOREIGN = re.compile(r"[^A-Za-z0-9]+")


class CudaNamespace:
    """One namespace. Names that start with `sk_` are left to the writer's own helpers."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def new(self, wish: str) -> str:
        stem = _FOREIGN.sub("_", wish).strip("_") or "v"
        if stem[0].isdigit() or stem.startswith("sk_"):
            stem = f"v_{stem}"
        elif stem in _TAKEN or _FAMILIES.match(stem):
            stem += "_"
        name = stem
        while name in self._taken:
            count = self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"v{count}" if stem == "v" else f"{stem.rstrip('_')}_{count}"
        self._taken.add(name)
        return name
