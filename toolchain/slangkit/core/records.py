"""Frozen dataclasses to and from plain JSON data.

Stored data is JSON, never pickle, so that a shared cache folder cannot run code.

A class may name properties in `VIEWS`: they are written beside its fields, and never read back.
A field may hold one of several classes if each has a `kind` field with a default of its own.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
#: As a field's `metadata`: it is left out of the data while it has its default.
OMIT_DEFAULT = {"omit_default": True}


def to_data(value: Any) -> Any:
    """Dicts, lists and scalars. Fields that are None are left out."""
    if isinstance(value, (str, int, float)) or value is None:
        return value
    if isinstance(value, (tuple, list)):
        return list(map(to_data, value))
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    data = {}
    for name, omitted in _keys(value.__class__):
        item = getattr(value, name)
        if item is not None and item != omitted:
            data[name] = item if isinstance(item, (str, int)) else to_data(item)
    return data


@cache
def _keys(kind: Any) -> list[tuple[str, Any]]:
    """Each attribute that is written, and the value at which it is not."""
    keys = [
        (field.name, field.default if field.metadata == OMIT_DEFAULT else None)
        for field in dataclasses.fields(kind)
    ]
    return keys + [(name, None) for name in getattr(kind, "VIEWS", ())]


def from_data(kind: type[T], data: Any) -> T:
    """The inverse of `to_data`. Keys that `kind` lacks are passed over."""
    value: T = _reader(kind)(data)  # type: ignore[arg-type]
    return value


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return _choice_reader([one for one in arguments if one is not type(None)])
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda data: tuple(map(item, data))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda data: {key: entry(value) for key, value in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return lambda data: _read_record(kind, data)
    return lambda data: data


def _choice_reader(choices: list[Any]) -> Callable[[Any], Any]:
    if len(choices) > 1 and all(map(dataclasses.is_dataclass, choices)):
        by_kind = {choice.kind: choice for choice in choices}
        return lambda data: None if data is None else _read_record(by_kind[data["kind"]], data)
    first = _reader(choices[0])
    return lambda data: None if data is None else first(data)


def _read_record(kind: Any, data: Any) -> Any:
    readers = _field_readers(kind)
    return kind(**{key: readers[key](value) for key, value in data.items() if key in readers})


@cache
def _field_readers(kind: Any) -> dict[str, Callable[[Any], Any]]:
    """Made on first use, so that a record may hold others of its own class."""
    return {name: _reader(hint) for name, hint in _field_types(kind).items()}


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def conforms(kind: Any, value: Any, is_possible: Callable[[Any], bool]) -> bool:
    """Whether all that `from_data` read has its declared type, which that does not check.

    `is_possible` is asked about each record, once its fields are seen to conform.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return any(conforms(one, value, is_possible) for one in arguments)
    if origin is Literal:
        return value in arguments
    if type(value) is not (origin or kind):
        return False
    if origin is tuple:
        return all(conforms(arguments[0], item, is_possible) for item in value)
    if origin is dict:
        return all(conforms(arguments[1], item, is_possible) for item in value.values())
    if not dataclasses.is_dataclass(kind):
        return True
    hints = _field_types(value.__class__)
    fits = (conforms(hint, getattr(value, name), is_possible) for name, hint in hints.items())
    return all(fits) and is_possible(value)
