"""Mend faults in the CUDA that Slang's backend writes.

A repair raises if the code needs it and the text that it replaces is not there.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from slangkit.compiler import cuda_arithmetic, cuda_bit_fields, cuda_functions, cuda_statements
from slangkit.compiler.lexer import Token, closing, lex
from slangkit.interface.model import Interface

_CONDITIONAL = re.compile(r"\n[ \t]*#[ \t]*(if|endif)")
#: Slang's prelude leaves each narrow type out unless its macro is set.
_NARROW_TYPES = {
    "SLANG_CUDA_ENABLE_HALF": ("__half", "__float2half", "__nv_bfloat", "__nv_fp8", "_WMMA"),
    "SLANG_CUDA_ENABLE_BF16": ("__nv_bfloat", "__nv_fp8"),
    "SLANG_CUDA_ENABLE_FP8": ("__nv_fp8",),
}
_NARROW = re.compile(r"\b(u?(char|short)\d?|u?int(8|16)_t|__half\d?|__nv_bfloat16\d?)\b")
_OPERATORS = set("+-*/%&|^")
_STRUCTURED = re.compile(r"struct RWStructuredBuffer : StructuredBuffer<T>\s*\{\n")
#: `count` holds bytes here, since the host binds what the author declared.
_BYTE_METHODS = """\
    // Slang retypes a byte-address buffer that reaches an atomic, and goes on using it by bytes.
    using StructuredBuffer<T>::Load;
    using StructuredBuffer<T>::GetDimensions;
    template<typename U> SLANG_CUDA_CALL U* _getPtrAt(size_t at) const
    { return (U*)((char*)this->data + at); }
    template<typename U> SLANG_CUDA_CALL U Load(size_t at) const
    { U value; slangkit_bytes<U>::load(value, this->data, at); return value; }
    template<typename U> SLANG_CUDA_CALL void Store(size_t at, U const& value) const
    { slangkit_bytes<U>::store(value, this->data, at); }
    template<typename U> SLANG_CUDA_CALL RWStructuredBuffer<U> asStructuredBuffer() const
    { RWStructuredBuffer<U> v; v.data = (U*)this->data; v.count = this->count / sizeof(U);
      return v; }
    SLANG_CUDA_CALL void GetDimensions(uint32_t* bytes) const { *bytes = uint32_t(this->count); }
"""
# The prelude copies generic loads and stores byte by byte. That is slow, and the driver's compiler
# (CUDA 13.0) stores the low byte of an f16 sum as its value and not its bits. Slang splits
# a vector that it cannot prove aligned, so each access is aligned as its type is.
_COPIES = {
    "memcpy(&data, ((const char*)this->data) + index, sizeof(T))": (
        "slangkit_bytes<T>::load(data, this->data, index)"
    ),
    "memcpy((char*)data + index, &value, sizeof(T))": (
        "slangkit_bytes<T>::store(value, data, index)"
    ),
}
_BYTES_DECLARED = "template<typename T> struct slangkit_bytes;\n"
_BYTES = """
// How a byte-address buffer holds a value, as in SPIR-V: with no padding, and a bool as a word.
template<typename T, int BYTES, int ALIGN> struct slangkit_copied
{
    static const int SIZE = BYTES;
    static __device__ void* at(const void* start, size_t index)
    { return __builtin_assume_aligned((char*)start + (index & ~(ALIGN - 1)), ALIGN); }
    static __device__ void load(T& to, const void* start, size_t index)
    { memcpy(&to, at(start, index), SIZE); }
    static __device__ void store(const T& from, void* start, size_t index)
    { memcpy(at(start, index), &from, SIZE); }
};
template<typename T, typename Part, int N> struct slangkit_parts
{
    typedef slangkit_bytes<Part> One;
    static const int SIZE = N * One::SIZE;
    static __device__ void load(T& to, const void* start, size_t index)
    { for (int i = 0; i < N; i++) One::load(((Part*)&to)[i], start, index + i * One::SIZE); }
    static __device__ void store(const T& from, void* start, size_t index)
    { for (int i = 0; i < N; i++) One::store(((Part*)&from)[i], start, index + i * One::SIZE); }
};
template<typename T>
struct slangkit_bytes : slangkit_copied<T, sizeof(T), (alignof(T) < 4 ? alignof(T) : 4)> {};
template<typename T, size_t N>
struct slangkit_bytes<FixedArray<T, N>> : slangkit_parts<FixedArray<T, N>, T, N> {};
template<> struct slangkit_bytes<bool>
{
    static const int SIZE = 4;
    static __device__ void load(bool& to, const void* start, size_t index)
    { to = ((const uint*)start)[index / 4] != 0; }
    static __device__ void store(bool from, void* start, size_t index)
    { ((uint*)start)[index / 4] = from; }
};
template<> struct slangkit_bytes<bool2> : slangkit_parts<bool2, bool, 2> {};
template<> struct slangkit_bytes<bool3> : slangkit_parts<bool3, bool, 3> {};
template<> struct slangkit_bytes<bool4> : slangkit_parts<bool4, bool, 4> {};
#if SLANG_CUDA_ENABLE_HALF
template<> struct slangkit_bytes<__half3> : slangkit_copied<__half3, 6, 2> {};
#endif
"""
# The lanes of a warp load 16 columns for a tile of 8, and only the first 8 are then used.
_PAST_THE_TILE = "unsigned col = laneid >> 1;"
_WITHIN_THE_TILE = "unsigned col = (laneid & 15) >> 1;"
_SAME_TYPE = """
// C++ widens arithmetic on narrow intrinsics, and Store writes as many bytes as its argument has.
template<typename T, typename U> __device__ inline T slangkit_as(T, U value) { return T(value); }
"""


def repair(code: str, interface: Interface, sources: Iterable[str] = ()) -> str:
    split = max(0, code.find("\n#line "))
    prelude, body = code[:split], code[split:]
    cuda_statements.refuse_stubs(body)
    body = cuda_statements.sign_literals(cuda_statements.read_in_order(body))
    prelude, body = cuda_functions.mend(prelude, body)
    prelude, body = cuda_bit_fields.mend(prelude, body)
    prelude, body = cuda_arithmetic.wrap_arithmetic(prelude, body, sources)
    if "MatrixB" in body and "ColMajor" in body:
        if prelude.count(_PAST_THE_TILE) != 1:
            raise cuda_functions.outdated("column-major cooperative matrices")
        prelude = prelude.replace(_PAST_THE_TILE, _WITHIN_THE_TILE)
    prelude = _mend_byte_addresses(prelude, body, interface)
    if _NARROW.search(body) and (edits := list(_narrow_stores(lex(body), body))):
        prelude += _SAME_TYPE
        for position, text in reversed(edits):
            body = body[:position] + text + body[position:]
    own = _after_prelude(code)
    macros = [macro for macro, words in _NARROW_TYPES.items() if any(word in own for word in words)]
    return "".join(f"#ifndef {m}\n#define {m} 1\n#endif\n" for m in macros) + prelude + body


def _mend_byte_addresses(prelude: str, body: str, interface: Interface) -> str:
    has_bytes = any(
        b.writable and b.kind in ("buffer", "heap") and not b.stride for b in interface.bindings
    )
    if has_bytes and "RWStructuredBuffer<" in body and "atomic" in body:
        prelude, count = _STRUCTURED.subn(lambda match: match[0] + _BYTE_METHODS, prelude)
        if not count:
            raise cuda_functions.outdated("atomics on byte-address buffers")
    elif "ByteAddressBuffer" not in body:
        return prelude
    for bytewise, mended in _COPIES.items():
        if bytewise not in prelude:
            raise cuda_functions.outdated("byte-address buffers")
        prelude = prelude.replace(bytewise, mended)
    return _BYTES_DECLARED + prelude + _BYTES


def _after_prelude(source: str) -> str:
    """What follows the include guard around Slang's prelude."""
    if (start := source.find("#ifndef SLANG_CUDA_PRELUDE_H")) < 0:
        return source
    depth = 1
    for directive in _CONDITIONAL.finditer(source, start):
        depth += 1 if directive[1] == "if" else -1
        if depth == 0:
            return source[directive.end() :]
    return source


def _narrow_stores(tokens: Sequence[Token], text: str) -> Iterator[tuple[int, str]]:
    """Insertions that give each `Store(at, a + b)` the type of `a`, as it had in Slang."""
    for index in range(len(tokens) - 3):
        if [token.text for token in tokens[index : index + 3]] != [".", "Store", "("]:
            continue
        end = closing(tokens, index + 2)
        start = next((i + 1 for i in _level(tokens, index + 3, end) if tokens[i].text == ","), end)
        first, last = _first_operand(tokens, start, end)
        if first < last and (first, last) != (start, end):
            operand = text[tokens[first].start : tokens[last - 1].end]
            yield tokens[start].start, f"slangkit_as({operand}, "
            yield tokens[end].start, ")"


def _level(tokens: Sequence[Token], start: int, end: int) -> Iterator[int]:
    """The indices in that span that no bracket within it encloses."""
    while start < end:
        yield start
        start = (closing(tokens, start) if tokens[start].text in ("(", "[") else start) + 1


def _first_operand(tokens: Sequence[Token], start: int, end: int) -> tuple[int, int]:
    """The span of the leftmost operand, whose type Slang's operators keep."""
    level = list(_level(tokens, start, end))
    words = [tokens[index].text for index in level]
    if "?" in words:
        colon = next(index for index in reversed(level) if tokens[index].text == ":")
        return _first_operand(tokens, colon + 1, end)
    if words[:1] in (["-"], ["~"]):
        return _first_operand(tokens, start + 1, end)
    if words == ["("]:
        return _first_operand(tokens, start + 1, end - 1)
    # Slang puts spaces around a binary operator, and none in `->` or `*pointer`.
    for index in level[1:]:
        word, is_spaced = tokens[index].text, tokens[index - 1].end < tokens[index].start
        is_shift = word in "<>" and tokens[index + 1][:2] == (word, tokens[index].end)
        if is_spaced and (word in _OPERATORS or is_shift):
            return _first_operand(tokens, start, index)
    return start, end
