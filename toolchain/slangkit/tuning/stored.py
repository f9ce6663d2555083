"""Baselines and winners on disk: versioned JSON, one record to a line so that a diff is short."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TypeVar

from slangkit.core.findings import Location, usage_error
from slangkit.core.records import from_data, to_data

T = TypeVar("T")
VERSION = 1


def text_of(key: str, records: Iterable[object]) -> str:
    lines = ",\n".join(json.dumps(to_data(record)) for record in records)
    return f'{{"version": {VERSION}, "{key}": [\n{lines}\n]}}\n'


def read(path: str, data: bytes, key: str, kind: type[T], remedy: str) -> list[T]:
    """The records under `key`. `remedy` says how to get a good file."""
    try:
        document = json.loads(data)
        if (version := document["version"]) != VERSION:
            message = f"this file has version {version}, and this slangkit reads {VERSION}"
            raise usage_error(message, Location(path), remedy)
        return [from_data(kind, record) for record in document[key]]
    except json.JSONDecodeError as error:
        place = Location(path, error.lineno)
        raise usage_error(f"this is not JSON: {error.msg}", place, remedy) from None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise usage_error(f"this is not a file of {key}", Location(path), remedy) from None


def check_numbers(path: str, remedy: str, *numbers: object) -> None:
    """Refuse stored times that arithmetic would trip over."""
    if not all(isinstance(n, (int, float)) and 0 <= n < float("inf") for n in numbers):
        raise usage_error("a time in this file is not a number of seconds", Location(path), remedy)
