"""Texel buffers, which WebGPU lacks, as storage buffers whose words the shader converts."""

from __future__ import annotations

from collections.abc import Callable

from slangkit.interface.formats import FORMATS, Format
from slangkit.spirv.types import Type
from slangkit.writers.structured.pointers import Pointee
from slangkit.writers.structured.tree import U32, Op
from slangkit.writers.wgsl.conversions import bitcast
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
    splat,
    u32,
    vector,
    wrap,
)
from slangkit.writers.wgsl.images import as_result, converted, four_channels
from slangkit.writers.wgsl.memory import FlatMemory
from slangkit.writers.wgsl.resources import WgslResources


class TexelBuffers:
    """A texel beyond the end reads as zero, and is not written."""

    def __init__(
        self,
        out: WgslDraft,
        resources: WgslResources,
        memory: FlatMemory,
        value: Callable[[int], Expr],
    ) -> None:
        self._out, self._resources, self._memory, self._value = out, resources, memory, value

    def evaluate(self, op: Op, root: int) -> Expr | None:
        out, format = self._out, self._format(root)
        if op.name == "ImageQuerySize":
            return as_result(out, self._length(root), op.type)
        count, index = format.texel_bytes // 4, op.args[1]
        texel = U32 if count == 1 else Type(-1, "Vector", "u32", U32, count)
        texels = Type(-1, "RuntimeArray", element=texel, stride=format.texel_bytes)
        place = Pointee(root, "StorageBuffer", texel, path=((texels, index),))
        if op.name == "ImageWrite":
            value = four_channels(converted(out, self._value(op.args[2]), format.dtype))
            with out.block(f"if {self._holds(place).text}"):
                self._memory.store(place, _encode(format, out.bind(value)))
            return None
        words = select(self._holds(place), self._memory.load(place), splat(u32(0), count))
        return as_result(out, four_channels(_decode(format, out.bind(words))), op.type)

    def atomic(self, op: Op, place: Pointee) -> Expr | None:
        out = self._out
        result = out.bind(out.construct(op.type, []), keyword="var") if op.id else None
        with out.block(f"if {self._holds(place).text}"):
            old = self._memory.atomic(op, place)
            if result and old:
                out.line(f"{result.text} = {old.text};")
        return result

    def _format(self, root: int) -> Format:
        format = FORMATS[self._resources.textures.variables[root].image.format or ""]
        if format.texel_bytes % 4 or format.is_packed or format.is_bgra:
            raise self._out.refuse(
                f"a texel buffer of {format.name} cannot be lowered to WGSL",
                "use a format of 4, 8 or 16 bytes with equal channels, or a ByteAddressBuffer",
            )
        return format

    def _length(self, root: int) -> Expr:
        words = Expr(f"arrayLength(&{self._resources.homes[root].memory.name})", "u32", 1)
        count = self._format(root).texel_bytes // 4
        return words if count == 1 else binary(words, "/", u32(count))

    def _holds(self, place: Pointee) -> Expr:
        return binary(as_index(self._value(place.path[0][1])), "<", self._length(place.root))


def _decode(format: Format, words: Expr) -> Expr:
    bits = format.bits[0]
    if bits == 32:
        return bitcast(words, format.dtype)
    parts, each = [], 32 // bits
    for word in (component(words, index) for index in range(words.lanes)):
        if format.dtype == "f32":
            parts.append(call(f"unpack{each}x{bits}{format.encoding}", "f32", each, word))
        else:
            word = wrap(word, format.dtype)
            parts += [like("extractBits", word, u32(at), u32(bits)) for at in range(0, 32, bits)]
    return vector(parts)


def _encode(format: Format, texel: Expr) -> Expr:
    bits = format.bits[0]
    each, words = 32 // bits, []
    for first in range(0, format.channels, each):
        channels = [component(texel, first + index) for index in range(each)]
        if bits == 32:
            words.append(bitcast(channels[0], "u32"))
        elif format.dtype == "f32":
            words.append(call(f"pack{each}x{bits}{format.encoding}", "u32", 1, vector(channels)))
        else:
            word = literal("u32", 0)
            for index, channel in enumerate(channels):
                word = like("insertBits", word, wrap(channel, "u32"), u32(index * bits), u32(bits))
            words.append(word)
    return vector(words)
