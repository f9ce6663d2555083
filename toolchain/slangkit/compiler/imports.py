"""Call Slang until every import means what it should.

Three things show only in a compile: that a source imports `glsl`, that an import has a
precompiled module, and that two modules have one name. Each is then settled in the `Sources`,
and Slang is called again. A source with none of them is compiled once.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slangkit.compiler import sessions
from slangkit.compiler.library import Invocation
from slangkit.compiler.sources import Sources

_NO_GLSL = "'glsl' module not available"


@contextmanager
def request(arguments: Sequence[str], sources: Sources) -> Iterator[Invocation]:
    while True:
        with sessions.request(arguments, sources) as invocation:
            if not _settled_more(invocation, sources):
                yield invocation
                return


def _settled_more(invocation: Invocation, sources: Sources) -> bool:
    if _NO_GLSL in invocation.diagnostics and "glsl" not in sources.needs:
        sources.needs.add("glsl")
        return True
    if sources.met.keys() - sources.admitted.keys():
        from slangkit.compiler import precompiled

        if precompiled.admit(sources):
            return True
    importers = (name for name, text in sources.texts.items() if "import" in text)
    if len(set(map(posixpath.dirname, importers))) > 1:
        from slangkit.compiler import namesakes

        return namesakes.tell_apart(sources)
    return False
