"""Make integer arithmetic wrap after every operation in the CUDA that Slang writes.

Slang folds several operations into one C++ expression. Narrow operands then compute in `int`, and
the compiler assumes that nothing signed overflows, so that `a + b < a` becomes `b < 0`. The widths
are taken from Slang's declarations, and never from C++'s types: an intrinsic that Slang declares
as `uint` may well be a `ushort` there. An author's own C++ keeps C++'s rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slangkit.compiler.lexer import lex

_NARROW = r"u?char|u?short|u?int(?:8|16)_t"
_SIGNED = r"int|longlong|int(?:32|64)_t"
_TYPE = rf"({_NARROW}|{_SIGNED})[1-4]?\b"
#: A variable, a member or a function, whose type is one of those or holds such elements.
_DECLARATION = re.compile(rf"\b{_TYPE}(?:[ *>]|, \d+)* (\w+)")
#: A cast, a vector's constructor, or a template such as `Load<uchar >`.
_MAKER = re.compile(rf"(?:make_|\w+< ?)?{_TYPE}")
_SHORT = re.compile(r"u?short|u?int16_t")
_LONG_LITERAL = re.compile(r"\d+LL")
_PRELUDE_FUNCTION = re.compile(r"(I|U(?=8|16))(8|16|32|64)_(min|max|abs|fma|reversebits)")
_SLANGS_NAME = re.compile(r"_S\d+|\w+_\d+|uint|ulonglong|float|double|bool")
#: The functions and members that give elements of what they are applied to.
_ELEMENT_FUNCTIONS = ("__ldg", "_slang_vector_get_element", "_slang_vector_get_element_ptr")
_ELEMENT_MEMBERS = ("x", "y", "z", "w", "rows", "Load", "get")
_KEYWORDS = ("return", "case", "else", "if", "switch", "while", "for")
_TOKEN = re.compile(
    r"""^[ \t]*\#.* | //.* | /\*(?s:.*?)\*/ | (
        "(?:\\.|[^"\\])*" | \w+<[^;()=\n]*> | \d[\w.]*(?:(?<=e)[-+]\w+)? | \w+
        | -> | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^])=? | \S
    )""",
    re.VERBOSE | re.MULTILINE,
)
_PRECEDENCE = {"|": 1, "^": 2, "&": 3, "<<": 4, ">>": 4, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6}
#: In an intrinsic's string: what Slang replaces, an escape, a quote, or the end of a line.
_BETWEEN_PIECES = re.compile(r'\$(?:\[\d+\]|\W?\w*)|\\.|["\n]')
#: The operators that can overflow, by their number of operands.
_WRAPPING = {
    ("+", 2): "slangkit_add",
    ("-", 2): "slangkit_subtract",
    ("*", 2): "slangkit_multiply",
    ("-", 1): "slangkit_negate",
}
_HELPERS = r"""
// Keeps the arithmetic before it at 32 bits, since ptxas 13.0 forgets to wrap a 16-bit negation.
template<typename T> __device__ inline T slangkit_hide(T value) { return value; }
__device__ inline int slangkit_hide(int value) { asm("" : "+r"(value)); return value; }
__device__ inline uint slangkit_hide(uint value) { return slangkit_hide(int(value)); }
__device__ inline int slangkit_hide(longlong value) { return slangkit_hide(int(value)); }
__device__ inline int slangkit_hide(ulonglong value) { return slangkit_hide(int(value)); }
// Narrows what C++ has widened. Vectors and pointers keep their own types.
template<typename T> __device__ constexpr T slangkit_wrap(int value)
{ return T(sizeof(T) == 2 ? slangkit_hide(value) : value); }
template<typename T, typename U> __device__ constexpr U slangkit_wrap(U value) { return value; }
// C++'s own operators, but that signed results wrap.
template<typename T> struct slangkit_unsigned { typedef void type; };
template<> struct slangkit_unsigned<int> { typedef uint type; };
template<> struct slangkit_unsigned<long> { typedef unsigned long type; };
template<> struct slangkit_unsigned<long long> { typedef unsigned long long type; };
template<typename T> constexpr bool slangkit_is_void = false;
template<> constexpr bool slangkit_is_void<void> = true;
#define SLANGKIT_LANES(name, T, n) \
    __device__ inline T##n name(T##n a, T##n b) { \
        for (int i = 0; i < n; i++) (&a.x)[i] = slangkit_wrap<T>(name((&a.x)[i], (&b.x)[i])); \
        return a; }
#define SLANGKIT_COMPOSITES(name, T) \
    SLANGKIT_LANES(name, T, 2) SLANGKIT_LANES(name, T, 3) SLANGKIT_LANES(name, T, 4) \
    template<int R, int C> \
    __device__ inline Matrix<T, R, C> name(Matrix<T, R, C> a, Matrix<T, R, C> b) { \
        for (int i = 0; i < R; i++) a.rows[i] = name(a.rows[i], b.rows[i]); \
        return a; }
#define SLANGKIT_WRAPPING(name, op) \
    template<typename A, typename B> __device__ constexpr auto name(A a, B b) { \
        typedef typename slangkit_unsigned<decltype(a op b)>::type U; \
        if constexpr (slangkit_is_void<U>) return a op b; \
        else return decltype(a op b)(U(a) op U(b)); } \
    SLANGKIT_COMPOSITES(name, short) SLANGKIT_COMPOSITES(name, ushort) \
    SLANGKIT_COMPOSITES(name, int) SLANGKIT_COMPOSITES(name, longlong)
SLANGKIT_WRAPPING(slangkit_add, +)
SLANGKIT_WRAPPING(slangkit_subtract, -)
SLANGKIT_WRAPPING(slangkit_multiply, *)
template<typename T> __device__ constexpr auto slangkit_negate(T a)
{
    if constexpr (slangkit_is_void<typename slangkit_unsigned<decltype(-a)>::type>) return -a;
    else return slangkit_subtract(0, a);
}
#define SLANGKIT_NEGATE(T) \
    __device__ inline T##2 slangkit_negate(T##2 a) { return slangkit_subtract(T##2{}, a); } \
    __device__ inline T##3 slangkit_negate(T##3 a) { return slangkit_subtract(T##3{}, a); } \
    __device__ inline T##4 slangkit_negate(T##4 a) { return slangkit_subtract(T##4{}, a); } \
    template<int R, int C> __device__ inline Matrix<T, R, C> slangkit_negate(Matrix<T, R, C> a) \
    { return slangkit_subtract(Matrix<T, R, C>{}, a); }
SLANGKIT_NEGATE(short) SLANGKIT_NEGATE(ushort) SLANGKIT_NEGATE(int) SLANGKIT_NEGATE(longlong)
"""

#: The narrow or signed type of an expression's elements. It is `_OTHER` for any other type, and
#: None if unknown.
Width = str | None
_OTHER = ""


class _Call(NamedTuple):
    """A function to put around a span of the text."""

    function: str
    start: int
    end: int


def wrap_arithmetic(prelude: str, body: str, sources: Iterable[str]) -> tuple[str, str]:
    calls, operators = _Expressions(body, set(_own_positions(body, sources))).read()
    if not calls:
        return prelude, body
    # Each edit is a place, the length of what goes, and what comes. Of the calls that start in one
    # place, the outermost was found last.
    edits = [(call.end, 0, ")") for call in calls]
    edits += [(call.start, 0, f"{call.function}(") for call in reversed(calls)]
    edits += [(position, 1, text) for position, text in operators.items()]
    pieces, done = [], 0
    for position, length, text in sorted(edits, key=lambda edit: edit[0]):
        pieces += [body[done:position], text]
        done = position + length
    return prelude + _HELPERS, "".join(pieces) + body[done:]


def _own_positions(body: str, sources: Iterable[str]) -> Iterator[int]:
    """Where the body has the text of an author's intrinsic. Slang puts each `$0` in brackets."""
    tokens = (token.text for text in sources if "$" in text for token in lex(text))
    for template in (token for token in tokens if '"' in token and "$" in token):
        for piece in _BETWEEN_PIECES.split(re.sub(r"\$\d+", "($0)", template)):
            # A lone operator would also be found in all of Slang's own code.
            if re.search(r"[-+*/%&|^<>~]", piece) and re.search(r"[\w()]", piece):
                for found in re.finditer(re.escape(piece), body):
                    yield from range(*found.span())


class _Expressions:
    """Reads arithmetic wherever it stands. Any other token only ends an expression."""

    def __init__(self, body: str, own: set[int]) -> None:
        self._tokens = [token for token in _TOKEN.finditer(body) if token[1]]
        self._declared: dict[str, str] = {
            name: width
            for width, name in _DECLARATION.findall(body)
            # An author's own C++ is full of `int`s.
            if re.fullmatch(_NARROW, width) or _SLANGS_NAME.fullmatch(name)
        }
        self._own, self._next = own, 0
        self._calls: list[_Call] = []
        self._operators: dict[int, str] = {}

    def read(self) -> tuple[list[_Call], dict[int, str]]:
        """The calls to add, inner ones first, and by place what replaces each of the operators."""
        while self._peek():
            self._until_bracket()
        return self._calls, self._operators

    def _peek(self) -> str:
        return self._tokens[self._next][1] if self._next < len(self._tokens) else ""

    def _take(self) -> str:
        text = self._peek()
        self._next += bool(text)
        return text

    def _until_bracket(self) -> list[Width]:
        """The expressions up to the next closing bracket, which is taken too."""
        widths: list[Width] = []
        while self._peek() not in (")", "]", ""):
            first = self._next
            width = self._binary(0)
            if self._next > first:
                widths.append(width)
            elif self._take() == ":":  # A choice has the type of its last part.
                widths.clear()
        self._take()
        return widths

    def _binary(self, level: int) -> Width:
        first, width = self._next, self._unary()
        while self._next > first and _PRECEDENCE.get(self._peek(), 0) > level:
            at, operator = self._next, self._take()
            right = self._binary(_PRECEDENCE[operator])
            if width is None and operator not in ("<<", ">>"):
                width = right
            width = self._wrapped(first, at, width)
        return width

    def _unary(self) -> Width:
        first = self._next
        if self._peek() not in ("-", "~", "!", "*", "&"):
            return self._postfix()
        operator, width = self._take(), self._unary()
        if operator in ("-", "~"):
            return self._wrapped(first, first, width)
        return _OTHER if operator == "!" else width

    def _wrapped(self, first: int, operator: int, width: Width) -> Width:
        """Note the operation that has just been read."""
        token, is_unary = self._tokens[operator], operator == first
        if token.start() in self._own:
            return None
        if width and (function := _WRAPPING.get((token[1], 1 if is_unary else 2))):
            self._operators[token.start()] = "" if is_unary else ","
            self._call(function, first, self._next)
        if width and re.fullmatch(_NARROW, width):
            self._call(f"slangkit_wrap<{width}>", first, self._next)
        return width

    def _call(self, function: str, first: int, end: int) -> None:
        self._calls.append(
            _Call(function, self._tokens[first].start(), self._tokens[end - 1].end())
        )

    def _hide_source(self, target: str, first: int, end: int) -> None:
        """These tokens are cast to `target`. A literal stays a constant expression."""
        if not _SHORT.fullmatch(target):
            return
        is_literal = all(re.match(r"\d|-", token[1]) for token in self._tokens[first:end])
        if not is_literal and self._tokens[first].start() not in self._own:
            self._call("slangkit_hide", first, end)

    def _postfix(self) -> Width:
        name, width = self._peek(), None
        if name == "(":
            self._take()
            target, inner = self._peek(), self._until_bracket()
            if self._peek() == "(" or re.match(r"\w", self._peek()):  # It was a cast.
                first = self._next
                self._unary()
                if self._tokens[first - 2][1] == target:
                    self._hide_source(target, first, self._next)
                return None
            width = inner[0] if len(inner) == 1 else None
        elif re.match(r"\w", name) and name not in _KEYWORDS:
            width = self._named(self._take())
        else:
            return None
        while self._peek() in ("(", "[", ".", "->"):
            if self._take() in (".", "->"):
                name = self._take()
                width = width if name in _ELEMENT_MEMBERS else self._named(name)
                continue
            first, inner = self._next, self._until_bracket()
            if inner and name in _ELEMENT_FUNCTIONS:
                name, width = "", inner[0]
            elif self._tokens[first - 1][1] == "(":
                self._hide_source(name, first, self._next - 1)
        return width

    def _named(self, name: str) -> Width:
        if _LONG_LITERAL.fullmatch(name):
            return "longlong"
        if name in self._declared or self._peek() != "(":
            return self._declared.get(name, _OTHER)
        if made := _MAKER.match(name):
            return made[1]
        if known := _PRELUDE_FUNCTION.fullmatch(name):
            return f"{'u' * (known[1] == 'U')}int{known[2]}_t"
        return _OTHER if _SLANGS_NAME.fullmatch(name) else None
