"""TypeScript host bindings: one file, with each kernel's WGSL and the code that dispatches it.

A user's text only ever appears inside a string literal of ASCII, never in a name or a comment.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from slangkit.build.emit.model import HostKernel, buffer_elements
from slangkit.interface.model import Binding, ConstantBlock, Field, Interface, StageVariable
from slangkit.interface.types import DataType, Record, Sampler, Scalar, axes_of
from slangkit.interface.wgsl.features import WEBGPU_NAMES
from slangkit.interface.wgsl.groups import layout_entries

FILE = "kernels.ts"
_RUNTIME = ("typescript_runtime.ts", "typescript_layouts.ts", "typescript_elements.ts")
_NAMED_SIZE = re.compile(r"@\s*workgroup_size\s*\([^)]*\b[^\W\d]")
#: A longer array is no tuple in its type, and only `pack` checks its length.
_LONGEST_TUPLE = 4


def emit(kernels: Sequence[HostKernel]) -> dict[str, str]:
    """Kernels that have no WGSL are left out."""
    built = [kernel for kernel in kernels if "wgsl" in kernel.artifacts]
    lines = [Path(__file__).with_name(name).read_text(encoding="utf-8") for name in _RUNTIME]
    lines += ["/** What each kernel takes. Among `constants`, arrays and matrices are flat. */"]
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
    fields = ((block, field) for block, named in _blocks(interface) for field in named)
    elements = buffer_elements(interface)
    # The first release's types had no split samplers, so only `dispatch` misses one.
    parts = {
        "buffers": [(b.name, b.implicit == "sampler", _resource_type(b)) for b in used],
        "constants": [(f.name, _is_padding(f.name) or not b.used, _type(f)) for b, f in fields],
        "specialize": [
            (constant.name, True, "boolean" if constant.boolean else "number")
            for constant in interface.specialization
        ],
        "elements": [(name, False, _value_type(held.element)) for name, held in elements.items()],
    }
    types = {name: _members(members) for name, members in parts.items()}
    if not elements:
        types["elements"] = "Record<never, never>"  # It has no key that `pack` could be given.
    rows = (f"    {name}: {of};\n" for name, of in types.items())
    return f"  {json.dumps(kernel.id)}: {{\n{''.join(rows)}  }};"


def _is_padding(name: str) -> bool:
    return name.rpartition(".")[2].startswith("_")


def _resource_type(binding: Binding) -> str:
    is_buffer = binding.kind in ("buffer", "heap") or binding.arena_row is not None
    is_texel_buffer = binding.image and binding.image.dimension == "buffer"
    one = "Storage" if is_buffer or is_texel_buffer else "GPUBindingResource"
    return one if binding.count is None else f"readonly {one}[]"


def _members(members: Iterable[tuple[str, bool, str]]) -> str:
    """From each member's name, whether it is optional, and its type."""
    rows = [f"{json.dumps(name)}{'?' * optional}: {of}" for name, optional, of in members]
    return f"{{ {'; '.join(rows)} }}" if rows else "Record<string, never>"


def _type(field: Field) -> str:
    scalar = _value_type(Scalar(field.dtype, field.boolean))
    return f"ArrayLike<{scalar}>" if field.shape else scalar


def _value_type(of: DataType) -> str:
    """A record is an object, and a vector, a matrix's rows or an array is a list."""
    axes, item = axes_of(of)
    if isinstance(item, Record):
        text = _members((m.name, _is_padding(m.name), _value_type(m.type)) for m in item.members)
    elif item.boolean:
        text = "boolean"
    else:
        text = "bigint" if item.dtype in ("u64", "i64") else "number"
    for count, _ in reversed(axes):
        is_tuple = isinstance(item, Scalar) and len(axes) <= 2 and count <= _LONGEST_TUPLE
        text = f"[{', '.join([text] * count)}]" if is_tuple else f"{text}[]"
    return text


def _data_type(of: DataType) -> dict[str, Any]:
    """As the runtime's `DataType`."""
    axes, item = axes_of(of)
    data: dict[str, Any] = {"kind": item.kind}
    if isinstance(item, Record):
        data["members"] = [
            {"name": m.name, "offset": m.offset, "type": _data_type(m.type)} for m in item.members
        ]
    else:
        data |= {"dtype": item.dtype, "boolean": item.boolean}
    for count, stride in reversed(axes):
        data = {"kind": "list", "element": data, "count": count, "stride": stride}
    return data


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
        "requiredFeatures": [WEBGPU_NAMES.get(name, name) for name in interface.features],
        "requiredLimits": interface.limits,
        "sha256": artifact.sha256,
        "layout": _layout(interface),
        "inputs": [_stage_variable(one) for one in interface.inputs],
        "outputs": [_stage_variable(one) for one in interface.outputs],
        "code": code,
    }
    rows = (f"    {key}: {_literal(value)},\n" for key, value in info.items())
    return f"  {{\n{''.join(rows)}  }},"


def _stage_variable(variable: StageVariable) -> dict[str, Any]:
    facts = {key: getattr(variable, key) for key in ("name", "location", "dtype", "components")}
    return facts | {"blendSource": variable.blend_source}


def _place(of: Binding | ConstantBlock) -> dict[str, int]:
    return {"group": of.set or 0, "binding": of.binding or 0}


def _resource(binding: Binding) -> dict[str, Any]:
    resource = {"name": binding.name, "kind": binding.kind, "writable": binding.writable}
    resource |= {**_place(binding), "descriptor": binding.descriptor}
    if image := binding.image:
        facts = ("dimension", "dtype", "access", "arrayed", "multisampled", "depth", "format")
        resource["image"] = {key: getattr(image, key) for key in facts}
    if isinstance(binding.type, Sampler):
        resource["comparison"] = binding.type.comparison
    if binding.count:
        resource["count"] = binding.count
    return resource


def _layout(interface: Interface) -> dict[str, Any]:
    used = [binding for binding in interface.bindings if binding.used]
    # Several declarations may view one binding.
    plain = {(b.set, b.binding): b for b in used if b.arena_row is None}
    entries = layout_entries(interface.without_unused_blocks())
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
            if block.used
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
        "entries": [
            {"group": group, "binding": binding, "kind": kind}
            for (group, binding), kind in sorted(entries.items())
        ],
        "elements": {
            name: {"stride": held.stride, "type": _data_type(held.element)}
            for name, held in buffer_elements(interface).items()
        },
    }
