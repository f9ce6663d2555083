"""Compute and render pipelines, and the layouts that they are made for.

A layout says whether each texture can be filtered and whether each sampler filters, which the
WGSL leaves open. So a program has one pipeline for each layout that its steps have called for.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import wgpu

from slangkit.core import dtypes
from slangkit.core.findings import Finding, Location, SlangkitError, unsupported, usage_error
from slangkit.devices.protocol import DrawState, LoadOptions, Program, VertexInput
from slangkit.devices.stages import Occupant, clash, specialization_by_stage
from slangkit.devices.webgpu import naga
from slangkit.devices.webgpu.binding import Entries, Slot
from slangkit.devices.webgpu.queue import MOST_BLOCK_BYTES, MOST_BLOCKS
from slangkit.devices.webgpu.textures import TextureStore, lacking
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.interface.wgsl.groups import layout_entries
from slangkit.interface.wgsl.signature import located, read_signature

#: For each binding, wgpu's description of it, less its number.
Layout = dict[Slot, dict[str, Any]]

_NUMBER_KINDS = {"f": "float", "i": "sint", "u": "uint"}
#: How wgpu words three of its objections to a pipeline.
_CANNOT_FILTER, _STAGES_DIFFER = "filtering sampler", "is not provided by the previous stage"
_CANNOT_TRANSLATE = "Internal error"


class CompiledPipeline(NamedTuple):
    handle: Any
    group_layouts: Sequence[Any]


class PipelineMaker:
    def __init__(
        self, device: Any, store: TextureStore, program: Program, options: LoadOptions
    ) -> None:
        self._device, self._store, self._state = device, store, options.draw
        self.programs = [options.draw.vertex, program] if options.draw else [program]
        self.interfaces = [one.interface for one in self.programs]
        #: In the order of the vertex buffers.
        self.input_locations = list(options.draw.inputs) if options.draw else []
        stages = ("vertex", "fragment") if options.draw else ("compute",)
        for interface, stage in zip(self.interfaces, stages, strict=True):
            _check(interface, stage, store)
        self._layout = _shared_layout(self.interfaces)
        #: The constants that lie in the queue's buffer, in the order of their dynamic offsets.
        self.queued_blocks = {} if options.draw else _queued_blocks(program.interface)
        for slot in self.queued_blocks:
            self._layout[slot]["buffer"]["has_dynamic_offset"] = True
        #: Each stage's WGSL, as wgpu is given it.
        self.texts = [naga.adapt(one.code.decode()) for one in self.programs]
        if store.is_opengl and any("@interpolate(linear" in text for text in self.texts):
            raise unsupported(lacking("`noperspective` on OpenGL"))
        values = specialization_by_stage(self.programs, options.specialize)
        self._stages = list(map(self._stage, self.programs, self.texts, values))
        self._compiled: dict[str, CompiledPipeline] = {}
        try:
            self._pipeline_for(self._layout)
        except wgpu.GPUError as error:
            if _STAGES_DIFFER in str(error):
                raise usage_error(f"the draw does not fit: {naga.summary(str(error))}") from None
            if store.is_opengl and _CANNOT_TRANSLATE in str(error):
                # The WGSL is valid by now, so the fault lies in wgpu's GLSL for it.
                raise unsupported(lacking("a translation of this WGSL for OpenGL")) from None
            raise _located(program, naga.finding(str(error))) from None

    def _stage(self, program: Program, text: str, values: Mapping[str, float]) -> dict[str, Any]:
        interface = program.interface
        keys = {s.name: s.name if s.id is None else str(s.id) for s in interface.specialization}
        constants = {keys[name]: float(value) for name, value in values.items()}
        try:
            module = self._device.create_shader_module(code=text)
        except wgpu.GPUError as error:
            raise _located(program, naga.finding(str(error))) from None
        return {"module": module, "entry_point": interface.entry, "constants": constants}

    def pipeline_for(self, entries: Entries) -> CompiledPipeline:
        layout, unfiltered = dict(self._layout), []
        for slot, image in entries.images.items():
            format, described = image.texture.format, layout[slot].get("texture")
            if described and not self._store.can_filter(format):
                unfiltered.append(format.name)
                if described["sample_type"] == "float":
                    described = described | {"sample_type": "unfilterable-float"}
                    layout[slot] = layout[slot] | {"texture": described}
        for slot, sampling in entries.samplings.items():
            if sampling.filter == "linear" and not sampling.compare:
                layout[slot] = layout[slot] | {"sampler": {"type": "filtering"}}
        try:
            return self._pipeline_for(layout)
        except wgpu.GPUError as error:
            if unfiltered and _CANNOT_FILTER in str(error):
                formats = " or ".join(dict.fromkeys(unfiltered))
                raise unsupported(lacking(f"linear filtering of {formats}")) from None
            raise

    def _pipeline_for(self, layout: Layout) -> CompiledPipeline:
        key, device = repr(layout), self._device
        if key not in self._compiled:
            groups = [self._group_layout(layout, index) for index in range(_groups(layout))]
            whole = device.create_pipeline_layout(bind_group_layouts=groups)
            if self._state:
                handle = device.create_render_pipeline(layout=whole, **self._render(self._state))
            else:
                handle = device.create_compute_pipeline(layout=whole, compute=self._stages[0])
            self._compiled[key] = CompiledPipeline(handle, groups)
        return self._compiled[key]

    def _group_layout(self, layout: Layout, index: int) -> Any:
        own = [{"binding": at, **entry} for (group, at), entry in layout.items() if group == index]
        try:
            return self._device.create_bind_group_layout(entries=own)
        except wgpu.GPUError as error:
            raise unsupported(f"wgpu refused: {naga.summary(str(error))}") from None

    def _render(self, state: DrawState) -> dict[str, Any]:
        self._check_state(state)
        buffers = [_vertex_buffer(location, given) for location, given in state.inputs.items()]
        written = located(
            read_signature(self.programs[1].code.decode(), self.interfaces[1].entry).outputs
        )
        targets = [
            {"format": format.name, "write_mask": wgpu.ColorWrite.ALL if at in written else 0}
            for at, format in enumerate(state.targets)
            if format
        ]
        depth = state.depth and {
            "format": state.depth.name,
            "depth_write_enabled": True,
            "depth_compare": state.depth_compare,
        }
        return {
            "vertex": self._stages[0] | {"buffers": buffers},
            "fragment": self._stages[1] | {"targets": targets},
            "primitive": {
                "topology": "triangle-list",
                "front_face": "ccw",
                "cull_mode": state.cull,
            },
            "depth_stencil": depth,
        }

    def _check_state(self, state: DrawState) -> None:
        if None in state.targets:
            raise unsupported("wgpu for Python cannot leave a gap among the targets")
        for format in filter(None, (*state.targets, state.depth)):
            self._store.require_usage(
                "RENDER_ATTACHMENT", format.name, f"a target of {format.name}"
            )
        for what, wanted, limit in (
            ("vertex inputs", 1 + max(state.inputs, default=-1), "max-vertex-attributes"),
            ("vertex buffers", len(state.inputs), "max-vertex-buffers"),
            ("targets", len(state.targets), "max-color-attachments"),
        ):
            if wanted > (allowed := self._device.limits[limit]):
                raise unsupported(f"it needs {wanted:,} {what}, and webgpu allows {allowed:,}")


def _check(interface: Interface, stage: str, store: TextureStore) -> None:
    if interface.stage != stage:
        raise unsupported(
            f"webgpu needs a {stage} shader here, and this is a {interface.stage} shader"
        )
    if any(block.kind != "uniform" for block in interface.constants):
        raise unsupported("WebGPU has no push constants", hint="use var<uniform>")
    for binding in interface.bindings:
        if not binding.used or binding.arena_row is not None:
            continue
        if binding.kind == "other":
            raise unsupported(f"'{binding.name}' is not a buffer, an image or a sampler")
        if binding.descriptor == "storage-image" and binding.image and binding.image.format:
            what = f"a storage image of {binding.image.format} for '{binding.name}'"
            store.require_usage("STORAGE_BINDING", binding.image.format, what)


def _shared_layout(interfaces: Sequence[Interface]) -> Layout:
    """The layout that every program can be made for, since none of its samplers filters."""
    layout: Layout = {}
    for stage, interface in enumerate(interfaces):
        for slot, entry in layout_entries(interface).items():
            own = {_snake_case(kind): _for_wgpu(described) for kind, described in entry.items()}
            visibility = getattr(wgpu.ShaderStage, interface.stage.upper())
            if earlier := layout.get(slot):
                visibility |= earlier.pop("visibility")
                if earlier != own:
                    first, second = (_occupant(interfaces, at, slot) for at in (0, stage))
                    raise clash(first, second, "have different types")
            layout[slot] = own | {"visibility": visibility}
    return layout


def _queued_blocks(interface: Interface) -> dict[Slot, ConstantBlock]:
    """Those that are small enough, and have a binding to themselves."""
    slots = [(block.set or 0, block.binding or 0) for block in interface.constants]
    fitting = {
        slot: block
        for slot, block in zip(slots, interface.constants, strict=True)
        if block.size <= MOST_BLOCK_BYTES and slots.count(slot) == 1
    }
    return {slot: fitting[slot] for slot in sorted(fitting)[:MOST_BLOCKS]}


def _for_wgpu(described: Mapping[str, Any]) -> dict[str, Any]:
    own = {_snake_case(key): value for key, value in described.items() if key != "minBindingSize"}
    return {"type": "non-filtering"} if own == {"type": "filtering"} else own


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def _occupant(interfaces: Sequence[Interface], stage: int, slot: Slot) -> Occupant:
    """The last variable that starts at or before a slot is the one that lies there."""
    interface = interfaces[stage]
    variables: list[Binding | ConstantBlock] = [b for b in interface.bindings if b.used]
    places = {(one.set or 0, one.binding or 0): one for one in (*variables, *interface.constants)}
    return Occupant(stage, places[max(place for place in places if place <= slot)])


def _groups(layout: Layout) -> int:
    return max((group + 1 for group, _ in layout), default=0)


def _vertex_buffer(location: int, given: VertexInput) -> dict[str, Any]:
    size = dtypes.size(given.dtype)
    format = f"{_NUMBER_KINDS.get(given.dtype[0])}{8 * size}"
    format += f"x{given.components}" if given.components > 1 else ""
    stride = size * given.components
    if format not in list(wgpu.VertexFormat) or stride % 4:
        raise unsupported(f"WebGPU has no packed vertex input of {given.dtype}x{given.components}")
    return {
        "array_stride": stride,
        "step_mode": "instance" if given.per_instance else "vertex",
        "attributes": [{"format": format, "offset": 0, "shader_location": location}],
    }


def _located(program: Program, found: Finding) -> SlangkitError:
    unit = program.source.unit
    place = replace(found.location or Location(""), file=unit.source)
    if not unit.is_wgsl:
        where = f"line {place.line} of the WGSL" if place.line else "the WGSL"
        found, place = replace(found, message=f"{where}: {found.message}"), Location(place.file)
    return SlangkitError(replace(found, location=place))
