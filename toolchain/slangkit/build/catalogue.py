"""`registry.json`: all that a host needs to launch each artifact. One kernel to a line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from slangkit.build.artifacts import Artifact
from slangkit.build.outputs import is_inside, sound
from slangkit.compiler.cuda_launch import launch_facts
from slangkit.core import disk
from slangkit.core.findings import Location, errors, usage_error
from slangkit.core.targets import EXTENSIONS, TARGETS
from slangkit.manifest.model import IDENTITY
from slangkit.registry.kernel import Kernel

NAME = "registry.json"
VERSION = 1

Record = dict[str, Any]
_RECORD_START = re.compile(rb'{"id": "([ -~]+?)", ')


def file_name(kernel: Kernel, target: str) -> str:
    """Where an artifact lies in the output folder."""
    recipe, stem = kernel.recipe, kernel.id
    if pattern := recipe.row.settings.output or recipe.manifest.settings.output:
        known = {key: getattr(kernel, key) for key in ("id", "entry", "stage", *IDENTITY)}
        stem = recipe.filled(pattern, known).removesuffix(EXTENSIONS[target])
        if not is_inside(stem):
            place = recipe.row.location or Location(recipe.manifest.path)
            raise usage_error(f"the output name '{stem}' would not lie in the output folder", place)
    return f"{target}/{stem}{EXTENSIONS[target]}"


def relative_to(root: str) -> Callable[[str], str]:
    prefix = os.path.join(root, "")

    def name_of(path: str) -> str:
        if path.startswith(prefix):  # This is the usual case, and much the quicker.
            return path[len(prefix) :].replace(os.sep, "/")
        return disk.relative(path, root)

    return name_of


def kernel_record(kernel: Kernel, artifacts: Sequence[Artifact], root: str) -> Record:
    relative = relative_to(root)
    record = {
        **kernel.identity(),
        "source": relative(kernel.source),
        "artifacts": {},
        "failures": {},
    }
    for artifact in artifacts:
        if not artifact.ok:
            first = errors(artifact.findings)[0]
            record["failures"][artifact.target] = first.message
            continue
        product = artifact.product
        record["artifacts"][artifact.target] = {
            "path": file_name(kernel, artifact.target),
            "sha256": product.sha256,
            "bytes": len(product.prelude) + len(product.body),
            "validation": {
                "verdict": "valid" if artifact.validator else "unchecked",
                "validator": artifact.validator,
            },
            **product.origin,
            **(product.interface_data or {}),
        }
        if artifact.target in ("cuda", "ptx"):
            record["artifacts"][artifact.target] |= launch_facts(kernel.attributes, kernel.location)
    return record


def without(data: bytes, superseded: Collection[str]) -> bytes:
    """An earlier `registry.json` with `null` for those kernels, which then cost no parsing."""
    lines = data.split(b"\n")
    for index, line in enumerate(lines):
        if (start := _RECORD_START.match(line)) and start[1].decode() in superseded:
            lines[index] = b"null," if line.endswith(b",") else b"null"
    return b"\n".join(lines)


def records_in(document: Mapping[str, Any]) -> dict[str, Record]:
    """An earlier `registry.json`'s kernels by id, less those that are damaged."""

    def is_whole(record: Any) -> bool:
        return (
            isinstance(record, dict)
            and all(isinstance(record.get(key), str) for key in ("id", *IDENTITY))
            and record.get("failures") == sound(record, "failures", str)
            and record.get("artifacts") == sound(record, "artifacts", dict)
            and all(isinstance(one.get("path"), str) for one in record["artifacts"].values())
        )

    kernels = document.get("kernels")
    return {r["id"]: r for r in filter(is_whole, kernels if isinstance(kernels, list) else ())}


def with_earlier(record: Record, earlier: Record, keeps: Callable[[str], bool]) -> Record:
    """Add an earlier build's word on the targets that this one left alone."""
    built = record["artifacts"].keys() | record["failures"].keys()
    merged = dict(record)
    for key in ("artifacts", "failures"):
        both = {t: v for t, v in earlier.get(key, {}).items() if t not in built and keeps(t)}
        merged[key] = both | record[key]
    return merged


def text(records: Iterable[Mapping[str, Any]], compiler: str) -> str:
    lines = []
    for record in sorted(records, key=lambda record: record["id"]):
        ordered = {
            key: {t: record[key][t] for t in TARGETS if t in record[key]}
            for key in ("artifacts", "failures")
        }
        lines.append(json.dumps({**record, **ordered}, check_circular=False))
    head = json.dumps({"version": VERSION, "compiler": compiler})[:-1]
    return f'{head}, "kernels": [\n' + ",\n".join(lines) + "\n]}\n"
