"""What really lies in a buffer that a test declares as floats: floats, integers and padding.

A slot is one element of the test's dtype. The shader's own element, a struct say, spans several,
so the pattern repeats. It comes from the Interface that the device ran, and so has its layout.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import Finding, errors
from slangkit.devices.protocol import Buffer
from slangkit.interface.model import Binding, Field
from slangkit.verify.cases.binding import Bound
from slangkit.verify.cases.element_types import name_of, reaching
from slangkit.verify.cases.inputs import bits
from slangkit.verify.cases.launch import Launch
from slangkit.verify.cases.records import FieldBuffer
from slangkit.verify.judging import compare

Array = NDArray[Any]


@dataclass(frozen=True)
class Slots:
    fields: tuple[Field, ...]
    #: For each slot of the pattern: the index of the field in it, or -1 for padding.
    owners: Array
    #: For each slot of the pattern: the bits that are compared exactly. 0 if it holds no integer.
    masks: Array

    @property
    def has_integers(self) -> bool:
        return bool(self.masks.any())

    def are_integers(self, indices: Array) -> Array:
        marked: Array = self.masks[indices % self.masks.size] != 0
        return marked

    def padding(self, size: int) -> Array:
        return np.tile(self.owners < 0, -(-size // self.owners.size))[:size]

    def integers_differ(self, indices: Array, got: Array, expected: Array) -> Array:
        masks = self.masks[indices % self.masks.size]
        # Bits that spell a signalling NaN turn quiet on their way through float64.
        with np.errstate(all="ignore"):
            through_float64 = got.astype(np.float64).astype(got.dtype)
        differ: Array = (bits(got) ^ bits(expected)) & masks != 0
        differ &= (bits(through_float64) ^ bits(expected)) & masks != 0
        return differ

    def integer_at(self, index: int) -> str:
        """Words for the integer in that slot. Empty if there is none."""
        if not self.masks[index % self.masks.size]:
            return ""
        field = self.fields[self.owners[index % self.owners.size]]
        return f"the {field.dtype} '{field.name}'" if field.name else f"held as {field.dtype}"

    def as_integer(self, index: int, value: Any) -> int:
        slot = index % self.masks.size
        raw = np.asarray(bits(np.asarray(value)) & self.masks[slot])
        is_signed = self.fields[self.owners[slot]].dtype.startswith("i")
        return int(raw.view(f"i{raw.dtype.itemsize}") if is_signed else raw)


def slots_of(buffer: Buffer, launches: Iterable[Launch], expected: Array | None = None) -> Slots:
    """The pattern of one buffer. `expected` is flat."""
    width = dtypes.size(buffer.dtype)
    binding = None if isinstance(buffer, FieldBuffer) else _writer(buffer.name, launches)
    if not (binding and binding.element and binding.stride and dtypes.is_float(buffer.dtype)):
        return Slots((), np.zeros(1, int), np.zeros(1, f"u{width}"))
    by_byte: Array = np.full(binding.stride, -1)
    for number, field in enumerate(binding.element):
        offsets = np.arange(dtypes.size(field.dtype)) + field.offset
        for length, stride in zip(field.shape, field.strides, strict=True):
            offsets = np.add.outer(np.arange(length) * stride, offsets)
        by_byte[offsets.reshape(-1)] = number
    by_byte = np.tile(by_byte, math.lcm(binding.stride, width) // binding.stride).reshape(-1, width)
    integers = [n for n, field in enumerate(binding.element) if not dtypes.is_float(field.dtype)]
    is_integer = np.isin(by_byte, integers)
    # A slot with an integer in it is compared whole, but for its padding.
    is_exact = is_integer.any(axis=1, keepdims=True) & (by_byte >= 0)
    masks = (is_exact * 0xFF).astype(np.uint8).view(f"u{width}").reshape(-1)
    if expected is not None and masks.any():
        masks[_hold_real_numbers(expected, buffer.dtype, masks.size)] = 0
    owners = np.where(
        masks != 0, np.where(is_integer, by_byte, -1).max(axis=1), by_byte.max(axis=1)
    )
    return Slots(binding.element, owners, masks)


def explain_strides(findings: Sequence[Finding], bound: Bound) -> Sequence[Finding]:
    """Where a failing case lays plain numbers tightly over padded elements, blame the test."""
    symptoms = ("out-of-bounds", "mismatch", "unwritten", "uninitialized")
    if not any(finding.kind in symptoms for finding in errors(findings)):
        return findings
    causes = list(_tight_over_padded(bound))
    if errors(causes):
        findings = [finding for finding in findings if finding.kind not in symptoms]
    return [*causes, *findings]


def _tight_over_padded(bound: Bound) -> Iterator[Finding]:
    """An error where the last axes are just one element's numbers, and a warning where the size
    fits only elements with no padding."""
    for plan in (plan for plan in bound.buffers if not plan.packing and plan.size):
        name, width = plan.spec.name, dtypes.size(plan.dtype)
        packings = {packing for launch in bound.stages for packing in reaching(name, launch)}
        if len(packings) != 1:
            continue
        (packing,) = packings
        tight = sum(math.prod(f.shape) * dtypes.size(f.dtype) for f in packing.fields)
        rows = [width * math.prod(plan.shape[axis:]) for axis in range(1, len(plan.shape))]
        is_certain = tight in rows and packing.stride not in rows
        is_likely = plan.size % packing.stride and not plan.size % max(tight, 1)
        if tight < packing.stride and (is_certain or is_likely):
            yield Finding(
                "usage",
                f"'{name}' is laid out as {plan.dtype}{list(plan.shape)} with no gaps, but the "
                f"kernel's {name_of(packing)} has {tight} bytes and a stride of {packing.stride}",
                plan.spec.location,
                "give it `dtype: record` and a shape that counts elements, to have it padded",
                severity="error" if is_certain else "warning",
            )


def _writer(name: str, launches: Iterable[Launch]) -> Binding | None:
    """The structured variable through which the last step can write the buffer.

    None if there are several that disagree, as with heaps that view the same buffers.
    """
    for launch in reversed(list(launches)):
        writers = [
            binding
            for binding in launch.program.interface.bindings
            if binding.writable and name in launch.bindings.get(binding.name, ())
        ]
        if writers:
            agree = all(writer.element == writers[0].element for writer in writers)
            return writers[0] if agree else None
    return None


def _hold_real_numbers(expected: Array, dtype: str, period: int) -> Array:
    """The slots for which the reference gives a number that no bits of the dtype spell exactly.

    Those are floats that the shader keeps in integers, for atomics or to pack them.
    """
    real = np.zeros(period, bool)
    for part in compare.chunks(expected.size):
        with np.errstate(all="ignore"):
            wanted = expected[part].astype(np.float64)
            inexact = (compare.rounded(wanted, dtype).astype(np.float64) != wanted) & ~np.isnan(
                wanted
            )
        real[(np.flatnonzero(inexact) + part.start) % period] = True
    return real
