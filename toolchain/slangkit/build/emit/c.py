"""C host bindings: a header of types and structs, and a source file of data.

The header holds no code, so an edit to a kernel's body recompiles only the source file. A user's
text appears only in string literals of ASCII, and in identifiers made safe.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from slangkit.build.emit import tables
from slangkit.build.emit.identifiers import distinct, plain
from slangkit.build.emit.model import HostKernel
from slangkit.build.emit.structs import Struct, element_structs_of, structs_of
from slangkit.build.emit.tables import Code, Number, TableReference, TableRow
from slangkit.core import dtypes

HEADER, SOURCE = "kernels.h", "kernels.c"

#: Keywords of C and C++, and macros that compilers and common headers define.
_RESERVED = re.compile(
    r"""
      alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|co_await
    | co_return|co_yield|compl|concept|const|const_cast|consteval|constexpr|constinit|continue
    | decltype|default|delete|do|double|dynamic_cast|else|enum|explicit|export|extern|false|float
    | for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator
    | or|or_eq|private|protected|public|register|reinterpret_cast|requires|restrict|return|short
    | signed|sizeof|static|static_assert|static_cast|struct|switch|template|this|thread_local|throw
    | true|try|typedef|typeid|typename|typeof|typeof_unqual|union|unsigned|using|virtual|void
    | volatile|while|xor|xor_eq|(?:u?int\d+|char\d+|wchar|size)_t|(?:slangkit|SLANGKIT)_\w*
    | (?:U?INT\w*|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC|FLT|DBL|RAND)_(?:MIN|MAX|WIDTH)
    | NULL|EOF|NAN|INFINITY|errno|stdin|stdout|stderr|linux|unix|i386
    """,
    re.VERBOSE,
)
#: Macros of `windows.h` that a shader may well use as names. It has 26,000 others.
_WINDOWS_MACROS = re.compile(
    r"""
      near|far|pascal|cdecl|interface|small|hyper|environ|(?:rad|grp|scr|frm|rct|lst|cmb|psh)\d\d?
    | NEAR|FAR|IN|OUT|OPTIONAL|CONST|VOID|TRUE|FALSE|ERROR|DELETE|IGNORE|INFINITE|OPAQUE|TRANSPARENT
    | ABSOLUTE|RELATIVE|DIFFERENCE|ALTERNATE|WINDING|PLANES|HALFTONE|PASSTHROUGH|STRICT|PURE|THIS
    """,
    re.VERBOSE,
)
_FLOATS = {"f32": "float", "f64": "double"}
# `?` could start a trigraph. An octal escape has three digits, so it never swallows the next.
_UNSAFE = re.compile(r"[^ !#->@-\[\]-~]|\?")
_ESCAPES = {"\n": "\\n", '"': '\\"', "\\": "\\\\", "?": "\\?"}


def emit(kernels: Sequence[HostKernel]) -> dict[str, str]:
    data = _Data()
    pointer, count = data.array(tables.records(kernels))
    data.lines += [
        f"const slangkit_kernel *const slangkit_kernels = {pointer};",
        f"const size_t slangkit_kernel_count = {count};",
    ]
    parts = {HEADER: _declarations(kernels), SOURCE: data.lines}
    return {
        name: tables.template(name).replace("@GENERATED@", "\n".join(lines))
        for name, lines in parts.items()
    }


def _member_name(name: str) -> str:
    word = plain(name)
    if re.match("_[_A-Z]", word):  # the compiler's own
        return f"x{word}"
    return f"{word}_" if _RESERVED.fullmatch(word) else word


def _declarations(kernels: Sequence[HostKernel]) -> Iterator[str]:
    """Blocks are named first, so that a buffer never takes a block's identifier."""
    interfaces = {
        f"{kernel.id} {target} ": artifact.interface
        for kernel in kernels
        for target, artifact in kernel.artifacts.items()
    }
    types: dict[str, str] = {}
    lines: list[str] = []
    members: set[str] = set()
    for make in (structs_of, element_structs_of):
        owned = {owner: make(interface) for owner, interface in interfaces.items()}
        paths = (owner + struct.name for owner, structs in owned.items() for struct in structs)
        types = distinct(paths, lambda path: plain(f"slangkit_{path}"), types.values())
        for owner, structs in owned.items():
            names = {struct.name: types[owner + struct.name] for struct in structs}
            for struct in structs:
                lines += _struct(struct, names)
                members.update(word for word, member in struct.named(_member_name) if member.name)
    # Any header may have made a macro of a member's name, so each is set aside for the while.
    shielded = sorted(members - {"defined", "offsetof"})
    yield from (f'#pragma push_macro("{word}")\n#undef {word}' for word in shielded)
    yield from lines
    yield ""
    yield from (f'#pragma pop_macro("{word}")' for word in shielded)


def _struct(struct: Struct, types: Mapping[str, str]) -> Iterator[str]:
    name, members = types[struct.name], struct.named(_member_name)
    yield f"\ntypedef struct {name} {{"
    for identifier, member in members:
        of = _scalar(member.type) if isinstance(member.type, str) else types[member.type.name]
        lengths = "".join(f"[{length}]" for length in member.lengths)
        if _WINDOWS_MACROS.fullmatch(identifier):
            # A host that has the macro cannot write this name, so the member gets a second one.
            alias = identifier + "_"
            while any(alias == other for other, _ in members):
                alias += "_"
            yield f"    union {{ {of} {identifier}{lengths}, {alias}{lengths}; }};"
        else:
            yield f"    {of} {identifier}{lengths};"
    yield f"}} {name};"
    yield f"SLANGKIT_ASSERT(sizeof({name}) == {struct.size});"
    for identifier, member in members:
        if member.name:
            yield f"SLANGKIT_ASSERT(offsetof({name}, {identifier}) == {member.offset});"


def _scalar(dtype: str) -> str:
    """A 16-bit float is given as its bits."""
    return _FLOATS.get(dtype) or f"{'u' * (dtype[0] != 'i')}int{8 * dtypes.size(dtype)}_t"


def _string(data: bytes) -> str:
    def escape(match: re.Match[str]) -> str:
        return _ESCAPES.get(match[0]) or f"\\{ord(match[0]):03o}"

    return f'"{_UNSAFE.sub(escape, data.decode("latin-1"))}"'


class _Data:
    """C has no nested constant arrays, so each is a variable, declared before its owner."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}

    def _variable(self, type: str, initializer: str) -> str:
        if (type, initializer) not in self._names:
            name = self._names[type, initializer] = f"data{len(self._names)}"
            self.lines.append(f"static {type} {name}[] = {initializer};\n")
        return self._names[type, initializer]

    def array(self, items: Sequence[TableRow | str]) -> tuple[str, int]:
        if not items:
            return "NULL", 0
        first = items[0]
        type = "const char *const" if isinstance(first, str) else f"const slangkit_{first.type}"
        rows = "".join(f"    {self._value(item)},\n" for item in items)
        return self._variable(type, f"{{\n{rows}}}"), len(items)

    def _code(self, code: Code) -> str:
        if code.is_spirv:
            rows = "".join(f"    {row}\n" for row in code.word_rows())
            return self._variable("const uint32_t", f"{{\n{rows}}}")
        lines = code.data.splitlines(keepends=True) or [b""]
        return self._variable("const char", "".join(f"\n    {_string(line)}" for line in lines))

    def _value(self, value: Any) -> str:
        match value:
            case TableRow(fields=fields):
                return f"{{{', '.join(map(self._value, fields.values()))}}}"
            case TableReference(record):
                return self.array([record] if record else [])[0]
            case Number(number):
                return "SLANGKIT_NONE" if number is None else str(number)
            case Code(data):
                return f"{self._code(value)}, {len(data)}"
            case list():
                return "{}, {}".format(*self.array(value))
            case tuple():
                return f"{{{', '.join(map(self._value, value))}}}"
            case str():
                return _string(value.encode(errors="replace"))
            case bool():
                return str(value).lower()
        return f"{value}u"
