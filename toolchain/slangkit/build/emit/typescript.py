"""TypeScript host bindings: one file, with each kernel's WGSL and the code that dispatches it.

A user's text only ever appears inside a string literal of ASCII, never in a name or a comment.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from slangkit.build.emit.model import HostKernel
from slangkit.interface.model import Binding, ConstantBlock, Field, Interface
from slangkit.interface.types import Sampler

FILE = "kernels.ts"
_RUNTIME = os.path.join(os.path.dirname(__file__), "typescript_runtime.ts")
_FEATURES = {"f16": "shader-f16", "f64": "shader-f64", "i64": "shader-int64"}
_NAMED_SIZE = re.compile(r"@\s*workgroup_size\s*\([^)]*\b[^\W\d]")
_RESOURCES = {"buffer": "Storage", "heap": "readonly Storage[]"}


def emit(kernels: Sequence[HostKernel]) -> dict[str, str]:
    """Kernels that have no WGSL are left out."""
    built = [kernel for kernel in kernels if "wgsl" in kernel.artifacts]
    with open(_RUNTIME, encoding="utf-8") as file:
        lines = [
            file.read(),
            "/** What each kernel takes. Arrays and matrices are flat, row by row. */",
        ]
    lines += ["export interface Signatures {", *map(_signature, built), "}", ""]
    lines += ["export const kernels: readonly KernelInfo[] = [", *map(_info, built), "];", ""]
    return {FILE: "\n".join(lines)}


def _literal(value: Any) -> str:
    """As JSON, but a `__proto__` key is computed: written plainly, it would set the prototype."""
    if isinstance(value, Mapping):
        pairs = (f"{_key(str(key))}: {_literal(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_literal, value)) + "]"
    return json.dumps(value)


def _key(name: str) -> str:
    return f"[{json.dumps(name)}]" if name == "__proto__" else json.dumps(name)


def _blocks(interface: Interface) -> list[tuple[ConstantBlock, list[Field]]]:
    """A field goes by its own name, or by `block.name` if two blocks have it."""
    counts = Counter(field.name for block in interface.constants for field in block.fields)

    def named(block: ConstantBlock, field: Field) -> Field:
        if field.name and counts[field.name] == 1:
            return field
        return replace(field, name=f"{block.name}.{field.name}".rstrip("."))

    return [(b, [named(b, field) for field in b.fields]) for b in interface.constants]


def _signature(kernel: HostKernel) -> str:
    interface = kernel.artifacts["wgsl"].interface
    used = (binding for binding in interface.bindings if binding.used)
    fields = (field for _, named in _blocks(interface) for field in named)
    parts = {
        "buffers": [(b.name, False, _RESOURCES.get(b.kind, "GPUBindingResource")) for b in used],
        "constants": [(f.name, f.name.rpartition(".")[2][:1] == "_", _type(f)) for f in fields],
        "specialize": [
            (constant.name, True, "boolean" if constant.boolean else "number")
            for constant in interface.specialization
        ],
    }
    rows = (f"    {name}: {_members(members)};\n" for name, members in parts.items())
    return f"  {json.dumps(kernel.id)}: {{\n{''.join(rows)}  }};"


def _members(members: Iterable[tuple[str, bool, str]]) -> str:
    """From each member's name, whether it is optional, and its type."""
    rows = [f"{json.dumps(name)}{'?' * optional}: {of}" for name, optional, of in members]
    return f"{{ {'; '.join(rows)} }}" if rows else "Record<string, never>"


def _type(field: Field) -> str:
    scalar = "boolean" if field.boolean else "bigint" if field.dtype in ("u64", "i64") else "number"
    return f"ArrayLike<{scalar}>" if field.shape else scalar


def _info(kernel: HostKernel) -> str:
    artifact = kernel.artifacts["wgsl"]
    interface, code = artifact.interface, artifact.code.decode()
    texts = ("id", "name", "domain", "variant", "dtype", "status", "attributes", "parameters")
    info = {
        **{key: getattr(kernel, key) for key in texts},
        "best": [asdict(best) for best in kernel.best],
        "stage": interface.stage,
        "entry": interface.entry,
        "workgroupSize": interface.workgroup_size,
        "subgroupSize": interface.subgroup_size,
        "resizable": bool(interface.specialization and _NAMED_SIZE.search(code)),
        "requiredFeatures": [_FEATURES.get(feature, feature) for feature in interface.features],
        "requiredLimits": interface.limits,
        "sha256": artifact.sha256,
        "layout": _layout(interface),
        "code": code,
    }
    rows = (f"    {key}: {_literal(value)},\n" for key, value in info.items())
    return f"  {{\n{''.join(rows)}  }},"


def _place(of: Binding | ConstantBlock) -> dict[str, int]:
    return {"group": of.set or 0, "binding": of.binding or 0}


def _resource(binding: Binding) -> dict[str, Any]:
    resource = {"name": binding.name, "kind": binding.kind, "writable": binding.writable}
    resource |= {**_place(binding), "descriptor": binding.descriptor}
    if image := binding.image:
        resource["image"] = {key: value for key, value in asdict(image).items() if key != "kind"}
    if isinstance(binding.type, Sampler):
        resource["comparison"] = binding.type.comparison
    return resource


def _layout(interface: Interface) -> dict[str, Any]:
    used = [binding for binding in interface.bindings if binding.used]
    # Several declarations may view one binding.
    plain = {(b.set, b.binding): b for b in used if b.arena_row is None}
    leaves = ("name", "dtype", "offset", "shape", "strides")
    return {
        "resources": [_resource(binding) for binding in plain.values()],
        "blocks": [
            {
                **_place(block),
                "size": block.size,
                "fields": [{key: getattr(f, key) for key in leaves} for f in fields],
            }
            for block, fields in _blocks(interface)
        ],
        "arena": interface.arena
        and {
            "group": interface.arena.set,
            "binding": interface.arena.binding,
            "tableBinding": interface.arena.table_binding,
            "rows": interface.arena.rows,
            "members": [
                {"name": b.name, "writable": b.writable, "row": b.arena_row, "slots": b.arena_slots}
                for b in used
                if b.arena_row is not None
            ],
        },
        "overrides": [
            {"name": s.name, "key": s.name if s.id is None else str(s.id)}
            for s in interface.specialization
        ],
    }
