"""The kernels as nested records, which C and Rust each spell as constant data.

The records' types are declared in `kernels.h.in` and `kernels.rs.in`, with the same fields in
the same order.
"""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from slangkit.build.emit.model import Best, HostArtifact, HostKernel
from slangkit.core import dtypes
from slangkit.interface.model import Binding, Specialization, StageVariable
from slangkit.interface.types import Sampler

_FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}
#: The values of `VkDescriptorType`.
_DESCRIPTOR_TYPES = {
    "sampler": 0,
    "combined-image-sampler": 1,
    "sampled-image": 2,
    "storage-image": 3,
    "uniform-texel-buffer": 4,
    "storage-texel-buffer": 5,
    "uniform-buffer": 6,
    "storage-buffer": 7,
    "input-attachment": 10,
    "acceleration-structure": 1000150000,
}


@dataclass(frozen=True)
class TableRow:
    type: str
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class Number:
    """A place or a count that not every target has."""

    value: int | None


@dataclass(frozen=True)
class TableReference:
    """A record that may be absent."""

    record: TableRow | None


@dataclass(frozen=True)
class Code:
    data: bytes
    is_spirv: bool

    def word_rows(self) -> list[str]:
        words = [f"{word:#010x}," for (word,) in struct.iter_unpack("<I", self.data)]
        return [" ".join(words[start : start + 8]) for start in range(0, len(words), 8)]


def template(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name + ".in"), encoding="utf-8") as file:
        return file.read()


def records(kernels: Sequence[HostKernel]) -> list[TableRow]:
    """In the order of their ids' bytes, for a binary search."""
    return [_kernel(kernel) for kernel in sorted(kernels, key=lambda kernel: kernel.id)]


def _record(type: str, of: object, plain: str, optional: str = "", **more: Any) -> TableRow:
    """The attributes that `plain` and `optional` name, then `more`."""
    fields = {name: getattr(of, name) for name in plain.split()}
    return TableRow(type, fields | {n: Number(getattr(of, n)) for n in optional.split()} | more)


def _kernel(kernel: HostKernel) -> TableRow:
    return _record(
        "kernel",
        kernel,
        "id name domain variant dtype status",
        attributes=_pairs(kernel.attributes),
        parameters=_pairs(kernel.parameters),
        artifacts=[_artifact(target, artifact) for target, artifact in kernel.artifacts.items()],
        wins=[_win(best) for best in kernel.best],
    )


def _pairs(values: Mapping[str, Any]) -> list[TableRow]:
    """A value that is not text is given as JSON."""
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}
    return [TableRow("pair", {"name": name, "value": text}) for name, text in texts.items()]


def _artifact(target: str, artifact: HostArtifact) -> TableRow:
    interface, place = artifact.interface, "set binding offset argument"
    arena, in_arena = interface.arena, "version set binding table_binding rows"
    return _record(
        "artifact",
        interface,
        "entry stage workgroup_size shared_bytes",
        "parameter_bytes",
        target=target,
        sha256=artifact.sha256,
        code=Code(artifact.code, target == "spirv"),
        features=list(interface.features),
        bindings=[_binding(binding) for binding in interface.bindings],
        blocks=[
            _record("block", block, "name kind size", place, used=block.used)
            for block in interface.constants
        ],
        specializations=[
            _record("specialization", one, "name dtype", "id offset", default_bits=_bits(one))
            for one in interface.specialization
        ],
        arena=TableReference(_record("arena", arena, in_arena) if arena else None),
        limits=[TableRow("limit", {"name": n, "value": v}) for n, v in interface.limits.items()],
        capabilities=list(interface.capabilities),
        extensions=list(interface.extensions),
        subgroup_size=Number(interface.subgroup_size),
        architecture=interface.architecture or "",
        dynamic_shared_bytes=Number(interface.dynamic_shared_bytes),
        cluster_size=Number(interface.cluster_size),
        max_registers=Number(interface.max_registers),
        inputs=[_stage_variable(one) for one in interface.inputs],
        outputs=[_stage_variable(one) for one in interface.outputs],
    )


def _stage_variable(variable: StageVariable) -> TableRow:
    facts = "name dtype location components component blend_source"
    return _record("stage_variable", variable, facts)


def _binding(binding: Binding) -> TableRow:
    image = None
    if of := binding.image:
        facts = "dimension dtype access arrayed multisampled depth"
        image = _record("image", of, facts, format=of.format or "")
    return _record(
        "binding",
        binding,
        "name kind writable used",
        "count stride set binding offset argument arena_row arena_slots",
        block=binding.block or "",
        descriptor=binding.descriptor or "",
        implicit=binding.implicit or "",
        image=TableReference(image),
        comparison=binding.type == Sampler(comparison=True),
        descriptor_type=Number(_DESCRIPTOR_TYPES.get(binding.descriptor or "")),
    )


def _bits(constant: Specialization) -> int:
    value = constant.default or 0
    if form := _FLOAT_FORMATS.get(constant.dtype):
        return int.from_bytes(struct.pack(form, value), "little")
    return int(value) % (1 << 8 * dtypes.size(constant.dtype))


def _win(best: Best) -> TableRow:
    """A shape is the case's whole numbers; its other values are no sizes."""
    sizes = {name: v for name, v in best.case.items() if isinstance(v, int) and 0 <= v < 1 << 64}
    shape = [TableRow("dimension", {"name": name, "size": int(v)}) for name, v in sizes.items()]
    return _record("win", best, "family device adapter", shape=shape)
