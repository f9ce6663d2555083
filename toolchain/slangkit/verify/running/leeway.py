"""How far a right device's drawn images may be from the expected ones, as the simulator tells.

Vulkan fixes a triangle's corners only to 1/256 of a pixel. So a device may keep another fragment
at an *open* pixel, and its varyings are those of a point very near each centre. Filters,
derivatives and mip levels are not exact either. To see what the shaders make of all that, the
simulator draws again, with one of these nudged each time.

That costs several runs, so it is worked out only for an image that would otherwise be wrong.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from slangkit.core.findings import SlangkitError
from slangkit.devices.protocol import Buffer
from slangkit.simulator.drawing.choices import DrawChoices
from slangkit.simulator.drawing.raster import SLACK
from slangkit.simulator.observations import ObservationRequest
from slangkit.spirv.module import Module
from slangkit.verify.cases.geometry import takes_derivatives
from slangkit.verify.cases.images import ImageBuffer
from slangkit.verify.judging import precision
from slangkit.verify.judging.drawn import Allowance
from slangkit.verify.running.device_run import DeviceRun, run_on_simulator

Array = NDArray[Any]


class _Nudge(NamedTuple):
    choices: DrawChoices = DrawChoices()
    #: 1 or -1 to move each filtered image's values up or down by its filter's error.
    brightness: int = 0


#: No smooth value changes by this share of an image's typical one when triangles are shifted.
_JUMP = 1 / 16
_NONE = _Nudge(DrawChoices(closes_seams=True))
_OPEN_SEAMS = _Nudge()
_SHIFTS = [
    _Nudge(DrawChoices(shift=(x * SLACK, y * SLACK)))
    for x, y in ((1, 1), (-1, -1), (1, -1), (-1, 1))
]
_DERIVATIVES = [_Nudge(DrawChoices(quad_lines=lines)) for lines in ((1, 1), (1, 0), (0, 1))]
_CORNERS = [_Nudge(DrawChoices(exact_corners=True))]
_LEVELS = [_Nudge(DrawChoices(level_bias=bias)) for bias in (0.5, -0.5)]
_FILTERS = [_Nudge(brightness=1), _Nudge(brightness=-1)]


class Leeway:
    def __init__(self, run: DeviceRun, deadline: float) -> None:
        """No run of the simulator goes on past `deadline`, a time of `time.monotonic`."""
        self._run, self._deadline = run, deadline
        outputs = run.trial.bound.outputs if run.trial.test.has_draws else []
        #: The images that may have any.
        self.images = [plan.spec.name for plan in outputs if plan.image]
        self._drawn: dict[_Nudge, Mapping[str, Array]] = {}
        self._open: dict[_Nudge, Mapping[str, bytes]] = {}

    def open_pixels(self, image: str, nudge: _Nudge = _NONE) -> Array:
        """By y and x. None are open in an image that nothing draws into."""
        self._images_with(nudge)
        shape = self._run.buffers[image].shape[:-1]
        if image not in self._open.get(nudge, {}):
            return np.zeros(shape, bool)
        return np.frombuffer(self._open[nudge][image], bool).reshape(shape)

    def widening(self, image: str) -> Iterator[Allowance]:
        """Each is at least as wide as the one before."""
        kinds = list(self._nudges())
        if not (kinds and self._images_with(_NONE)):
            return
        base = self._images_with(_NONE)[image]
        is_unsure, jump = self.open_pixels(image), _JUMP * precision.typical(base)
        allowed = np.where(is_unsure[..., None], np.inf, np.zeros(base.shape))
        yield Allowance(allowed.reshape(-1), is_unsure.reshape(-1))
        # A device makes one choice of each kind, and those of different kinds add up.
        for kind in kinds:
            earlier = allowed
            for nudge in (nudge for nudge in kind if self._images_with(nudge)):
                distance = _distance(self._images_with(nudge)[image], base)
                if kind is _SHIFTS:
                    is_unsure = is_unsure | (distance > jump).any(axis=-1)
                is_unsure = is_unsure | np.isinf(distance).any(axis=-1)
                if kind is _FILTERS:
                    # The default tolerance has room for a filter's error that is just passed on.
                    distance[distance <= max(self._filter_errors.values())] = 0
                if kind is not _SHIFTS and _SHIFTS in kinds:
                    # A seam's pixel may go to the other triangle, which its neighbours show.
                    seams = self.open_pixels(image, _OPEN_SEAMS)
                    if seams.any():
                        distance[seams] = _most_nearby(distance)[seams]
                allowed = np.maximum(allowed, earlier + distance)
                yield Allowance(allowed.reshape(-1), is_unsure.reshape(-1))

    def _nudges(self) -> Iterator[list[_Nudge]]:
        """Kind by kind, and only those that can change anything."""
        if (bound := self._run.trial.simulated) is None:
            return
        if self._run.trial.test.has_triangles:
            yield _SHIFTS
        if self._filter_errors:
            yield _FILTERS
        if any(plan.image and plan.image.mips > 1 for plan in bound.buffers):
            yield _LEVELS
        if any(one.draw and takes_derivatives(Module(one.program.code)) for one in bound.launches):
            yield _DERIVATIVES
            if self._run.trial.test.has_triangles:
                yield _CORNERS

    @cached_property
    def _filter_errors(self) -> dict[str, float]:
        run = self._run
        filtered = (one for one in run.imprecisions if one.weight_error)
        return {one.image: one.error for one in filtered if run.buffers[one.image].role == "in"}

    def _images_with(self, nudge: _Nudge) -> Mapping[str, Array]:
        """Empty if the simulator cannot draw them, or not in time."""
        if nudge not in self._drawn:
            self._drawn[nudge] = self._draw(nudge)
        return self._drawn[nudge]

    def _draw(self, nudge: _Nudge) -> Mapping[str, Array]:
        trial, left = self._run.trial, self._deadline - time.monotonic()
        if not trial.simulated or left <= 0:
            return {}
        buffers = dict(self._run.buffers)
        for name, error in self._filter_errors.items() if nudge.brightness else ():
            buffers[name] = _brighter(buffers[name], nudge.brightness * error)
        request = ObservationRequest(
            open_pixels=nudge in (_NONE, _OPEN_SEAMS), choices=nudge.choices, exact_calls=False
        )
        trial = replace(trial, timeout=left, observe=request)
        try:
            again = run_on_simulator(replace(self._run, buffers=buffers), trial)
        except SlangkitError:
            return {}
        self._open[nudge] = again.observations.open_pixels
        return {name: again.arrays[name] for name in self.images if again.after}


def _brighter(image: Buffer, by: float) -> ImageBuffer:
    """A filter gives no negative value where the image has none, so neither does this."""
    assert isinstance(image, ImageBuffer)
    is_signed = any((level < 0).any() for level in image.levels)
    least = np.float32(-np.inf if is_signed else 0)
    first, *smaller = (np.maximum(level + np.float32(by), least) for level in image.levels)
    return replace(image, data=first.reshape(-1).view(np.uint8), smaller=tuple(smaller))


def _most_nearby(values: Array) -> Array:
    """For each pixel and channel, the greatest among the 3 x 3 pixels around it."""
    padded = np.pad(values, ((1, 1), (1, 1), (0, 0)))
    most: Array = sliding_window_view(padded, (3, 3), axis=(0, 1)).max(axis=(-2, -1))
    return most


def _distance(moved: Array, base: Array) -> Array:
    """Without bound where only one of the two is a number."""
    with np.errstate(all="ignore"):
        distance = np.abs(moved.astype(np.float64) - base)
    is_same = (moved == base) | (np.isnan(moved) & np.isnan(base))
    return np.where(is_same, 0, np.where(np.isnan(distance), np.inf, distance))
