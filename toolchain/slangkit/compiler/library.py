"""The Slang compiler library, through ctypes.

slangpy ships the library but no call that returns target code, so this file speaks Slang's
older C API. It is the only file that does. The library is not thread-safe and can kill its
process: use it from a worker.
"""

from __future__ import annotations

import ctypes
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from ctypes import (
    CFUNCTYPE,
    POINTER,
    byref,
    c_char_p,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from functools import cache, cached_property
from itertools import pairwise
from os import fsdecode, fsencode
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from slangkit.compiler.installation import PIN_VARIABLE, Installation, find
from slangkit.compiler.reflection_calls import REFLECTION_CALLS
from slangkit.core.findings import SlangkitError, usage_error

_NOT_FOUND = c_int32(0x82000005).value
_NO_INTERFACE = c_int32(0x80004002).value
_FILE_SYSTEM_UUIDS = (
    bytes.fromhex("fc093a004d3aa04bad601fd863a915ab"),
    bytes.fromhex("d232b65f9d9781449fee663c3f1449e1"),
)
#: A `SlangGlobalSessionDesc`: its size, the API's version, the oldest language, and GLSL on.
_WITH_GLSL = (c_uint32 * 20)(80, 0, 2025, 1)
_SPIRV, _CUDA_SOURCE = 6, 17
_STANDARD_OUTPUT = 1
#: The `SlangPassThrough` numbers of what `slang-glslang` holds: the optimizer, then glslang, the
#: disassembler and the linker.
_OPTIMIZER = 11
_IN_SPIRV_TOOLS = (_OPTIMIZER, 3, 4, 14)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "spCreateSession": (c_void_p, c_char_p),
    "spSessionCheckPassThroughSupport": (c_int32, c_void_p, c_int32),
    "spGetBuildTagString": (c_char_p,),
    "spCreateCompileRequest": (c_void_p, c_void_p),
    "spDestroyCompileRequest": (None, c_void_p),
    "spCompileRequest_getSession": (c_int32, c_void_p, POINTER(c_void_p)),
    "spSetCodeGenTarget": (None, c_void_p, c_int32),
    "spSetFileSystem": (None, c_void_p, c_void_p),
    "spSetWriter": (None, c_void_p, c_uint32, c_void_p),
    "spProcessCommandLineArguments": (c_int32, c_void_p, POINTER(c_char_p), c_int32),
    "spAddCodeGenTarget": (c_int32, c_void_p, c_int32),
    "spCompile": (c_int32, c_void_p),
    "spGetDiagnosticOutput": (c_char_p, c_void_p),
    "spGetTargetCodeBlob": (c_int32, c_void_p, c_int32, POINTER(c_void_p)),
    "spCompileRequest_getProgramWithEntryPoints": (c_int32, c_void_p, POINTER(c_void_p)),
    "spGetEntryPointCodeBlob": (c_int32, c_void_p, c_int32, c_int32, POINTER(c_void_p)),
    "spReflection_ToJson": (c_int32, c_void_p, c_void_p, POINTER(c_void_p)),
    "spGetContainerCode": (c_int32, c_void_p, POINTER(c_void_p)),
    "slang_createGlobalSession2": (c_int32, c_void_p, POINTER(c_void_p)),
    "slang_createBlob": (c_void_p, c_char_p, c_size_t),
}


class Files(Protocol):
    """Where the compiler gets its files. It never touches the disk itself."""

    #: The modules that they import, of those that Slang loads only on request.
    needs: set[str]

    def read(self, name: str) -> bytes | None: ...

    def beside(self, importer: str, name: str) -> str:
        """The name of the file that `name` means beside `importer`. A search starts with this."""

    def join(self, folder: str, name: str) -> str:
        """The name of the file that `name` means when it is looked for in `folder`."""

    def identity(self, name: str) -> str:
        """The one name that stands for every name of this file."""


class _Object:
    """A COM object of our own, which Slang calls. Python owns it, so no references are counted."""

    def _implement(self, query_interface: Callable[..., int], *methods: Any) -> None:
        self._methods = (
            _callback(query_interface, c_void_p, POINTER(c_void_p)),
            _callback(lambda: 1),  # addRef
            _callback(lambda: 1),  # release
            *methods,
        )
        self._table = (c_void_p * len(self._methods))(
            *(ctypes.cast(entry, c_void_p) for entry in self._methods)
        )
        self._object = c_void_p(ctypes.addressof(self._table))
        self.pointer = ctypes.addressof(self._object)


def _callback(function: Callable[..., Any], *arguments: Any, result: Any = c_int32) -> Any:
    return CFUNCTYPE(result, c_void_p, *arguments)(lambda this, *rest: function(*rest))


class _Writer(_Object):
    """An `ISlangWriter` that keeps what Slang would print."""

    def __init__(self) -> None:
        self.text = bytearray()

        def lend_buffer(size: int) -> int:
            self._buffer = ctypes.create_string_buffer(size + 1)
            return ctypes.addressof(self._buffer)

        def write(start: int, size: int) -> int:
            self.text += ctypes.string_at(start, size)
            return 0

        self._implement(
            lambda uuid, out: _NO_INTERFACE,
            _callback(lend_buffer, c_size_t, result=c_void_p),  # beginAppendBuffer
            _callback(write, c_void_p, c_size_t),  # endAppendBuffer
            _callback(write, c_void_p, c_size_t),
            _callback(lambda: 0),  # flush
            _callback(lambda: 0),  # isConsole
            _callback(lambda: 0),  # setMode
        )


class _FileSystem(_Object):
    """An `ISlangFileSystemExt` over `Files`.

    With the plain interface Slang would name files by a hash, in SPIR-V's line records too.
    """

    def __init__(self, create_blob: Callable[[bytes, int], int], files: Files) -> None:
        #: A file that cannot be read. No exception can pass through Slang, so it waits here.
        self.failure: SlangkitError | None = None

        def read(name: bytes) -> bytes | None:
            try:
                return files.read(fsdecode(name))
            except SlangkitError as error:
                self.failure = error
                return None

        def give(out: Any, data: bytes | None) -> int:
            if data is None:
                return _NOT_FOUND
            # Slang makes no blob of zero bytes.
            out[0] = create_blob(data or b"\n", len(data) or 1)
            return 0

        def cast_as(uuid: int) -> int | None:
            return self.pointer if ctypes.string_at(uuid, 16) in _FILE_SYSTEM_UUIDS else None

        def query_interface(uuid: int, out: Any) -> int:
            out[0] = cast_as(uuid)
            return 0 if out[0] else _NO_INTERFACE

        def combine(is_file: int, start: bytes, name: bytes, out: Any) -> int:
            find = files.beside if is_file else files.join
            return give(out, fsencode(find(fsdecode(start), fsdecode(name))))

        def path_type(name: bytes, out: Any) -> int:
            out[0] = 1  # a file
            return _NOT_FOUND if read(name) is None else 0

        def identity(name: bytes, out: Any) -> int:
            return give(out, fsencode(files.identity(fsdecode(name))))

        def simplified(kind: int, name: bytes, out: Any) -> int:
            return give(out, posixpath.normpath(name))

        blob = POINTER(c_void_p)
        self._implement(
            query_interface,
            _callback(cast_as, c_void_p, result=c_void_p),
            _callback(lambda name, out: give(out, read(name)), c_char_p, blob),
            _callback(identity, c_char_p, blob),
            _callback(combine, c_int32, c_char_p, c_char_p, blob),
            _callback(path_type, c_char_p, POINTER(c_uint32)),
            _callback(simplified, c_int32, c_char_p, blob),
            _callback(lambda: 0),  # clearCache
            _callback(lambda: _NO_INTERFACE),  # enumeratePathContents
            _callback(lambda: 0),  # getOSPathKind: these are not the system's paths
        )


def _method(instance: c_void_p, index: int, result: Any, *arguments: Any) -> Any:
    """A COM object's virtual method, by its place in the table."""
    table = ctypes.cast(instance, POINTER(POINTER(c_void_p)))[0]
    return CFUNCTYPE(result, c_void_p, *arguments)(table[index])


def take_blob(blob: c_void_p) -> bytes:
    """Copy an `ISlangBlob`'s bytes and release it."""
    if not blob:
        return b""
    data = ctypes.string_at(_method(blob, 3, c_void_p)(blob), _method(blob, 4, c_size_t)(blob))
    _method(blob, 2, c_uint32)(blob)
    return data


class Invocation:
    """A finished call of the compiler. Its layouts are valid until it is closed."""

    def __init__(self, api: ctypes.CDLL, handle: int, ok: bool, printed: str) -> None:
        self._api, self._handle, self.ok = api, handle, ok
        #: What `-E` gives.
        self.printed = printed
        output = api.spGetDiagnosticOutput(handle) or b""
        self.diagnostics: str = output.decode(errors="replace")

    def code(self, target: int) -> bytes:
        """Needs `-whole-program`: an entry point's own blob comes back empty for some targets."""
        blob = c_void_p()
        self._api.spGetTargetCodeBlob(self._handle, target, byref(blob))
        return take_blob(blob)

    def entry_code(self) -> bytes:
        """The first entry point's code for the first target, without `-whole-program`."""
        blob = c_void_p()
        self._api.spGetEntryPointCodeBlob(self._handle, 0, 0, byref(blob))
        return take_blob(blob)

    def reflection_json(self) -> bytes:
        """What slangc's `-reflection-json` writes."""
        blob = c_void_p()
        self._api.spReflection_ToJson(self.layout(0), self._handle, byref(blob))
        return take_blob(blob)

    def module(self) -> bytes:
        """The precompiled module that `-o NAME.slang-module` asks for. No file is written."""
        blob = c_void_p()
        self._api.spGetContainerCode(self._handle, byref(blob))
        return take_blob(blob)

    def cuda_layout(self) -> int:
        """As `layout`, for CUDA. A target that is added this late gets no code."""
        return self.layout(self._api.spAddCodeGenTarget(self._handle, _CUDA_SOURCE))

    def layout(self, target: int) -> int:
        """A handle for the functions in `Library.reflect`."""
        program = c_void_p()
        self._api.spCompileRequest_getProgramWithEntryPoints(self._handle, byref(program))
        layout: int = _method(program, 4, c_void_p, c_int64, c_void_p)(program, target, None)
        _method(program, 2, c_uint32)(program)  # release; the request still holds it
        return layout


class Session:
    """An `ISession`. It keeps its options, and serves each module as it first read it."""

    def __init__(self, api: ctypes.CDLL, global_session: int, files: Files) -> None:
        self._api, self._handle = api, c_void_p()
        self._file_system = _FileSystem(api.slang_createBlob, files)
        # A session that comes of a request has slangc's defaults.
        maker = api.spCreateCompileRequest(global_session)
        api.spSetFileSystem(maker, self._file_system.pointer)
        api.spCompileRequest_getSession(maker, byref(self._handle))
        api.spDestroyCompileRequest(maker)

    @contextmanager
    def request(
        self, arguments: Sequence[str], resets_target: bool = False
    ) -> Iterator[Invocation]:
        """Arguments add to the session's. `resets_target` first makes SPIR-V its only target."""
        api, created = self._api, c_void_p()
        create_compile_request = _method(self._handle, 14, c_int32, POINTER(c_void_p))
        create_compile_request(self._handle, byref(created))
        handle = created.value or 0
        try:
            if resets_target:
                api.spSetCodeGenTarget(handle, _SPIRV)
            writer = _Writer() if "-E" in arguments else None
            if writer:
                api.spSetWriter(handle, _STANDARD_OUTPUT, writer.pointer)
            argv = (c_char_p * len(arguments))(*map(fsencode, arguments))
            accepted = api.spProcessCommandLineArguments(handle, argv, len(argv)) >= 0
            ok = accepted and api.spCompile(handle) >= 0
            if self._file_system.failure:
                raise self._file_system.failure
            yield Invocation(
                api, handle, ok, writer.text.decode(errors="replace") if writer else ""
            )
        finally:
            api.spDestroyCompileRequest(handle)

    def close(self) -> None:
        _method(self._handle, 2, c_uint32)(self._handle)  # release


class Library:
    """One global session, which holds Slang's own modules and nothing of a user's."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        try:
            self._api = ctypes.CDLL(installation.compiler)
        except OSError as error:
            message = f"the Slang in {installation.compiler} cannot be loaded: {error}"
            raise usage_error(message, hint=_how_to_repair()) from None
        for name, signature in _SIGNATURES.items():
            if not hasattr(self._api, name):
                message = f"the Slang in {installation.compiler} is too old: it lacks {name}"
                raise usage_error(message, hint=f"pin 2025.15 or later, or unset {PIN_VARIABLE}")
            self._declare(name, *signature)
        #: The reflection functions, less their `spReflection` prefix.
        self.reflect = SimpleNamespace()
        for name, signature in REFLECTION_CALLS.items():
            if hasattr(self._api, "spReflection" + name):  # An older release lacks the newest.
                function = self._declare("spReflection" + name, *signature)
                setattr(self.reflect, name.lstrip("_"), function)
        self._session = self._with_spirv_tools(self._api.spCreateSession(None))
        self.version: str = self._api.spGetBuildTagString().decode()

    def _declare(self, name: str, result: Any, *arguments: Any) -> Any:
        function = getattr(self._api, name)
        function.restype, function.argtypes = result, arguments
        return function

    def _with_spirv_tools(self, session: int) -> int:
        """Tell a session where its optimizer is. Windows would not look beside the compiler."""
        if path := self._installation.spirv_tools:
            set_downstream_compiler_path = _method(c_void_p(session), 5, None, c_int32, c_char_p)
            for tool in _IN_SPIRV_TOOLS:
                set_downstream_compiler_path(session, tool, fsencode(os.path.dirname(path)))
        return session

    def _demand_optimizer(self, session: int) -> None:
        """Slang complains of a missing optimizer once, and from then on quietly does without."""
        if self._api.spSessionCheckPassThroughSupport(session, _OPTIMIZER) < 0:
            message = f"Slang {self.version} cannot load its SPIR-V optimizer, slang-glslang"
            raise usage_error(message, hint=_how_to_repair())

    @cached_property
    def _session_with_glsl(self) -> int:
        """A second session, since loading the `glsl` module would slow every start."""
        session = c_void_p()
        self._api.slang_createGlobalSession2(_WITH_GLSL, byref(session))
        return self._with_spirv_tools(session.value) if session.value else self._session

    def session(self, arguments: Sequence[str], files: Files) -> Session:
        """A new session, which is able to compile with `arguments`. The caller closes it."""
        global_session = self._session_with_glsl if "glsl" in files.needs else self._session
        if _generates_spirv(arguments):
            self._demand_optimizer(global_session)
        return Session(self._api, global_session, files)

    @contextmanager
    def request(self, arguments: Sequence[str], files: Files) -> Iterator[Invocation]:
        """Compile in a new session, with slangc's `arguments`, which may name several targets."""
        session = self.session(arguments, files)
        with closing(session), session.request(arguments) as invocation:
            yield invocation

    def compile(self, arguments: Sequence[str], files: Files) -> SlangOutput:
        with self.request(arguments, files) as request:
            targets = range(arguments.count("-target") if request.ok else 0)
            return SlangOutput(request.ok, [request.code(i) for i in targets], request.diagnostics)


def _generates_spirv(arguments: Sequence[str]) -> bool:
    targets = (target for flag, target in pairwise(arguments) if flag == "-target")
    return "-no-codegen" not in arguments and any(name.startswith("spirv") for name in targets)


def _how_to_repair() -> str:
    if os.environ.get(PIN_VARIABLE):
        return f"name a whole Slang release for this system in {PIN_VARIABLE}, or unset it"
    return "reinstall slangpy"


class SlangOutput(NamedTuple):
    ok: bool
    code: list[bytes]
    diagnostics: str


@cache
def library() -> Library:
    """This process's session."""
    return Library(find())
