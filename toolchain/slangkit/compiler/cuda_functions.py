"""The functions of Slang's CUDA prelude that differ from SPIR-V's, or that it calls and lacks."""

from __future__ import annotations

import re

from slangkit.core.findings import SlangkitError, compile_error

#: By function: the text of the fault, and what replaces it.
_WRONG = {
    "F32_round": ("return ::roundf(f);", "return ::rintf(f);"),
    "F64_round": ("return ::round(f);", "return ::rint(f);"),
    # It takes the highest bit for a sign.
    "U32_firstbithigh": ("if ((int32_t)v < 0)", "if (false)"),
    # The least value has no negative, and C++ may assume that it never comes.
    "I32_abs": ("? -f : f;", "? int32_t(0u - f) : f;"),
    "I64_abs": ("? -f : f;", "? int64_t(0ull - f) : f;"),
}
_INTEGER_CALL = re.compile(r"\b([IU])(8|16|32|64)_([a-z]+)\(")
#: Bodies for any integer `T`, whose bits make the unsigned `U`.
_INTEGER_FUNCTIONS = {
    "min": "T {}(T a, T b) {{ return b < a ? b : a; }}",
    "max": "T {}(T a, T b) {{ return a < b ? b : a; }}",
    "fma": "T {}(T a, T b, T c) {{ return T(uint64_t(a) * b + c); }}",
    "abs": "T {}(T a) {{ return a < 0 ? T(0 - U(a)) : a; }}",
    "sign": "int {}(T a) {{ return (a > 0) - (a < 0); }}",
    "reversebits": "T {}(T a) {{ return T(__brevll(U(a)) >> (64 - 8 * sizeof(T))); }}",
    "firstbitlow": "uint32_t {}(T a) {{ return __ffsll(U(a)) - 1; }}",
    "firstbithigh": "uint32_t {}(T a) {{ return 63 - __clzll(U(a < 0 ? ~a : a)); }}",
}
#: At 16 bits these hide their arithmetic, in which ptxas 13.0 would forget to wrap a negation.
_SHORT_FUNCTIONS = {
    "fma": 'T {}(T a, T b, T c) {{ uint r = uint(a) * b + c; asm("" : "+r"(r)); return T(r); }}',
    "abs": 'T {}(T a) {{ int r = a < 0 ? -a : a; asm("" : "+r"(r)); return T(r); }}',
}
#: Overloads that the prelude lacks, each with the words that call for it.
_MISSING = {
    ("_slang_select(", "longlong"): "SLANG_SELECT_T(longlong)\nSLANG_SELECT_T(ulonglong)",
    # Slang spells one type both `char` and `int8_t`, which are two in C++.
    ("_slang_select(", "int8_t"): "\n".join(
        f"__device__ inline char _slang_select(bool c, {a} a, {b} b) {{ return c ? a : b; }}"
        for a, b in (("char", "int8_t"), ("int8_t", "char"))
    ),
    ("make_char",): "\n".join(
        f"template<typename A, typename B, typename... C> __device__ inline char{n} make_char{n}"
        "(A a, B b, C... c) { return {int8_t(a), int8_t(b), int8_t(c)...}; }"
        for n in (2, 3, 4)
    ),
}


def outdated(what: str) -> SlangkitError:
    return compile_error(
        f"slangkit's repair of {what} does not fit the CUDA that this Slang writes",
        hint="use the Slang that comes with slangkit, or leave cuda out of this kernel's `targets`",
    )


def mend(prelude: str, body: str) -> tuple[str, str]:
    """Only what the body calls is touched."""
    for function, (wrong, right) in _WRONG.items():
        if f"{function}(" not in body:
            continue
        start = prelude.find(f" {function}(")
        at = prelude.find(wrong, start, prelude.find("\n}", start))
        if min(start, at) < 0:
            raise outdated(function)
        prelude = prelude[:at] + right + prelude[at + len(wrong) :]
    # The prelude's own goes through the unsigned one, and counts on its fault.
    body = body.replace("I32_firstbithigh(", "I64_firstbithigh(")
    for sign, bits, name in sorted(set(_INTEGER_CALL.findall(body))):
        function = f"{sign}{bits}_{name}"
        if name in _INTEGER_FUNCTIONS and f" {function}(" not in prelude:
            bodies = _INTEGER_FUNCTIONS | (_SHORT_FUNCTIONS if bits == "16" else {})
            text = re.sub(r"\bU\b", f"uint{bits}_t", bodies[name].format(function))
            text = re.sub(r"\bT\b", f"{'u' * (sign == 'U')}int{bits}_t", text)
            prelude += f"\n__device__ inline {text}\n"
    for words, overloads in _MISSING.items():
        if all(word in body for word in words):
            prelude += f"\n{overloads}\n"
    return prelude, body
