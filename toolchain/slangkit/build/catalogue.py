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
#: A record's text. The file runs to megabytes, so the lines that stay are not copied out of it.
Line = bytes | memoryview
_RECORD_START = re.compile(rb'{"id": "((?:[\w.+-]|\\u[0-9a-f]{4})+)", ')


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


def split(data: bytes, ids: Collection[str]) -> tuple[bytes, dict[str, Line]]:
    """An earlier `registry.json` with `null` for those kernels, and their lines, unparsed."""
    view, taken = memoryview(data), dict[str, Line]()
    rest, done, start = [], 0, 0
    while (end := data.find(b"\n", start)) >= 0:
        if (opening := _RECORD_START.match(data, start)) and (key := _id_in(opening[1])) in ids:
            rest.append(view[done:start])
            done = end - 1 if data.endswith(b",", start, end) else end
            taken[key] = view[start:done]
        start = end + 1
    return b"null".join([*rest, view[done:]]), taken


def _id_in(text: bytes) -> str:
    return json.loads(b'"%s"' % text) if b"\\" in text else text.decode()


def records_in(document: Mapping[str, Any]) -> dict[str, Record]:
    """An earlier `registry.json`'s kernels by id, less those that are damaged."""

    def is_whole(record: Any) -> bool:
        return (
            isinstance(record, dict)
            and all(isinstance(record.get(key), str) for key in ("id", *IDENTITY))
            and all(isinstance(record.get(key, {}), dict) for key in ("attributes", "parameters"))
            and record.get("failures") == sound(record, "failures", str)
            and record.get("artifacts") == sound(record, "artifacts", dict)
            and all(isinstance(one.get("path"), str) for one in record["artifacts"].values())
            and isinstance(wins := record.get("wins", []), list)
            and all(map(is_win, wins))
        )

    def is_win(win: Any) -> bool:
        kinds = {"family": str, "device": str, "adapter": str, "case": dict}
        return isinstance(win, dict) and all(isinstance(win.get(k), of) for k, of in kinds.items())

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


def with_wins(record: Record, winners: Sequence[Any]) -> Record:
    """The record with just these of tuning's `Winner`s as its `wins`."""
    rest = {key: value for key, value in record.items() if key != "wins"}
    wins = [
        {"family": one.operation, "device": one.device, "adapter": one.adapter, "case": one.case}
        for one in winners
    ]
    return {**rest, "wins": wins} if wins else rest


def document(
    records: Iterable[Mapping[str, Any]], compiler: str, kept: Mapping[str, Line]
) -> bytes:
    """`kept` has more kernels' lines by id, as `split` gave them."""
    lines = dict(kept)
    for record in records:
        ordered = {
            key: {t: record[key][t] for t in TARGETS if t in record[key]}
            for key in ("artifacts", "failures")
        }
        lines[record["id"]] = json.dumps({**record, **ordered}, check_circular=False).encode()
    head = json.dumps({"version": VERSION, "compiler": compiler})[:-1]
    body = [piece for key in sorted(lines) for piece in (lines[key], b",\n")][:-1]
    return b"".join([head.encode(), b', "kernels": [\n', *body, b"\n]}\n"])
