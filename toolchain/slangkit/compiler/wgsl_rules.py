"""Asks Slang where its own WGSL target would put an entry point's resources.

No WGSL is generated. Push constants are constant buffers there, and a combined sampler takes two
bindings, so what is declared after either has another place than in the SPIR-V.
"""

from __future__ import annotations

from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import replace

from slangkit.compiler.lexer import locate
from slangkit.compiler.library import Invocation, library
from slangkit.compiler.overlay import Overlay
from slangkit.compiler.parameters import ReflectedParameters, _Path
from slangkit.compiler.products import Entry
from slangkit.compiler.reflection import reflect
from slangkit.compiler.sources import Sources
from slangkit.interface.model import Binding, ConstantBlock, Interface
from slangkit.spirv.module import Module
from slangkit.writers.wgsl.places import SlangRules, Slot, slot_of

_LAYOUT_ONLY = ("-target", "wgsl", "-no-codegen", "-ignore-capabilities")
_PARTNERS = {"vertex": "fragment", "fragment": "vertex"}
_ENCODINGS = {"f": "float", "u": "uint", "i": "sint"}


class _WgslParameters(ReflectedParameters):
    def __init__(self, layout: int, index: int) -> None:
        #: The entry point's own uniform parameters.
        self.own: list[Binding | ConstantBlock] = []
        super().__init__(layout, library().reflect.getEntryPointByIndex(layout, index), False)

    def _entry_parameters(self, variables: list[int], scope: int) -> None:
        bindings, blocks = len(self.bindings), len(self.blocks)
        super()._entry_parameters(variables, scope)
        self.own = [*self.bindings[bindings:], *self.blocks[blocks:]]

    def _image(self, layout: int, path: _Path, variable: int, writable: bool) -> None:
        """An image that declares no format gets 32 bits for each lane of its texel type."""
        api, index = self._api, len(self.bindings)
        super()._image(layout, path, variable, writable)
        image = self.bindings[index].image
        if image and not image.format and (writable or image.dimension == "buffer"):
            texel = api.Type_GetResourceResultType(api.TypeLayout_GetType(layout))
            channels = {0: "r", 1: "r", 2: "rg"}.get(api.Type_GetElementCount(texel), "rgba")
            format = f"{channels}32{_ENCODINGS.get(image.dtype[0], 'uint')}"
            self.bindings[index] = replace(self.bindings[index], type=replace(image, format=format))


def slang_rules(spirv: Interface, entry: Entry, sources: Sources) -> SlangRules | None:
    """None for a compute kernel that has only buffers, which follows Vulkan's rules."""
    images = [b for b in spirv.bindings if b.used and b.kind in ("texture", "sampler")]
    if spirv.stage not in _PARTNERS and not (spirv.stage == "compute" and images):
        return None
    arrays = {
        binding.name: locate(sources.texts, binding.name.partition(".")[0])[0]
        for binding in images
        if binding.count is not None and not binding.implicit
    }
    rules = SlangRules(entry.name, inverts_y="-fvk-invert-y" in sources.unit.flags, arrays=arrays)
    declares_blocks = bool((entry.interface_data or {}).get("constants"))
    if not (spirv.bindings or spirv.constants or declares_blocks):
        return rules
    overlay = sources.with_overlay(Overlay())
    with _ask(overlay, "-entry", entry.name, "-stage", entry.stage, *_LAYOUT_ONLY) as asked:
        if not asked.ok:  # Slang has no WGSL for it, and so no places.
            return rules
        found = _WgslParameters(asked.layout(0), 0)
    displaced: set[str] = set()
    if spirv.stage in _PARTNERS:
        displaced |= _displaced_samplers(found, spirv, sources)
    if spirv.stage == "fragment" and found.own and _differs_from_vertex(found, overlay):
        displaced |= {resource.name for resource in found.own}
    bindings, blocks = tuple(found.bindings), tuple(found.blocks)
    return replace(rules, bindings=bindings, blocks=blocks, displaced=frozenset(displaced))


def _ask(sources: Sources, *arguments: str) -> AbstractContextManager[Invocation]:
    return library().request([*sources.arguments(), *arguments, *sources.unit.flags], sources)


def _displaced_samplers(found: _WgslParameters, spirv: Interface, sources: Sources) -> set[str]:
    """A split sampler follows its texture, even onto a binding that the source gave another."""
    claims = Counter([*map(slot_of, found.bindings), *map(slot_of, found.blocks)])
    used = {f"{binding.name}.sampler" for binding in spirv.bindings if binding.used}
    doubtful = [b for b in found.bindings if b.name in used and claims[slot_of(b)] > 1]
    if not doubtful:
        return set()
    taken = _used_by(_PARTNERS[spirv.stage], sources)
    return {b.name for b in doubtful if taken is None or slot_of(b) in taken}


def _used_by(stage: str, sources: Sources) -> set[Slot] | None:
    """The places that the file's entry points of a stage use; None if Slang cannot tell."""
    with _ask(sources, *_LAYOUT_ONLY) as asked:
        if not asked.ok:
            return None
        entries = [found.interface for found in reflect(asked.layout(0))]
    taken: set[Slot] = set()
    for name in (entry.entry for entry in entries if entry.stage == stage):
        with _ask(sources, "-entry", name, "-target", "spirv", "-whole-program") as asked:
            marked = Module(asked.code(0)).decorations.values() if asked.ok else ()
        for marks in marked:
            if "Binding" in marks:
                taken.add((marks.get("DescriptorSet", (0,))[0], marks["Binding"][0]))
    return taken


def _differs_from_vertex(fragment: _WgslParameters, overlay: Sources) -> bool:
    """Every entry point's own parameters start at one place, which only like ones can share."""

    def contents(parameters: _WgslParameters) -> list[object]:
        return [(resource.name, resource.type) for resource in parameters.own]

    with _ask(overlay, *_LAYOUT_ONLY) as asked:
        if not asked.ok:
            return True
        layout = asked.layout(0)
        stages = [found.interface.stage for found in reflect(layout)]
        partners = [
            _WgslParameters(layout, i) for i, stage in enumerate(stages) if stage == "vertex"
        ]
    return any(partner.own and contents(partner) != contents(fragment) for partner in partners)
