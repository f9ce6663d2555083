"""Rust host bindings: one file, which serves as a module, through `include!`, or as a crate.

A user's text appears only in string literals of ASCII, and in identifiers made safe.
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

FILE = "kernels.rs"

_KEYWORDS = re.compile(
    r"""
      _|Self|abstract|as|async|await|become|box|break|const|continue|crate|do|dyn|else|enum|extern
    | false|final|fn|for|gen|if|impl|in|let|loop|macro|match|mod|move|mut|override|priv|pub|ref
    | return|self|static|struct|super|trait|true|try|type|typeof|unsafe|unsized|use|virtual|where
    | while|yield
    """,
    re.VERBOSE,
)
_UNSAFE = re.compile(r'[^ -~]|["\\]')
_ESCAPES = {"\n": "\\n", '"': '\\"', "\\": "\\\\"}
_INDENT = "    "


def emit(kernels: Sequence[HostKernel]) -> dict[str, str]:
    modules = distinct((kernel.id for kernel in kernels), _name)
    lines = [line for kernel in kernels for line in _module(kernel, modules[kernel.id])]
    lines += ["/// Every kernel, in the order of their ids."]
    lines += [f"pub static KERNELS: &[Kernel] = {_value(tables.records(kernels), '')};"]
    return {FILE: tables.template(FILE).replace("@GENERATED@", "\n".join(lines))}


def _name(text: str) -> str:
    word = plain(text)
    return f"{word}_" if _KEYWORDS.fullmatch(word) else word


def _type_name(text: str) -> str:
    """It starts with a capital, so it hides neither `core` nor a number's type."""
    word = "".join(part[:1].upper() + part[1:] for part in plain(text).split("_"))
    return _name(word if word[:1].isalpha() else f"X{word}")


def _module(kernel: HostKernel, name: str) -> Iterator[str]:
    yield f"pub mod {name} {{"
    yield f"    pub const ID: &str = {_string(kernel.id)};"
    for target, artifact in kernel.artifacts.items():
        structs, size = structs_of(artifact.interface), artifact.interface.workgroup_size
        elements = element_structs_of(artifact.interface)
        # Blocks are named first, so that a buffer never takes a block's identifier.
        types = distinct((struct.name for struct in structs), _type_name)
        types |= distinct((struct.name for struct in elements), _type_name, types.values())
        structs += elements
        yield f"    pub mod {target} {{"
        yield f"        pub const WORKGROUP_SIZE: [u32; 3] = {_value(size, '')};"
        yield from (2 * _INDENT + line for struct in structs for line in _struct(struct, types))
        yield "    }"
    yield "}\n"


def _struct(struct: Struct, types: Mapping[str, str]) -> Iterator[str]:
    yield f"constants!({types[struct.name]}, {struct.size}, {{"
    for name, member in struct.named(_name):
        of = member.type if isinstance(member.type, str) else types[member.type.name]
        of = "u16" if of in ("f16", "bf16") else of
        for length in reversed(member.lengths):
            of = f"[{of}; {length}]"
        yield f"    {member.offset} => {name}: {of},"
    yield "});"


def _string(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return _ESCAPES.get(match[0]) or f"\\u{{{ord(match[0]):x}}}"

    # Encoding does away with lone surrogates, which a `str` cannot hold.
    return f'"{_UNSAFE.sub(escape, text.encode(errors="replace").decode())}"'


def _code(code: Code, indent: str) -> str:
    if code.is_spirv:
        rows = "".join(f"{indent}{_INDENT}{row}\n" for row in code.word_rows())
        return f"Code::Words(&[\n{rows}{indent}])"
    return f"Code::Text({_string(code.data.decode(errors='replace'))})"


def _value(value: Any, indent: str) -> str:
    inner = indent + _INDENT
    match value:
        case TableRow(words, fields):
            type = _type_name(words)
            if not any(isinstance(field, list) for field in fields.values()):
                row = ", ".join(f"{name}: {_value(field, inner)}" for name, field in fields.items())
                return f"{type} {{ {row} }}"
            rows = "".join(f"{inner}{name}: {_value(v, inner)},\n" for name, v in fields.items())
            return f"{type} {{\n{rows}{indent}}}"
        case TableReference(held) | Number(held):
            return "None" if held is None else f"Some({_value(held, indent)})"
        case Code():
            return _code(value, indent)
        case list():
            rows = "".join(f"{inner}{_value(item, inner)},\n" for item in value)
            return f"&[\n{rows}{indent}]" if value else "&[]"
        case tuple():
            return str(list(value))
        case str():
            return _string(value)
    return str(value).lower()
