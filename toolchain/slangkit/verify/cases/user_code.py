"""The user's Python and stored arrays. Only test workers load them."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core.disk import digest, shown
from slangkit.core.findings import Finding, Location, Note, SlangkitError, suggest, usage_error
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.core.replay import Signature
from slangkit.core.text import decode
from slangkit.manifest import limits
from slangkit.manifest.model import PythonFunction, Stored
from slangkit.verify.cases import printing

#: What a function may name as its parameters, each with a way to make the argument.
Arguments = Mapping[str, Callable[[], Any]]

_LONGEST_MESSAGE = 2000


@dataclass
class Transcript:
    """What the user's functions did in the course of one case."""

    #: The names in their signatures.
    asked: set[str] = field(default_factory=set)
    printed: list[str] = field(default_factory=list)


class Unanswered(SlangkitError):
    """The user's function raised, or gave something that does not fit."""


class Raised(Unanswered):
    """The user's function was loaded and called, and it raised."""


def unanswered(message: str, location: Location | None, hint: str = "") -> Unanswered:
    return Unanswered(Finding("crash", message, location, hint))


class _Neighbours:
    """Lets a user's file import those beside it, though another folder has files of their names."""

    def __init__(self) -> None:
        self._folder, self._common = "", list(sys.path)
        self._aside: dict[str, tuple[list[str], dict[str, ModuleType]]] = {}

    def enter(self, folder: str) -> None:
        if folder == self._folder:
            return
        own = {os.path.abspath(path) for path in sys.path if path not in self._common}
        tops = {name for name in list(sys.modules) if "." not in name and _home(name) & own}
        names = [name for name in sys.modules if name.partition(".")[0] in tops]
        self._aside[self._folder] = list(sys.path), {name: sys.modules.pop(name) for name in names}
        sys.path[:], modules = self._aside.get(folder, ([*self._common, folder], {}))
        sys.modules.update(modules)
        self._folder = folder

    def forget(self) -> None:
        """Drop every module that was imported from a user's folder."""
        self.enter("")
        self._aside.clear()
        sys.path[:] = self._common


def _home(name: str) -> set[str]:
    """The folders of the search path in which a top-level module was found."""
    spec = getattr(sys.modules[name], "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return {os.path.dirname(os.path.abspath(place)) for place in places if place}


_neighbours = cache(_Neighbours)


@cache
def _module(path: str) -> ModuleType:
    name = f"slangkit_user_{digest(os.fsencode(path))[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    sys.dont_write_bytecode = True  # no __pycache__ among the user's sources
    with open(path, "rb") as file:
        exec(compile(decode(file.read()), path, "exec"), module.__dict__)
    return module


#: The state in which this process may have loaded each of the user's files.
_loaded: dict[str, Signature] = {}


def forget_if_edited(files: Mapping[str, Signature]) -> None:
    """Have all the user's Python loaded afresh if one of these files has moved since it was."""
    if any(_loaded.get(path, now) != now for path, now in files.items()):
        _neighbours().forget()
        _module.cache_clear()
        for name, module in list(sys.modules.items()):
            if getattr(getattr(module, "__spec__", None), "origin", None) in _loaded:
                del sys.modules[name]  # Its folder is on the PYTHONPATH too.
        importlib.invalidate_caches()
        _loaded.clear()
    _loaded.update(files)


def call(function: PythonFunction, offered: Arguments, transcript: Transcript | None = None) -> Any:
    """Call it with those of the `offered` arguments that its signature names."""
    transcript = transcript or Transcript()
    with printing.captured(transcript.printed):
        target = _find(function)
        names = _parameters(target, function, offered)
        transcript.asked.update(names)
        arguments = {name: offered[name]() for name in names}
        return _guarded(f"{function.name}()", function, lambda: target(**arguments), Raised)


def _find(function: PythonFunction) -> Any:
    if not os.path.isfile(function.file):
        raise usage_error(f"there is no file {shown(function.file)}", function.location)
    _neighbours().enter(os.path.dirname(function.file))
    loading = f"loading {os.path.basename(function.file)}"
    module = _guarded(loading, function, lambda: _module(function.file), Unanswered)
    target = getattr(module, function.name, None)
    if not callable(target):
        known = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        message = f"{os.path.basename(function.file)} has no function '{function.name}'"
        raise usage_error(message, function.location, suggest(function.name, known))
    return target


def _parameters(target: Any, function: PythonFunction, offered: Arguments) -> list[str]:
    try:
        parameters = inspect.signature(target).parameters
    except (TypeError, ValueError):
        message = f"{function.name}() does not tell the names of its parameters"
        raise usage_error(message, function.location, "call it from a plain function") from None
    names: list[str] = []
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            names += offered
        elif name in offered:
            names.append(name)
        elif (
            parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL
        ):
            message = f"{function.name}() asks for '{name}', which is no input and no value"
            raise usage_error(message, function.location, suggest(name, offered))
    return names


def _guarded(
    what: str, function: PythonFunction, action: Callable[[], Any], failure: type[Unanswered]
) -> Any:
    try:
        with np.errstate(all="ignore"):
            return action()
    except (
        BaseException
    ) as error:  # Workers ignore Ctrl-C, so whatever this is, the user raised it.
        frames = [
            Note(f"called from {frame.name}()", Location(frame.filename, frame.lineno or 0))
            for frame in reversed(traceback.extract_tb(error.__traceback__))
            if _is_users(frame.filename, function)
        ]
        place = frames[0].location if frames else function.location
        text = str(error).strip()[:_LONGEST_MESSAGE]
        if isinstance(error, SyntaxError) and error.filename:
            place, text = Location(error.filename, error.lineno or 0), error.msg
        message = f"{what} raised {type(error).__name__}"
        if text:
            message += f": {text}"
        raise failure(Finding("crash", message, place, notes=tuple(frames[1:6]))) from None


def _is_users(file: str, function: PythonFunction) -> bool:
    libraries = (PACKAGE_FOLDER, os.path.dirname(os.__file__), "<")
    is_library = file.startswith(libraries) or "-packages" in file or not os.path.isabs(file)
    return file == function.file or not is_library


def load(stored: Stored) -> NDArray[Any]:
    """A `.npy` array: mapped, so that its header cannot ask for memory, and never unpickled."""
    try:
        array = np.lib.format.open_memmap(stored.file, mode="r")
    except Exception as error:  # NumPy passes on whatever its parsers raise for a bad header.
        why = getattr(error, "strerror", None) or str(error)
        message = f"cannot read {shown(stored.file)} as an array: {why}"
        raise usage_error(message, stored.location, "save numbers with numpy.save") from None
    if array.nbytes > limits.BYTES_PER_CASE:
        raise usage_error(f"{shown(stored.file)} is larger than a case may be", stored.location)
    return np.asarray(array)
