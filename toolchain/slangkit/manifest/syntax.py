"""Text on its way to the YAML parser, and the parser's errors with their likely causes."""

from __future__ import annotations

import re
from typing import Any

import yaml

from slangkit.core.findings import Location, UsageError, usage_error

_COMMENT = re.compile(r"(?:^|(?<=[ \t]))#.*", re.MULTILINE)
#: What YAML refuses, or takes for the end of a line. Text in a wrong encoding is full of them.
_ODD = re.compile("[\x01-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
#: Byte order marks of files that were joined, page breaks, and DOS's end of file.
_DEBRIS = re.compile("^[\ufeff\f\x1a]+", re.MULTILINE)
SLASH = "write paths with / or in 'single quotes'"
#: What a line that does not parse may hold, and the remedy.
_CAUSES = {
    r"^ *\t": "indent with spaces, not tabs",
    r"^ *[\xa0\u2002-\u200b\u202f\u3000]|:[\xa0\u2002-\u200b\u202f\u3000]": (
        "a no-break or wide space stands where a plain one belongs; type it again"
    ),
    r"^(<{7}|={7}|>{7})": "resolve the merge conflict",
    r"^\s*```": "remove the Markdown fence",
    r'"[^"]*\\': SLASH,
    r"^[\s-]*[\w-]+:[^\s/\\]": "put a space after the colon",
    r"\.py: ": "write file.py:function with no space",
    r"(: |- |\[|, )(\*[*./]|\*(?!\w)|[@!%`])|(: |- )\{\w+\}\S": (
        'put "quotes" around a value that starts with *, {, ! or @'
    ),
}


def tidied(text: str) -> str:
    """The same lines, less the characters that mean nothing and that YAML would trip over."""
    if not _ODD.search(text):
        return text
    return _COMMENT.sub(lambda comment: _ODD.sub("?", comment[0]), _DEBRIS.sub("", text))


def explained(path: str, text: str, error: Any) -> UsageError:
    if isinstance(error, yaml.reader.ReaderError):
        code = error.character
        before = text.partition(chr(code))[0] if isinstance(code, int) and code >= 0 else ""
        place = Location(path, before.count("\n") + 1)
        hint = "remove it, and save the file as UTF-8"
        return usage_error("this line holds a control character", place, hint)
    mark, context = error.problem_mark or error.context_mark, error.context_mark
    lines = text.split("\n")
    # YAML often notices on the line after the mistake.
    for number in (mark.line, mark.line - 1, *([context.line] if context else [])):
        line = _COMMENT.sub("", lines[number][:500]) if 0 <= number < len(lines) else ""
        for sign, remedy in _CAUSES.items():
            if re.search(sign, line):
                place = Location(path, number + 1)
                return usage_error(f"invalid YAML: {error.problem}", place, remedy)
    hint = "check the indentation, and put quotes around a value that holds ': '"
    if context and context.line != mark.line:
        hint = f"check the brackets, quotes and indentation from line {context.line + 1}"
    place = Location(path, mark.line + 1, mark.column + 1)
    return usage_error(f"invalid YAML: {error.problem}", place, hint)
