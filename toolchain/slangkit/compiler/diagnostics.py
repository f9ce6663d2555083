"""Slang's diagnostic text to findings. It reads the current form and the older one-line form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from slangkit.compiler.unit import SHIPPED, SLANGPY
from slangkit.core.findings import Finding, Kind, Location, Note, suggest

_SEVERITY = r"(?P<severity>(?:fatal |internal )?error|warning|note)"
_HEAD = re.compile(
    rf"^(?:(?P<file>.*?)\((?P<line>\d+)\): )?{_SEVERITY}(?:\[E| )?(?P<code>\d*)\]?: (?P<text>.*)",
    re.MULTILINE,
)
_PLACE = re.compile(r"^\s*--> (.*):(\d+):(\d+)$", re.MULTILINE)
_DETAIL = re.compile(r"^\s*\|\s*\^+ (.+)$", re.MULTILINE)
_QUOTED = re.compile(r"'([^']*)'")

_MISSING_HEADER, _UNDEFINED, _UNKNOWN_ATTRIBUTE = 15300, 30015, 31000
_MISSING_FILE = {1, _MISSING_HEADER}
# Renaming `main` and raising the profile are expected; the last only repeats that it failed.
_NOISE = {40100, 41012, 40003}
_OUR_ATTRIBUTES = ("kernel_name", "domain", "variant", "dtype", "status", "requires", "tune_family")


def parse(text: str, ambiguous: Mapping[str, list[str]] | None = None) -> list[Finding]:
    findings: list[Finding] = []
    lacks_header = lacks_file = is_dropped = False
    for severity, code, message, location in _records(text):
        # What a missing header or module would have declared is undefined, which is no news.
        if severity != "note":
            is_dropped = lacks_header and code not in _MISSING_FILE
            is_dropped |= lacks_file and code == _UNDEFINED
            lacks_file |= code in _MISSING_FILE
            lacks_header |= code == _MISSING_HEADER
        if is_dropped:
            continue
        if message.startswith("import of module") and findings:
            severity, message = "note", "imported here"
        if severity == "note" and findings:
            last = findings[-1]
            findings[-1] = replace(last, notes=(*last.notes[:5], Note(message, location)))
        elif severity != "note" and code not in _NOISE and message != "compilation ceased":
            finding = Finding("compile", message, location)
            if severity == "warning":
                finding = replace(finding, severity="warning")
            findings.append(_explained(finding, code, ambiguous or {}))
    findings = list(dict.fromkeys(map(_at_users_line, findings)))
    return [finding for finding in findings if not _is_slangpys_warning(finding)]


def _is_slangpys_warning(finding: Finding) -> bool:
    """slangpy's own module draws many, and the user can mend none."""
    file = finding.location.file if finding.location else ""
    return finding.severity == "warning" and file.startswith(SLANGPY)


def own_fault(error: Exception, doing: str, location: Location) -> Finding:
    """A Python exception in one of slangkit's own readers or writers, as a finding."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    where = f" in {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    # Memory may suffice another time, and a crash is the kind that no cache keeps.
    kind: Kind = "crash" if isinstance(error, MemoryError) else "unsupported"
    hint = "this is a fault in slangkit: please report it, with this source"
    return Finding(kind, f"slangkit failed while {doing}: {error!r:.200}{where}", location, hint)


def _records(text: str) -> Iterator[tuple[str, int, str, Location | None]]:
    heads = list(_HEAD.finditer(text))
    for head, following in zip(heads, [*heads[1:], None], strict=False):
        body = text[head.end() : following.start() if following else None]
        location = Location(head["file"], int(head["line"])) if head["file"] else None
        if place := _PLACE.search(body):
            location = Location(place[1], int(place[2]), int(place[3]))
        detail = _DETAIL.search(body)
        message = head["text"].strip()
        if detail and len(detail[1]) >= len(message):
            message = detail[1].strip()
        elif detail and detail[1].strip() not in message:
            message += f": {detail[1].strip()}"
        yield head["severity"], int(head["code"] or 0), message.removesuffix("."), location


def _explained(finding: Finding, code: int, ambiguous: Mapping[str, list[str]]) -> Finding:
    name = quoted[1] if (quoted := _QUOTED.search(finding.message)) else ""
    # Slang tries an import's name with hyphens for underscores, too.
    bearers = ambiguous.get(name) or ambiguous.get(name.replace("-", "_"))
    if code in _MISSING_FILE and bearers:
        return replace(
            finding,
            message=f"'{name}' is ambiguous: {len(bearers)} equally near files bear that name",
            hint="put the right one's folder under `include` in the manifest, or pass it with -I",
            notes=tuple(Note("it could be this one", Location(file)) for file in bearers),
        )
    if code in _MISSING_FILE and finding.location:
        return replace(finding, hint="add its folder to `include` in the manifest, or pass -I")
    if finding.message == "undefined identifier 'assert'":
        return replace(finding, hint="Slang has none; add `import assertions;` for slangkit's")
    if finding.message == "derivative group quad thread count error":
        # Slang's place for it is a line of its own library.
        return Finding(
            "compile",
            "it takes a derivative, as `ddx` and `Sample` do, but its threads form no 2 x 2 quads",
            hint="give a kernel even `numthreads` in x and y; "
            "test a function through a fragment shader that calls it",
        )
    if code == _UNKNOWN_ATTRIBUTE:
        # Reflection drops it, so the kernel would quietly get another id.
        if name in _OUR_ATTRIBUTES:
            return replace(finding, severity="error", hint="add `import attributes;`")
        if (hint := suggest(name, _OUR_ATTRIBUTES)).startswith("did you mean"):
            return replace(finding, severity="error", hint=hint)
    return finding


def _at_users_line(finding: Finding) -> Finding:
    """Lead with the user's line when Slang leads with one of its own modules, or of ours."""

    def is_users(location: Location | None) -> bool:
        file = location.file if location else ""
        return bool(file) and not file.startswith(SHIPPED) and not file.endswith(".meta.slang")

    if is_users(finding.location):
        return finding
    own = next((note.location for note in finding.notes if is_users(note.location)), None)
    return replace(finding, location=own or finding.location)
