"""Arrays from the user's Python and from files, checked against the buffers that they are for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Location, SlangkitError, suggest, usage_error
from slangkit.interface.packing import field_of
from slangkit.verify.cases.plans import BufferPlan, FieldPlan
from slangkit.verify.cases.user_code import unanswered

Array = NDArray[Any]


@dataclass(frozen=True)
class Given:
    """An array, a structured array, or a dict of arrays by field. Fields go by name."""

    value: Any
    #: Words for where it comes from, such as `blur()`.
    what: str
    place: Location | None
    #: Whether a value that does not fit is a `usage` error. Otherwise it is a `crash`.
    #: If so, a record's field must also hold the very number that it is given.
    is_usage: bool = False

    def whole(self, plan: BufferPlan) -> Array:
        """In the buffer's shape, with the dtypes that it was given in."""
        if plan.packing is None:
            return self._shaped(self.value, plan)
        leaves = {one.field.name: self.field(one, plan) for one in plan.fields}
        return plan.packing.assemble(plan.shape, leaves)

    def listed(self, plan: BufferPlan) -> Array:
        """As `whole`, but a buffer that its counter gives a length may get fewer elements."""
        if not plan.is_list:
            return self.whole(plan)
        first = self._member(plan.fields[0], "") if plan.fields else self.value
        row = math.prod(plan.parts[0].shape[1:])
        count = self._numbers(first, plan.parts[0]).size // max(row, 1)
        if count > plan.shape[0]:
            room = f"'{plan.spec.name}' has room for {plan.shape[0]:,}"
            raise self._error(f"gives {count:,} elements, but {room}")

        def shorter(of: BufferPlan) -> BufferPlan:
            return replace(of, shape=(count, *of.shape[1:]))

        fields = tuple(replace(one, plan=shorter(one.plan)) for one in plan.fields)
        return self.whole(replace(shorter(plan), fields=fields))

    def field(self, one: FieldPlan, of: BufferPlan, within: str = "") -> Array:
        """One field's values. `within` names the record in the element that the value is for."""
        array = self._shaped(self._member(one, within), one.plan)
        is_pointer = of.packing and one.field.name in of.packing.pointers
        if is_pointer and array.dtype.kind == "f" and array.any():
            hint = "keep addresses in int64, since a float cannot hold one"
            raise self._error(f"gives floats for the pointers '{one.plan.spec.name}'", hint)
        if self.is_usage and not (is_pointer or one.field.boolean):
            self._require_held(array, one.plan)
        return array

    def _require_held(self, array: Array, plan: BufferPlan) -> None:
        """Refuse a number that a field of integers would wrap, or cut to a whole one."""
        if dtypes.is_float(plan.dtype):
            return
        with np.errstate(all="ignore"):
            is_lost = array.astype(dtypes.to_numpy(plan.dtype)) != array
        if is_lost.any():
            holder = f"'{plan.spec.name}', which is of type {plan.dtype}"
            raise self._error(f"gives {array[is_lost][0]} for {holder}")

    def _member(self, one: FieldPlan, within: str) -> Any:
        value, path = self.value, one.field.name.removeprefix(within).strip(".")
        while path:
            if isinstance(value, Mapping) and path in value:
                return value[path]
            name, _, path = path.partition(".")
            is_array = isinstance(value, (np.ndarray, np.void))
            names = value if isinstance(value, Mapping) else is_array and value.dtype.names
            if not names:
                hint = "give a structured array, or a dict of arrays by field"
                raise self._error(f"gives no fields, so nothing for '{one.plan.spec.name}'", hint)
            if name not in names:
                hint = suggest(name, map(str, names)).replace("choose from", "it gives")
                raise self._error(f"gives nothing for '{one.plan.spec.name}'", hint)
            value = value[name] if isinstance(value, Mapping) else field_of(value, name)
        return value

    def _numbers(self, value: Any, plan: BufferPlan) -> Array:
        try:
            array = np.asarray(value)
        except Exception:  # The object may be the user's own, and may raise anything.
            array = np.asarray(None)
        if array.dtype == "V2":  # NumPy saves bfloat16 as two raw bytes.
            array = array.view(dtypes.to_numpy("bf16"))
        if array.dtype.kind not in "biuf" and array.dtype != dtypes.to_numpy("bf16"):
            why = f"gives {type(value).__name__} for '{plan.spec.name}'"
            hint = "a buffer with fields needs `dtype: record`" if array.dtype.names else ""
            raise self._error(f"{why}, not an array of real numbers", hint)
        return array

    def _shaped(self, value: Any, plan: BufferPlan) -> Array:
        """Only axes of one may differ from the buffer's, or one side be flat."""
        array = self._numbers(value, plan)
        has, wants = ([n for n in shape if n != 1] for shape in (array.shape, plan.shape))
        is_flat = len(plan.shape) == 1 or array.ndim == 1
        if has != wants and not (is_flat and array.size == math.prod(plan.shape)):
            needed = f"'{plan.spec.name}' has {list(plan.shape)}"
            raise self._error(f"gives shape {list(array.shape)}, but {needed}")
        return array.reshape(plan.shape)

    def _error(self, why: str, hint: str = "") -> SlangkitError:
        error = usage_error if self.is_usage else unanswered
        return error(f"{self.what} {why}", self.place, hint)
