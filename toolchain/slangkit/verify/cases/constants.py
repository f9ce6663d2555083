"""Values for a kernel's constant fields and specialization constants."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from slangkit.core import dtypes
from slangkit.core.findings import Location, usage_error
from slangkit.interface.model import Field, Interface
from slangkit.manifest.expressions import slot_name
from slangkit.manifest.model import Step, Values
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.naming import buffer_of, default_of, listed_for, names_for, spellings

if TYPE_CHECKING:
    from numpy.typing import NDArray


def constants_for(
    step: Step, interface: Interface, kernel: Kernel, values: Mapping[str, Any]
) -> dict[str, dict[str, NDArray[Any]]]:
    # CUDA keeps the blocks that the code never reads. Other targets drop them.
    read = {block.name for block in kernel.interface.constants}
    found: dict[str, dict[str, NDArray[Any]]] = {block.name: {} for block in interface.constants}
    missing = []
    for block in interface.constants:
        for field in block.fields:
            numbers, place = _numbers(
                f"{block.name}.{field.name}", block.name in read, step, values
            )
            if numbers is None:
                missing.append(field.name or block.name)
            found.setdefault(block.name, {})[field.name] = to_field(field, numbers or [], place)
    if missing:
        raise usage_error(
            f"{kernel.id} needs a value for " + ", ".join(f"'{name}'" for name in missing),
            step.location,
            _how_to_give(missing[0].rpartition(".")[2]),
        )
    return found


def _how_to_give(name: str) -> str:
    if buffer := buffer_of(name):
        return f"name a buffer '{buffer}', or write `{name}: slot(BUFFER)` under `constants`"
    return "add it to `constants` or to the case; for a heap index, write `slot(BUFFER)`"


def _numbers(
    field: str, is_read: bool, step: Step, values: Mapping[str, Any]
) -> tuple[list[Any] | None, Location]:
    if names_for(field, step.constants):
        items = listed_for(field, step.constants)
        place = items[0].location if items else step.location
        return [item.evaluate(values) for item in items], place
    if (own := spellings(field)[-1]) in values:
        return [values[own]], step.location
    return default_of(field, is_read, lambda buffer: values.get(slot_name(buffer))), step.location


def to_field(field: Field, numbers: Sequence[Any], place: Location | None) -> NDArray[Any]:
    """The numbers in the field's shape and dtype, padded with zeros."""
    import numpy as np

    count = math.prod(field.shape)
    if len(numbers) > count:
        raise usage_error(
            f"'{field.name}' holds {count} values, but {len(numbers)} are given", place
        )
    checked = [fitted(n, field.dtype, field.name, place, field.boolean) for n in numbers]
    with np.errstate(over="ignore"):
        padded = np.array(checked + [0] * (count - len(checked)), dtypes.to_numpy(field.dtype))
    return padded.reshape(field.shape)


def fitted(
    value: Any, dtype: str, name: str, place: Location | None, boolean: bool = False
) -> int | float:
    """`value` as a number of that dtype. One that would wrap or lose its fraction is refused."""
    if not isinstance(value, (int, float)):
        raise usage_error(f"'{name}' needs a number, but is '{value}'", place)
    if dtypes.is_float(dtype):
        return float(value)
    bits = 8 * dtypes.size(dtype)
    least = -(2 ** (bits - 1)) if dtype[0] == "i" else 0
    if not least <= value < least + 2**bits or value != int(value):
        raise usage_error(f"'{name}' is of type {dtype}, which cannot hold {value}", place)
    return int(bool(value)) if boolean else int(value)


def specialization_for(
    step: Step, interface: Interface, values: Mapping[str, Any], case: Values
) -> dict[str, int | float]:
    """Each takes its entry in `specialize`, else the case's value of its name, else its default."""
    chosen = {}
    for constant in interface.specialization:
        name = constant.name
        if given := step.specialize.get(name):
            value, place = given.evaluate(values), given.location
        elif name in case and name != "dtype":
            value, place = case[name], step.location
        else:
            continue
        chosen[name] = fitted(value, constant.dtype, name, place, constant.boolean)
    return chosen
