"""Which of a test's images and samplers each of a kernel's variables takes, and whether they fit.

Arrays of textures are bound as heaps of buffers are: by a list in `bindings`, or else by slot.
Every array sees the same slots, and holds a blank image where the slot's own is of another type.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import cast

from slangkit.core import dtypes
from slangkit.core.findings import Location, suggest, usage_error
from slangkit.devices.protocol import Comparison, Sampling
from slangkit.interface.model import Binding, Interface
from slangkit.interface.types import Sampler
from slangkit.manifest.expressions import Expression, slot_name
from slangkit.manifest.model import BufferSpec, Fill, ImageSpec, SamplerSpec, Step, Test, Values
from slangkit.registry.kernel import Kernel
from slangkit.verify.cases import naming
from slangkit.verify.cases.image_layout import ImageLayout, layout_of
from slangkit.verify.cases.naming import spellings

#: How many numbers an image of each dimension has in its `size`.
AXES = {"1d": 1, "buffer": 1, "2d": 2, "cube": 2, "3d": 3}
_SIZES = {1: "[width]", 2: "[width, height]", 3: "[width, height, depth]"}
_FACES = 6
#: How the name of a blank buffer or image begins.
_EMPTY = "(empty slot"
_READS = {"f32": "floats", "u32": "unsigned integers", "i32": "signed integers"}
_PLAIN_FORMATS = {"f32": "r32float", "u32": "r32uint", "i32": "r32sint"}


@dataclass
class BoundImages:
    #: By variable, slot by slot.
    images: dict[str, tuple[str, ...]] = field(default_factory=dict)
    samplers: dict[str, tuple[Sampling, ...]] = field(default_factory=dict)
    #: What expressions and constants may ask for: `slot(X)`, and a handle by its image's name.
    values: dict[str, int] = field(default_factory=dict)
    #: The images that fill the unused slots of arrays.
    blanks: list[BufferSpec] = field(default_factory=list)


def bind_images(
    test: Test, step: Step, kernel: Kernel, interface: Interface, values: Values, first_slot: int
) -> BoundImages:
    """Handles to buffers and to images count in one heap, so those start at `first_slot`."""
    bound = BoundImages()
    # Only SPIR-V says what the source does. Other targets have to guess a format or a sampler.
    declared = {binding.name: binding for binding in kernel.interface.bindings}
    used = [declared.get(b.name, b) for b in interface.bindings if b.used]
    # CUDA fixes one format for a storage array, and one sampler's state for an image. What fills
    # the unused slots must not be at odds with those.
    is_cuda = interface.architecture is not None
    on_cuda = {b.name: b for b in interface.bindings if is_cuda and b.writable and b.image}
    textures = [binding for binding in used if binding.kind == "texture"]
    samplers = [b for b in used if b.kind == "sampler" and b.implicit != "sampler"]
    specs = {spec.name: spec for spec in test.images}
    has_handles = any(binding.implicit == "heap" for binding in used)
    image_slots = _slots(test.images, step, interface, first_slot if has_handles else 0)
    sampler_slots = _slots(test.samplers, step, interface, 0)
    for slot, name in (*sampler_slots.items(), *image_slots.items()):
        bound.values[slot_name(name)] = slot
        if has_handles:
            bound.values[name] = slot
    layouts = {name: layout_of(spec, values) for name, spec in specs.items()}
    for binding in textures:
        names = _chosen(binding, step, kernel, specs, "image")
        for name in names or ():
            _require_fit(binding, specs[name], layouts[name], specs[name].location)
        if names is None:
            names = _by_slot(binding, image_slots, specs, layouts, textures)
        blank = _blank(on_cuda.get(binding.name, binding), test.location)
        names = _padded(binding, names, step)
        bound.images[binding.name] = tuple(name or blank.name for name in names)
        if not all(names):
            bound.blanks.append(blank)
        if binding.descriptor == "combined-image-sampler":
            bound.samplers[binding.name] = _combined(binding, names, test, step, layouts)
    by_name = {sampler.name: sampler for sampler in test.samplers}
    for binding in samplers:
        states = _separate(binding, step, kernel, by_name, sampler_slots)
        blank_state = Sampling(compare="less" if binding.type == Sampler(comparison=True) else None)
        if is_cuda:
            blank_state = next(filter(None, states), blank_state)
        bound.samplers[binding.name] = tuple(state or blank_state for state in states)
    return bound


def with_shared_heaps(
    interface: Interface, bindings: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """Arrays at one binding are one heap, seen as several types. So each gets all that it holds."""
    places: dict[tuple[int | None, int], list[Binding]] = {}
    for binding in interface.bindings:
        if binding.name in bindings and _is_array(binding) and binding.binding is not None:
            places.setdefault((binding.set, binding.binding), []).append(binding)
    shared = dict(bindings)
    for views in places.values():
        if len(views) == 1 or not any(view.image for view in views):
            continue
        slots = list(zip_longest(*(bindings[view.name] for view in views), fillvalue=""))
        held = [{n for n in slot if n and not n.startswith(_EMPTY)} for slot in slots]
        if all(len(names) <= 1 for names in held):
            heap = tuple(max(names or slot) for names, slot in zip(held, slots, strict=True))
            shared |= {view.name: heap for view in views}
    return shared


def _is_array(binding: Binding) -> bool:
    return binding.count is not None or binding.implicit == "heap"


def _slots(
    specs: Sequence[BufferSpec] | Sequence[SamplerSpec],
    step: Step,
    interface: Interface,
    first: int,
) -> dict[int, str]:
    """Each takes the slots that it asks for, and those that no variable names take free ones."""
    own = {spec.name for spec in specs}
    arrays = [binding for binding in interface.bindings if _is_array(binding)]
    for listed in (_listed(binding, step) for binding in arrays):
        if listed and own.issuperset(listed):
            return dict(enumerate(listed))
    single = [binding for binding in interface.bindings if not _is_array(binding)]
    named = {name for b in single for name in _listed(b, step) or spellings(b.name)}
    if step.draw:
        named.update(filter(None, (*step.draw.targets, step.draw.depth)))
    asked = {name for items in step.constants.values() for item in items for name in item.names}
    declared = [spec.name for spec in specs if not spec.slots]
    wanting = [name for name in declared if name not in named or slot_name(name) in asked]
    return naming.with_free_slots(naming.asked_slots(specs), wanting, first)


def _listed(binding: Binding, step: Step) -> tuple[str, ...]:
    return naming.listed_for(binding.name, step.bindings)


def _chosen(
    binding: Binding, step: Step, kernel: Kernel, known: Collection[str], what: str
) -> tuple[str, ...] | None:
    """The names that the variable takes. None for an array that goes by slots."""
    names = _listed(binding, step)
    if not names and _is_array(binding):
        return None
    names = names or naming.names_for(binding.name, known)
    if not (set(names).issubset(known) and (len(names) == 1 or _is_array(binding))):
        hint = suggest(binding.name, known)
        if not hint.startswith("did"):
            hint = f"add it to `{what}s`, or map it in `bindings`"
        raise usage_error(f"{kernel.id} needs one {what} for '{binding.name}'", step.location, hint)
    return names


def _by_slot(
    binding: Binding,
    slots: Mapping[int, str],
    specs: Mapping[str, BufferSpec],
    layouts: Mapping[str, ImageLayout],
    textures: Sequence[Binding],
) -> tuple[str, ...]:
    """The array's images, with "" in the slots of those that are for another array."""
    others = [other for other in textures if _is_array(other) and other is not binding]
    names = [""] * (max(slots, default=-1) + 1)
    for slot, name in slots.items():
        spec, layout = specs[name], layouts[name]
        if not _misfit(binding, layout):
            names[slot] = name
        elif not spec.slots and spec.role != "in" and not binding.writable:
            continue  # It may be meant for another step.
        elif all(_misfit(other, layout) for other in others):
            _require_fit(binding, spec, layout, spec.location)
    return tuple(names)


def _padded(binding: Binding, names: tuple[str, ...], step: Step) -> tuple[str, ...]:
    if binding.count and any(names[binding.count :]):
        raise usage_error(
            f"'{binding.name}' has {binding.count} slots, but {len(names)} are filled",
            step.location,
            f"list its own under `bindings: {{{binding.name}: [...]}}`",
        )
    length = binding.count or max(len(names), 1)
    return (names + ("",) * length)[:length]


def _blank(binding: Binding, place: Location) -> BufferSpec:
    image = binding.image
    assert image
    zero, one, faces = (Expression.parse(number, place) for number in (0, 1, _FACES))
    format = image.format or _PLAIN_FORMATS[_kind(image.dtype)]
    if binding.descriptor in ("sampled-image", "combined-image-sampler") and "float" in format:
        format = "depth16unorm" if image.depth else "rgba8unorm"  # Every device can filter these.
    layers = faces if image.dimension == "cube" else None
    spec = ImageSpec((one,) * AXES[image.dimension], place, layers)
    name = f"{_EMPTY} of {binding.name})"
    return BufferSpec(name, place, spec.shape, format, fill=Fill("constant", (zero,)), image=spec)


def _kind(dtype: str) -> str:
    """The dtype of the formats that a shader can read as this one."""
    return "f32" if dtypes.is_float(dtype) else f"{dtype[0]}32"


def _require_fit(binding: Binding, spec: BufferSpec, layout: ImageLayout, place: Location) -> None:
    if misfit := _misfit(binding, layout):
        why, hint = misfit
        variable = "the kernel" if binding.name == spec.name else f"'{binding.name}'"
        raise usage_error(f"the image '{spec.name}' does not fit {variable}: {why}", place, hint)


def _misfit(binding: Binding, layout: ImageLayout) -> tuple[str, str] | None:
    """Why the variable cannot take such an image, and what to do about it."""
    image, format, layers = binding.image, layout.format, layout.layers or 1
    assert image
    axes, is_cube = AXES[image.dimension], image.dimension == "cube"
    if len(layout.size) != axes:
        why = f"its size is {list(layout.size)}, and the shader's image is {image.dimension}"
        return why, f"give it `size: {_SIZES[axes]}`"
    if is_cube and (layout.size[0] != layout.size[1] or layers % _FACES):
        return "a cube has six square layers", "give it `size: [n, n]` and `layers: 6`"
    if not image.arrayed and layers != (_FACES if is_cube else 1):
        return f"it has {layers} layers, and the shader's image is no array", "correct `layers`"
    if image.dimension == "buffer" and layout.mips > 1:
        return "a texel buffer has no mips", "remove `mips`"
    if format.dtype != (kind := _kind(image.dtype)):
        why = f"{format.name} holds {_READS[format.dtype]}, and the shader takes {_READS[kind]}"
        return why, f"choose a format such as {_PLAIN_FORMATS[kind]}"
    if image.format and image.format != format.name:
        why = f"it is {format.name}, and the shader's image is {image.format}"
        return why, f"give it `format: {image.format}`, or the variable another [format(...)]"
    if image.depth and not format.is_depth:
        return f"the shader takes depths, and it is {format.name}", "give it `format: depth32float`"
    is_storage = (binding.descriptor or "").startswith("storage")
    if is_storage and (format.is_depth or format.encoding == "srgb"):
        return f"a storage image cannot be {format.name}", "choose a plain colour format"
    return None


def _sampling(spec: SamplerSpec, variable: str, compares: bool | None) -> Sampling:
    """`compares` is None where the shader's type leaves it open."""
    if compares and not spec.compare:
        message = f"'{variable}' is a comparison sampler, so '{spec.name}' needs `compare`"
        raise usage_error(message, spec.location, "add `compare: less`, or another comparison")
    if compares is False and spec.compare:
        message = f"'{variable}' is no comparison sampler, so '{spec.name}' takes no `compare`"
        raise usage_error(message, spec.location, "remove it, or use a SamplerComparisonState")
    return Sampling(spec.filter, spec.address, cast("Comparison | None", spec.compare))


def _combined(
    binding: Binding,
    images: Sequence[str],
    test: Test,
    step: Step,
    layouts: Mapping[str, ImageLayout],
) -> tuple[Sampling, ...]:
    """Each slot takes the sampler that is named for the variable, or else for its image."""
    specs = {sampler.name: sampler for sampler in test.samplers}
    compares = bool(binding.image and binding.image.depth)
    found = []
    for image in images:
        spec = next((specs[n] for n in (image, *spellings(binding.name)) if n in specs), None)
        if not image:
            found.append(Sampling(compare="less" if compares else None))
        elif spec is None:
            message = f"'{binding.name}' is a combined sampler, so '{image}' needs a sampler too"
            raise usage_error(message, step.location, f"add `{image}: {{}}` under `samplers`")
        elif spec.filter == "linear" and layouts[image].format.dtype != "f32":
            message = f"'{image}' holds integers, which cannot be filtered"
            raise usage_error(message, spec.location, "give its sampler `filter: nearest`")
        else:
            found.append(_sampling(spec, binding.name, compares))
    return tuple(found)


def _separate(
    binding: Binding,
    step: Step,
    kernel: Kernel,
    specs: Mapping[str, SamplerSpec],
    slots: Mapping[int, str],
) -> tuple[Sampling | None, ...]:
    """By slot, with None in the unused ones."""
    compares = binding.type == Sampler(comparison=True)
    names = _chosen(binding, step, kernel, specs, "sampler")
    if names is None:
        if not slots:
            message = f"{kernel.id} picks a sampler from '{binding.name}', and the test has none"
            raise usage_error(message, step.location, "add one to `samplers`")
        names = tuple(slots.get(slot, "") for slot in range(max(slots) + 1))
    is_open = binding.implicit == "heap"  # Handles to samplers of both kinds share one heap.
    return tuple(
        _sampling(specs[name], binding.name, None if is_open else compares) if name else None
        for name in _padded(binding, names, step)
    )


def check_sampler_names(test: Test, interfaces: Sequence[Interface]) -> None:
    """Refuse a sampler that nothing can take."""
    bindings = [binding for interface in interfaces for binding in interface.bindings]
    takers = [b for b in bindings if b.descriptor in ("sampler", "combined-image-sampler")]
    if any(map(_is_array, takers)):
        return
    known = {name for binding in takers for name in spellings(binding.name)}
    known.update(name for b in takers for step in test.steps for name in _listed(b, step))
    for sampler in test.samplers:
        if sampler.name not in known:
            message = f"the kernel has no sampler variable '{sampler.name}'"
            raise usage_error(message, sampler.location, suggest(sampler.name, known))
