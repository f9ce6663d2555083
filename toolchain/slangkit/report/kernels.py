"""The registry, as a table and as data."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from slangkit.core.disk import shown
from slangkit.core.records import to_data
from slangkit.report.findings import printable, where
from slangkit.report.kernel_lines import HEADER, json_document
from slangkit.report.style import Style, table

if TYPE_CHECKING:
    from slangkit.interface.model import Binding, Interface
    from slangkit.registry.kernel import Kernel

FORMATS = ("table", "json", "yaml", "csv")
_CSV_COLUMNS = ("id", "name", "domain", "variant", "dtype", "status", "source", "entry", "stage")


def kernel_data(kernel: Kernel, on_target: Interface | None = None) -> dict[str, Any]:
    interface = to_data(on_target) if on_target else kernel.interface_data
    return {
        **kernel.identity(),
        "source": shown(kernel.source),
        # An entry point may lie in a file that the source includes.
        "line": kernel.location.line if kernel.location.file == kernel.source else None,
        "targets": list(kernel.targets),
        **{key: value for key, value in interface.items() if key not in ("entry", "stage")},
    }


def document(records: Sequence[Mapping[str, Any]], form: str) -> str:
    """Kernels' records as JSON, YAML or CSV."""
    if form == "json":
        return json_document(map(json.dumps, records))
    if form == "yaml":
        import yaml

        data = json.loads(document(records, "json"))  # shares no object, so has no anchors
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        text = yaml.dump(
            data, Dumper=dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
        )
        return str(text).rstrip()
    return _csv(records)


def _csv(records: Sequence[Mapping[str, Any]]) -> str:
    import csv
    import io

    rows = [
        {
            **record["attributes"],
            **{key: record[key] for key in _CSV_COLUMNS},
            "workgroup_size": _size(record["workgroup_size"]),
            "shared_bytes": record["shared_bytes"],
            **{t: s["reason"] or s["state"] for t, s in record.get("portability", {}).items()},
        }
        for record in records
    ]
    columns = list(dict.fromkeys([*_CSV_COLUMNS, *(key for row in rows for key in row)]))
    text = io.StringIO()
    cells = ([_inert(row.get(column, "")) for column in columns] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([map(_inert, columns), *cells])
    return text.getvalue().rstrip("\n")


def _inert(value: Any) -> Any:
    """A spreadsheet would take text that starts like this for a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + printable(value)
    return printable(value) if isinstance(value, str) else value


def _size(axes: Sequence[int]) -> str:
    return "x".join(map(str, axes))


def listing(records: Sequence[Mapping[str, Any]], style: Style) -> Iterator[str]:
    return table(HEADER, [cells_of(record) for record in records], style)


def cells_of(record: Mapping[str, Any]) -> tuple[str, ...]:
    return (
        record["id"],
        record["status"],
        _size(record["workgroup_size"]) if record["stage"] == "compute" else record["stage"],
        f"{record['shared_bytes']:,}",
        printable(record["source"]) + (f":{record['line']}" if record["line"] else ""),
    )


def portability_table(records: Sequence[Mapping[str, Any]], style: Style) -> Iterator[str]:
    """Each different remark is a footnote, so that the table stays narrow."""
    notes: dict[str, int] = {}
    rows = []
    for record in records:
        cells = [record["id"]]
        for state in record["portability"].values():
            needs = f"needs {', '.join(state['needs'])}" if state["needs"] else ""
            remark = state["reason"] or needs
            mark = f" [{notes.setdefault(remark, len(notes) + 1)}]" if remark else ""
            cells.append(state["state"] + mark)
        rows.append(cells)
    yield from table(("id", *records[0]["portability"]), rows, style)
    yield from [""] if notes else []
    yield from (printable(f"[{number}] {remark}") for remark, number in notes.items())


def details(kernel: Kernel, interface: Interface, style: Style) -> Iterator[str]:
    facts = {
        "source": where(kernel.location),
        "entry": f"{kernel.entry} ({kernel.stage})",
        "status": kernel.status,
        **kernel.attributes,
        "parameters": " ".join(f"{name}={value}" for name, value in kernel.parameters.items()),
        "targets": ", ".join(kernel.targets),
        "workgroup": _size(interface.workgroup_size) if kernel.stage == "compute" else "",
        "shared memory": f"{interface.shared_bytes:,} bytes",
        "subgroup size": interface.subgroup_size or "",
        "features": ", ".join(interface.features),
        "beyond baseline": ", ".join(f"{name} {n:,}" for name, n in interface.limits.items()),
    }
    yield style("bold", kernel.id)
    width = max(map(len, facts))
    yield from (
        printable(f"  {key:<{width}}  {value}") for key, value in facts.items() if value != ""
    )
    sections: list[tuple[Sequence[str], Sequence[Sequence[str]]]] = [
        (("binding", "kind", "place"), [(b.name, _kind(b), _place(b)) for b in interface.bindings])
    ]
    for block in interface.constants:
        title = f"{block.name} ({block.kind}, {block.size} bytes)"
        rows = [(f.name or block.name, f.describe(), str(f.offset)) for f in block.fields]
        sections.append(((title, "type", "offset"), rows))
    constants = [(c.name, c.dtype, str(c.id), str(c.default)) for c in interface.specialization]
    sections.append((("specialization", "type", "id", "default"), constants))
    for title, variables in (("input", interface.inputs), ("output", interface.outputs)):
        rows = [(one.name, one.describe_type(), str(one.location)) for one in variables]
        sections.append(((title, "type", "location"), rows))
    for header, cells in sections:
        if cells:
            yield ""
            yield from (f"  {line}" for line in table(header, cells, style))


def _kind(binding: Binding) -> str:
    words = binding.describe()
    if binding.descriptor not in (None, "storage-buffer"):
        words += f" ({binding.describe_descriptor()})"
    return words + ("" if binding.used else ", unused")


def _place(binding: Binding) -> str:
    if binding.arena_row is not None:
        return f"arena row {binding.arena_row}"
    if binding.offset is not None:
        return f"offset {binding.offset}"
    return f"set {binding.set}, binding {binding.binding}"
