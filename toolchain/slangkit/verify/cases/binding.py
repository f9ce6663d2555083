"""A test's case, bound to kernels' interfaces: shapes, buffers, slots, constants, dispatch.

All of it is worked out before any data exists, so a bad manifest or an oversized case costs
nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from slangkit.build.artifacts import Artifact
from slangkit.compiler.cuda_launch import with_launch
from slangkit.core import dtypes
from slangkit.core.findings import Finding, suggest, usage_error
from slangkit.devices.protocol import Program
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.manifest import limits
from slangkit.manifest.expressions import slot_name
from slangkit.manifest.model import BufferSpec, Step, Test, Tolerance, ToleranceFormula, Values
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases.built import disagreements
from slangkit.verify.cases.constants import constants_for, specialization_for, spellings
from slangkit.verify.cases.image_binding import bind_images, check_sampler_names
from slangkit.verify.cases.image_layout import ImageLayout, fill_for, layout_of
from slangkit.verify.cases.launch import Launch

#: The small input that fills a heap's unused slots.
EMPTY_SLOT = "(empty slot)"


@dataclass(frozen=True)
class BufferPlan:
    spec: BufferSpec
    dtype: str
    shape: tuple[int, ...]
    #: False where a kernel asks for its length, which a guard band would falsify.
    guarded: bool = True
    #: The manifest's tolerance for this buffer in this case. None where it states none.
    tolerance: Tolerance | None = None
    image: ImageLayout | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape) * dtypes.size(self.dtype)


@dataclass(frozen=True)
class Bound:
    #: The case's values, with those of `let` and the kernel's parameters and dtype.
    values: Values
    buffers: tuple[BufferPlan, ...]
    launches: tuple[Launch, ...]

    @property
    def outputs(self) -> list[BufferPlan]:
        """The buffers that are compared with the reference."""
        return [plan for plan in self.buffers if plan.spec.role in ("out", "inout")]


def program_of(artifact: Artifact) -> Program:
    kernel, product = artifact.kernel, artifact.product
    interface = product.interface
    if interface.architecture:  # a manifest's row may shape a CUDA launch too
        interface = with_launch(interface, kernel.attributes, kernel.location)
    lines = product.lines if artifact.target == "spirv" else b""
    return Program(product.code, interface, artifact.source, lines)


def values_for(kernel: Kernel, case: Values) -> dict[str, Any]:
    sizes = zip("xyz", kernel.interface.workgroup_size, strict=False)
    dtype = str(case.get("dtype", kernel.dtype))
    known = {"dtype": dtype, "dtype_bytes": dtypes.size(dtype)}
    return {**known, **{f"workgroup_{axis}": n for axis, n in sizes}, **kernel.parameters, **case}


def with_let(test: Test, kernel: Kernel, case: Values) -> Values:
    """The case, and the values that the test's `let` works out from it."""
    if not test.let:
        return case
    known, whole = values_for(kernel, case), dict(case)
    for name, expression in test.let.items():
        known[name] = whole[name] = expression.evaluate(known)
    return whole


def broken_condition(kernel: Kernel, case: Values) -> Finding | None:
    """Why the case is not for this kernel: a compiled-in value, or a condition in `requires`."""
    for name, value in disagreements(kernel, case).items():
        message = f"it is compiled with {name}={value}, and the case asks for another {name}"
        return Finding("unsupported", message, kernel.location)
    values = values_for(kernel, case) if kernel.needs.conditions else {}
    for condition in kernel.needs.conditions:
        if not condition.evaluate(values):
            return Finding("unsupported", f"it requires {condition.text}", kernel.location)
    return None


def bind(test: Test, kernel: Kernel, artifacts: Sequence[Artifact], case: Values) -> Bound:
    """`artifacts` has one for each of the test's steps."""
    case = with_let(test, kernel, case)
    values = values_for(kernel, case)
    launches, measured = [], set()
    specs = list(test.buffers)
    for step, artifact in zip(test.steps, artifacts, strict=True):
        own = {**values, **values_for(artifact.kernel, case)}
        launch, blanks = _launch(test, step, artifact, own, case)
        specs += (blank for blank in blanks if blank not in specs)
        launches.append(launch)
        measured |= {
            b for name in artifact.interface.measured for b in launch.bindings.get(name, ())
        }
    if any(EMPTY_SLOT in names for launch in launches for names in launch.bindings.values()):
        specs.append(BufferSpec(EMPTY_SLOT, test.location, (), "u32"))
    buffers = tuple(
        _image_plan(test, spec, values, launches)
        if spec.image
        else _plan(test, spec, values, spec.name not in measured)
        for spec in specs
    )
    if (total := sum(buffer.size for buffer in buffers)) > limits.BYTES_PER_CASE:
        largest = max(buffers, key=lambda buffer: buffer.size)
        raise usage_error(
            f"this case's buffers take {total >> 30:,} GiB; the limit is "
            f"{limits.BYTES_PER_CASE >> 30} GiB",
            largest.spec.location,
            f"the largest is '{largest.spec.name}', of shape {list(largest.shape)}",
        )
    return Bound(values, buffers, tuple(launches))


def _plan(test: Test, spec: BufferSpec, values: Values, guarded: bool) -> BufferPlan:
    spelling = spec.dtype if spec.dtype in dtypes.NAMES else str(values.get(spec.dtype))
    if (dtype := dtypes.canonical(spelling)) is None:
        raise usage_error(
            f"unknown dtype '{spelling}'", spec.location, suggest(spelling, dtypes.NAMES)
        )
    shape = tuple(axis.count(values) for axis in spec.shape)
    is_compared = spec.role in ("out", "inout")
    tolerance = _stated_tolerance(test, spec, dtype, values) if is_compared else None
    return BufferPlan(spec, dtype, shape, guarded, tolerance)


def _image_plan(
    test: Test, spec: BufferSpec, values: Values, launches: Sequence[Launch]
) -> BufferPlan:
    layout = layout_of(spec, values, launches)
    dtype, is_compared = layout.format.dtype, spec.role in ("out", "inout")
    tolerance = _stated_tolerance(test, spec, dtype, values) if is_compared else None
    spec = replace(spec, fill=fill_for(spec.fill, spec, layout.format))
    return BufferPlan(spec, dtype, layout.shape, False, tolerance, image=layout)


def _stated_tolerance(test: Test, spec: BufferSpec, dtype: str, values: Values) -> Tolerance | None:
    """The most particular one. A tolerance for the whole test leaves integers exact."""
    stated = [spec.tolerance.get(dtype), spec.tolerance.get(""), test.tolerance.get(dtype)]
    if dtypes.is_float(dtype):
        stated.append(test.tolerance.get(""))
    first = next((tolerance for tolerance in stated if tolerance is not None), None)
    return first.resolve(values) if isinstance(first, ToleranceFormula) else first


def _launch(
    test: Test, step: Step, artifact: Artifact, values: dict[str, Any], case: Values
) -> tuple[Launch, list[BufferSpec]]:
    """The step's launch, and the blank images that it needs."""
    interface = artifact.interface
    only_buffers = replace(test, buffers=tuple(spec for spec in test.buffers if not spec.image))
    bindings, slots = _bindings(only_buffers, step, artifact)
    images = bind_images(test, step, artifact.kernel, interface, values, len(slots))
    values = images.values | values | {slot_name(name): slots.index(name) for name in slots}
    size = [axis.count(values) for axis in step.size] + [1] * (3 - len(step.size))
    if step.in_threads:
        size = [-(-n // group) for n, group in zip(size, interface.workgroup_size, strict=True)]
    launch = Launch(
        program_of(artifact),
        (size[0], size[1], size[2]),
        bindings | images.images,
        constants_for(step, interface, artifact.kernel, values),
        specialization_for(step, interface, values, case),
        images.samplers,
    )
    return launch, images.blanks


def _bindings(
    test: Test, step: Step, artifact: Artifact
) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    """The buffers for each of the kernel's variables, and the heap's buffers by slot."""
    interface, declared = artifact.interface, [spec.name for spec in test.buffers]
    bound: dict[str, tuple[str, ...]] = {}
    for binding in (b for b in interface.bindings if b.kind == "buffer" and b.used):
        known_as = spellings(binding.name)
        given = next((step.bindings[name] for name in known_as if name in step.bindings), None)
        names = given or tuple(name for name in known_as if name in declared)[:1]
        if len(names) != 1:
            hint = suggest(binding.name, declared)
            raise usage_error(
                f"{artifact.kernel.id} needs one buffer for '{binding.name}'",
                step.location,
                hint if hint.startswith("did") else "add it to `buffers`, or map it in `bindings`",
            )
        bound[binding.name] = names
    heaps = [binding for binding in interface.bindings if binding.kind == "heap"]
    listed = [step.bindings[heap.name] for heap in heaps if heap.name in step.bindings]
    slots = list(listed[0]) if listed else _slots(test, step, interface, bound)
    for heap in (heap for heap in heaps if heap.used):
        names = step.bindings.get(heap.name) or tuple(slots)
        if heap.count and len(names) > heap.count:
            raise usage_error(
                f"'{heap.name}' holds {heap.count} buffers, but {len(names)} are given",
                step.location,
                f"list its own under `bindings: {{{heap.name}: [...]}}`",
            )
        bound[heap.name] = names + (EMPTY_SLOT,) * ((heap.count or 1) - len(names))
    return bound, slots


def _slots(
    test: Test, step: Step, interface: Interface, named: Mapping[str, tuple[str, ...]]
) -> list[str]:
    """Buffers take the slots that they ask for, and the rest the free ones, in order."""
    asked = {name for items in step.constants.values() for item in items for name in item.names}
    by_name = {names[0] for names in named.values()} | {b.name for b in interface.bindings}
    taken: dict[int, str] = {}
    for spec in test.buffers:
        for slot in spec.slots:
            if taken.setdefault(slot, spec.name) != spec.name:
                raise usage_error(f"slot {slot} is already '{taken[slot]}'", spec.location)
    for spec in test.buffers:
        if not spec.slots and (spec.name not in by_name or slot_name(spec.name) in asked):
            taken[min(set(range(len(taken) + 1)).difference(taken))] = spec.name
    return [taken.get(slot, EMPTY_SLOT) for slot in range(max(taken, default=-1) + 1)]


def clash(launch: Launch) -> Finding | None:
    """Variables may share a binding only as views of the same buffers."""
    interface = launch.program.interface
    held: list[tuple[Binding | ConstantBlock, object]] = [(c, c.name) for c in interface.constants]
    # The heaps of descriptor handles are one heap, seen as each type that it holds.
    declared = [binding for binding in interface.bindings if binding.implicit != "heap"]
    held += [(b, launch.bindings[b.name]) for b in declared if b.name in launch.bindings]
    first: dict[object, tuple[str, object]] = {}
    for variable, contents in (pair for pair in held if pair[0].binding is not None):
        other, its = first.setdefault((variable.set, variable.binding), (variable.name, contents))
        if its != contents:
            return Finding(
                "compile",
                f"'{other}' and '{variable.name}' are both at set {variable.set}, "
                f"binding {variable.binding}, so no host can give each its own buffer",
                hint="Vulkan and WebGPU ignore a register's letter; add [[vk::binding(N)]] to each",
            )
    return None


def check_names(test: Test, users: Sequence[Sequence[Kernel]]) -> None:
    """Refuse a name that no kernel knows. `users` holds, for each step, all that may run it.

    Variants that share a test may each use only some of its names.
    """
    faces = [kernel.interface for kernels in users for kernel in kernels]
    variables = {part for face in faces for b in face.bindings for part in spellings(b.name)}
    blocks = [block for face in faces for block in face.constants]
    fields = {
        s for block in blocks for f in block.fields for s in spellings(f"{block.name}.{f.name}")
    }
    specializations = {constant.name for face in faces for constant in face.specialization}
    for step in test.steps:
        for given, known, what in (
            (step.bindings, variables, "buffer variable"),
            (step.constants if blocks else {}, fields, "constant"),
            (step.specialize, specializations, "specialization constant"),
        ):
            for name in sorted(set(given).difference(known)):
                hint = suggest(name, (word for word in known if "." not in word))
                raise usage_error(f"the kernel has no {what} '{name}'", step.location, hint)
    check_sampler_names(test, faces)
    arrays = {
        b.kind for f in faces for b in f.bindings if b.count is not None or b.implicit == "heap"
    }
    mapped = {name for step in test.steps for names in step.bindings.values() for name in names}
    for spec in (spec for spec in test.buffers if spec.name not in variables | mapped):
        what, array = ("image", "texture") if spec.image else ("buffer", "heap")
        if array not in arrays:
            message = f"the kernel has no {what} variable '{spec.name}'"
            raise usage_error(message, spec.location, suggest(spec.name, variables))
