"""A test's case, bound to kernels' interfaces: shapes, buffers, slots, constants, dispatch.

All of it is worked out before any data exists, so a bad manifest or an oversized case costs
nothing.
"""

from __future__ import annotations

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
from slangkit.manifest.model import BufferSpec, Step, Test, Values
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases import geometry, hidden, naming, reach
from slangkit.verify.cases.built import disagreements
from slangkit.verify.cases.constants import constants_for, specialization_for
from slangkit.verify.cases.element_types import packings_for
from slangkit.verify.cases.image_binding import bind_images, check_sampler_names, with_shared_heaps
from slangkit.verify.cases.launch import Launch
from slangkit.verify.cases.naming import spellings
from slangkit.verify.cases.plans import BufferPlan, check_field_tolerances, image_plan_for, plan_for

#: The small input that fills a heap's unused slots.
EMPTY_SLOT = "(empty slot)"


@dataclass(frozen=True)
class Bound:
    #: The case's values, with those of `let` and the kernel's parameters and dtype.
    values: Values
    buffers: tuple[BufferPlan, ...]
    #: One for each dispatch and each draw.
    launches: tuple[Launch, ...]

    @property
    def stages(self) -> list[Launch]:
        """One for each of the test's steps."""
        return [stage for launch in self.launches for stage in launch.stages]

    @property
    def outputs(self) -> list[BufferPlan]:
        """The buffers that are compared with the reference."""
        declared = (plan for plan in self.buffers if not plan.is_hidden)
        return [plan for plan in declared if plan.spec.role in ("out", "inout")]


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
    launches: list[Launch] = []
    slots: dict[str, int] = {}
    specs = list(test.buffers)
    for step, artifact in zip(test.steps, artifacts, strict=True):
        own = {**values, **values_for(artifact.kernel, case)}
        launch, own_slots, blanks = _launch(test, step, artifact, own, case)
        launches.append(launch)
        slots |= own_slots
        specs += (blank for blank in blanks if blank not in specs)
    values |= reach.stored_slots(test, slots)
    plans = _plans(test, specs, launches, values)
    launches = [hidden.with_single_blocks(plans, launch) for launch in launches]
    kernels = [artifact.kernel for artifact in artifacts]
    launches = geometry.with_draws(test, kernels, launches, plans, values)
    if addressed := reach.addressed(test, artifacts):
        launches = [replace(launch, addressed=addressed) for launch in launches]
    buffers = tuple(plans.values())
    if (total := sum(buffer.size for buffer in buffers)) > limits.BYTES_PER_CASE:
        largest = max(buffers, key=lambda buffer: buffer.size)
        raise usage_error(
            f"this case's buffers take {total >> 30:,} GiB; the limit is "
            f"{limits.BYTES_PER_CASE >> 30} GiB",
            largest.spec.location,
            f"the largest is '{largest.spec.name}', of shape {list(largest.shape)}",
        )
    return Bound(values, buffers, tuple(launches))


def _plans(
    test: Test, specs: list[BufferSpec], launches: Sequence[Launch], values: Values
) -> dict[str, BufferPlan]:
    measured = {
        buffer
        for launch in launches
        for name in launch.program.interface.measured
        for buffer in launch.bindings.get(name, ())
    }
    if any(EMPTY_SLOT in names for launch in launches for names in launch.bindings.values()):
        specs = [*specs, BufferSpec(EMPTY_SLOT, test.location, (), "u32")]
    packings = packings_for(test, launches)
    plans = {
        spec.name: image_plan_for(test, spec, values, launches)
        if spec.image
        else plan_for(test, spec, values, spec.name not in measured, packings.get(spec.name))
        for spec in specs
    }
    check_field_tolerances(test, plans)
    hidden.add_counters(plans, launches, values)
    return plans


def _launch(
    test: Test, step: Step, artifact: Artifact, values: dict[str, Any], case: Values
) -> tuple[Launch, dict[str, int], list[BufferSpec]]:
    """The step's launch, the value of each `slot(X)`, and the blank images that it needs."""
    interface = artifact.interface
    only_buffers = replace(test, buffers=tuple(spec for spec in test.buffers if not spec.image))
    step = reach.with_namesakes(only_buffers, step, artifact.kernel.interface, values)
    bindings, slots = _bindings(only_buffers, step, artifact)
    taken = [*slots.values(), *(slot for spec in only_buffers.buffers for slot in spec.slots)]
    first_free = max(taken, default=-1) + 1
    images = bind_images(test, step, artifact.kernel, interface, values, first_free)
    values = images.values | values | slots
    size = [axis.count(values) for axis in step.size] + [1] * (3 - len(step.size))
    program, specialize = program_of(artifact), specialization_for(step, interface, values, case)
    if specialize:
        from slangkit.devices.specialization import with_workgroup  # It imports NumPy.

        program = with_workgroup(program, artifact.target, specialize)
    if step.in_threads:
        workgroup = program.interface.workgroup_size
        size = [-(-n // group) for n, group in zip(size, workgroup, strict=True)]
    launch = Launch(
        program,
        (size[0], size[1], size[2]),
        with_shared_heaps(interface, bindings | images.images),
        constants_for(step, interface, artifact.kernel, values),
        specialize,
        images.samplers,
    )
    return launch, images.values | slots, images.blanks


def _bindings(
    test: Test, step: Step, artifact: Artifact
) -> tuple[dict[str, tuple[str, ...]], dict[str, int]]:
    """The buffers for each of the kernel's variables, and the value of each `slot(X)`."""
    interface, declared = artifact.interface, [spec.name for spec in test.buffers]
    bound: dict[str, tuple[str, ...]] = {}
    counters = [b for b in interface.bindings if b.implicit == "counter" and b.used]
    for binding in (b for b in interface.bindings if b.used and b not in counters):
        is_array = hidden.is_block_array(binding) and not _goes_by_slots(binding)
        if binding.kind != "buffer" and not is_array:
            continue
        names = (
            naming.listed_for(binding.name, step.bindings)
            or reach.behind_handle(step, spellings(binding.name), declared)
            or naming.names_for(binding.name, declared)
        )
        if len(names) != 1 and not (is_array and names):
            hint = suggest(binding.name, declared)
            raise usage_error(
                f"{artifact.kernel.id} needs one buffer for '{binding.name}'",
                step.location,
                hint if hint.startswith("did") else "add it to `buffers`, or map it in `bindings`",
            )
        bound[binding.name] = names
    heaps = [b for b in interface.bindings if _goes_by_slots(b) and b not in counters]
    listed = [
        naming.listed_for(heap.name, step.bindings)
        for heap in heaps
        if naming.names_for(heap.name, step.bindings)
    ]
    slots = list(listed[0]) if listed else _slots(test, step, interface, bound)
    for heap in (heap for heap in heaps if heap.used):
        names = naming.listed_for(heap.name, step.bindings) or tuple(slots)
        if heap.count and len(names) > heap.count:
            raise usage_error(
                f"'{heap.name}' holds {heap.count} buffers, but {len(names)} are given",
                step.location,
                f"list its own under `bindings: {{{heap.name}: [...]}}`",
            )
        bound[heap.name] = names + (EMPTY_SLOT,) * ((heap.count or 1) - len(names))
    for counter in counters:
        bound[counter.name] = _counters(counter, step, bound, declared)
    numbers = naming.slot_numbers(listed or [tuple(slots)])
    return bound, {slot_name(name): slot for name, slot in numbers.items()}


def _goes_by_slots(binding: Binding) -> bool:
    """Whether it is a heap of storage buffers, or the one behind handles to constant buffers."""
    return binding.kind == "heap" or (binding.implicit == "heap" and hidden.is_block_array(binding))


def _counters(
    counter: Binding, step: Step, bound: Mapping[str, tuple[str, ...]], declared: Sequence[str]
) -> tuple[str, ...]:
    """A test may bind a counter as it binds any buffer. Otherwise it is a hidden one."""
    if counter.name in step.bindings:
        return step.bindings[counter.name]
    counted = counter.name.removesuffix(hidden.COUNTER)
    # A kernel may count without touching the buffer itself.
    own = step.bindings.get(counted) or naming.names_for(counted, declared)
    if not (names := bound.get(counted, own)):
        message = f"the kernel counts in '{counted}', so it needs a buffer for it"
        raise usage_error(message, step.location, "add it to `buffers`, or map it in `bindings`")
    return tuple(name if name == EMPTY_SLOT else name + hidden.COUNTER for name in names)


def _slots(
    test: Test, step: Step, interface: Interface, named: Mapping[str, tuple[str, ...]]
) -> list[str]:
    """Buffers take the slots that they ask for, and the rest the free ones, in order."""
    asked = {name for item in reach.stated(test, [step]) for name in item.names}
    declared = [spec.name for spec in test.buffers if not spec.slots]
    left = set(naming.left_for_heap(declared, interface, named.values()))
    wanting = [name for name in declared if name in left or slot_name(name) in asked]
    taken = naming.with_free_slots(naming.asked_slots(test.buffers), wanting)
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
    fed = [one for kernels in users for one in geometry.fed_inputs(test, kernels)]
    variables.update(part for one in fed for part in spellings(one.name))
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
    reach.check_addresses(test)
    hidden.check_counters(test, faces)
    check_sampler_names(test, faces)
    bindings = [b for face in faces for b in face.bindings if b.used or b.kind == "heap"]
    arrays = {"heap" if _goes_by_slots(b) else b.kind for b in bindings if b.count is not None}
    mapped = {name for step in test.steps for names in step.bindings.values() for name in names}
    reached = variables | mapped | reach.by_pointer(test, faces)
    draws = [step.draw for step in test.steps if step.draw]
    reached.update(filter(None, (n for d in draws for n in (*d.targets, d.depth, d.indices))))
    for spec in (spec for spec in test.buffers if spec.name not in reached):
        what, array = ("image", "texture") if spec.image else ("buffer", "heap")
        if array not in arrays:
            message = f"the kernel has no {what} variable '{spec.name}'"
            hint = suggest(spec.name, (name for name in variables if not draws or "." not in name))
            if draws and not spec.image:
                message = f"the draw's shaders have no input or buffer variable '{spec.name}'"
                hint += "; an input that a shader never reads takes no buffer"
            raise usage_error(message, spec.location, hint)
