"""Drafted tests as files: a manifest, and a Python file with a place for each reference."""

from __future__ import annotations

import glob
import keyword
import os
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from slangkit.core.disk import relative, write_if_changed
from slangkit.core.findings import Location, usage_error
from slangkit.manifest.read import VERSION
from slangkit.registry.project import Project
from slangkit.scanning.code.names import Namer
from slangkit.scanning.drafts import Data, has_outputs
from slangkit.scanning.scan import Scanned

MANIFEST, REFERENCES = "scanned.yaml", "scanned_references.py"
_MANIFEST_HEAD = f"""\
# Drafted by `slangkit scan`. The cases, shapes and fills are guesses, so read them.
# `reference: sim` shows that a kernel runs cleanly and that devices agree, not that it is right.
# For that, write the kernel's function in {REFERENCES} and name it in place of `sim`.
"""
_REFERENCES_HEAD = f'"""References for the tests in {MANIFEST}. Floats arrive as float64."""\n'
#: These hold one entry to a line.
_LISTED = ("cases", "buffers", "images", "samplers")


def demand_room(folder: str) -> None:
    """A draft may have been edited since, so none is ever replaced."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise usage_error("--write-tests needs a folder, and this is none", Location(folder))
    for path in (os.path.join(folder, name) for name in (MANIFEST, REFERENCES)):
        if os.path.lexists(path):
            hint = "remove it, or give --write-tests another folder"
            raise usage_error("this file is there already", Location(os.path.abspath(path)), hint)


def write_tests(
    folder: str, project: Project, paths: Sequence[str], scans: Sequence[Scanned]
) -> int:
    """Gives how many tests there are. With none, nothing is written."""
    drafts = [(one, one.drafted) for one in scans if one.drafted and has_outputs(one.drafted)]
    if not drafts:
        return 0
    head = _head(os.path.abspath(folder), project, paths)
    lines = [_MANIFEST_HEAD + yaml.safe_dump(head, sort_keys=False, allow_unicode=True), "tests:"]
    functions, namer = [_REFERENCES_HEAD], Namer(keyword.kwlist)
    for scanned, data in drafts:
        function = namer.fresh(scanned.kernel.name, "reference")
        if scanned.may_differ:
            lines.append(f"  # A right device may differ from sim: {scanned.may_differ}.")
        lines += [*_test(data, function), ""]
        functions.append(_function(function, data))
    write_if_changed(os.path.join(folder, REFERENCES), "\n\n".join(functions).encode())
    write_if_changed(os.path.join(folder, MANIFEST), "\n".join(lines).encode())
    return len(drafts)


def stands_alone(project: Project) -> bool:
    """Whether the draft lists the sources itself. Otherwise it runs beside the scan's paths."""
    return not any(manifest.path for manifest in project.manifests)


def _head(folder: str, project: Project, paths: Sequence[str]) -> Data:
    def pattern(path: str) -> str:
        return glob.escape(relative(path, folder))

    if not stands_alone(project):
        return {"version": VERSION}
    extra, sound = project.extra, {kernel.source for kernel in project.kernels}
    broken = {problem.recipe.base.source for problem in project.problems} - sound
    # An id that was made from a path would change with the folder that it counts from.
    domains = {kernel.source: kernel.domain for kernel in project.named_by_path}
    head = {
        "version": VERSION,
        "sources": [pattern(path) for path in paths],
        "exclude": [pattern(path) for path in sorted(broken)],
        "include": [pattern(os.path.join(one.folder, one.text)) for one in extra.include],
        "defines": dict(extra.defines),
        "kernels": [{"source": pattern(path), "domain": domains[path]} for path in sorted(domains)],
    }
    return {key: value for key, value in head.items() if value}


def _test(data: Data, function: str) -> Iterator[str]:
    for key, value in data.items():
        start = f"  {'-' if key == 'kernel' else ' '} {key}:"
        if key == "reference":
            yield f"{start} {value}  # {REFERENCES}:{function}"
        elif key not in _LISTED:
            yield f"{start} {_flow(value)}"
        elif isinstance(value, list):
            yield from (start, *(f"      - {_flow(item)}" for item in value))
        else:
            yield from (start, *(f"      {_flow(k)}: {_flow(item)}" for k, item in value.items()))


def _flow(value: Any) -> str:
    """On one line."""
    listed = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 20)
    return listed.strip()[1:-1]


def _function(name: str, data: Data) -> str:
    held = {**data.get("buffers", {}), **data.get("images", {})}
    inputs = [key for key, spec in held.items() if spec.get("role") != "out"]
    outputs = ", ".join(key for key, spec in held.items() if "role" in spec)
    values = [key for key in data.get("cases", [{}])[0] if not key.startswith("_")]
    parameters = [key for key in (*inputs, *values) if not keyword.iskeyword(key)]
    if len(parameters) < len(inputs) + len(values):
        parameters.append("**others")
    return (
        f"def {name}({', '.join(parameters)}):\n"
        f'    """Return a dict that holds what is expected of {outputs}."""\n'
        "    raise NotImplementedError\n"
    )
