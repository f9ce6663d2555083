"""The images and samplers of a call of `Kernel.run`, as a manifest would describe them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from slangkit.api.records import Image, In, InOut, Out, Sampler
from slangkit.core.findings import Location, suggest, usage_error
from slangkit.devices.protocol import Comparison, Sampling
from slangkit.interface.formats import FORMATS
from slangkit.interface.model import Binding
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import BufferSpec, Fill, ImageSpec, Role, SamplerSpec
from slangkit.manifest.read_images import ADDRESS_MODES, COMPARISONS, FILTERS, STRAY_WRITES
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.image_binding import AXES
from slangkit.verify.cases.naming import spellings


def describe_image(
    name: str, image: Image, kernel: Kernel, bindings: Mapping[str, Sequence[str]]
) -> tuple[BufferSpec, list[NDArray[Any]]]:
    """The image, and the values of those of its levels that are given."""
    place, contents = kernel.location, image.contents
    _require_choice(image.format, "format", name, list(FORMATS), place)
    _require_choice(image.stray_writes, "stray_writes", name, STRAY_WRITES, place)
    role: Role = "inout" if isinstance(contents, InOut) else "in"
    levels = []
    if isinstance(contents, Out):
        role, shape = "out", np.atleast_1d(contents.shape).tolist()
    else:
        levels.append(np.asarray(contents.array if isinstance(contents, (In, InOut)) else contents))
        shape = list(levels[0].shape)
    channels = FORMATS[image.format].channels
    if not 2 <= len(shape) <= 4 or shape[-1] != channels:
        message = f"'{name}' has the shape {shape}, but a 2D {image.format} image has "
        hint = "the last axis is the channel's, even if there is only one"
        raise usage_error(f"{message}[height, width, {channels}]", place, hint)
    lengths = [Expression.parse(length, place) for length in shape[:-1]]
    is_layered = image.layered
    if is_layered is None:
        is_layered = _is_layered(len(lengths), _takers(name, kernel, bindings))
    layers = lengths.pop(0) if is_layered and len(lengths) > 1 else None
    spec = ImageSpec(tuple(reversed(lengths)), place, layers)
    spec = replace(spec, drops_stray_writes=image.stray_writes == "dropped")
    if isinstance(image.mips, str):
        _require_choice(image.mips, "mips", name, ["all"], place)
        spec = replace(spec, mips="all")
    elif isinstance(image.mips, (int, np.integer)):
        spec = replace(spec, mips=Expression.parse(int(image.mips), place))
    elif levels:
        levels += map(np.asarray, image.mips)
        spec = replace(spec, mips=Expression.parse(len(levels), place))
    else:
        raise usage_error(f"'{name}' is an output, so its `mips` must be a number", place)
    # As with a file, nothing is known of the contents until they are read.
    fill = Fill("file") if levels else Fill()
    return BufferSpec(name, place, spec.shape, image.format, role, fill, image=spec), levels


def _takers(name: str, kernel: Kernel, bindings: Mapping[str, Sequence[str]]) -> list[Binding]:
    """The variables that name the image, or else the arrays that may take it by its slot."""
    variables = [binding for binding in kernel.interface.bindings if binding.image]
    naming = [
        variable
        for variable in variables
        if any(name in bindings.get(word, [word]) for word in spellings(variable.name))
    ]
    return naming or [variable for variable in variables if variable.count is not None]


def _is_layered(axes: int, takers: Sequence[Binding]) -> bool:
    """An array's first axis counts layers if it is one more than a taker's images have."""
    images = [taker.image for taker in takers if taker.image]
    if any(AXES.get(image.dimension) == axes for image in images):
        return False
    layered = [image for image in images if image.arrayed or image.dimension == "cube"]
    return any(AXES.get(image.dimension) == axes - 1 for image in layered)


def describe_sampler(name: str, sampler: Sampler, place: Location) -> SamplerSpec:
    state = sampling_of(name, sampler, place)
    return SamplerSpec(name, place, state.filter, state.address, state.compare)


def sampling_of(name: str, sampler: Sampler, place: Location | None = None) -> Sampling:
    if not isinstance(sampler, Sampler):
        raise usage_error(f"the sampler '{name}' must be a slangkit.Sampler, but is {sampler!r}")
    _require_choice(sampler.filter, "filter", name, FILTERS, place)
    _require_choice(sampler.address, "address", name, ADDRESS_MODES, place)
    if sampler.compare is not None:
        _require_choice(sampler.compare, "compare", name, COMPARISONS, place)
    return Sampling(sampler.filter, sampler.address, cast(Comparison | None, sampler.compare))


def _require_choice(
    value: object, key: str, name: str, choices: Sequence[str], place: Location | None
) -> None:
    if not isinstance(value, str) or value not in choices:
        message = f"unknown {key} '{value}' for '{name}'"
        raise usage_error(message, place, suggest(str(value), choices))
