"""Frozen dataclasses to and from plain JSON data.

Stored data is JSON, never pickle, so that a shared cache folder cannot run code.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")


def to_data(value: Any) -> Any:
    """Dicts, lists and scalars. Fields that are None are left out."""
    if isinstance(value, (str, int, float)) or value is None:
        return value
    if isinstance(value, (tuple, list)):
        return [to_data(item) for item in value]
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    items = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {name: to_data(item) for name, item in items if item is not None}


def from_data(kind: type[T], data: Any) -> T:
    """The inverse of `to_data`. Keys that `kind` lacks are passed over."""
    value: T = _reader(kind)(data)  # type: ignore[arg-type]
    return value


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        first = _reader(arguments[0])
        return lambda data: None if data is None else first(data)
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda data: tuple(map(item, data))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda data: {key: entry(value) for key, value in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
        return lambda data: kind(**{k: fields[k](v) for k, v in data.items() if k in fields})
    return lambda data: data
