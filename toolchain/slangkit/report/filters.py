"""What to say about a selection that does not do what was typed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slangkit.core.findings import Finding, suggest
from slangkit.manifest.model import IDENTITY
from slangkit.registry.query import NAME_OR_ID, Selection, facts, has

Record = Mapping[str, Any]


def unmatched(
    selection: Selection, records: Sequence[Record], broken: Sequence[Record] = ()
) -> Iterator[Finding]:
    """A warning for each glob that no kernel fits.

    `records` are the kernels' identities, and `broken` what is known of sources that gave none.
    """
    known = [facts(record) for record in records] if selection else []
    for is_excluded, table in ((False, selection.globs), (True, selection.excluded)):
        for key, glob in ((key, glob) for key, globs in table.items() for glob in globs):
            if any(has(one, key, glob) for one in known):
                continue
            if not any(key not in one or has(one, key, glob) for one in broken):
                message = f"{_flag(key, glob, is_excluded)} matches no kernel"
                yield Finding("usage", message, hint=_hint(key, glob, known), severity="warning")


def outweighed(selection: Selection, records: Sequence[Record]) -> Iterator[Finding]:
    """A warning for each glob that fits some kernels, all of which other filters leave out."""
    typed = replace(selection, unchanged=frozenset())
    chosen = [facts(record) for record in records if typed.includes(record)] if typed else []
    for key, globs in selection.globs.items() if chosen else ():
        for glob in globs:
            is_idle = not any(has(one, key, glob) for one in chosen)
            if is_idle and any(has(facts(record), key, glob) for record in records):
                message = f"{_flag(key, glob)} matches only kernels that other filters leave out"
                yield Finding("usage", message, severity="warning")


def nothing_selected(selection: Selection, records: Sequence[Record]) -> Finding:
    wanted = Selection(selection.globs)
    if any(map(wanted.includes, records)):
        return Finding("usage", "--exclude leaves out every selected kernel")
    hint = next((finding.hint for finding in unmatched(wanted, records)), "")
    return Finding("usage", f"no kernel has {wanted}", hint=hint)


def _flag(key: str, glob: str, is_excluded: bool = False) -> str:
    if is_excluded:
        return f"--exclude {glob}" if key == NAME_OR_ID else f"--exclude {key}={glob}"
    return f"--{key} {glob}" if key in (*IDENTITY, "id") else f"--attribute {key}={glob}"


def _hint(key: str, glob: str, known: Sequence[Record]) -> str:
    if key == NAME_OR_ID:
        key = "id" if "." in glob else "name"
    if values := [str(one[key]) for one in known if key in one]:
        return suggest(glob, values)
    keys = {name for one in known for name in one} - {"attributes", "parameters"}
    return f"no kernel has an attribute or a parameter '{key}'; {suggest(key, keys)}"
