"""The frames around kernels' lines in a table and in JSON. It imports nothing, to be quick."""

from __future__ import annotations

from collections.abc import Iterable

VERSION = 1
HEADER = ("id", "status", "workgroup", "shared bytes", "source")


def json_document(lines: Iterable[str]) -> str:
    body = ",\n".join(lines)
    return f'{{"version": {VERSION}, "kernels": [\n{body}\n]}}'
