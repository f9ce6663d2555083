"""slangc's `-source-embed-style`: an output as a C array."""

from __future__ import annotations

import os

from slangkit.cli.slangkitc.arguments import FlagRefusal

_TYPES = {"u8": "unsigned char", "u16": "uint16_t", "u32": "uint32_t", "u64": "uint64_t"}
_SPIRV = b"\x03\x02\x23\x07"
_BYTES_A_LINE = 32


def embedded(code: bytes, output: str, flags: dict[str, str]) -> tuple[bytes, str]:
    """The header's text and its path. As with slangc, `.h` is added to any other ending."""
    style, name = flags["-source-embed-style"], flags.get("-source-embed-name", "data")
    if not (name.isidentifier() and name.isascii()):
        raise FlagRefusal(f"'{name}' after -source-embed-name is not a name in C")
    if style in ("default", "text") and (code.startswith(_SPIRV) or b"\0" in code):
        style = "u32" if code.startswith(_SPIRV) else "u8"
    if style in _TYPES:
        array, size = _numbers(code, name, style), len(code)
    else:
        literals = "\n".join(f'    "{_escaped(piece)}"' for piece in _pieces(code))
        array = f"const char {name}[] =\n{literals};"
        size = len(code) + (style != "binary-text")  # Text counts the zero that ends it.
    text = f"{array}\n\nconst size_t {name}_sizeInBytes = {size};\n"
    is_header = output == "-" or os.path.splitext(output)[1] in (".h", ".hpp", ".c", ".cpp")
    return text.encode(), output if is_header else output + ".h"


def _pieces(code: bytes) -> list[bytes]:
    return [code[start : start + _BYTES_A_LINE] for start in range(0, len(code), _BYTES_A_LINE)]


def _numbers(code: bytes, name: str, style: str) -> str:
    width, lines = int(style[1:]) // 8, []
    for piece in _pieces(code):
        values = (
            int.from_bytes(piece[i : i + width], "little") for i in range(0, len(piece), width)
        )
        lines.append("    " + " ".join(f"0x{value:0{2 * width}x}," for value in values))
    return "\n".join([f"const {_TYPES[style]} {name}[] =", "{", *lines, "};"])


def _escaped(piece: bytes) -> str:
    """Three octal digits always end an escape, and no `?` is left to start a trigraph."""
    plain = set(range(32, 127)).difference(b'"\\?')
    return "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in piece)
