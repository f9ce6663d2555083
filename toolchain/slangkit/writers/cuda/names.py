"""C++ identifiers: which are taken, and unique names like the source's."""

from __future__ import annotations

import re

# C++17's keywords, and the other names that NVRTC keeps for itself.
_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor break case catch char16_t char32_t class compl
    const const_cast constexpr continue decltype default delete do dynamic_cast else enum explicit
    export extern false for friend goto if inline mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast return signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename union unsigned using virtual void volatile wchar_t while xor xor_eq
    assert main size_t dim3 std threadIdx blockIdx blockDim gridDim warpSize min max printf NULL
    """.split()  # noqa: SIM905
)
# With later keywords, the macros of the usual compilers, and what the written code calls by name.
_TAKEN = _RESERVED.union(
    """
    char8_t co_await co_return co_yield concept consteval constinit requires restrict typeof
    errno linux unix stdin stdout stderr offsetof int8_t
    EOF NAN INFINITY BUFSIZ Array FixedArray GlobalParams SamplerState SamplerComparisonState
    """.split()  # noqa: SIM905
)
#: CUDA's functions with C linkage. A variable may hide one, but a kernel cannot share its name.
_C_FUNCTIONS = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|(sin|cos|sincos)pi|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|ilogb|pow"
    r"|r?(sqrt|cbrt|hypot)|r?norm([34]d)?|normcdf(inv)?|erf(c|cx|inv|cinv)?|[lt]gamma|[jy][01n]"
    r"|ceil|floor|trunc|l{0,2}(rint|round)|nearbyint|f(abs|dim|ma|max|min|mod)|(fr|ld)exp|modf"
    r"|copysign|nan|nextafter|rem(ainder|quo)|scalbl?n)f?"
    r"|l{0,2}abs|u?(ll)?(min|max)|clock(64)?|malloc|free"
)
_FAMILIES = re.compile(
    r"(bool|u?(char|short|int|long|longlong)|float|double)\d?$|atomic[A-Z]|cuda[A-Z]|CU[a-z_D]"
    r"|(tex|surf)(\dD|Cube)|(RW)?(Structured|ByteAddress)Buffer$|(M|FLT|DBL|FP|HUGE|SLANG)_"
    r"|[A-Z]+_(MAX|MIN|BIT)$|(a?(sin|cos|tan)h?|atan2|exp2?|log2?|pow|r?sqrt|fabs|fm(in|ax|od|a)"
    r"|floor|ceil|trunc|rint|(ld|fr)exp|modf|copysign)f?$"
)
_FOREIGN = re.compile(r"[^A-Za-z0-9]+")


def entry_name(name: str) -> str:
    """The source's, unless no CUDA kernel can have it. Slang's backend makes `main_0` of `main`."""
    return f"{name}_0" if name in _RESERVED or _C_FUNCTIONS.fullmatch(name) else name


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
