"""The declarations of textures and samplers.

SPIR-V leaves open what WGSL's types must say: whether a texture holds depth, whether a sampler
compares, and a storage texture's format and access. They are inferred from how each is used.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from slangkit.interface.formats import FORMATS
from slangkit.interface.images import descriptor_of
from slangkit.interface.model import Binding
from slangkit.interface.types import Access, Image, Sampler
from slangkit.interface.wgsl.features import CORE_READ_WRITE, READ_WRITE, texture_features
from slangkit.spirv.types import scalar_value
from slangkit.writers.structured.pointers import Pointers, image_operands
from slangkit.writers.structured.tree import Body, Op, Symbols, operations
from slangkit.writers.wgsl.capacity import WAY_OUT
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.places import Places, slot_of

#: Each element of an array is a binding, and a case wherever the index is not known.
MOST_ELEMENTS = 128
_CARRIERS = {"f": "f32", "u": "u32", "i": "i32"}
_DEFAULT_FORMATS = {"f32": "rgba32float", "u32": "rgba32uint", "i32": "rgba32sint"}
_THROUGH_SAMPLERS = ("ImageSample", "ImageGather", "ImageDrefGather")
_STORAGE = ("storage-image", "storage-texel-buffer")


class TextureVariable(NamedTuple):
    #: One for each element of an array.
    names: list[str]
    image: Image
    #: As SPIR-V has it.
    source: Image
    is_storage: bool


class Textures:
    """Declares all but texel buffers, which are flat memory and only get their type here."""

    def __init__(self, out: WgslDraft, places: Places, pointers: Pointers, body: Body) -> None:
        self._out, self._places, self._body = out, places, body
        self.variables: dict[int, TextureVariable] = {}
        self.samplers: dict[int, list[str]] = {}
        #: The name of each texel buffer's binding, by root.
        self.texel_buffers: dict[int, str] = {}
        #: The reads of which only channels that the format lacks are kept, as in `t[p].xy = v`.
        self.idle_reads: set[int] = set()
        #: The operations on each image, and those through each sampler, by root.
        self.uses: dict[int, list[Op]] = defaultdict(list)
        self._sampler_uses: dict[int, list[Op]] = defaultdict(list)
        #: The images that each sampler is used with, by root.
        self._sampled_with: dict[int, set[int]] = defaultdict(set)
        for op in operations(body):
            if op.name == "ImageTexelPointer":
                self.uses[pointers[op.id].root].append(op)
            elif op.name.startswith("Image") and not pointers.is_alias(op):
                image, *sampler = pointers.handle(op.args[0])
                self.uses[image.root].append(op)
                if sampler and op.name.startswith(_THROUGH_SAMPLERS):
                    self._sampler_uses[sampler[0].root].append(op)
                    self._sampled_with[sampler[0].root].add(image.root)

    def declare(self, bindings: tuple[Binding, ...]) -> dict[str, list[Binding]]:
        """What each binding in use becomes, by name. Split samplers have last pick of places."""
        changed: dict[str, list[Binding]] = {}
        for root, uses in self.uses.items():
            binding = self._binding_of(root, uses, [b for b in bindings if b.image])
            changed[binding.name] = [self._texture(root, binding, uses)]
        for root in sorted(self._sampler_uses, key=lambda root: root in self.uses):
            uses = self._sampler_uses[root]
            if root in self.uses:
                whole = self._binding_of(root, uses, [b for b in bindings if b.image])
                changed[whole.name].append(self._sampler(root, split_sampler(whole), uses))
            else:
                binding = self._binding_of(root, uses, [b for b in bindings if b.kind == "sampler"])
                changed[binding.name] = [self._sampler(root, binding, uses)]
        return changed

    def _binding_of(self, root: int, uses: list[Op], candidates: list[Binding]) -> Binding:
        out = self._out
        out.location = uses[0].location or out.location
        there = [b for b in candidates if b.used and slot_of(b) == out.symbols.slot(root)]
        binding = next((b for b in there if out.symbols.name(root).endswith(b.name)), there[0])
        if binding.count == 0 or (binding.count or 1) > MOST_ELEMENTS:
            out.location = self._places.arrays.get(binding.name, out.location)
            message = f"WebGPU has no unbounded arrays of {binding.kind}s"
            if binding.count:
                message = f"an array of {binding.count:,} {binding.kind}s is too long for WebGPU"
            raise out.refuse(
                message,
                f"each element becomes a binding, so give '{binding.name}' a fixed length of at "
                f"most {MOST_ELEMENTS}; or {WAY_OUT}",
            )
        return binding

    def _texture(self, root: int, binding: Binding, uses: list[Op]) -> Binding:
        out, source = self._out, binding.image
        assert source
        if source.dtype.endswith("64"):
            raise out.refuse("WebGPU has no 64-bit texels", "keep them in a buffer")
        image = replace(source, dtype=_CARRIERS[source.dtype[0]], format=None)
        is_storage = binding.descriptor in _STORAGE
        if is_storage or source.dimension == "buffer":
            image = replace(image, format=self._format(binding, image.dtype), depth=False)
        if is_storage:
            image = replace(image, access=self._access(image, uses))
        elif any("Dref" in op.name for op in uses):
            image = replace(image, depth=True)
        is_row = image.dimension == "1d" and _needs_2d(out.symbols, image, uses)
        if is_row or image.dimension == "subpass":
            image = replace(image, dimension="2d")
        descriptor = descriptor_of(image, is_storage)
        binding = replace(
            binding, type=image, descriptor=descriptor, writable=image.access != "read"
        )
        names: list[str] = []
        if image.dimension != "buffer":
            binding, names = self._variables(binding, self._type_name(image))
        elif binding.count is not None:
            raise out.refuse("WebGPU has no arrays of texel buffers", "use an array of buffers")
        else:
            self.texel_buffers[root] = binding.name
        self.variables[root] = TextureVariable(names, image, source, is_storage)
        return binding

    def _format(self, binding: Binding, dtype: str) -> str:
        """Slang's rules know the source's texel type, and the formats that SPIR-V cannot name."""
        declared = (binding.image, self._places.bindings.get(binding.name, binding).image)
        known = [image.format for image in declared if image and image.format in FORMATS]
        return known[0] if known and known[0] else _DEFAULT_FORMATS[dtype]

    def _access(self, image: Image, uses: list[Op]) -> Access:
        out = self._out
        writes = [op for op in uses if op.name in ("ImageWrite", "ImageTexelPointer")]
        reads = [op for op in uses if op.name == "ImageRead"]
        if out.stage == "vertex":
            if writes:
                raise out.refuse_write(writes[0].location)
            return "read"
        if image.dimension == "buffer":
            return "read-write" if writes else "read"
        self.idle_reads |= _idle(reads, self._body, FORMATS[image.format or ""].channels)
        reads = [op for op in reads if op.id not in self.idle_reads]
        if not reads:
            return "write" if image.access != "read" else "read"
        if not writes:
            # A layout that was made from the declaration still fits, where that costs no feature.
            return image.access if image.format in CORE_READ_WRITE else "read"
        if image.format not in READ_WRITE:
            out.location = reads[0].location
            raise out.refuse(
                f"WebGPU cannot both read and write a texture of {image.format}",
                "store whole texels, and read from a second texture; or use rgba16f or rgba32f",
            )
        return "read-write"

    def _type_name(self, image: Image) -> str:
        shape = image.dimension + ("_array" if image.arrayed else "")
        if image.multisampled and (image.arrayed or image.format):
            raise self._out.refuse(
                "WebGPU's multisampled textures have one layer, and cannot be written",
                "bind each layer as a Texture2DMS",
            )
        if image.dimension == "cube" and image.format:
            raise self._out.refuse("WebGPU has no storage cubes", "use an RWTexture2DArray")
        if image.dimension == "3d" and (image.depth or image.arrayed):
            raise self._out.refuse("WebGPU's 3D textures have no layers, and hold no depth")
        if image.format:
            access = image.access.replace("-", "_")
            self._out.features.update(texture_features(image.format, access))
            return f"texture_storage_{shape}<{image.format}, {access}>"
        shape = "multisampled_2d" if image.multisampled else shape
        return f"texture_depth_{shape}" if image.depth else f"texture_{shape}<{image.dtype}>"

    def _sampler(self, root: int, binding: Binding, uses: list[Op]) -> Binding:
        compares = "Dref" in uses[0].name
        for op in uses:
            if ("Dref" in op.name) != compares:
                self._out.location = op.location
                raise self._out.refuse(
                    "in WebGPU one sampler cannot both compare and sample",
                    "declare the texture, a SamplerState and a SamplerComparisonState apart",
                )
        sampled = (self.variables[image].image for image in self._sampled_with[root])
        filtering = None if compares else all(image.can_be_filtered for image in sampled)
        binding = replace(binding, type=Sampler(compares, filtering))
        binding, names = self._variables(binding, "sampler_comparison" if compares else "sampler")
        self.samplers[root] = names
        return binding

    def _variables(self, binding: Binding, type_name: str) -> tuple[Binding, list[str]]:
        length = binding.count or 1
        group, first = self._places.claim(binding.name, binding.set or 0, length)
        if self._out.stage == "vertex" and binding.descriptor in _STORAGE:
            group, first = self._places.spare(group, length)  # Other stages may write to it.
        names = []
        for index in range(length):
            names.append(
                self._out.names.new(f"{binding.name}_{index}" if length > 1 else binding.name)
            )
            self._out.declare((group, first + index), "", names[-1], type_name)
        return replace(binding, set=group, binding=first), names


def split_sampler(whole: Binding) -> Binding:
    """The sampler of a combined image and sampler, at the image's place."""
    sampler = Sampler(bool(whole.image and whole.image.depth))
    named = replace(whole, name=f"{whole.name}.sampler", kind="sampler", implicit="sampler")
    return replace(named, type=sampler, descriptor="sampler")


def _idle(reads: list[Op], body: Body, channels: int) -> set[int]:
    idle = {op.id for op in reads if op.type.count == 4}
    for op in operations(body) if idle else ():
        for position, value in enumerate(op.args):
            if value in idle and any(lane < channels for lane in _lanes_taken(op, position)):
                idle.remove(value)
    return idle


def _lanes_taken(op: Op, position: int) -> list[int]:
    """Which lanes of a texel an operation takes, if that is its operand at this position."""
    if op.name == "VectorShuffle" and position == 0:
        return [lane for lane in op.literals if lane < 4]
    if op.name == "CompositeInsert" and position == 1:
        return [lane for lane in range(4) if lane not in op.literals]
    return [0, 1, 2, 3]


def _needs_2d(symbols: Symbols, image: Image, uses: list[Op]) -> bool:
    """WGSL's 1D textures have one level and one layer, and are sampled with no offset."""
    for op in uses:
        for name, values in image_operands(op).items() if "Sample" in op.name else ():
            is_zero = scalar_value(symbols.module, symbols.types, values[0]) == 0
            if name != "Lod" or not is_zero:
                return True
    return image.arrayed or image.depth
