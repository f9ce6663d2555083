"""A task as bytes, and how a node stands in for the sender's folders while it runs one.

A node writes each file under a mirror folder, at its whole path on the sender. A task's paths are
moved into the mirror as it is unpacked, and back in all that it answers. So a reference finds
what lies beside it, and findings name the sender's files.
"""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from slangkit.core.findings import SlangkitError
from slangkit.manifest.model import PythonFunction, Stored

_LOOKS_AT_A_PATH = ("open", "os.listdir", "os.scandir")


@dataclass(frozen=True)
class Parcel:
    task: bytes
    #: The stored arrays, images and Python files that the task names.
    files: Sequence[str]


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: SlangkitError | None = None
    #: The sender's files and folders that the task looked at, or looked for.
    sought: Sequence[str] = ()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.files: dict[str, None] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, (PythonFunction, Stored)):
            return NotImplemented
        self.files[value.file] = None
        return _in_mirror, (type(value), vars(value))


def _in_mirror(kind: Callable[..., Any], fields: Mapping[str, Any], mirror: str) -> Any:
    return kind(**{**fields, "file": mirror + fields["file"]})


class _Unpacker(pickle.Unpickler):
    def __init__(self, task: bytes, mirror: str) -> None:
        super().__init__(io.BytesIO(task))
        self._mirror = mirror

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return partial(found, mirror=self._mirror) if found is _in_mirror else found


def pack(function: Callable[..., Any], arguments: Sequence[Any]) -> Parcel:
    stream = io.BytesIO()
    packer = _Packer(stream)
    packer.dump((function, arguments))
    return Parcel(stream.getvalue(), list(packer.files))


def unload(files: Mapping[str, bytes], mirror: str) -> None:
    for path, data in files.items():
        os.makedirs(os.path.dirname(mirror + path), exist_ok=True)
        with open(mirror + path, "wb") as file:
            file.write(data)


@cache
def _paths_looked_at() -> set[str]:
    """From now on, every path that this process's Python opens or lists is added to the set."""
    paths: set[str] = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LOOKS_AT_A_PATH and isinstance(arguments[0], (str, os.PathLike)):
            paths.add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(note)
    return paths


def carry_out(parcel: Parcel, mirror: str, working_folder: str) -> bytes:
    """The task of a node's worker. `read_reply` reads what it gives."""
    os.makedirs(mirror + working_folder, exist_ok=True)
    os.chdir(mirror + working_folder)
    function, arguments = _Unpacker(parcel.task, mirror).load()
    looked_at = _paths_looked_at() if parcel.files else set()
    looked_at.clear()
    value, error = None, None
    try:
        value = function(*arguments)
    except SlangkitError as raised:
        error = raised
    # An import does not list a folder of the search path that is not there.
    paths = looked_at | {os.path.abspath(folder) for folder in sys.path if parcel.files}
    sought = [path.removeprefix(mirror) for path in paths if path.startswith(mirror + os.sep)]
    return _without_mirror(Reply(value, error, sorted(sought)), mirror)


class _Restorer(pickle.Pickler):
    """Takes the mirror's path out of every string. `_Receiver` reads what it writes."""

    def __init__(self, stream: io.BytesIO, mirror: str) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._mirror = mirror

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is str and self._mirror in value:
            return value.replace(self._mirror, "")
        return None


class _Receiver(pickle.Unpickler):
    def persistent_load(self, text: Any) -> Any:
        return text


def _without_mirror(reply: Reply, mirror: str) -> bytes:
    plain = pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)
    if os.fsencode(os.path.basename(mirror)) not in plain:
        return plain
    stream = io.BytesIO()
    _Restorer(stream, mirror).dump(reply)
    return stream.getvalue()


def read_reply(data: bytes) -> Reply:
    reply: Reply = _Receiver(io.BytesIO(data)).load()
    return reply
