"""Make 8- and 16-bit arithmetic wrap after every operation in the CUDA that Slang writes.

Slang folds several operations into one C++ expression, which then computes in `int`. The widths
are taken from Slang's declarations, and never from C++'s types: an intrinsic that Slang declares
as `uint` may well be a `ushort` there. An author's own C++ keeps C++'s rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from slangkit.compiler.lexer import lex

_NARROW = r"(u?char|u?short|u?int(?:8|16)_t)[1-4]?\b"
#: A variable, a member or a function, whose type is narrow or holds such elements.
_DECLARATION = re.compile(rf"\b{_NARROW}(?:[ *>]|, \d+)* (\w+)")
#: A cast, a vector's constructor, or a template such as `Load<uchar >`.
_MAKER = re.compile(rf"(?:make_|\w+< ?)?{_NARROW}")
_PRELUDE_FUNCTION = re.compile(r"([IU])(8|16)_(min|max|abs|fma|reversebits)")
_SLANGS_NAME = re.compile(r"_S\d+|\w+_\d+|u?int|u?longlong|float|double|bool")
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
_WRAP = """
// Narrows what C++ has widened. Vectors and pointers keep their own types.
template<typename T> __device__ constexpr T slangkit_wrap(int value) { return T(value); }
template<typename T, typename U> __device__ constexpr U slangkit_wrap(U value) { return value; }
"""

#: The narrow type of an expression's elements. It is `_WIDE` for any other, and None if unknown.
Width = str | None
_WIDE = ""


def wrap_arithmetic(prelude: str, body: str, sources: Iterable[str]) -> tuple[str, str]:
    if not re.search(rf"\b{_NARROW}", body):
        return prelude, body
    spans = _Expressions(body, set(_own_positions(body, sources))).narrow_spans()
    # Of the calls that start in one place, the outermost was found last.
    edits = [(start, f"slangkit_wrap<{width}>(") for start, _, width in reversed(spans)]
    edits += [(end, ")") for _, end, _ in spans]
    pieces, done = [], 0
    for position, text in sorted(edits, key=lambda edit: edit[0]):
        pieces += [body[done:position], text]
        done = position
    return prelude + (_WRAP if spans else ""), "".join(pieces) + body[done:]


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
        self._declared: dict[str, str] = {name: width for width, name in _DECLARATION.findall(body)}
        self._own, self._next = own, 0
        self._spans: list[tuple[int, int, str]] = []

    def narrow_spans(self) -> list[tuple[int, int, str]]:
        """The start, the end and the type of each narrow operation, inner ones first."""
        while self._peek():
            self._until_bracket()
        return self._spans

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
        return _WIDE if operator == "!" else width

    def _wrapped(self, first: int, operator: int, width: Width) -> Width:
        """Note the operation that has just been read."""
        if self._tokens[operator].start() in self._own:
            return None
        if width:
            start, end = self._tokens[first].start(), self._tokens[self._next - 1].end()
            self._spans.append((start, end, width))
        return width

    def _postfix(self) -> Width:
        name, width = self._peek(), None
        if name == "(":
            self._take()
            inner = self._until_bracket()
            if self._peek() == "(" or re.match(r"\w", self._peek()):  # It was a cast.
                self._unary()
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
            elif (inner := self._until_bracket()) and name in _ELEMENT_FUNCTIONS:
                name, width = "", inner[0]
        return width

    def _named(self, name: str) -> Width:
        if name in self._declared or self._peek() != "(":
            return self._declared.get(name, _WIDE)
        if made := _MAKER.match(name):
            return made[1]
        if known := _PRELUDE_FUNCTION.fullmatch(name):
            return f"{'u' * (known[1] == 'U')}int{known[2]}_t"
        return _WIDE if _SLANGS_NAME.fullmatch(name) else None
