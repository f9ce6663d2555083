"""What the stages of one pipeline share, on any device.

A host binds one resource at each set and binding, and has one range of push constants. Two stages
that were compiled apart may both lay claim to a place, and then they must agree on what it holds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError, suggest, unsupported, usage_error
from slangkit.devices.images import describe
from slangkit.devices.protocol import Program, Texture
from slangkit.interface.model import Binding, ConstantBlock

_OWN_BINDING = "give each a binding of its own, as with [[vk::binding]]"


class Occupant(NamedTuple):
    """A variable that lies at some place."""

    #: Its stage's position among the pipeline's stages.
    stage: int
    declared: Binding | ConstantBlock


def clash(first: Occupant, second: Occupant, how: str) -> SlangkitError:
    """Two variables lie at one set and binding, and no host could serve both."""
    names = [f"'{one.declared.name}'" for one in (first, second)]
    if first.stage != second.stage:
        names = [
            f"the {('vertex', 'fragment')[one.stage]} stage's '{one.declared.name}'"
            for one in (first, second)
        ]
    place = f"binding {first.declared.binding or 0} of set {first.declared.set or 0}"
    return unsupported(f"{' and '.join(names)} are both {place}, but {how}", hint=_OWN_BINDING)


def specialization_by_stage(
    programs: Sequence[Program], values: Mapping[str, int | float]
) -> list[dict[str, int | float]]:
    """Each stage takes the values of the constants that it has."""
    names = [[constant.name for constant in one.interface.specialization] for one in programs]
    known = [name for own in names for name in own]
    for name in values:
        if name not in known:
            hint = suggest(name, known)
            raise usage_error(f"there is no specialization constant '{name}'", hint=hint)
    return [{name: values[name] for name in own if name in values} for own in names]


def target_size(targets: Sequence[Texture]) -> tuple[int, int]:
    """The width and height that a draw's targets and its depth image all have."""
    if not targets:
        raise usage_error("a draw needs a target or a depth image")
    width, height, _ = targets[0].size
    for target in targets:
        if target.dimension != "2d" or target.size[:2] != (width, height):
            raise usage_error(
                f"the draw needs 2d images of {width}x{height}, "
                f"and '{target.name}' is {describe(target)}"
            )
    return width, height


def shared_constants(blocks: Sequence[tuple[ConstantBlock, bytes]]) -> bytes:
    """The bytes that serve several blocks in the same memory. Each decides only its own fields."""
    if len(blocks) == 1:
        return blocks[0][1]
    merged = np.zeros(max(len(data) for _, data in blocks), np.uint8)
    owners = np.full(len(merged), "", object)
    for block, data in blocks:
        for field in block.fields:
            shape, strides = (*field.shape, dtypes.size(field.dtype)), (*field.strides, 1)
            positions = field.offset + np.tensordot(strides, np.indices(shape), 1).ravel()
            own = np.frombuffer(data, np.uint8)[positions]
            differing = positions[(owners[positions] != "") & (merged[positions] != own)]
            name = field.name or block.name
            if len(differing):
                raise _overlap(block, owners[differing[0]], name, field.offset)
            merged[positions], owners[positions] = own, name
    return merged.tobytes()


def _overlap(block: ConstantBlock, first: str, second: str, offset: int) -> SlangkitError:
    memory, hint = f"binding {block.binding or 0} of set {block.set or 0}", _OWN_BINDING
    if block.kind == "push":
        memory = "the push constants"
        hint = "give both stages one struct, or move one stage's fields with [[vk::offset]]"
    return unsupported(
        f"'{first}' and '{second}' both lie at byte {offset} of {memory}, which a pipeline's "
        "stages share, but have different values",
        hint=hint,
    )
