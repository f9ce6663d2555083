"""A call's constants, packed as the artifact lays them out."""

from __future__ import annotations

import operator
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Location, usage_error
from slangkit.devices.protocol import key_of_block
from slangkit.interface.model import ConstantBlock, Field
from slangkit.interface.packing import pack
from slangkit.verify.cases.constants import to_field

_CODES = {
    "f16": "e",
    "f32": "f",
    "f64": "d",
    "i8": "b",
    "i16": "h",
    "i32": "i",
    "i64": "q",
    "u8": "B",
    "u16": "H",
    "u32": "I",
    "u64": "Q",
}


class BlockPacker:
    """For one block, and one set of names that a call gives."""

    def __init__(self, block: ConstantBlock, names: Mapping[str, str], place: Location) -> None:
        """`names` has the name that is given for each field. Any other field is zero."""
        self.key, self._block, self._names, self._place = key_of_block(block), block, names, place
        given = sorted((f for f in block.fields if f.name in names), key=lambda f: f.offset)
        order = [names[field.name] for field in given]
        #: Most blocks hold only scalars, and `struct` packs those faster than NumPy.
        self._scalars = None
        if order and all(not f.shape and not f.boolean and f.dtype in _CODES for f in given):
            #: It gives a bare value for one name, and a tuple for more.
            self._pick, self._is_single = operator.itemgetter(*order), len(order) == 1
            layout, end = "<", 0
            for field in given:
                layout += f"{field.offset - end}x{_CODES[field.dtype]}"
                end = field.offset + dtypes.size(field.dtype)
            self._scalars = struct.Struct(f"{layout}{block.size - end}x")

    def pack(self, values: Mapping[str, Any]) -> bytes:
        if self._scalars:
            try:
                if self._is_single:
                    return self._scalars.pack(self._pick(values))
                return self._scalars.pack(*self._pick(values))
            except (struct.error, OverflowError, TypeError):
                pass  # The general way converts the value, or says what is wrong with it.
        if not self._names:
            return bytes(self._block.size)
        fields = {}
        for field in self._block.fields:
            name = self._names.get(field.name)
            numbers = self._numbers_for(field, values[name]) if name else []
            fields[field.name] = to_field(field, numbers, self._place)
        return pack(self._block, fields)

    def _numbers_for(self, field: Field, given: Any) -> list[Any]:
        """Zeros may fill the end, but rows of another length would move every later number."""
        array = _objects(given)
        has_other_rows = array.ndim == len(field.shape) and array.shape[1:] != field.shape[1:]
        if has_other_rows or not (array.size or field.shape):
            message = f"'{field.name}' is {field.describe()}, but is given {list(array.shape)}"
            raise usage_error(f"{message} numbers", self._place)
        return numbers_in(array)


def _objects(given: Any) -> NDArray[Any]:
    try:
        return np.asarray(given, object)
    except ValueError as error:
        raise usage_error(f"a constant's values make no array: {error}") from None


def numbers_in(given: Any) -> list[Any]:
    items = _objects(given).reshape(-1).tolist()
    return [item.item() if isinstance(item, np.generic) else item for item in items]
