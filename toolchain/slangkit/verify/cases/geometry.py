"""A draw in one case: the buffers that feed its vertex inputs, and how much it draws."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from slangkit.compiler import grid
from slangkit.core.findings import suggest, usage_error
from slangkit.devices.protocol import Comparison, Cull, VertexInput
from slangkit.interface.stage_parameters import StageParameter
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import BufferSpec, DrawSpec, Step, Test, Values
from slangkit.registry.kernel import Kernel
from slangkit.spirv.module import Module
from slangkit.verify.cases.launch import Drawing, Launch
from slangkit.verify.cases.naming import spellings
from slangkit.verify.cases.plans import BufferPlan, VertexStream
from slangkit.verify.cases.targets import check_targets

_KINDS = {"f": "floats", "u": "unsigned integers", "i": "signed integers"}
#: In one draw, over all of its instances.
_MOST_VERTICES = 1 << 28
_Inputs = dict[int, tuple[str, VertexInput]]
#: The instructions that look at a quad's other pixels have one of these in their names.
_DERIVATIVES = ("DPd", "Fwidth", "ImplicitLod", "QueryLod", "Quad")


def fed_inputs(test: Test, kernels: Sequence[Kernel]) -> Iterator[StageParameter]:
    """The inputs that take buffers: a vertex shader's, or a lone fragment shader's."""
    for step, kernel in zip(test.steps, kernels, strict=True):
        if step.draw and step.stage == ("vertex" if step.draw.vertex else "fragment"):
            yield from kernel.stage_parameters.inputs


def with_draws(
    test: Test,
    kernels: Sequence[Kernel],
    launches: Sequence[Launch],
    plans: dict[str, BufferPlan],
    values: Values,
) -> list[Launch]:
    """Each draw's two launches become one. The buffers that they need besides go into `plans`."""
    joined: list[Launch] = []
    for number, (step, launch) in enumerate(zip(test.steps, launches, strict=True)):
        if (draw := step.draw) is None or step.stage == "vertex":
            joined.append(launch)
            continue
        vertex, fragment = kernels[number - 1 : number + 1]
        stages = joined.pop(), launch
        size = check_targets(draw, fragment, stages, plans)
        if draw.vertex:
            inputs, count, instances = _triangles(step, draw, vertex, plans, values)
        else:
            inputs, count, instances = _grid(step, vertex, fragment, size, plans)
        compare, cull = cast(Comparison, draw.depth_compare), cast(Cull, draw.cull)
        amount = count, instances, draw.indices
        drawing = Drawing(stages[0], inputs, draw.targets, *amount, draw.depth, compare, cull)
        joined.append(replace(launch, draw=drawing))
    return joined


def _triangles(
    step: Step, draw: DrawSpec, vertex: Kernel, plans: dict[str, BufferPlan], values: Values
) -> tuple[_Inputs, int, int]:
    """The inputs, and the numbers of vertices and of instances."""
    inputs: _Inputs = {}
    vertex_rows: dict[str, int] = {}
    instance_rows: dict[str, int] = {}
    for parameter in vertex.stage_parameters.inputs:
        plan = _buffer_for(parameter, vertex, step, plans)
        name, (rows, components) = plan.spec.name, _rows(plan, parameter)
        is_per_instance = name in draw.per_instance
        (instance_rows if is_per_instance else vertex_rows)[name] = rows
        layout = VertexInput(plan.dtype, components, is_per_instance)
        if len(parameter.locations) == 1:
            inputs[parameter.location] = name, layout
        else:
            inputs |= _streams(VertexStream(name, parameter), plan, rows, layout, plans)
    for name in (name for name in draw.per_instance if name not in instance_rows):
        message = f"'{name}' is in `per_instance`, but feeds no vertex input"
        raise usage_error(message, draw.location, suggest(name, vertex_rows))
    if draw.indices:
        vertex_rows = {draw.indices: _index_count(plans[draw.indices])}
    if not (draw.vertices or vertex_rows):
        message = "no buffer tells how many vertices this draw has"
        raise usage_error(message, draw.location, "add `vertices: COUNT`")
    count = _amount(draw.vertices, vertex_rows, "vertices", plans, values)
    instances = _amount(draw.instances, instance_rows, "instances", plans, values)
    if (total := max(count * instances, count, instances)) > _MOST_VERTICES:
        message = f"this draw has {total:,} vertices; the limit is {_MOST_VERTICES:,}"
        raise usage_error(message, draw.location)
    return inputs, count, instances


def _grid(
    step: Step,
    vertex: Kernel,
    fragment: Kernel,
    size: tuple[int, int],
    plans: dict[str, BufferPlan],
) -> tuple[_Inputs, int, int]:
    """One small triangle around the centre of each pixel."""
    width, height = size
    count, own = 3 * width * height, {one.own_name: one for one in vertex.stage_parameters.inputs}
    place = BufferPlan(BufferSpec("", step.location, ()), "f32", ())
    corners = VertexStream("", own[grid.CORNER], size)
    inputs = _streams(corners, place, count, VertexInput("f32", 2), plans)
    has_slopes = takes_derivatives(fragment.module)
    for varying in fragment.stage_parameters.inputs:
        plan = _buffer_for(varying, fragment, step, plans)
        wanted = (height, width, *varying.shape)
        if [n for n in plan.shape if n != 1] != [n for n in wanted if n != 1]:
            raise usage_error(
                f"'{plan.spec.name}' has the shape {list(plan.shape)}, but must give each pixel "
                f"its {varying.describe()}",
                plan.spec.location,
                f"give it the shape {list(wanted)}, or give the draw a `vertex` shader",
            )
        is_smooth = varying.dtype[0] == "f" and "nointerpolation" not in varying.modifiers
        fed = own[grid.input_for(varying)]
        stream = VertexStream(plan.spec.name, fed, size, is_smooth and has_slopes)
        plan = replace(plan, dtype=f"{varying.dtype[0]}32")
        inputs |= _streams(stream, plan, count, VertexInput(plan.dtype, fed.components), plans)
    return inputs, count, 1


def takes_derivatives(module: Module | None) -> bool:
    """Hand-written WGSL has no module, and is taken to."""
    if module is None:
        return True
    used = {instruction.op for instruction in module.instructions()}
    return any(word in op for op in used for word in _DERIVATIVES)


def _buffer_for(
    parameter: StageParameter, kernel: Kernel, step: Step, plans: Mapping[str, BufferPlan]
) -> BufferPlan:
    declared = [name for name, plan in plans.items() if not (plan.image or plan.is_hidden)]
    known_as, what = spellings(parameter.name), f"{kernel.stage} input '{parameter.own_name}'"
    names = next((step.bindings[name] for name in known_as if name in step.bindings), None)
    names = names or tuple(name for name in known_as if name in declared)[:1]
    if len(names) != 1 or names[0] not in declared:
        hint = suggest(parameter.own_name, declared)
        if not hint.startswith("did"):
            hint = "add it to `buffers`, or map it in `bindings`"
        message = f"{kernel.id} needs one buffer for its {what}, of type {parameter.describe()}"
        raise usage_error(message, step.location, hint)
    plan, kind = plans[names[0]], parameter.dtype[0]
    if (
        plan.packing
        or plan.dtype[0] != kind
        or (plan.dtype[1:] == "64") != ("64" in parameter.dtype)
    ):
        holds = "records" if plan.packing else plan.dtype
        raise usage_error(
            f"the {what} takes {_KINDS[kind]}, but '{names[0]}' holds {holds}",
            plan.spec.location,
            f"give it `dtype: {parameter.dtype}`",
        )
    return plan


def _rows(plan: BufferPlan, parameter: StageParameter) -> tuple[int, int]:
    """How many vertices or instances the buffer has, and how many numbers for each location."""
    shape, own = plan.shape, parameter.shape
    if not own:
        return math.prod(shape), 1
    is_vector = len(own) == parameter.rank == 1
    if len(shape) > len(own) and (1 <= shape[-1] <= 4 if is_vector else shape[-len(own) :] == own):
        return math.prod(shape[: -len(own)]), shape[-1] if is_vector else parameter.components
    raise usage_error(
        f"'{plan.spec.name}' has the shape {list(shape)}, but must give each vertex or instance "
        f"its {parameter.describe()}",
        plan.spec.location,
        f"give it the shape [COUNT, {', '.join(map(str, own))}]",
    )


def _streams(
    stream: VertexStream,
    like: BufferPlan,
    rows: int,
    layout: VertexInput,
    plans: dict[str, BufferPlan],
) -> _Inputs:
    """Plan a hidden buffer for each of the input's locations."""
    if like.spec.role != "in":
        message = f"'{like.spec.name}' is rearranged before the run, so no step may write it"
        raise usage_error(message, like.spec.location, "give it `role: in`")
    inputs = {}
    for part, location in enumerate(stream.parameter.locations):
        name = f"({stream.source or 'corners'} as stream {len(plans)})"
        spec, own = BufferSpec(name, like.spec.location, ()), replace(stream, part=part)
        shape = rows, layout.components
        plans[name] = BufferPlan(spec, like.dtype, shape, is_hidden=True, stream=own)
        inputs[location] = name, layout
    return inputs


def _index_count(plan: BufferPlan) -> int:
    if plan.dtype not in ("u16", "u32"):
        message = f"'{plan.spec.name}' holds the draw's indices, which are u16 or u32"
        raise usage_error(message, plan.spec.location, "give it `dtype: u32`")
    return math.prod(plan.shape)


def _amount(
    stated: Expression | None,
    rows: Mapping[str, int],
    what: str,
    plans: Mapping[str, BufferPlan],
    values: Values,
) -> int:
    """As many as are stated, or else as the buffers have. None of them may have fewer."""
    amount = stated.count(values) if stated else max(rows.values(), default=1)
    for name in (name for name, has in rows.items() if has < amount):
        raise usage_error(
            f"the draw has {amount:,} {what}, but '{name}' has values for {rows[name]:,}",
            plans[name].spec.location,
            f"correct its shape or `{what}`; a buffer for instances is named in `per_instance`",
        )
    return amount
