"""Images on their way to a device and back: from values to a format's bytes, and to values again.

A format such as rgba8unorm has no bit pattern to spare for poison. So where a texel of an output
still holds the bytes that it started with, the job runs again from other bytes. A texel that keeps
those too was never written, and comes back as the buffer's own poison. A draw's target has no
poison, since it starts at its `clear` value.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.devices.protocol import Buffer, Texture
from slangkit.interface import texels
from slangkit.interface.formats import Format
from slangkit.verify.cases.images import ImageBuffer
from slangkit.verify.cases.inputs import poison
from slangkit.verify.running.job import Job, Outcome

Array = NDArray[Any]


def with_textures(job: Job) -> Job:
    """The job as a device takes it, with the images among its buffers made into textures."""
    images = _images(job.buffers)
    buffers = {name: buffer for name, buffer in job.buffers.items() if name not in images}
    textures = {name: _texture(image, second=False) for name, image in images.items()}
    return replace(job, buffers=buffers, textures=textures)


def run_with_images(job: Job, run: Callable[[Job], Outcome]) -> Outcome:
    """Run a job whose buffers include images. The outcome holds their values."""
    images = _images(job.buffers)
    encoded = with_textures(job)
    outcome = run(encoded)
    if not (images and outcome.buffers):
        return outcome
    outputs = [name for name in images if encoded.textures[name].role == "out"]
    kept = {name: _kept(encoded.textures[name], outcome) for name in outputs}
    if any(marks.any() for marks in kept.values()):
        others = {name: _texture(images[name], second=True) for name in outputs}
        again = run(replace(encoded, textures={**encoded.textures, **others}))
        if not again.buffers:
            return again
        kept = {name: kept[name] & _kept(others[name], again) for name in outputs}
    after = dict(outcome.buffers)
    for name, image in images.items():
        after[name] = _decoded(image, encoded.textures[name], after[name], kept.get(name))
    return replace(outcome, buffers=after)


def _images(buffers: Mapping[str, Buffer]) -> dict[str, ImageBuffer]:
    return {name: one for name, one in buffers.items() if isinstance(one, ImageBuffer)}


def _texture(image: ImageBuffer, second: bool) -> Texture:
    layout, format = image.layout, image.layout.format
    parts = [texels.encode(format, level).reshape(-1) for level in image.smaller]
    count = image.levels[0].size // format.channels
    if layout.clear:
        parts.insert(0, np.tile(texels.encode(format, np.array([layout.clear])).reshape(-1), count))
    elif image.role in ("out", "scratch"):
        parts.insert(0, np.tile(_poisoned_texel(format, second), count))
    else:
        parts.insert(0, texels.encode(format, image.levels[0]).reshape(-1))
    width, height, depth = (*layout.size, 1, 1)[:3]
    return Texture(
        image.name,
        format,
        layout.dimension,
        (width, height, depth),
        "inout" if layout.clear else image.role,
        np.concatenate(parts),
        layout.layers or 1,
        layout.mips,
        layout.drops_stray_writes,
    )


def _poisoned_texel(format: Format, second: bool) -> Array:
    """NaN where the format has it, so that whatever is worked out from an unwritten texel shows."""
    if format.encoding == "float" and not format.is_depth:
        width = format.bits[0]
        word = poison(f"f{width}") ^ (0b10 if second else 0)
        return np.full(format.channels, word, f"u{width // 8}").view(np.uint8)
    if format.is_depth:
        return texels.encode(format, np.array([[0.35 if second else 0.65]]))
    return np.full(format.texel_bytes, 0x5A if second else 0xA5, np.uint8)


def _first_level(texture: Texture, data: Array) -> Array:
    """Its bytes, with a row for each texel."""
    _, place = next(texture.levels())
    return np.asarray(data[place]).reshape(-1, texture.format.texel_bytes)


def _kept(texture: Texture, outcome: Outcome) -> Array:
    """Marks the texels that hold what they started with."""
    before = _first_level(texture, texture.data)
    marks: Array = (before == _first_level(texture, outcome.buffers[texture.name])).all(axis=1)
    return marks


def _decoded(image: ImageBuffer, texture: Texture, data: Array, unwritten: Array | None) -> Array:
    if image.role == "in" and np.array_equal(data, texture.data):
        return image.data
    values = texels.decode(texture.format, _first_level(texture, data).reshape(-1))
    if unwritten is not None:
        values[unwritten] = image.levels[0].reshape(values.shape)[unwritten]
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
