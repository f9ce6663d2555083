"""Operations on textures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from slangkit.spirv.types import Type
from slangkit.writers.structured.pointers import Pointee, Pointers, image_operands
from slangkit.writers.structured.tree import BOOL, Body, Node, Op, Symbols, rewrite
from slangkit.writers.wgsl.conversions import to_float
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    Expr,
    as_index,
    binary,
    call,
    component,
    like,
    literal,
    select,
    shape,
    spell,
    suffixed,
    u32,
    vector,
    wrap,
)
from slangkit.writers.wgsl.textures import Textures, TextureVariable

_AXES = {"1d": 1, "2d": 2, "subpass": 2, "3d": 3, "cube": 3}
_SAMPLES = {
    f"Image{name}"
    for kind in ("Sample", "SampleDref")
    for name in (f"{kind}ImplicitLod", f"{kind}ExplicitLod", "Gather", "DrefGather")
}
#: The offsets that WGSL's own functions take.
_SMALL_OFFSETS = range(-8, 8)
_MOST_CHOICES = 1024


def all_resident(symbols: Symbols, body: Body) -> Body:
    """WebGPU has no sparse textures, so a read that asks for its status is told of success."""

    def plain(node: Node) -> Body:
        if not isinstance(node, Op) or not node.name.startswith("ImageSparse"):
            return [node]
        if node.name == "ImageSparseTexelsResident":
            return [node._replace(name="CopyObject", args=(symbols.literal(BOOL, 1),))]
        status, texel = (member.type for member in node.type.members)
        read = node._replace(name=node.name.replace("Sparse", ""), type=texel, id=symbols.new_id())
        parts = (symbols.literal(status, 0), read.id)
        return [read, node._replace(name="CompositeConstruct", args=parts, literals=())]

    return rewrite(body, plain) if "SparseResidency" in symbols.module.capabilities else body


def lanes_of(value: Expr, count: int) -> Expr:
    """A vector's first lanes."""
    if value.lanes == count:
        return value
    return suffixed(value, "." + "xyzw"[:count], value.dtype, count)


def converted(out: WgslDraft, value: Expr, dtype: str) -> Expr:
    """A float as another float, or an integer as another integer."""
    if value.dtype == dtype:
        return value
    return to_float(out, value, dtype) if dtype[0] == "f" else wrap(value, dtype)


def four_channels(value: Expr) -> Expr:
    """A texel as Vulkan completes it: with zeros, and an alpha of one."""
    filler = [literal(value.dtype, number) for number in (0, 0, 0, 1)]
    return vector([value, *filler[value.lanes :]])


def as_result(out: WgslDraft, value: Expr, of: Type) -> Expr:
    dtype, lanes = shape(of)
    if value.lanes < lanes:
        value = four_channels(value)
    return converted(out, lanes_of(value, lanes), dtype)


class WgslImages:
    def __init__(
        self, out: WgslDraft, textures: Textures, pointers: Pointers, value: Callable[[int], Expr]
    ) -> None:
        self._out, self._textures, self._pointers, self._value = out, textures, pointers, value

    def evaluate(self, op: Op) -> Expr | None:
        """Write `op` once for each texture and sampler that an array's index may choose."""
        out, handle = self._out, self._pointers.handle(op.args[0])
        texture = self._textures.variables[handle[0].root]
        if op.id in self._textures.idle_reads:
            return four_channels(literal(op.type.dtype, 0))
        index, choices = self._choices(op, handle)
        if len(choices) == 1:
            return _TextureCall(out, op, self._value, texture, *choices[0]).write()
        if len(choices) > _MOST_CHOICES:
            raise out.refuse(
                f"these textures and samplers make {len(choices):,} pairs, each a case in WGSL",
                "use one sampler, or an array of combined samplers",
            )
        # Neighbours may choose different cases, so derivatives are taken before they part.
        slopes = _TextureCall(out, op, self._value, texture, "").slopes()
        result = out.bind(out.construct(op.type, []), keyword="var") if op.id else None
        out.line(f"switch {index.text} {{")
        for number, chosen in enumerate(choices):
            with out.block(f"case {number}u" if number + 1 < len(choices) else "default", 1):
                value = _TextureCall(out, op, self._value, texture, *chosen).write(slopes)
                if result and value:
                    out.line(f"{result.text} = {value.text};")
        out.line("}")
        return result

    def _choices(self, op: Op, handle: tuple[Pointee, ...]) -> tuple[Expr, list[tuple[str, ...]]]:
        """An index, and the names that each of its values stands for."""
        index, textures = self._among(handle[0], self._textures.variables[handle[0].root].names)
        if op.name not in _SAMPLES:
            return index, [(name,) for name in textures]
        second, samplers = self._among(handle[1], self._textures.samplers[handle[1].root])
        if handle[0] == handle[1]:
            return index, list(zip(textures, samplers, strict=True))
        return _row_major(self._out, index, len(samplers), second), list(
            product(textures, samplers)
        )

    def _among(self, place: Pointee, names: list[str]) -> tuple[Expr, list[str]]:
        index = u32(0)
        for array, value in place.path:
            index = _row_major(self._out, index, array.count, as_index(self._value(value)))
        if index.value is None:
            return index, names
        return u32(0), [names[min(int(index.value), len(names) - 1)]]


def _row_major(out: WgslDraft, row: Expr, width: int, column: Expr) -> Expr:
    if row.value is not None and column.value is not None:
        return u32(int(row.value * width + column.value))
    if row.value == 0 or width == 1:
        return column if row.value == 0 else row
    return binary(binary(out.at_run_time(row), "*", u32(width)), "+", column)


class _TextureCall:
    """One operation on one texture."""

    def __init__(
        self,
        out: WgslDraft,
        op: Op,
        value: Callable[[int], Expr],
        texture: TextureVariable,
        name: str,
        sampler: str = "",
    ) -> None:
        self._out, self._op, self._value, self._operands = out, op, value, image_operands(op)
        self._texture, self._sampler, self._image = Expr(name), Expr(sampler), texture.image
        self._is_storage, self._source = texture.is_storage, texture.source
        self._axes = _AXES[texture.source.dimension]
        #: A 1D image that is declared as a 2D one, one texel high.
        self._is_row = self._axes < _AXES[texture.image.dimension]

    def slopes(self) -> list[Expr]:
        """Gradients that choose the level which this sample would. Empty if WGSL takes none."""
        out, image = self._out, self._image
        if self._op.name != "ImageSampleImplicitLod" or image.depth or image.dimension == "1d":
            return []
        out.use_derivatives("use SampleLevel or SampleGrad")
        place = out.reusable(self._in_plane(self._coordinates("f32")[0]))
        slopes = [like("dpdx", place), like("dpdy", place)]
        if "Bias" in self._operands:
            scale = out.bind(like("exp2", out.at_run_time(self._operand("Bias", "f32"))))
            slopes = [binary(slope, "*", scale) for slope in slopes]
        return [out.bind(slope) for slope in slopes]

    def write(self, slopes: Sequence[Expr] = ()) -> Expr | None:
        name = self._op.name
        if name == "ImageWrite":
            self._store()
            return None
        if name in ("ImageFetch", "ImageRead"):
            result = self._load()
        elif name in ("ImageQuerySize", "ImageQuerySizeLod"):
            result = self._size()
        elif name in ("ImageQueryLevels", "ImageQuerySamples"):
            result = self._call(f"textureNum{name.removeprefix('ImageQuery')}", "u32", 1)
        elif name in _SAMPLES:
            result = self._gather() if "Gather" in name else self._sample(slopes)
        else:
            raise self._out.refuse(
                f"WGSL has no equivalent of SPIR-V's {name}",
                "use Sample, SampleLevel, SampleGrad, Gather or Load",
            )
        return as_result(self._out, result, self._op.type)

    def _call(self, function: str, dtype: str, lanes: int, *arguments: Expr) -> Expr:
        return call(function, dtype, lanes, self._texture, *arguments)

    def _operand(self, name: str, dtype: str) -> Expr:
        return converted(self._out, self._value(self._operands[name][0]), dtype)

    def _in_plane(self, value: Expr, y: float = 0) -> Expr:
        return vector([value, literal(value.dtype, y)]) if self._is_row else value

    def _dimensions(self, *level: Expr) -> Expr:
        axes = 2 if self._image.dimension == "cube" else _AXES[self._image.dimension]
        return self._call("textureDimensions", "u32", axes, *level)

    def _size(self) -> Expr:
        level = [] if self._is_storage else [as_index(self._value(v)) for v in self._op.args[1:]]
        size = self._dimensions(*level)
        size = lanes_of(size, min(self._axes, size.lanes))
        layers = [self._call("textureNumLayers", "u32", 1)] if self._image.arrayed else []
        return vector([size, *layers])

    def _coordinates(self, dtype: str) -> list[Expr]:
        """The place within a layer, and then the layer if there are any."""
        whole = converted(self._out, self._value(self._op.args[1]), dtype)
        if not self._image.arrayed:
            return [lanes_of(whole, self._axes)]
        whole = self._out.reusable(whole)
        return [lanes_of(whole, self._axes), component(whole, self._axes)]

    def _texel(self) -> list[Expr]:
        if self._source.dimension == "subpass":
            position = self._out.built_in("position", 4, "f32")
            return [call("vec2<i32>", "i32", 2, lanes_of(position, 2))]
        place, *layer = self._coordinates("i32")
        for name in ("ConstOffset", "Offset"):
            if name in self._operands:
                place = binary(self._out.at_run_time(place), "+", self._operand(name, "i32"))
        return [self._in_plane(place), *layer]

    def _load(self) -> Expr:
        last = [self._operand(name, "i32") for name in ("Lod", "Sample") if name in self._operands]
        last = [] if self._is_storage else last[-1:] or [u32(0)]
        lanes = 1 if self._image.depth else 4
        return self._call("textureLoad", self._image.dtype, lanes, *self._texel(), *last)

    def _store(self) -> None:
        """WGSL lets a write beyond the edge land on any texel. Vulkan drops it."""
        out = self._out
        texel = [out.reusable(out.at_run_time(wrap(part, "u32"))) for part in self._texel()]
        value = four_channels(converted(out, self._value(self._op.args[2]), self._image.dtype))
        inside = call("all", "bool", 1, binary(texel[0], "<", self._dimensions()))
        if self._image.arrayed:
            layers = self._call("textureNumLayers", "u32", 1)
            inside = binary(inside, "&", binary(texel[1], "<", layers))
        store = self._call("textureStore", "", 0, *texel, value)
        out.line(f"if {inside.text} {{ {store.text}; }}")

    def _sampled_at(self, offset: int | None) -> tuple[list[Expr], list[Expr]]:
        """The arguments that follow the texture, and the offset that ends them if there is one."""
        out = self._out
        place, *layer = self._coordinates("f32")
        place = self._in_plane(place, 0.5)
        layer = [call("i32", "i32", 1, like("round", out.at_run_time(each))) for each in layer]
        known = None if offset is None else out.symbols.known_lanes(offset)
        ending = []
        if known and all(number in _SMALL_OFFSETS for number in known):
            ending = [self._in_plane(vector([literal("i32", number) for number in known]))]
        elif offset is not None:
            place = self._shifted(place, self._value(offset))
        reference = self._op.args[2:3] if "Dref" in self._op.name else ()
        depth = [converted(out, self._value(value), "f32") for value in reference]
        return [self._sampler, place, *layer, *depth], ending

    def _shifted(self, place: Expr, offset: Expr) -> Expr:
        """An offset counts texels of the level that is read, so that level must be the first."""
        if "Gather" not in self._op.name and not self._is_at_first_level():
            raise self._out.refuse(
                "beyond the first level, WGSL's offsets are constants from -8 to 7",
                "add the offset to the coordinates",
            )
        floats = spell("f32", place.lanes)
        texels = call(floats, "f32", place.lanes, self._in_plane(wrap(offset, "i32")))
        size = call(floats, "f32", place.lanes, self._dimensions())
        return binary(place, "+", binary(texels, "/", size))

    def _is_at_first_level(self) -> bool:
        return "Lod" in self._operands and self._value(self._operands["Lod"][0]).value == 0

    def _offset(self) -> int | None:
        given = self._operands.get("ConstOffset") or self._operands.get("Offset")
        return given[0] if given else None

    def _sample(self, slopes: Sequence[Expr]) -> Expr:
        function, level = self._level()
        if slopes:
            function, level = "Grad", list(slopes)
        arguments, offset = self._sampled_at(self._offset())
        lanes = 1 if self._image.depth else 4
        if "MinLod" not in self._operands:
            return self._call(f"textureSample{function}", "f32", lanes, *arguments, *level, *offset)
        arguments = [arguments[0], *map(self._out.reusable, arguments[1:])]
        free = self._call(f"textureSample{function}", "f32", lanes, *arguments, *level, *offset)
        least = self._out.reusable(self._operand("MinLod", "f32"))
        clamped = self._call("textureSampleLevel", "f32", lanes, *arguments, least, *offset)
        is_clamped = binary(self._chosen_level(function, arguments[1], level), "<", least)
        return select(is_clamped, clamped, free)

    def _chosen_level(self, function: str, place: Expr, level: list[Expr]) -> Expr:
        """The level that a sampler with no anisotropy takes. WGSL has no way to ask for it."""
        slopes = level if function == "Grad" else [like("dpdx", place), like("dpdy", place)]
        size = call(spell("f32", place.lanes), "f32", place.lanes, self._dimensions())
        steps = [call("length", "f32", 1, binary(slope, "*", size)) for slope in slopes]
        chosen = like("log2", like("max", *steps))
        return binary(chosen, "+", level[0]) if function == "Bias" else chosen

    def _level(self) -> tuple[str, list[Expr]]:
        """How the sampling function's name ends, and its arguments that choose the level."""
        out, operands = self._out, self._operands
        if self._image.dtype != "f32":
            raise out.refuse("WGSL cannot sample a texture of integers", "use Load or Gather")
        if "MinLod" in operands and (self._image.depth or self._image.dimension == "cube"):
            raise out.refuse(
                "WGSL cannot clamp one sample's level in a cube or a depth texture",
                "clamp it in the sampler",
            )
        if "Implicit" in self._op.name:
            out.use_derivatives("use SampleLevel, SampleGrad or SampleCmpLevelZero")
        if "Dref" in self._op.name:
            if self._is_at_first_level():
                return "CompareLevel", []
            if operands.keys() & {"Lod", "Grad", "Bias"}:
                raise out.refuse(
                    "WGSL compares only at the first level, or at the one that derivatives choose",
                    "use SampleCmp or SampleCmpLevelZero",
                )
            return "Compare", []
        if self._image.depth and operands.keys() & {"Grad", "Bias"}:
            raise out.refuse("WGSL has no bias or gradients for depth textures", "use SampleLevel")
        if "Grad" in operands:
            slopes = (converted(out, self._value(value), "f32") for value in operands["Grad"])
            return "Grad", [self._in_plane(slope) for slope in slopes]
        if "Bias" in operands:
            return "Bias", [self._operand("Bias", "f32")]
        if "Lod" not in operands:
            return "", []
        level = self._operand("Lod", "f32")
        if self._image.depth:
            level = call("i32", "i32", 1, like("round", out.at_run_time(level)))
        return "Level", [level]

    def _gather(self) -> Expr:
        if self._operands.keys() & {"Lod", "Bias", "Offsets"}:
            raise self._out.refuse(
                "WGSL gathers from the first level, with one offset or four constant ones",
                "gather once for each offset",
            )
        if "ConstOffsets" not in self._operands:
            return self._gather_once(self._offset())
        # Each offset picks the texel at the footprint's least x and y, which a gather gives last.
        offsets = self._out.symbols.module.globals[self._operands["ConstOffsets"][0]].args
        return vector([component(self._gather_once(offset), 3) for offset in offsets or [None] * 4])

    def _gather_once(self, offset: int | None) -> Expr:
        arguments, ending = self._sampled_at(offset)
        if "Dref" in self._op.name:
            return self._call("textureGatherCompare", "f32", 4, *arguments, *ending)
        channel = self._out.symbols.known(self._op.args[2])
        if channel is None or (self._image.depth and channel):
            raise self._out.refuse(
                "WGSL gathers a fixed channel, and a depth texture has only red", "use GatherRed"
            )
        first = [self._texture] if self._image.depth else [u32(channel), self._texture]
        return call("textureGather", self._image.dtype, 4, *first, *arguments, *ending)
