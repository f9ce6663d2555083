"""Sessions of Slang that are kept, so that sources with the same imports share their checking.

Checking its imports is nearly half of a small kernel's compile. A session does that once, but it
never looks at those files again. So every question that it put to the file system is recorded, and
the session serves another source only if that source's files give the same answers. Asking again
also makes them that source's inputs, in the order in which a new session would have asked.

A kept session must give exactly what a new one would. In any doubt, a new one compiles.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from slangkit.compiler.installation import PIN_VARIABLE
from slangkit.compiler.lexer import words
from slangkit.compiler.library import Invocation, library
from slangkit.compiler.sources import Sources

_MOST_SESSIONS = 8
#: A session grows by about 200 KB with each source.
_MOST_SOURCES = 50
#: What may follow the source. These flags mean the same when a session hears them again.
_REPEATABLE = re.compile(
    r"(?: -entry \w+(?: -stage \w+)?)?(?P<flags>(?: -g1)? -target spirv"
    r"(?: -[DI]\S+| -O\d?| -g[01]| -capability \S+| -matrix-layout-\S+| -fvk-use-scalar-layout"
    r"| -whole-program| -no-codegen| -ignore-capabilities)+)"
)
#: A source's opening, in its tokens with a space after each.
_HEAD = re.compile(r'(?:module \w+ ; )?(?P<imports>(?:import (?:\w+ (?:\. \w+ )*|"\S+" ); )*)')
#: After the opening, each of these may bring in a file or silence a module's warning.
_UNSHARED = {"import", "__import", "include", "__include", "implementing", "pragma"}
#: A session remembers what each conversion between built-in types costs, and chooses overloads by
#: that. An extension can add a conversion.
_UNSHARED |= {"extension", "__extension"}
#: And that memory does not tell a matrix with a layout of its own from one without.
_MATRIX_LAYOUT = re.compile(r" (?:row_major|column_major|pack_matrix) | matrix <(?: [^,;>]+ ,){3}")
#: How Slang names its own interfaces, such as `IFloat`, `IRWArray` and `__BuiltinIntegerType`.
_SLANGS_INTERFACE = re.compile(r"_*I[A-Z]+[a-z]\w*|__\w+Type")
_INTERFACE = re.compile(r" interface (\w+)")
#: Where an interface is declared, or is a base or a constraint. A colon alone does not show that,
#: because of `var shape : IShape`.
_NOT_A_VALUE = re.compile(
    r" interface \w+(?: : \w+)?"
    r"| (?:(?:struct|extension|associatedtype|where|<) \w+|>) : \w+"
    r"| , \w+ : \w+(?=(?: [\w:,]+)* >)"
)


class _Likeness(NamedTuple):
    """What the sources of one session have in common."""

    before_source: tuple[str, ...]
    flags: str
    imports: tuple[str, ...]


class _Question(NamedTuple):
    """A call of a method of `library.Files`. None stands for the source, as an importer."""

    method: str
    arguments: tuple[str | None, ...]
    answer: object


class _Recorder:
    """`library.Files` that notes each question, from the first search for an import on."""

    def __init__(self, sources: Sources) -> None:
        self.sources, self.needs = sources, sources.needs
        self.questions: list[_Question] = []

    def read(self, name: str) -> bytes | None:
        contents: bytes | None = self._ask("read", name)
        return contents

    def beside(self, importer: str, name: str) -> str:
        return str(self._ask("beside", None if importer == self.sources.main else importer, name))

    def join(self, folder: str, name: str) -> str:
        return str(self._ask("join", folder, name))

    def identity(self, name: str) -> str:
        return str(self._ask("identity", name))

    def _ask(self, method: str, *arguments: str | None) -> Any:
        answer = _answer(self.sources, method, arguments)
        if self.questions or method == "beside":
            self.questions.append(_Question(method, arguments, answer))
        return answer


def _answer(sources: Sources, method: str, arguments: Sequence[str | None]) -> Any:
    return getattr(sources, method)(*[sources.main if one is None else one for one in arguments])


class _KeptSession:
    def __init__(self, likeness: _Likeness, arguments: Sequence[str], sources: Sources) -> None:
        self.likeness = likeness
        self._files = _Recorder(sources)
        self._session = library().session(arguments, self._files)
        #: What loading the imports asked.
        self._questions: list[_Question] = []
        #: The text of each source so far. Slang does not read a second one of the same name.
        self._compiled: dict[str, str] = {}
        #: Whether the last compile had nothing to say, and loaded no more than the imports.
        self.is_sound = False

    def suits(self, sources: Sources) -> bool:
        """Whether these sources answer as the first did. If so, they have been asked it all."""
        text = _start_afresh(sources)
        return self._compiled.get(sources.main, text) == text and all(
            _answer(sources, method, arguments) == answer
            for method, arguments, answer in self._questions
        )

    @contextmanager
    def request(self, arguments: Sequence[str], sources: Sources) -> Iterator[Invocation]:
        """Compile. Afterwards the session is among the kept ones, or else it is closed."""
        is_first, self.is_sound = not self._compiled, False
        self._files.sources, self._files.questions = sources, []
        self._compiled[sources.main] = sources.texts[sources.main]
        if not is_first:
            arguments = list(arguments[len(self.likeness.before_source) :])
            target = arguments.index("-target")
            del arguments[target : target + 2]
        try:
            # The last compile may have added a target, for its layout.
            with self._session.request(arguments, resets_target=not is_first) as invocation:
                if is_first:
                    self._questions = self._files.questions
                no_more = self._sought_only_imports() if is_first else not self._files.questions
                self.is_sound = no_more and invocation.ok and not invocation.diagnostics
                yield invocation
        finally:
            if self.is_sound and len(self._compiled) < _MOST_SOURCES:
                _keep(self)
            else:
                self.close()

    def _sought_only_imports(self) -> bool:
        """A macro can make an import that the tokens do not show."""
        sought = (str(one.arguments[1]) for one in self._questions if one.arguments[0] is None)
        return set(map(_letters_of, sought)) <= set(map(_letters_of, self.likeness.imports))

    def close(self) -> None:
        self._session.close()


def _letters_of(name: str) -> str:
    """What a module's name has in common with each file name that Slang tries for it."""
    return re.sub(r"\.slang.*|[\W_]", "", name)


#: The sessions that are not in use, with the latest first.
_kept: list[_KeptSession] = []


def _keep(session: _KeptSession) -> None:
    _kept.insert(0, session)
    if len(_kept) > _MOST_SESSIONS:
        _kept.pop().close()


@contextmanager
def request(arguments: Sequence[str], sources: Sources) -> Iterator[Invocation]:
    """As `Library.request`, but in a kept session where one suits the source."""
    likeness = _likeness(arguments, sources)
    kept = next((one for one in _kept if one.likeness == likeness and one.suits(sources)), None)
    if kept and _may_depend_on_others(sources):
        sources.forget()
        likeness = None
    if likeness is None:
        with library().request(arguments, sources) as invocation:
            yield invocation
        return
    if kept:
        _kept.remove(kept)
        with kept.request(arguments, sources) as invocation:
            if kept.is_sound:
                yield invocation
                return
    _start_afresh(sources)
    with _KeptSession(likeness, arguments, sources).request(arguments, sources) as invocation:
        yield invocation


def _start_afresh(sources: Sources) -> str:
    """Leave the sources as Slang does when it has read only the first. Gives that one's text."""
    sources.forget()
    sources.read(sources.main)
    sources.identity(sources.main)
    return sources.texts[sources.main]


def _likeness(arguments: Sequence[str], sources: Sources) -> _Likeness | None:
    """None if the source is to have a session of its own."""
    if os.environ.get(PIN_VARIABLE):  # Another release's sessions may carry more over.
        return None
    start = sources.arguments()
    if sources.inputs or list(arguments[: len(start)]) != start:
        return None
    rest = _REPEATABLE.fullmatch("".join(f" {word}" for word in arguments[len(start) :]))
    if not rest or not start[-1].endswith(".slang") or sources.read(sources.main) is None:
        return None
    spaced = " ".join([*words(sources.texts[sources.main]), *words(_macros(sources)), ""])
    head = _HEAD.match(spaced)
    if not head or not _UNSHARED.isdisjoint(spaced[head.end() :].split()):
        return None
    if _MATRIX_LAYOUT.search(spaced):
        return None
    imports = head["imports"].replace(" . ", ".").split()[1::3]
    return _Likeness(tuple(start[:-1]), rest["flags"], tuple(imports))


def _macros(sources: Sources) -> str:
    """The text of the macros that the unit defines."""
    in_flags = [flag[2:] for flag in sources.unit.flags if flag.startswith("-D")]
    return " ".join([*map(" ".join, sources.unit.defines), *in_flags])


def _may_depend_on_others(sources: Sources) -> bool:
    """Whether what a session has compiled before may show in this source or its imports.

    It does where an interface is a value's type, and not only a base or a constraint: a session
    numbers the types that such a value can have as it meets them, in whichever source.
    """
    surveys = [_survey(text) for text in (*sources.texts.values(), _macros(sources))]
    interfaces = {name for survey in surveys for name in survey.interfaces}
    return any(one.is_unshared or not interfaces.isdisjoint(one.used) for one in surveys)


class _Survey(NamedTuple):
    #: The interfaces that a text declares.
    interfaces: frozenset[str]
    #: Its words, but for bases and constraints.
    used: frozenset[str]
    #: Whether it gives a matrix a layout, or may have a value of one of Slang's interfaces.
    is_unshared: bool


@lru_cache(256)
def _survey(text: str) -> _Survey:
    spaced = " ".join(["", *words(text), ""])
    used = frozenset(_NOT_A_VALUE.sub("", spaced).split())
    is_unshared = bool(_MATRIX_LAYOUT.search(spaced)) or any(map(_SLANGS_INTERFACE.fullmatch, used))
    return _Survey(frozenset(_INTERFACE.findall(spaced)), used, is_unshared)
