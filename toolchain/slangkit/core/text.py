"""Text files as people save them."""

from __future__ import annotations

import codecs
import re


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with a byte order mark or without; else Windows-1252.

    Line ends become `\\n`. Old encodings only ever reach comments and strings, where a wrong
    guess changes no code.
    """
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        text = data.decode("utf-32", "replace")
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif data[:4].count(0) == 3:
        text = data.decode("utf-32-le" if data[0] else "utf-32-be", "replace")
    elif len(data) > 1 and data[:2].count(0) == 1:
        text = data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    else:
        data = data.removeprefix(codecs.BOM_UTF8)
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = "".join(map(_decode_line, data.splitlines(keepends=True)))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decode_line(line: bytes) -> str:
    """One comment in an old encoding must not garble the UTF-8 on the other lines."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        # In Shift-JIS, GBK and Big5 a character may end in the byte of a backslash. At the end of
        # a comment, that would comment out the next line too.
        return re.sub(rb"(?<=[\x81-\xfe])\\(?=\s*$)", b"?", line).decode("cp1252", "replace")


def counted(number: int, noun: str, plural: str = "") -> str:
    """`1 kernel`, `2 kernels`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
