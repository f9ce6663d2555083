"""A drawn image, which is judged with the leeway that Vulkan gives a rasteriser."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slangkit.core.findings import Finding, Location, errors
from slangkit.core.text import counted
from slangkit.verify.cases.images import as_stored
from slangkit.verify.cases.inputs import elements
from slangkit.verify.judging import judge
from slangkit.verify.judging.images import ImageOutput
from slangkit.verify.judging.output import Circumstances
from slangkit.verify.results import WrongMap

Array = NDArray[Any]


class Allowance(NamedTuple):
    #: For each of an image's values, flat: how far out it may be.
    leeway: Array
    #: For each pixel, flat: whether it is open, or its value jumps when triangles move a little.
    is_unsure: Array


def judge_drawn(
    output: ImageOutput, circumstances: Circumstances, allowances: Iterable[Allowance]
) -> tuple[list[Finding], WrongMap | None]:
    """Take ever wider `allowances` until the image is right, or there are no more."""
    findings, wrong = judge.judge_output(output, circumstances)
    if not errors(findings):
        return findings, wrong
    for leeway, is_unsure in allowances:
        eased = replace(output, leeway=leeway)
        findings, wrong = judge.judge_output(eased, circumstances)
        if not errors(findings):
            return [*findings, *_mostly_unsure(output, is_unsure, circumstances)], wrong
    return findings, wrong


def drawn_pixels(output: ImageOutput, circumstances: Circumstances) -> Array:
    """Marks the pixels that no longer hold what they started with."""
    layout, name = output.layout, output.buffer.name
    got = output.got.reshape(-1, layout.format.channels)
    if layout.clear:
        start = as_stored(layout.format, np.array([layout.clear]))
    elif name in circumstances.buffers:
        start = elements(circumstances.buffers[name]).reshape(got.shape)
    else:
        return np.ones(len(got), bool)
    changed: Array = (got != start).any(axis=1)
    return changed


def _mostly_unsure(
    output: ImageOutput, is_unsure: Array, circumstances: Circumstances
) -> list[Finding]:
    """Leeway must not carry a listed case. Exploring may well come upon one thin triangle."""
    count, total = (
        int(is_unsure.sum()),
        int((is_unsure | drawn_pixels(output, circumstances)).sum()),
    )
    if circumstances.is_drawn or 2 * count <= total:
        return []
    message = (
        f"'{output.buffer.name}' differs from the reference, and {count:,} of "
        f"{counted(total, 'drawn pixel')} may come out otherwise on each device"
    )
    hint = (
        "keep the edges of triangles and of nearest texels off the centres of pixels, "
        "and overlapping triangles at different depths"
    )
    return [Finding("untested", message, circumstances.place, hint)]


def nothing_drawn(place: Location) -> Finding:
    message = "the draw changes no pixel, so agreeing with the simulator shows nothing"
    hint = "a triangle is seen where x and y lie between -w and w, and z between 0 and w"
    return Finding("untested", message, place, hint, severity="warning")
