"""Images, as CUDA's texture and surface objects.

A texture object holds its sampler's state, so the code only notes which samplers go with each
image, for the host. A surface holds bits, which the code converts by the image's format. One that
has no format in the source and is only written takes any, since the hardware converts a store.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from slangkit.interface.formats import FORMATS, Format
from slangkit.interface.model import Binding
from slangkit.interface.types import Image
from slangkit.spirv.names import IMAGE_FORMATS
from slangkit.writers.cuda import floats, integers
from slangkit.writers.cuda.draft import CudaDraft
from slangkit.writers.cuda.memory import CudaMemory
from slangkit.writers.cuda.operations import from_normalized, regroup, to_normalized, zero
from slangkit.writers.cuda.values import (
    Value,
    binary,
    call,
    convert,
    integer,
    listed,
    named,
    real,
    reinterpret,
    scalar,
    spell,
    uint,
    vector,
)
from slangkit.writers.structured.pointers import Pointee, Pointers, image_operands
from slangkit.writers.structured.tree import Body, Op, operations

_AXES = {"1d": 1, "2d": 2, "3d": 3, "cube": 3}
#: Stands for a count of layers or levels, which CUDA cannot ask for. Most kernels never use it.
UNCOUNTED = named("sk_uncounted", scalar("u32"))
_HARMLESS = {"NonPrivateTexel", "SignExtend", "ZeroExtend", "Nontemporal"}
_OFFSETS = ("ConstOffset", "Offset")
#: By a texel's size in bytes, the type that a surface moves it as.
_CARRIERS = {1: ("u8", 1), 2: ("u16", 1), 4: ("u32", 1), 8: ("u32", 2), 16: ("u32", 4)}


class CudaImages:
    def __init__(
        self,
        out: CudaDraft,
        pointers: Pointers,
        memory: CudaMemory,
        value: Callable[[int], Value],
        body: Body,
    ) -> None:
        self._out, self._pointers, self._memory, self._value = out, pointers, memory, value
        reads = (op for op in operations(body) if op.name == "ImageRead")
        self._read = {pointers.handle(op.args[0])[0].root for op in reads}
        #: By an image's name, those of the samplers that it is sampled with.
        self._samplers: dict[str, set[str]] = defaultdict(set)
        #: The storage images that may have any format.
        self._formatless: set[str] = set()

    def evaluate(self, op: Op) -> Value | None:
        out, places = self._out, self._pointers.handle(op.args[0])
        binding = self._memory.binding(places[0].root)
        image = binding.image
        if image is None or image.dimension not in _AXES or image.multisampled:
            raise out.refuse("texel buffers and multisampled images")
        handle = self._memory.resource(places[0])
        if op.name.startswith("ImageQuery"):
            return self._query(op, binding, image, handle)
        options = {
            name: [self._value(one) for one in ids]
            for name, ids in image_operands(op).items()
            if name not in _HARMLESS
        }
        allowed = ("Lod", "Grad") if op.name == "ImageSampleExplicitLod" else ("Lod", *_OFFSETS)
        offsets = [
            lane for name in _OFFSETS if name in options for lane in out.parts(options[name][0])
        ]
        if others := options.keys() - set(allowed):
            raise out.refuse(f"the image operand {min(others)}")
        at = out.parts(self._value(op.args[1]))[: _AXES[image.dimension] + image.arrayed]
        if op.name in ("ImageSampleExplicitLod", "ImageGather"):
            self._samplers[binding.name].add(self._memory.binding(places[-1].root).name)
            if op.name == "ImageGather":
                return self._gather(op, image, handle, at, offsets)
            return self._as_result(op, self._sample(op, image, handle, at, options))
        at = [convert(integers.signed_word(one), "i32") for one in at]
        at[: len(offsets)] = (convert(x, "i32") for x in map(integers.RULES["IAdd"], at, offsets))
        if op.name == "ImageFetch":
            return self._fetch(op, image, handle, at, options.get("Lod", [uint(0)])[0])
        if op.name not in ("ImageRead", "ImageWrite") or options or image.dimension == "cube":
            raise out.refuse(f"this form of {op.name}")
        return self._surface(op, binding, places[0], handle, at)

    def described(self, binding: Binding) -> Binding:
        """With what the code has shown of its image."""
        if (image := binding.image) is None:
            return binding
        image = replace(image, samplers=tuple(sorted(self._samplers[binding.name])))
        if binding.name in self._formatless:
            image = replace(image, format=None)
        return replace(binding, type=image)

    def _as_result(self, op: Op, lanes: Sequence[Value]) -> Value:
        kept = lanes[: op.type.count or 1]
        return self._out.build(op.type, [convert(lane, op.type.dtype) for lane in kept])

    def _sample(
        self, op: Op, image: Image, handle: str, at: list[Value], options: dict[str, list[Value]]
    ) -> list[Value]:
        out, dtype = self._out, _read_as(op.type.dtype)
        at = [convert(one, "f32") for one in at]
        if image.arrayed:
            at[-1] = convert(
                floats.RULES["FMax"](floats.RULES["Round"](at[-1]), real("f32", 0)), "i32"
            )
        detail = options.get("Lod", [])
        for slope in options.get("Grad", ()):
            lanes = out.parts(slope)
            lanes += [real("f32", 0)] * (len(lanes) == 3)
            detail.append(out.build(vector("f32", len(lanes)), lanes))
        function = f"tex{_geometry(image)}{'Grad' if 'Grad' in options else 'Lod'}"
        text = f"{function}<{spell(dtype, 4)}>({handle}, {listed([*at, *detail])})"
        return out.parts(Value(text, vector(dtype, 4)))

    def _gather(
        self, op: Op, image: Image, handle: str, at: list[Value], offsets: list[Value]
    ) -> Value:
        """CUDA's own gather takes only special arrays, so each texel is sampled at its centre."""
        if image.dimension != "2d":
            raise self._out.refuse("gathers from cubes")
        out, channel, axes = self._out, self._value(op.args[2]).number or 0, []
        for axis, offset in enumerate(offsets or [uint(0)] * 2):
            size = out.bind(convert(_size("texture", axis, handle), "f32"))
            moved = convert(integers.signed_word(offset), "f32")
            first = out.bind(call("sk_first_centre", "f32", convert(at[axis], "f32"), size, moved))
            axes.append([binary(x, "/", size) for x in (first, binary(first, "+", real("f32", 1)))])
        level = {"Lod": [real("f32", 0)]}
        corners = ([axes[0][x], axes[1][y], *at[2:]] for x, y in ((0, 1), (1, 1), (1, 0), (0, 0)))
        return self._as_result(
            op, [self._sample(op, image, handle, one, level)[channel] for one in corners]
        )

    def _fetch(self, op: Op, image: Image, handle: str, at: list[Value], level: Value) -> Value:
        if image.dimension == "1d":  # CUDA's own fetch is only for lines that have no levels.
            level = self._out.reusable(level)
            width = convert(_at_level(_size("texture", 0, handle), level), "f32")
            centre = binary(binary(convert(at[0], "f32"), "+", real("f32", 0.5)), "/", width)
            detail = {"Lod": [convert(level, "f32")]}
            return self._as_result(op, self._sample(op, image, handle, [centre, *at[1:]], detail))
        function = f"sk_fetch_{image.dimension}{'_layered' * image.arrayed}"
        text = f"{function}({handle}, {listed([*at, convert(level, 'i32')])})"
        words = self._out.parts(Value(text, vector("u32", 4)))
        return self._as_result(op, [reinterpret(word, _read_as(op.type.dtype)) for word in words])

    def _query(self, op: Op, binding: Binding, image: Image, handle: str) -> Value:
        if op.name == "ImageQueryLevels":
            return self._as_result(op, [UNCOUNTED])
        if op.name not in ("ImageQuerySize", "ImageQuerySizeLod"):
            raise self._out.refuse(f"the instruction {op.name}")
        kind = "surface" if binding.writable else "texture"
        sizes = [_size(kind, axis, handle) for axis in range((op.type.count or 1) - image.arrayed)]
        for level in (self._out.reusable(self._value(one)) for one in op.args[1:]):
            if level.number != 0:
                sizes = [_at_level(size, level) for size in sizes]
        return self._as_result(op, [*map(self._out.bind, sizes), UNCOUNTED])

    def _surface(
        self, op: Op, binding: Binding, place: Pointee, handle: str, at: list[Value]
    ) -> Value | None:
        out, image = self._out, binding.image
        assert image
        is_formatless = IMAGE_FORMATS[place.type.args[6]] == "Unknown"
        if is_formatless and place.root not in self._read and not image.arrayed:
            self._formatless.add(binding.name)
            words = [reinterpret(lane, "u32") for lane in self._texel(op, 4)]
            texel = out.build(vector("u32", 4), words)
            out.line(f"sk_store_{image.dimension}({handle}, {listed([*at, texel])});")
            return None
        format = FORMATS.get(image.format or "")
        if format is None or format.is_packed or format.is_bgra:
            raise out.refuse(f"storage images of the format {image.format or 'of three channels'}")
        carrier, stored = vector(*_CARRIERS[format.texel_bytes]), _stored_as(format)
        across = integers.RULES["IMul"](at[0], integer("i32", format.texel_bytes))
        where = f"{handle}, {listed([convert(across, 'i32'), *at[1:]])}, cudaBoundaryModeZero"
        channels = vector(stored, format.channels)
        if op.name == "ImageWrite":
            lanes = [_encoded(lane, format) for lane in self._texel(op, format.channels)]
            bits = regroup(out, out.build(channels, lanes), carrier)
            out.line(f"surf{_geometry(image)}write({bits.text}, {where});")
            return None
        bits = out.bind(
            Value(f"surf{_geometry(image)}read<{out.type_name(carrier)}>({where})", carrier)
        )
        lanes = out.parts(regroup(out, bits, channels))
        if format.encoding.endswith("norm"):
            lanes = [from_normalized(lane) for lane in lanes]
        missing = [integer("i32", at == 3) for at in range(len(lanes), 4)]
        return self._as_result(op, [*lanes, *missing])

    def _texel(self, op: Op, channels: int) -> list[Value]:
        value = self._value(op.args[2])
        lanes = [*self._out.parts(value), *[zero(self._out, scalar(value.dtype))] * 3]
        return [convert(lane, _read_as(value.dtype)) for lane in lanes[:channels]]


def _size(kind: str, axis: int, handle: str) -> Value:
    return Value(f"sk_{kind}_size<{axis}>({handle})", scalar("u32"))


def _at_level(size: Value, level: Value) -> Value:
    return integers.RULES["UMax"](integers.RULES["ShiftRightLogical"](size, level), uint(1))


def _read_as(dtype: str) -> str:
    return f"{dtype[0]}32"


def _geometry(image: Image) -> str:
    name = "Cubemap" if image.dimension == "cube" else image.dimension.upper()
    return name + "Layered" * image.arrayed


def _stored_as(format: Format) -> str:
    return {"f": "f", "s": "i", "u": "u"}[format.encoding[0]] + str(format.bits[0])


def _encoded(lane: Value, format: Format) -> Value:
    if format.encoding.endswith("norm"):
        return to_normalized(lane, _stored_as(format))
    return convert(lane, _stored_as(format))
