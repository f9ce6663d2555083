"""What one buffer is in one case: its dtype, shape, layout, fills and tolerances."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from slangkit.core import dtypes
from slangkit.core.findings import Location, suggest, usage_error
from slangkit.interface.packing import Packing
from slangkit.interface.stage_parameters import StageParameter
from slangkit.interface.types import Field, Pointer, dotted
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import (
    ADDRESS,
    FIELD,
    RECORD,
    BufferSpec,
    Fill,
    Test,
    Tolerance,
    ToleranceFormula,
    Tolerances,
    Values,
)
from slangkit.verify.cases.image_layout import ImageLayout, fill_for, layout_of
from slangkit.verify.cases.launch import Launch


@dataclass(frozen=True)
class BufferPlan:
    spec: BufferSpec
    #: For records it is u8, and `shape` counts them.
    dtype: str
    shape: tuple[int, ...]
    #: False where a kernel asks for its length, which a guard band would falsify.
    guarded: bool = True
    #: The manifest's tolerance for this buffer in this case. None where it states none.
    tolerance: Tolerance | None = None
    #: For records: how they lie on the device, and each field as a plain buffer of its own.
    packing: Packing | None = None
    fields: tuple[FieldPlan, ...] = ()
    #: The buffer that holds this one's hidden counter. Empty if it has none.
    counter: str = ""
    #: Whether the test does not declare it. A reference then need not give it.
    is_hidden: bool = False
    #: For one of an array of constant buffers: the buffer whose record it copies, and the index.
    copy_of: tuple[str, int] | None = None
    image: ImageLayout | None = None
    stream: VertexStream | None = None

    @property
    def size(self) -> int:
        width = self.packing.stride if self.packing else dtypes.size(self.dtype)
        return math.prod(self.shape) * width

    @property
    def parts(self) -> list[BufferPlan]:
        """Its fields. A plain buffer is its own only field."""
        return [one.plan for one in self.fields] if self.packing else [self]

    @property
    def is_unordered(self) -> bool:
        return self.spec.order == "any" or (self.spec.order is None and bool(self.counter))

    @property
    def is_list(self) -> bool:
        """Whether it holds only as many elements as its counter says."""
        return bool(self.counter) and self.is_unordered


@dataclass(frozen=True)
class VertexStream:
    """How a hidden buffer that feeds one location of a vertex shader is made."""

    #: The test's buffer with the values. Empty for the corners of a grid's triangles.
    source: str
    parameter: StageParameter
    #: A grid's width and height. Each pixel's value then goes to the corners of its triangle.
    grid: tuple[int, int] | None = None
    #: Whether those corners differ as neighbouring pixels do, which derivatives need.
    has_slopes: bool = False
    #: Which of the parameter's locations it feeds.
    part: int = 0


@dataclass(frozen=True)
class FieldPlan:
    field: Field
    #: Its name is like `motes.age`, and its shape ends with the field's own axes.
    plan: BufferPlan
    #: The name under which the manifest gives its fill: its own, or that of a record around it.
    filled_as: str


def plan_for(
    test: Test, spec: BufferSpec, values: Values, guarded: bool, packing: Packing | None
) -> BufferPlan:
    """`packing` is that of the shader's element type, for a buffer of `dtype: record`."""
    shape = tuple(axis.count(values) for axis in spec.shape)
    if spec.dtype == ADDRESS:
        packing = Packing(Pointer(), 8)
    if packing:
        fields = tuple(_field_plans(test, spec, values, shape, packing))
        return BufferPlan(spec, "u8", shape, guarded, None, packing, fields)
    spelling = spec.dtype if spec.dtype in dtypes.NAMES else str(values.get(spec.dtype))
    if (dtype := dtypes.canonical(spelling)) is None:
        raise usage_error(
            f"unknown dtype '{spelling}'", spec.location, suggest(spelling, dtypes.NAMES)
        )
    return BufferPlan(spec, dtype, shape, guarded, _stated_tolerance(test, spec, dtype, values))


def image_plan_for(
    test: Test, spec: BufferSpec, values: Values, launches: Sequence[Launch]
) -> BufferPlan:
    layout = layout_of(spec, values, launches)
    tolerance = _stated_tolerance(test, spec, layout.format.dtype, values)
    spec = replace(spec, fill=fill_for(spec.fill, spec, layout.format))
    return BufferPlan(spec, layout.format.dtype, layout.shape, False, tolerance, image=layout)


def check_field_tolerances(test: Test, plans: Mapping[str, BufferPlan]) -> None:
    """Refuse a tolerance for a field that is not there."""
    outputs = [plans[spec.name] for spec in test.buffers if spec.role in ("out", "inout")]
    tables = [(plan.spec.tolerance, [plan]) for plan in outputs]
    for table, among in (*tables, (test.tolerance, outputs)):
        for key in (key for key in table if key.startswith(FIELD)):
            fields = [one.field for plan in among for one in plan.fields]
            owner = f"'{among[0].spec.name}'" if len(among) == 1 else "every output"
            _require_field(key.removeprefix(FIELD), fields, owner, table[key].location)


def _field_plans(
    test: Test, spec: BufferSpec, values: Values, shape: tuple[int, ...], packing: Packing
) -> Iterator[FieldPlan]:
    for name, fill in spec.fill.fields.items():
        _require_field(name, list(packing.fields), f"'{spec.name}'", fill.location)
    fills = {"": replace(spec.fill, fields={}), **spec.fill.fields}
    for field in packing.fields:
        filled_as = next(name for name in _enclosing(field.name) if name in fills)
        fill, dtype = fills[filled_as], packing.dtype_of(field)
        is_pointer = field.name in packing.pointers
        if fill.is_drawn and is_pointer and not (fill.numbers and filled_as == field.name):
            fill = Fill("constant", (Expression.parse(0, spec.location),))
        elif fill.kind == "normal" and field.boolean:
            fill = Fill("coin")
        own = replace(spec, name=dotted(spec.name, field.name), dtype=dtype, fill=fill)
        own = replace(own, location=fill.location or spec.location)
        is_exact = is_pointer or field.boolean
        tolerance = None if is_exact else _stated_tolerance(test, spec, dtype, values, field.name)
        plan = BufferPlan(own, dtype, (*shape, *field.shape), tolerance=tolerance)
        yield FieldPlan(field, plan, filled_as)


def _enclosing(name: str) -> list[str]:
    """A field's name, those of the records around it, and last the empty one of the element."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), -1, -1)]


def _require_field(name: str, fields: list[Field], owner: str, place: Location | None) -> None:
    known = dict.fromkeys(outer for field in fields for outer in _enclosing(field.name) if outer)
    if name not in known:
        hint = suggest(name, known) if known else f"fields need `dtype: {RECORD}`, and a struct"
        raise usage_error(f"{owner} lacks a field '{name}'", place, hint)


def _stated_tolerance(
    test: Test, spec: BufferSpec, dtype: str, values: Values, field: str = ""
) -> Tolerance | None:
    """The most particular one. One for a whole test, or for a record, leaves integers exact."""
    if spec.role not in ("out", "inout"):
        return None
    is_float = dtypes.is_float(dtype)

    def stated_in(table: Tolerances, is_only_for_this: bool) -> list[Tolerance | ToleranceFormula]:
        keys = [FIELD + name for name in _enclosing(field) if name and (is_float or name == field)]
        keys.append(dtype)
        if is_float or is_only_for_this:
            keys.append("")
        return [table[key] for key in keys if key in table]

    stated = stated_in(spec.tolerance, not field) + stated_in(test.tolerance, False)
    first = stated[0] if stated else None
    return first.resolve(values) if isinstance(first, ToleranceFormula) else first
