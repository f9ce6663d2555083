"""Findings as GitHub Actions annotations. A user's text cannot start a command of its own."""

from __future__ import annotations

import os
import re

from slangkit.core.disk import relative
from slangkit.core.findings import Finding
from slangkit.report.findings import label, printable


def _escaped(text: str, also: str = "") -> str:
    for character in "%\r\n" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return printable(text)


def inert(text: str) -> str:
    """The runner obeys a line that starts with `::`, and `##[` anywhere. A space breaks each."""
    return re.sub(r"(?m)^([^\S\n]*:):", r"\1 :", text).replace("##[", "## [")


def annotation(finding: Finding, title: str = "") -> str:
    properties = {}
    if place := finding.location:
        root = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
        properties["file"] = relative(place.file, root)
        properties |= {"line": str(place.line)} if place.line else {}
    properties["title"] = f"{title}: {label(finding)}" if title else "slangkit"
    fields = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
    lines = [finding.message, *(note.message for note in finding.notes), finding.hint]
    return f"::{finding.severity} {fields}::{_escaped(chr(10).join(filter(None, lines)))}"
