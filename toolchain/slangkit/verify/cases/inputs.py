"""A case's buffers: seeded inputs, poisoned outputs, and a guard band after each."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import usage_error
from slangkit.devices.protocol import Buffer
from slangkit.interface.packing import Packing
from slangkit.interface.types import dotted
from slangkit.manifest.model import Fill, PythonFunction, Stored, Values
from slangkit.spirv.types import round_up
from slangkit.verify.cases import hard_inputs, image_files, images, records, streams, user_code
from slangkit.verify.cases.binding import Bound
from slangkit.verify.cases.constants import fitted
from slangkit.verify.cases.given import Given
from slangkit.verify.cases.image_layout import fill_for
from slangkit.verify.cases.plans import BufferPlan, FieldPlan
from slangkit.verify.cases.reserved import scale_of

Array = NDArray[Any]

_LEAST_GUARD, _MOST_GUARD = 4096, 1 << 20
#: Quiet NaNs whose low bits no arithmetic makes; for integers, a number far from the usual.
_POISON = {"f16": 0x7EA5, "bf16": 0x7FE5, "f32": 0x7FE5A5A5, "f64": 0x7FFDA5A5A5A5A5A5}
_INTEGER_SPREAD = 30


def bits(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def poison(dtype: str) -> int:
    return _POISON.get(dtype) or int(f"{records.POISON_BYTE:X}" * dtypes.size(dtype), 16)


def elements(buffer: Buffer, data: Array | None = None) -> Array:
    """A buffer's elements, without its padding and guard band; or those of its later `data`.

    Plain ones are a view, and records are a copy.
    """
    if buffer.packing:
        return records.unpack(buffer if data is None else replace(buffer, data=data))
    raw = (buffer.data if data is None else data)[: buffer.size]
    return raw.view(dtypes.to_numpy(buffer.dtype)).reshape(buffer.shape)


def widened(array: Array) -> Array:
    """A copy, as the user's Python gets it."""

    def wide(leaf: Array) -> Array:
        return leaf.copy() if leaf.dtype.kind in "biu" else leaf.astype(np.float64)

    return records.map_fields(array, wide)


def offered(buffers: Mapping[str, Buffer], values: Values) -> dict[str, Callable[[], Any]]:
    """The arguments that a user's function may name. An array is copied only if it is named."""
    arguments: dict[str, Callable[[], Any]] = {
        name: partial(values.get, name) for name in values if name.isidentifier()
    }
    for name, buffer in buffers.items():
        if buffer.role in ("in", "inout"):
            arguments[name] = partial(lambda of: widened(elements(of)), buffer)
            if isinstance(buffer, images.ImageBuffer):
                arguments.setdefault(f"{name}_mips", partial(_widened_levels, buffer))
    return arguments


def _widened_levels(image: images.ImageBuffer) -> list[Array]:
    return [widened(level) for level in image.levels]


def make_buffers(
    bound: Bound,
    seed: int,
    hard: Collection[str] = (),
    transcript: user_code.Transcript | None = None,
    given: Mapping[str, Any] | None = None,
    alike: Mapping[str, Buffer] | None = None,
) -> dict[str, Buffer]:
    """Fill the inputs, or copy those that are `given`, where an image is a list of its levels.

    `alike` are the same case's buffers on another target. They serve again, except for
    records that lie differently here, which are copied.
    """
    buffers: dict[str, Buffer] = {}
    filler = _Filler(bound.values, seed, hard, transcript, buffers)
    for index, plan in enumerate(bound.buffers):
        spec, guard = plan.spec, index if plan.guarded else None
        other = alike.get(spec.name) if alike else None
        if other and other.packing == plan.packing:
            buffers[spec.name] = other
            continue
        buffer = blank(spec.name, plan.dtype, plan.shape, spec.role, guard, plan.packing)
        levels: list[Array] = []
        if plan.copy_of:
            start = plan.copy_of[1] * plan.size
            buffer.data[: plan.size] = buffers[plan.copy_of[0]].data[start : start + plan.size]
        elif plan.stream:
            source = elements(buffers[plan.stream.source]) if plan.stream.source else None
            elements(buffer)[...] = streams.contents(plan.stream, source)
        elif given is not None and spec.name in given and plan.image:
            elements(buffer)[...], *levels = _given_levels(plan, given[spec.name])
        elif given is not None and spec.name in given:
            _copy_in(buffer, plan, Given(given[spec.name], "the array", spec.location))
        elif spec.role in ("in", "inout") and other:
            _copy_in(buffer, plan, Given(elements(other), "another target", spec.location))
        elif spec.role in ("in", "inout"):
            levels = filler.fill(buffer, plan)
        buffers[spec.name] = images.as_image(buffer, plan.image, levels) if plan.image else buffer
        if plan.image and plan.image.clear:
            clear = np.array([plan.image.clear])
            images.require_in_range(clear, spec.name, plan.image.format, spec.location)
    for draw in (launch.draw for launch in bound.launches):
        if draw and draw.indices and buffers[draw.indices].role == "in":
            streams.check_indices(draw, elements(buffers[draw.indices]), bound.buffers)
    return buffers


def load(stored: Stored, plan: BufferPlan) -> Given:
    if plan.image and image_files.is_picture(stored):
        values = image_files.read_picture(stored, plan.spec.name, plan.image).values
        return Given(values, "the picture", stored.location)
    if plan.image and not stored.file.lower().endswith(".npy"):
        message = f"'{plan.spec.name}' is an image, so its file must end in .png, .exr or .npy"
        raise usage_error(message, stored.location, "save it as a PNG, which loses nothing")
    # A plain buffer's file of the wrong shape has been a `crash` since the first release.
    is_usage = bool(plan.image or plan.packing)
    return Given(user_code.load(stored), "the stored array", stored.location, is_usage)


def _given_levels(plan: BufferPlan, arrays: Sequence[Any]) -> list[Array]:
    assert plan.image
    levels, name, place = [], plan.spec.name, plan.spec.location
    for number, array in enumerate(arrays):
        level = replace(plan, shape=plan.image.level(number).shape)
        levels.append(Given(array, f"the array for level {number}", place).whole(level))
        images.require_in_range(levels[-1], name, plan.image.format, place)
    return levels


def _copy_in(buffer: Buffer, plan: BufferPlan, given: Given) -> None:
    for one in plan.fields:
        records.store(buffer, one.field, given.field(one, plan))
    if plan.packing is None:
        with np.errstate(all="ignore"):
            elements(buffer)[...] = given.whole(plan)


@dataclass(frozen=True)
class _Filler:
    """Each buffer and field has a random stream of its own, so adding one changes no other."""

    values: Values
    seed: int
    hard: Collection[str]
    transcript: user_code.Transcript | None
    #: The buffers that are already made, which a fill function may name.
    earlier: Mapping[str, Buffer]

    def fill(self, buffer: Buffer, plan: BufferPlan) -> list[Array]:
        """For an image, it gives what the fills of the further levels give."""
        if plan.packing:
            self._fill_records(buffer, plan)
            return []
        rng, contents = self._rng(plan.spec.name), elements(buffer)
        with np.errstate(all="ignore"):
            contents[...], *levels = self._levels(plan, rng)
        hard_inputs.mix_in(contents, plan, self.values, self.hard, rng)
        return levels

    def _levels(self, plan: BufferPlan, rng: Any) -> list[Any]:
        if plan.image is None:
            return [self._contents(plan, rng)]
        levels, format = [], plan.image.format
        for number, fill in enumerate(plan.spec.fills):
            layout = plan.image.level(number)
            spec = replace(plan.spec, fill=fill_for(fill, plan.spec, format))
            level = replace(plan, spec=spec, shape=layout.shape, image=layout)
            made = np.broadcast_to(self._contents(level, rng), layout.shape)
            if fill.kind != "normal":
                images.require_in_range(made, spec.name, format, spec.location)
            levels.append(made)
        return levels

    def _contents(self, plan: BufferPlan, rng: Any) -> Any:
        if source := plan.spec.fill.source:
            return self._ask(source, plan, rng).whole(plan)
        return _numbers(plan, self.values, rng)

    def _fill_records(self, buffer: Buffer, plan: BufferPlan) -> None:
        answers: dict[str, Given] = {}
        for one in plan.fields:
            part, group = one.plan, one.filled_as
            if source := part.spec.fill.source:
                if group not in answers:
                    rng = self._rng(dotted(plan.spec.name, group))
                    answers[group] = self._ask(source, plan, rng)
                contents = answers[group].field(one, plan, group)
            else:
                if part.spec.fill.kind == "values":
                    part = _own_values(one, plan)
                tight = blank(part.spec.name, part.dtype, part.shape, "in", None)
                self.fill(tight, part)
                contents = elements(tight)
            records.store(buffer, one.field, contents)

    def _ask(self, source: PythonFunction | Stored, plan: BufferPlan, rng: Any) -> Given:
        if isinstance(source, Stored):
            return load(source, plan)
        arguments = {**offered(self.earlier, self.values), "rng": lambda: rng}
        made = user_code.call(source, arguments, self.transcript)
        return Given(made, f"{source.name}()", source.location)

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])


def _own_values(one: FieldPlan, of: BufferPlan) -> BufferPlan:
    """One field's share of `values` that list whole records, each in the order of its fields."""
    group = [other for other in of.fields if other.filled_as == one.filled_as]
    spec, sizes = one.plan.spec, [math.prod(other.field.shape) for other in group]
    if len(group) == 1:
        return one.plan
    numbers, wanted = spec.fill.numbers, math.prod(of.shape) * sum(sizes)
    if len(numbers) != wanted:
        message = f"'{of.spec.name}' takes {wanted} numbers here, but {len(numbers)} are given"
        raise usage_error(message, spec.location, "list each record's fields in order")
    assert of.packing
    order = of.packing.declared_order({other.field.name for other in group})
    own = [
        number for number, name in zip(numbers, itertools.cycle(order)) if name == one.field.name
    ]
    return replace(one.plan, spec=replace(spec, fill=Fill("values", tuple(own))))


def blank(
    name: str,
    dtype: str,
    shape: tuple[int, ...],
    role: Any,
    guard: int | None,
    packing: Packing | None = None,
) -> Buffer:
    """A poisoned buffer. Guard bands of different numbers differ, so a stray copy shows."""
    width = packing.stride if packing else dtypes.size(dtype)
    count = math.prod(shape)
    size = count * width
    total = round_up(max(size, width), 4)
    if guard is not None:
        row = shape[-1] * width if len(shape) > 1 else 0
        total = round_up(size + min(max(_LEAST_GUARD, 16 * row, width), _MOST_GUARD), 16)
    buffer = Buffer(name, dtype, shape, role, np.empty(total, np.uint8), size, packing)
    _poison(buffer.data[size:], buffer, 1 + (guard or 0) % 63)
    poison_again(buffer)
    return buffer


def poison_again(buffer: Buffer, flipped_bits: int = 0) -> None:
    _poison(buffer.data[: buffer.size], buffer, flipped_bits)


def _poison(data: Array, of: Buffer, flipped_bits: int) -> None:
    if of.packing is None:
        data.view(f"u{dtypes.size(of.dtype)}")[...] = poison(of.dtype) ^ flipped_bits
        return
    data[...] = records.POISON_BYTE ^ flipped_bits
    for field in of.packing.fields:
        view = of.packing.view(data, (data.size // of.packing.stride,), field)
        bits(view)[...] = poison(field.dtype) ^ flipped_bits


def _numbers(plan: BufferPlan, values: Values, rng: Any) -> Any:
    fill, shape, name = plan.spec.fill, plan.shape, plan.spec.name
    if fill.kind == "coin":
        return rng.integers(2, size=shape)
    is_float = dtypes.is_float(plan.dtype)
    if fill.kind == "normal":
        return _normal(plan, values, rng)
    numbers, place = [n.evaluate(values) for n in fill.numbers], plan.spec.location
    if fill.kind in ("constant", "values"):
        if fill.kind == "values" and len(numbers) != math.prod(shape):
            message = (
                f"'{name}' has {math.prod(shape)} elements, but {len(numbers)} values are given"
            )
            raise (usage_error if plan.image else user_code.unanswered)(message, place)
        checked = [fitted(number, plan.dtype, name, place) for number in numbers]
        given = np.array(checked, np.float64 if is_float else dtypes.to_numpy(plan.dtype))
        return given.reshape(shape) if fill.kind == "values" else given[0]
    for number in numbers:
        fitted(number, "f64", name, place)
    low, high = numbers
    if not (low < high and math.isfinite(high - low)):
        raise usage_error(f"the range [{low}, {high}] of '{name}' is empty or endless", place)
    if fill.kind == "uniform" and is_float:
        return rng.uniform(low, high, shape)
    whole_dtype = "i64" if is_float else plan.dtype
    least, most = (
        fitted(n, whole_dtype, name, place) for n in (math.ceil(low), math.ceil(high) - 1)
    )
    if least > most:
        raise usage_error(f"the range [{low}, {high}] of '{name}' holds no whole number", place)
    return rng.integers(least, most, shape, dtypes.to_numpy(whole_dtype), endpoint=True)


def _normal(plan: BufferPlan, values: Values, rng: Any) -> Any:
    drawn = rng.standard_normal(plan.shape, np.float64 if plan.dtype == "f64" else np.float32)
    if not dtypes.is_float(plan.dtype):
        whole = np.clip(np.rint(drawn * _INTEGER_SPREAD), -127, 127)
        return np.abs(whole) if plan.dtype[0] == "u" else whole
    scale = scale_of(values, plan.spec.location)
    if scale == 1:
        return drawn
    largest = float(dtypes.float_info(plan.dtype).max)
    return np.clip(drawn * scale, -largest, largest)
