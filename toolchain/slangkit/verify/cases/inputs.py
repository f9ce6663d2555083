"""A case's buffers: seeded inputs, poisoned outputs, and a guard band after each."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.core.findings import usage_error
from slangkit.devices.protocol import Buffer
from slangkit.manifest.model import Function, Stored, Values
from slangkit.spirv.types import round_up
from slangkit.verify.cases import hard_inputs, image_files, images, user_code
from slangkit.verify.cases.binding import Bound, BufferPlan
from slangkit.verify.cases.constants import fitted
from slangkit.verify.cases.image_layout import fill_for
from slangkit.verify.cases.reserved import scale_of

Array = NDArray[Any]

_LEAST_GUARD, _MOST_GUARD = 4096, 1 << 20
#: Quiet NaNs whose low bits no arithmetic makes; for integers, a number far from the usual.
_POISON = {"f16": 0x7EA5, "bf16": 0x7FE5, "f32": 0x7FE5A5A5, "f64": 0x7FFDA5A5A5A5A5A5}
_INTEGER_SPREAD = 30


def bits(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def poison(dtype: str) -> int:
    return _POISON.get(dtype) or int("A5" * dtypes.size(dtype), 16)


def elements(buffer: Buffer, data: Array | None = None) -> Array:
    """A buffer's elements, without its padding and guard band; or those of its later `data`."""
    raw = (buffer.data if data is None else data)[: buffer.size]
    return raw.view(dtypes.to_numpy(buffer.dtype)).reshape(buffer.shape)


def widened(array: Array, dtype: str) -> Array:
    """A copy, as the user's Python gets it."""
    return array.astype(np.float64) if dtypes.is_float(dtype) else array.copy()


def offered(buffers: Mapping[str, Buffer], values: Values) -> dict[str, Callable[[], Any]]:
    """The arguments that a user's function may name. An array is copied only if it is named."""
    arguments: dict[str, Callable[[], Any]] = {k: partial(values.get, k) for k in values}
    for name, buffer in buffers.items():
        if buffer.role in ("in", "inout"):
            arguments[name] = partial(widened, elements(buffer), buffer.dtype)
            if isinstance(buffer, images.ImageBuffer):
                arguments.setdefault(f"{name}_mips", partial(_widened_levels, buffer))
    return arguments


def _widened_levels(image: images.ImageBuffer) -> list[Array]:
    return [widened(level, image.dtype) for level in image.levels]


def make_buffers(
    bound: Bound,
    seed: int,
    hard: Collection[str] = (),
    transcript: user_code.Transcript | None = None,
    given: Mapping[str, Array] | None = None,
) -> dict[str, Buffer]:
    """Fill the inputs, or copy those that are `given`.

    Each buffer has a random stream of its own, so adding one changes no other's values.
    """
    buffers: dict[str, Buffer] = {}
    for index, plan in enumerate(bound.buffers):
        spec = plan.spec
        buffer = blank(
            spec.name, plan.dtype, plan.shape, spec.role, index if plan.guarded else None
        )
        levels: list[Array] = []
        if given is not None and spec.role != "out":
            elements(buffer)[...] = given.get(spec.name, 0)
        elif spec.role in ("in", "inout"):
            rng = np.random.default_rng([seed, zlib.crc32(spec.name.encode())])
            contents = elements(buffer)
            with np.errstate(all="ignore"):
                contents[...], *levels = _levels(plan, bound.values, buffers, rng, transcript)
            hard_inputs.mix_in(contents, plan, bound.values, hard, rng)
        buffers[spec.name] = images.as_image(buffer, plan.image, levels) if plan.image else buffer
    return buffers


def _levels(
    plan: BufferPlan,
    values: Values,
    earlier: Mapping[str, Buffer],
    rng: Any,
    transcript: user_code.Transcript | None,
) -> list[Any]:
    """What its fill gives; for an image, also what the fills of its further levels give."""
    if plan.image is None:
        return [_fill(plan, values, earlier, rng, transcript)]
    levels, format = [], plan.image.format
    for number, fill in enumerate(plan.spec.fills):
        layout = plan.image.level(number)
        spec = replace(plan.spec, fill=fill_for(fill, plan.spec, format))
        level = replace(plan, spec=spec, shape=layout.shape, image=layout)
        made = np.broadcast_to(_fill(level, values, earlier, rng, transcript), layout.shape)
        if fill.kind != "normal":
            images.require_in_range(made, spec.name, format, spec.location)
        levels.append(made)
    return levels


def load(stored: Stored, plan: BufferPlan) -> Array:
    """A file's values, in the buffer's shape."""
    if plan.image and image_files.is_picture(stored):
        return image_files.read_picture(stored, plan.spec.name, plan.image).values
    return shaped(user_code.load(stored), plan, "the stored array", stored)


def blank(name: str, dtype: str, shape: tuple[int, ...], role: Any, guard: int | None) -> Buffer:
    """A poisoned buffer. Guard bands of different numbers differ, so a stray copy shows."""
    width = dtypes.size(dtype)
    size = math.prod(shape) * width
    total = max(round_up(size, 4), width, 4)
    if guard is not None:
        row = shape[-1] * width if len(shape) > 1 else 0
        total = round_up(size + min(max(_LEAST_GUARD, 16 * row), _MOST_GUARD), 16)
    data = np.empty(total // width, f"u{width}")
    data[: size // width] = poison(dtype)
    data[size // width :] = poison(dtype) ^ (1 + (guard or 0) % 63)
    return Buffer(name, dtype, shape, role, data.view(np.uint8), size)


def _fill(
    plan: BufferPlan,
    values: Values,
    earlier: Mapping[str, Buffer],
    rng: Any,
    transcript: user_code.Transcript | None,
) -> Any:
    fill, shape, name = plan.spec.fill, plan.shape, plan.spec.name
    if isinstance(fill.source, Function):
        arguments = {**offered(earlier, values), "rng": lambda: rng}
        made = user_code.call(fill.source, arguments, transcript)
        return shaped(made, plan, f"{fill.source.name}()", fill.source)
    if isinstance(fill.source, Stored):
        return load(fill.source, plan)
    is_float = dtypes.is_float(plan.dtype)
    if fill.kind == "normal":
        return _normal(plan, values, rng)
    numbers, place = [n.evaluate(values) for n in fill.numbers], plan.spec.location
    if fill.kind in ("constant", "values"):
        if fill.kind == "values" and len(numbers) != math.prod(shape):
            message = (
                f"'{name}' has {math.prod(shape)} elements, but {len(numbers)} values are given"
            )
            raise user_code.unanswered(message, place)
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
    return rng.integers(least, most, shape, dtypes.to_numpy(whole_dtype), endpoint=True)


def _normal(plan: BufferPlan, values: Values, rng: Any) -> Any:
    drawn = rng.standard_normal(plan.shape, np.float64 if plan.dtype == "f64" else np.float32)
    if not dtypes.is_float(plan.dtype):
        whole = np.clip(np.rint(drawn * _INTEGER_SPREAD), -127, 127)
        return np.abs(whole) if plan.dtype[0] == "u" else whole
    scale = scale_of(values, plan.spec.location)
    if scale == 1:
        return drawn
    largest = float(ml_dtypes.finfo(dtypes.to_numpy(plan.dtype)).max)
    return np.clip(drawn * scale, -largest, largest)


def shaped(given: Any, plan: BufferPlan, what: str, source: Function | Stored) -> Array:
    """The user's array in the buffer's shape. Only axes of one may differ, or one side be flat."""
    try:
        array = np.asarray(given)
    except Exception:  # The object may be the user's own, and may raise anything.
        array = np.asarray(None)
    name = plan.spec.name
    if array.dtype.kind not in "biuf" and array.dtype != dtypes.to_numpy("bf16"):
        message = f"{what} gives {type(given).__name__} for '{name}', not an array of real numbers"
        raise user_code.unanswered(message, source.location)
    has, wants = ([n for n in shape if n != 1] for shape in (array.shape, plan.shape))
    is_flat = len(plan.shape) == 1 or array.ndim == 1
    if has != wants and not (is_flat and array.size == math.prod(plan.shape)):
        message = f"{what} gives shape {list(array.shape)}, but '{name}' has {list(plan.shape)}"
        raise user_code.unanswered(message, source.location)
    return array.reshape(plan.shape)
