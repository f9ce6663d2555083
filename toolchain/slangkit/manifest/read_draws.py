"""A test's `draw`, and what it makes of the images that are drawn into."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from slangkit.core.findings import suggest
from slangkit.manifest import values
from slangkit.manifest.document import Node
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import BufferSpec, DrawSpec, Role, Step
from slangkit.manifest.read_images import COMPARISONS
from slangkit.manifest.values import ABSENT

#: The keys that say what a vertex shader is given.
_GEOMETRY_KEYS = ("vertices", "indices", "instances", "per_instance")
DRAW_KEYS = ("vertex", *_GEOMETRY_KEYS, "targets", "depth", "depth_compare", "cull")
CULL_MODES = ("none", "front", "back")


def read_draw(node: Node, buffers: Collection[str], images: Collection[str]) -> DrawSpec:
    keys = node.mapping(DRAW_KEYS)
    if "vertex" not in keys:
        for key in (key for key in (*_GEOMETRY_KEYS, "cull") if key in keys):
            hint = "add `vertex: NAME`; without one, each pixel takes its varyings from buffers"
            raise keys[key].error(f"`{key}` needs a vertex shader", hint)
    elif not keys["vertex"].text():
        raise keys["vertex"].wrong("the name or the id of a vertex shader")
    if "depth_compare" in keys and "depth" not in keys:
        raise keys["depth_compare"].error("`depth_compare` needs an image", "add `depth: IMAGE`")
    targets, depth = _drawn_into(node, images)
    return DrawSpec(
        node.location,
        targets,
        keys["vertex"].text() if "vertex" in keys else "",
        values.expression(keys["vertices"]) if "vertices" in keys else None,
        values.expression(keys["instances"]) if "instances" in keys else None,
        tuple(_named(item, buffers, "buffer") for item in keys.get("per_instance", ABSENT).items()),
        _named(keys["indices"], buffers, "buffer") if "indices" in keys else None,
        depth,
        keys["depth_compare"].choice(COMPARISONS) if "depth_compare" in keys else "less",
        keys["cull"].choice(CULL_MODES) if "cull" in keys else "none",
    )


def _drawn_into(node: Node, images: Collection[str]) -> tuple[tuple[str | None, ...], str | None]:
    """The targets by location, and the depth image."""
    keys = node.mapping()
    targets = tuple(
        None if item.value is None else _named(item, images, "image")
        for item in keys.get("targets", ABSENT).items()
    )
    while targets and targets[-1] is None:
        targets = targets[:-1]
    depth = _named(keys["depth"], images, "image") if "depth" in keys else None
    named = list(filter(None, (*targets, depth)))
    if not named:
        raise node.error("this draw has no image to draw into", "add `targets: [IMAGE]`")
    for name in (name for name in named if named.count(name) > 1):
        raise node.error(f"this draw names the image '{name}' twice", "give each use its own image")
    return targets, depth


def _named(node: Node, known: Collection[str], what: str) -> str:
    if (name := node.text()) not in known:
        hint = suggest(name, known) if known else f"add it to `{what}s`"
        raise node.error(f"there is no {what} '{name}'", hint)
    return name


def default_role(image: str, steps: Sequence[Step]) -> Role:
    """A target is an output. A depth image is compared only where the test asks for that."""
    draws = [step.draw for step in steps if step.draw]
    if any(image in draw.targets for draw in draws):
        return "out"
    return "scratch" if any(image == draw.depth for draw in draws) else "in"


def with_clear(spec: BufferSpec, keys: dict[str, Node], steps: Sequence[Step]) -> BufferSpec:
    """An image that is drawn into starts at its `clear` value, unless it is filled."""
    assert spec.image
    name, draws = spec.name, [step.draw for step in steps if step.draw]
    draw = next((draw for draw in draws if name in (*draw.targets, draw.depth)), None)
    if draw is None:
        if "clear" in keys:
            hint = "name it in a draw's `targets`, or give it a `fill`"
            raise keys["clear"].error(f"nothing draws into '{name}', so it takes no `clear`", hint)
        return spec
    if spec.role == "in":
        hint = "give it `role: out`; or `role: inout`, to start from a `fill`"
        raise keys["role"].error(f"'{name}' is drawn into, so it is no input", hint)
    if spec.role == "inout":
        if "clear" in keys:
            message = f"'{name}' has `role: inout`, so it starts from its `fill`"
            raise keys["clear"].error(message, "remove `clear`, or give it `role: out`")
        return spec
    # A depth image starts where it hides nothing.
    is_far = name == draw.depth and not draw.depth_compare.startswith("greater")
    clear = spec.image.clear or (Expression.parse(int(is_far), spec.location),)
    return replace(spec, image=replace(spec.image, clear=clear))
