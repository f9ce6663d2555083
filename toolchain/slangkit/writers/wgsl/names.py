"""WGSL identifiers: which are taken, which need a feature, and unique names like the source's."""

from __future__ import annotations

import re

# Keywords and reserved words. No declaration may use one.
_RESERVED = frozenset(
    """
    alias break case const const_assert continue continuing default diagnostic discard else enable
    false fn for if let loop override requires return struct switch true var while
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
    cast catch class co_await co_return co_yield coherent column_major common compile
    compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
    demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
    filter final finally friend from fxgroup get goto groupshared highp impl implements import
    inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent
    noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register
    reinterpret_cast require resource restrict self set shared sizeof smooth snorm static
    static_assert static_cast std subroutine super target template this thread_local throw trait try
    type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual
    volatile wgsl where with writeonly yield
    """.split()  # noqa: SIM905
)

# A declaration may take one of these names, but would hide what the lowering calls by it.
_PREDECLARED = frozenset(
    """
    array atomic bool f16 f32 f64 i32 i64 u32 u64 ptr vec2 vec3 vec4 binding_array
    function private read read_write storage uniform workgroup write main
    abs acos acosh all any arrayLength asin asinh atan atan2 atanh bitcast ceil clamp cos cosh
    countLeadingZeros countOneBits cross degrees determinant distance dot exp exp2 extractBits
    faceForward firstLeadingBit firstTrailingBit floor fma fract frexp insertBits inverseSqrt ldexp
    length log log2 max min mix modf normalize pow quantizeToF16 radians reflect refract reverseBits
    round select sign sin sinh smoothstep sqrt step tan tanh transpose trunc storageBarrier
    """.split()  # noqa: SIM905
)
_FAMILIES = re.compile(
    r"sk_|(atomic|subgroup|workgroup|quad)[A-Z]|subgroups$|(un)?pack\d|(vec|mat\dx)\dh?$|\d|$"
    r"|texture(Sample|Load|Store|Gather|Num|Dim|Barrier|_(\dd|cube|depth|multi|storage))"
    r"|(dpd[xy]|fwidth)(Fine|Coarse)?$|sampler(_comparison)?$|[rgba]+\d\w*(norm|int|float)$"
)
_FOREIGN = re.compile(r"[^A-Za-z0-9_]+")


class WgslNamespace:
    """One namespace. Names that start with `sk_` are left to the lowering's own functions."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def keep(self, name: str) -> bool:
        """Take this very name, if a declaration can have it. It may hide a predeclared one."""
        if name in _RESERVED or name == "_" or name.startswith(("__", "sk_")):
            return False
        self._taken.add(name)
        return name.isidentifier()

    def new(self, wish: str) -> str:
        stem = _FOREIGN.sub("_", wish).strip("_")
        if _FAMILIES.match(stem):
            stem = f"v_{stem}" if stem else "v"
        elif stem in _RESERVED or stem in _PREDECLARED:
            stem += "_"
        name = stem
        while name in self._taken:
            count = self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"v{count}" if stem == "v" else f"{stem.rstrip('_')}_{count}"
        self._taken.add(name)
        return name
