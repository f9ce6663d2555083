"""YAML as a tree of nodes that know their line.

The tree is built from PyYAML's events, so that nesting and anchors are bounded before they
cost anything. Scalars follow YAML 1.2: `1e-4` is a number, and `n` and `on` are text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from slangkit.core.findings import Location, UsageError, suggest, usage_error
from slangkit.core.text import decode
from slangkit.manifest import limits, syntax

Scalar = str | int | float | bool

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?(\d{1,40}|\d{1,3}(_\d{3}){1,12})", re.ASCII)
_PREFIXED = re.compile(r"[-+]?0(x[0-9a-f]{1,32}|o[0-7]{1,42}|b[01]{1,128})", re.IGNORECASE)
_REAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORDS: dict[str, Scalar | None] = {"true": True, "false": False, "null": None, "~": None, "": None}
_WORDS |= {".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
_TAGS = {
    f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "seq", "map")
}


@dataclass
class Node:
    value: Scalar | list[Node] | dict[str, Node] | None
    location: Location
    #: The key that it stands under, for messages.
    name: str = "the manifest"
    #: A scalar as it was typed, which keeps `1.10` from becoming `1.1` where text is wanted.
    typed: str = ""
    size: int = 1
    height: int = 0

    def error(self, message: str, hint: str = "") -> UsageError:
        return usage_error(message, self.location, hint)

    def wrong(self, wanted: str, hint: str = "") -> UsageError:
        kinds = {list: "a list", dict: "a mapping", type(None): "empty"}
        found = kinds.get(type(self.value), f"'{self.typed[:60]}'")
        return self.error(f"{self.name} must be {wanted}, but is {found}", hint)

    def mapping(
        self, allowed: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, Node]:
        entries = {} if self.value is None else self.value
        if not isinstance(entries, dict):
            raise self.wrong("a mapping of keys to values")
        for key, node in entries.items():
            if allowed is not None and key not in allowed:
                hint = "put a space after the colon" if ":" in key else suggest(key, allowed)
                raise node.error(f"unknown key '{key}' in {self.name}", hint)
        for key in required:
            if key not in entries:
                raise self.error(f"{self.name} lacks the key '{key}'", f"add `{key}:`")
        return entries

    def items(self) -> list[Node]:
        """A list's items. One value stands for a list of itself."""
        if isinstance(self.value, list):
            # An anchor's items are shared, so they are named for the key that they are read under.
            return [replace(item, name=f"an item of {self.name}") for item in self.value]
        return [] if self.value is None else [self]

    def scalar(self) -> Scalar:
        if self.value is None or isinstance(self.value, (list, dict)):
            raise self.wrong("one value")
        return self.value

    def text(self) -> str:
        if isinstance(self.value, dict) and len(self.value) == 1:
            raise self.wrong("text", 'put quotes around text that starts with "{"')
        self.scalar()
        return self.typed

    def number(self) -> int | float:
        value = _resolve(self.value.strip()) if isinstance(self.value, str) else self.value
        if isinstance(value, str) and value.lower().lstrip("+-") in ("inf", "nan"):
            return float(value)
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            raise self.wrong("a number")
        return value

    def integer(self, least: int = 0, most: float = math.inf) -> int:
        value = self.number()
        if not (least <= value <= most and math.isfinite(value) and value == int(value)):
            span = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
            raise self.wrong(f"a whole number {span}")
        return int(value)

    def choice(self, choices: Collection[str]) -> str:
        if (word := self.text().lower()) not in choices:
            hint = "put a list in [ ]" if "," in word else suggest(word, choices)
            raise self.error(f"unknown value '{self.text()}' for {self.name}", hint)
        return word


def _resolve(plain: str) -> Scalar | None:
    if plain.lower() in _WORDS:
        return _WORDS[plain.lower()]
    if _INTEGER.fullmatch(plain):
        return int(plain)
    if _PREFIXED.fullmatch(plain):
        return int(plain, 0)
    return float(plain) if _REAL.fullmatch(plain) else plain


def parse(path: str, data: bytes, most_bytes: int = limits.MANIFEST_BYTES) -> Node:
    if len(data) > most_bytes:
        message = f"this file is larger than the limit of {most_bytes >> 20} MiB"
        raise usage_error(message, Location(path), "split it, or keep data in .npy files")
    text = syntax.tidied(decode(data))
    try:
        return _Builder(path, yaml.parse(text, _LOADER)).document()
    except yaml.YAMLError as error:
        raise syntax.explained(path, text, error) from None
    except (ValueError, OverflowError):  # PyYAML without its C parser trusts any \U escape
        place = Location(path, text.partition("\\U")[0].count("\n") + 1)
        raise usage_error(
            "invalid YAML: this escape is no character", place, syntax.SLASH
        ) from None


class _Builder:
    def __init__(self, path: str, events: Iterator[Any]) -> None:
        self._path, self._events = path, events
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = Node(None, Location(self._path, 1))
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), root.name, 0)
                if root.value is not None and node.value is not None:
                    raise node.error("a manifest is one YAML document", "move this to its own file")
                root = root if node.value is None else node
        return root

    def _node(self, event: Any, name: str, depth: int) -> Node:
        mark = event.start_mark
        node = Node(None, Location(self._path, mark.line + 1, mark.column + 1), name)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = 'define it first; or, if this is a glob, put it in "quotes"'
                raise node.error(f"unknown anchor '{event.anchor}'", hint)
            first = self._anchors[event.anchor]
            node = Node(first.value, first.location, name, first.typed, first.size, first.height)
        if depth + node.height > limits.NESTING:
            raise node.error(f"the manifest nests deeper than the limit of {limits.NESTING}")
        if isinstance(event, yaml.AliasEvent):
            return node
        if event.tag and event.tag not in _TAGS:
            hint = "in a condition, write `not`; put quotes around other text that starts with !"
            raise node.error(f"YAML reads '{event.tag}' as a tag, and manifests have none", hint)
        if isinstance(event, yaml.ScalarEvent):
            is_plain = not event.style and not (event.tag or "").endswith("str")
            node.typed, node.value = event.value, _resolve(event.value) if is_plain else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = list(self._children(node, depth))
        else:
            node.value = self._mapping(node, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, parent: Node, depth: int) -> Iterator[Node]:
        name = f"an item of {parent.name}"
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            child = self._node(event, name, depth + 1)
            parent.size += child.size
            parent.height = max(parent.height, child.height + 1)
            if parent.size > limits.VALUES:
                raise child.error(f"the manifest expands to more than {limits.VALUES:,} values")
            yield child

    def _mapping(self, parent: Node, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        children = self._children(parent, depth)
        for key in children:
            key.name = "a key"
            name, value = key.typed if key.value is None else key.text(), next(children)
            value.name = f"`{name}`"
            if name == "<<":
                for source in value.items():
                    merged = {**source.mapping(), **merged}
            elif name in own:
                first = own[name].location.line
                raise key.error(f"the key '{name}' is repeated", f"merge it with line {first}")
            else:
                if value.location.line != key.location.line:
                    value.location = key.location
                own[name] = value
        return {**merged, **own}
