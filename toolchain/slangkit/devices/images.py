"""Which images and samplers may stand at a binding, on any device.

A driver that is given the wrong kind of image reads garbage or crashes, so each device asks here
first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from slangkit.core.findings import SlangkitError, UsageError, unsupported, usage_error
from slangkit.devices.protocol import Allocation, Sampling, Texture
from slangkit.interface.model import Binding, Interface
from slangkit.interface.types import Image

CUBE_FACES = 6


def without_data(texture: Texture) -> Texture:
    """The description that a device keeps, so that the host's copy of the texels can go."""
    return replace(texture, data=texture.data[:0].copy())


def describe(texture: Texture) -> str:
    axes = {"2d": 2, "3d": 3}.get(texture.dimension, 1)
    size = "x".join(map(str, texture.size[:axes]))
    kind = "texel buffer" if texture.dimension == "buffer" else f"{texture.dimension} image"
    layers = f" with {texture.layers} layers" if texture.layers > 1 else ""
    mips = f" in {texture.mips} levels" if texture.mips > 1 else ""
    return f"a {size} {texture.format.name} {kind}{layers}{mips}"


def is_cube_shaped(texture: Texture) -> bool:
    width, height, _ = texture.size
    return texture.dimension == "2d" and width == height and texture.layers % CUBE_FACES == 0


def what_it_takes(image: Image, texture: Texture) -> str | None:
    """What a variable of type `image` takes, if `texture` has the wrong shape or kind of texel."""
    if image.multisampled:
        return "an image with several samples in each texel"
    if image.dimension == "cube":
        if not is_cube_shaped(texture) or (texture.layers > CUBE_FACES and not image.arrayed):
            return f"a square 2d image with six layers{' for each cube' if image.arrayed else ''}"
    elif image.dimension == "buffer":
        if texture.dimension != "buffer":
            return "a texel buffer"
    elif texture.dimension != (wanted := image.dimension.replace("subpass", "2d")):
        return f"a {wanted} image"
    elif texture.layers > 1 and not image.arrayed:
        return "an image with one layer"
    if image.dtype.replace("16", "32") != texture.format.dtype:
        return f"a format that reads as {image.dtype}"
    return None


def declares_other_format(binding: Binding, texture: Texture) -> bool:
    declared = binding.image.format if binding.image else None
    return declared not in (None, texture.format.name)


def fits(binding: Binding, texture: Texture) -> bool:
    assert binding.image
    return not (what_it_takes(binding.image, texture) or declares_other_format(binding, texture))


def require_declared_format(binding: Binding, texture: Texture) -> None:
    if binding.image and declares_other_format(binding, texture):
        raise usage_error(
            f"'{binding.name}' has the format {binding.image.format} in the SPIR-V, "
            f"and '{texture.name}' is {texture.format.name}",
            hint='give the image that format, or the variable another with [format("...")]',
        )


def require_kind(binding: Binding, is_image: bool) -> None:
    if is_image != bool(binding.image):
        wanted, found = ("a buffer", "an image") if is_image else ("an image", "a buffer")
        raise usage_error(f"'{binding.name}' takes {wanted}, and is given {found}")


def wrong_sampler(name: str, compares: bool) -> UsageError:
    how = "with" if compares else "without"
    return usage_error(
        f"'{name}' is used {how} a comparison, so it needs a sampler {how} `compare`"
    )


def require_fit(binding: Binding, texture: Texture) -> None:
    assert binding.image
    if wanted := what_it_takes(binding.image, texture):
        raise usage_error(
            f"'{binding.name}' takes {wanted}, and '{texture.name}' is {describe(texture)}"
        )


def not_on_cuda(name: str) -> SlangkitError:
    return unsupported(
        f"slangpy's CUDA device is given no images or samplers, and '{name}' is one",
        hint="test it on nvrtc, which runs the shipped CUDA",
    )


def of_residency(interface: Interface) -> Iterator[str]:
    """Every texel of a plain image is resident, and lavapipe may crash if it is asked."""
    if "SparseResidency" in interface.capabilities:
        yield "it asks which texels are resident, and slangkit makes no sparse images"


def without_gaps(slots: Sequence[Allocation | None]) -> Sequence[Allocation]:
    """For an API that leaves no slot empty: an empty one repeats the last that is given."""
    given = [one for one in slots if one is not None]
    return [given[-1] if one is None else one for one in slots] if given else []


def samplers_of(binding: Binding, given: Mapping[str, Sequence[Sampling]]) -> Sequence[Sampling]:
    """By slot. The sampler that was split off a combined one goes by its image's name."""
    name = binding.name.removesuffix(".sampler") if binding.implicit == "sampler" else binding.name
    if not given.get(name):
        raise usage_error(f"'{name}' is given no sampler")
    return given[name]
