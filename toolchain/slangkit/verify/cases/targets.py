"""Whether a draw's images can be drawn into, and take what its fragment shader gives."""

from __future__ import annotations

from collections.abc import Mapping

from slangkit.core.findings import usage_error
from slangkit.interface.stage_parameters import StageParameter, by_location
from slangkit.manifest.model import DrawSpec
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.launch import Launch
from slangkit.verify.cases.plans import BufferPlan

_KINDS = {"f": "floats", "u": "unsigned integers", "i": "signed integers"}
_ENCODINGS = {"f": "float", "u": "uint", "i": "sint"}
_CHANNELS = {1: "r", 2: "rg", 3: "rg", 4: "rgba"}


def check_targets(
    draw: DrawSpec, fragment: Kernel, stages: tuple[Launch, Launch], plans: Mapping[str, BufferPlan]
) -> tuple[int, int]:
    """Gives the width and the height that all of them have."""
    images = [plans[name] for name in (*draw.targets, draw.depth) if name]
    bound = {name for stage in stages for names in stage.bindings.values() for name in names}
    for plan in images:
        _require_drawable(plan, images[0], plan.spec.name == draw.depth)
        if plan.spec.name in bound:
            message = f"'{plan.spec.name}' is both drawn into and bound to a shader's variable"
            raise usage_error(message, draw.location, "draw into another image")
    outputs = by_location(fragment.stage_parameters.outputs)
    for location, name in enumerate(draw.targets):
        if name and location not in outputs:
            message = f"{fragment.id} has no output at location {location}, for the target '{name}'"
            hint = "`targets` go by SV_Target's number; write null for one that is not kept"
            if not outputs:
                hint = "it returns no colour, or it discards every fragment"
            raise usage_error(message, draw.location, hint)
        if name:
            _require_filled(plans[name], outputs[location])
    height, width, _ = images[0].shape
    return width, height


def _require_drawable(plan: BufferPlan, first: BufferPlan, is_depth: bool) -> None:
    layout, name, place = plan.image, plan.spec.name, plan.spec.location
    assert layout and first.image
    if len(layout.size) != 2 or layout.layers is not None:
        message = f"'{name}' is drawn into, so it must be a 2D image with no layers"
        raise usage_error(message, place, "give it `size: [width, height]`")
    if layout.size != first.image.size:
        raise usage_error(
            f"'{name}' has the size {list(layout.size)}, but the same draw's "
            f"'{first.spec.name}' has {list(first.image.size)}",
            place,
            "give all the images of a draw one size",
        )
    if is_depth and not layout.format.is_depth:
        message = f"'{name}' is the draw's depth image, but it is {layout.format.name}"
        raise usage_error(message, place, "give it `format: depth32float`")
    if layout.format.is_depth and not is_depth:
        message = f"'{name}' is {layout.format.name}, which cannot be among the `targets`"
        raise usage_error(message, place, f"write `depth: {name}` in the draw")


def _require_filled(plan: BufferPlan, output: StageParameter) -> None:
    """Vulkan leaves undefined a channel that gets no value, or one of another kind."""
    assert plan.image
    format, kind, count = plan.image.format, output.dtype[0], output.components
    if format.dtype[0] != kind:
        why = f"{format.name} holds {_KINDS[format.dtype[0]]}"
    elif format.channels > count:
        why = f"{format.name} has {format.channels} channels"
    else:
        return
    raise usage_error(
        f"the fragment shader gives {output.describe()} to '{plan.spec.name}', but {why}",
        plan.spec.location,
        f"choose a format such as {_CHANNELS[count]}32{_ENCODINGS[kind]}",
    )
