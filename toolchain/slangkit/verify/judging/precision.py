"""How inexact a right kernel is, if what it reads has passed through a filter or a narrow format.

A device may keep only 8 bits of a filter's weights, may filter in the image's own format, and
decodes sRGB to half a step. Each gives an error in the units of that image. Where an output's
values are larger than the image's, the error is taken to grow with them.

The simulator's filters are exact. Against a reference that is computed too, they get far less.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangkit.core import dtypes
from slangkit.devices.protocol import Buffer
from slangkit.interface.formats import Format
from slangkit.manifest.model import Tolerance
from slangkit.spirv import names
from slangkit.spirv.module import MAGIC, Module
from slangkit.verify.cases.image_files import from_srgb, to_srgb
from slangkit.verify.cases.images import ImageBuffer
from slangkit.verify.cases.launch import Launch
from slangkit.verify.judging import compare

Array = NDArray[Any]

#: The step of a device's filter weights.
_FRACTION = 2.0**-8
#: An exact filter still gets its coordinates as f32, and its result may be kept as f16.
_EXACT_FRACTION, _COORDINATE_ROUNDING = 2.0**-11, 2.0**-22
#: However imprecise the images, this share of an output's typical value is the most allowed.
_MOST = 0.1
_LEAST_EXPONENT = -14


@dataclass(frozen=True)
class Imprecision:
    """Of one image, as a kernel reads it."""

    error: float
    #: The size of its typical values.
    scale: float
    #: How far a filter's weights may be out, summed over its axes. 0 if it is not filtered.
    weight_error: float
    image: str = ""


def steps(format: Format, values: Array, channels: Array) -> Array:
    """For each value, the distance to the next that its channel holds. 0 for integers and f32."""
    bits = np.array(format.bits)[channels]
    if format.encoding in ("uint", "sint") or format.bits[0] == 32:
        return np.zeros(values.shape)
    if format.encoding in ("unorm", "snorm", "srgb"):
        step = 1 / (2.0 ** (bits - (format.encoding == "snorm")) - 1)
        return curved_steps(format, step, values, channels)
    mantissa_bits = bits - {"float": 6, "ufloat": 5, "shared-exponent": 1}[format.encoding]
    sizes = np.maximum(np.abs(np.nan_to_num(values, posinf=0, neginf=0)), 2.0**_LEAST_EXPONENT)
    distances: Array = 2.0 ** (np.floor(np.log2(sizes)) - mantissa_bits)
    return distances


def curved_steps(format: Format, step: Array | float, values: Array, channels: Array) -> Array:
    """A step of the stored numbers, as the shader sees it."""
    if format.encoding != "srgb":
        return np.broadcast_to(step, values.shape)
    linear = np.clip(np.nan_to_num(values), 0, 1)
    return np.where(channels < 3, from_srgb(to_srgb(linear) + step) - linear, step)


def typical(values: Array) -> float:
    """A size that nine in ten of the values stay below, zeros apart."""
    flat = values.reshape(-1)
    sample = (
        flat[np.random.default_rng(0).choice(flat.size, 1 << 14)] if flat.size > 1 << 14 else flat
    )
    with np.errstate(all="ignore"):
        sizes = np.abs(sample.astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.quantile(sizes, 0.9)) if sizes.size else 0.0


def imprecisions(
    buffers: Mapping[str, Buffer], launches: Sequence[Launch], filters_exactly: bool
) -> list[Imprecision]:
    """One for each image of floats that some step reads inexactly."""
    found: dict[str, Imprecision] = {}
    written: set[str] = set()
    for launch in launches:
        for stage in launch.stages:
            for binding in stage.program.interface.bindings:
                samplers = stage.samplers.get(binding.name, ())
                if binding.descriptor == "sampled-image":
                    samplers = tuple(one for some in stage.samplers.values() for one in some)
                linear = [sampler for sampler in samplers if sampler.filter == "linear"]
                for name in stage.bindings.get(binding.name, ()):
                    image = buffers[name]
                    if not (isinstance(image, ImageBuffer) and image.dtype == "f32"):
                        continue
                    one = _imprecision(image, bool(linear), name in written, filters_exactly)
                    if image.layout.format.is_depth and any(s.compare for s in linear):
                        one = Imprecision(one.weight_error, 1.0, one.weight_error)
                    if one.error and (name not in found or one.error > found[name].error):
                        found[name] = replace(one, image=name)
        written |= launch.written
    return list(found.values())


def _imprecision(
    image: ImageBuffer, is_filtered: bool, was_written: bool, filters_exactly: bool
) -> Imprecision:
    layout, format = image.layout, image.layout.format
    scale = typical(image.levels[0])
    step = float(steps(format, np.array([scale]), np.array([0]))[0])
    axes = len(layout.size) + (layout.mips > 1) if is_filtered else 0
    if filters_exactly:
        rounding = max(_EXACT_FRACTION, _COORDINATE_ROUNDING * max(layout.size))
        weight_error = axes * min(rounding, _FRACTION)
        error = weight_error * scale
    else:
        weight_error = axes * _FRACTION
        error = weight_error * scale + axes * step
    if was_written:
        error += step
    if format.encoding == "srgb":
        error += step / 2
    return Imprecision(error, scale, weight_error)


def reaching(
    output: str, sources: Sequence[Imprecision], launches: Sequence[Launch]
) -> Sequence[Imprecision]:
    """The sources that may reach an output: all, or none for a depth that the rasteriser gives."""
    for number, launch in enumerate(launches):
        if output in launch.written and not _is_plain_depth(output, launch, launches[:number]):
            return sources
    is_depth = any(launch.draw and launch.draw.depth == output for launch in launches)
    return () if is_depth else sources


def _is_plain_depth(image: str, launch: Launch, earlier: Sequence[Launch]) -> bool:
    """Whether the launch draws into it depths that no image has had a part in."""
    if not launch.draw or launch.draw.depth != image:
        return False
    vertex = launch.draw.vertex
    if any(one.used and one.image for one in vertex.program.interface.bindings):
        return False
    read = {name for some in vertex.bindings.values() for name in some}
    read.update(name for name, _ in launch.draw.inputs.values())
    if any(read & before.written for before in earlier):
        return False
    return not _sets_depth(launch.program.code)


def _sets_depth(code: bytes) -> bool:
    """Of a fragment shader's SPIR-V or WGSL."""
    if not code.startswith(MAGIC.to_bytes(4, "little")):
        return b"frag_depth" in code
    depth = (names.numbers("BuiltIn")["FragDepth"],)
    return any(marks.get("BuiltIn") == depth for marks in Module(code).decorations.values())


def default_for(dtype: str, expected: Array, sources: Sequence[Imprecision]) -> Tolerance | None:
    """The default tolerance of an output that such images may reach. None if it is the usual."""
    if not (sources and dtypes.is_float(dtype)):
        return None
    usual, scale = compare.default_for(dtype), typical(expected)
    if not scale:
        return usual
    error = max(one.error * max(1.0, scale / (one.scale or scale)) for one in sources)
    rtol = usual.rtol + max(one.weight_error for one in sources)
    return Tolerance(float(f"{rtol:.2g}"), float(f"{min(usual.atol + error, _MOST * scale):.2g}"))
