"""The lock file: the compiler's version, and each kernel's identity and interface.

It is YAML with one fact to a line, so that a reviewer reads a change in the diff. It holds no
hash of code: a kernel's body may change freely, and what a host relies on may not.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from slangkit.core.disk import relative
from slangkit.core.findings import Finding, Location
from slangkit.interface.model import Binding, ConstantBlock, Field, Interface, StageVariable
from slangkit.manifest import document
from slangkit.manifest.document import Node
from slangkit.registry.kernel import Kernel

NAME = "slangkit.lock"
VERSION = 2
_HEADER = "# Written by `slangkit lock`; `slangkit check` fails when the kernels drift from it.\n"
_HINT = "if this is meant, run `slangkit lock` and commit the change"
#: Facts that no host relies on, so that a change to them breaks nothing.
_HARMLESS = ("source",)
#: The fact that marks a kernel whose facts are those of version 1, until it is locked again.
_OLD = "lock version"
#: The features that version 1 knew of, and the capabilities that it knew them by.
_OLD_FEATURES = {
    "f16": "Float16",
    "bf16": "BFloat16TypeKHR",
    "f64": "Float64",
    "i8": "Int8",
    "i16": "Int16",
    "i64": "Int64",
    "i64-atomics": "Int64Atomics",
    "float-atomics": "AtomicFloat(16|32|64)AddEXT",
    "subgroups": "GroupNonUniform(Vote|Arithmetic|Ballot|Shuffle|ShuffleRelative|Clustered|Quad)?",
    "cooperative-matrix": "CooperativeMatrixKHR",
    "pointers": "PhysicalStorageBufferAddresses",
}
_PLACE = re.compile(r"at set \d+, binding \d+")
_LARGEST = 256 << 20

Facts = dict[str, str]


@dataclass(frozen=True)
class Lock:
    compiler: str
    kernels: Mapping[str, Facts]
    #: Where it was read from, and each kernel's line there.
    path: str = ""
    lines: Mapping[str, int] | None = None


def facts_of(kernel: Kernel, folder: str) -> Facts:
    interface = kernel.interface
    facts = _first_facts(kernel, interface, folder)
    limits = ", ".join(f"{name} {value}" for name, value in interface.limits.items())
    more = {
        "subgroup size": interface.subgroup_size,
        "capabilities": " ".join(interface.capabilities),
        "extensions": " ".join(interface.extensions),
        "limits": limits,
        **{f"descriptor {b.name}": b.describe_descriptor() for b in interface.bindings},
        **{f"input {one.name}": _stage_variable(one) for one in interface.inputs},
        **{f"output {one.name}": _stage_variable(one) for one in interface.outputs},
    }
    return facts | {key: str(value) for key, value in more.items() if value}


def _comparable_facts(kernel: Kernel, folder: str, locked: Facts) -> Facts:
    """What a lock of the version of `locked` would hold of the kernel as it is."""
    if _OLD not in locked:
        return facts_of(kernel, folder)
    interface = kernel.interface
    # Version 1 had nothing that the compiler adds, and no contents for a constant buffer array.
    bindings = tuple(
        replace(binding, stride=None) if binding.kind == "other" else binding
        for binding in interface.bindings
        if not binding.implicit
    )
    then = replace(interface, bindings=bindings, features=tuple(_old_features(interface)))
    facts = _first_facts(kernel, then, folder) | {_OLD: locked[_OLD]}
    # Version 1 misplaced some bindings that the code does not use, so those places do not count.
    for key in (f"binding {binding.name}" for binding in bindings if not binding.used):
        if place := _PLACE.search(locked.get(key, "")):
            facts[key] = _PLACE.sub(place[0], facts[key])
    return facts


def _old_features(interface: Interface) -> Iterator[str]:
    for name, pattern in _OLD_FEATURES.items():
        if interface.capabilities:
            is_needed = any(re.fullmatch(pattern, one) for one in interface.capabilities)
        else:  # a WGSL source
            is_needed = name in interface.features
        if is_needed:
            yield name


def _first_facts(kernel: Kernel, interface: Interface, folder: str) -> Facts:
    """The kinds of fact that every version holds."""
    facts: dict[str, Any] = {
        "status": kernel.status,
        "source": relative(kernel.source, folder),
        "entry": f"{kernel.entry} ({kernel.stage})",
        "targets": " ".join(kernel.targets),
        "workgroup size": "x".join(map(str, interface.workgroup_size)),
        "features": " ".join(interface.features),
        **{f"attribute {name}": value for name, value in sorted(kernel.attributes.items())},
    }
    for binding in interface.bindings:
        facts[f"binding {binding.name}"] = _binding(binding)
        facts |= {f"element {_path(binding, f)}": _field(f) for f in binding.element or ()}
    for block in interface.constants:
        place = f" at set {block.set}, binding {block.binding}" if block.kind == "uniform" else ""
        facts[f"constants {block.name}"] = f"{block.kind}, {block.size} bytes{place}"
        facts |= {f"constant {_path(block, f)}": _field(f) for f in block.fields}
    for c in interface.specialization:
        facts[f"specialization {c.name}"] = f"{c.dtype}, id {c.id}, default {c.default}"
    return {key: str(value) for key, value in facts.items() if value != ""}


def _path(owner: Binding | ConstantBlock, field: Field) -> str:
    return f"{owner.name}.{field.name}".rstrip(".")


def _binding(binding: Binding) -> str:
    stride = f", stride {binding.stride}" if binding.stride else ""
    return f"{binding.describe()} at set {binding.set}, binding {binding.binding}{stride}"


def _stage_variable(variable: StageVariable) -> str:
    places = {"component": variable.component, "blend source": variable.blend_source}
    more = "".join(f", {name} {number}" for name, number in places.items() if number)
    return f"{variable.describe_type()} at location {variable.location}{more}"


def _field(field: Field) -> str:
    strides = f", strides {' '.join(map(str, field.strides))}" if field.shape else ""
    return f"{field.describe()} at {field.offset}{strides}"


def text_of(lock: Lock) -> str:
    data = {
        "version": VERSION,
        "compiler": lock.compiler,
        "kernels": dict(sorted(lock.kernels.items())),
    }
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    body = yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    return _HEADER + str(body)


def read(path: str, data: bytes) -> Lock:
    root = document.parse(path, data, _LARGEST)
    root.name = "the lock file"
    version = root.mapping(required=["version"])["version"]
    if not 1 <= version.integer() <= VERSION:
        raise version.error(f"unknown lock file version {version.typed}", "upgrade slangkit")
    top = root.mapping(required=["compiler", "kernels"])
    kernels: dict[str, Node] = top["kernels"].mapping()
    facts = {
        k: {name: v.text() for name, v in node.mapping().items()} for k, node in kernels.items()
    }
    if version.integer() == 1:
        facts = {key: locked | {_OLD: "1"} for key, locked in facts.items()}
    return Lock(
        top["compiler"].text(), facts, path, {k: v.location.line for k, v in kernels.items()}
    )


def drift(
    lock: Lock, compiler: str, kernels: Sequence[Kernel], gone: Sequence[str]
) -> Iterator[tuple[str, Finding]]:
    """Each way in which the kernels differ from the lock, with the kernel's id."""
    if compiler and compiler != lock.compiler:
        message = f"the compiler moved from Slang {lock.compiler} to {compiler}"
        hint = f"pin the old one with SLANGKIT_SLANG_DIR; or, {_HINT}"
        yield "compiler", Finding("drift", message, Location(lock.path), hint)
    for kernel in kernels:
        was = lock.kernels.get(kernel.id)
        now = _comparable_facts(kernel, os.path.dirname(lock.path), was or {})
        if was is None:
            yield (
                kernel.id,
                Finding("drift", f"{kernel.id} is not in the lock file", kernel.location, _HINT),
            )
        elif moved := [key for key in {**was, **now} if was.get(key) != now.get(key)]:
            breaks = was.get("status") == "stable" and not set(moved) <= set(_HARMLESS)
            head = (
                f"breaking change to the stable kernel {kernel.id}"
                if breaks
                else f"{kernel.id} drifted"
            )
            changes = "; ".join(_change(key, was.get(key), now.get(key)) for key in moved)
            yield kernel.id, Finding("drift", f"{head}: {changes}", kernel.location, _HINT)
    for key in gone:
        is_stable = lock.kernels[key].get("status") == "stable"
        message = (
            f"breaking change: the stable kernel {key} is gone" if is_stable else f"{key} is gone"
        )
        yield (
            key,
            Finding("drift", message, Location(lock.path, (lock.lines or {}).get(key, 0)), _HINT),
        )


def _change(key: str, was: str | None, now: str | None) -> str:
    if was is None or now is None:
        return f"{key} is new ({now})" if was is None else f"{key} is gone"
    return f"{key} was '{was}', and is '{now}'"
