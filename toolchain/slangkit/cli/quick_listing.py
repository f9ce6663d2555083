"""Answer a plain `slangkit list` from the registry that an earlier one kept.

Importing the command line's parser takes longer than the whole answer. So the commonest queries are
read here. Any other flag, a moved file, or a glob that calls for a warning is left to `listing`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase

from slangkit.core import dtypes
from slangkit.core.replay import Replay
from slangkit.core.targets import OPTIONAL_VALIDATORS
from slangkit.report.kernel_lines import HEADER, json_document
from slangkit.report.style import style_for, table

#: A kernel's values for `KEYS`, its cells in the table, and its record as JSON.
Listed = tuple[dict[str, str], tuple[str, ...], str]
KEYS = ("id", "name", "domain", "variant", "dtype", "status")
_FLAGS = {"--format", "--jobs", "--skip-validator", *(f"--{key}" for key in KEYS)}


def kept_registry(typed_paths: Sequence[str], settings: str = "") -> Replay:
    """Its answer is a list of `Listed`. `settings` stands for the `-I` and `-D` flags."""
    return Replay(["registry", *typed_paths, settings])


def answer(arguments: Sequence[str]) -> str | None:
    """What the command prints, or None if that takes the full command."""
    if (parsed := _parse(arguments)) is None:
        return None
    paths, globs = parsed
    # These two change no answer, but the full command refuses a wrong value.
    jobs, skipped = globs.pop("jobs", []), globs.pop("skip-validator", [])
    if not all(n.isdecimal() and int(n) for n in jobs) or set(skipped) - set(OPTIONAL_VALIDATORS):
        return None
    forms = globs.pop("format", ["table"])
    is_table = forms == ["table"] and not os.environ.get("GITHUB_ACTIONS")
    if not (is_table or forms == ["json"]) or not (known := kept_registry(paths).recall()):
        return None
    chosen: list[Listed] = known[0]
    for key, alternatives in globs.items():
        chosen = [one for one in chosen if any(fnmatchcase(one[0][key], g) for g in alternatives)]
    asked = ((key, glob) for key, alternatives in globs.items() for glob in alternatives)
    if not chosen or not all(any(fnmatchcase(one[0][k], g) for one in chosen) for k, g in asked):
        return None
    if is_table:
        return "\n".join(table(HEADER, [one[1] for one in chosen], style_for(sys.stdout))) + "\n"
    return json_document(one[2] for one in chosen) + "\n"


def _parse(arguments: Sequence[str]) -> tuple[list[str], dict[str, list[str]]] | None:
    """The paths, and each flag's values."""
    paths: list[str] = []
    values: dict[str, list[str]] = {}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            paths.append(word)
            continue
        flag, equals, value = word.partition("=")
        value = value if equals else next(words, "")
        flag = "--jobs" if word == "-j" else flag
        if flag not in _FLAGS or not value:
            return None
        if flag == "--dtype":
            value = dtypes.canonical(value) or value
        values.setdefault(flag[2:], []).append(value)
    return paths, values
