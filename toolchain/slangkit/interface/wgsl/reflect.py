"""The interface of each entry point in a WGSL file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from slangkit.core.findings import Location, SlangkitError, compile_error
from slangkit.interface.images import descriptor_of
from slangkit.interface.model import Binding, ConstantBlock, Interface, Specialization
from slangkit.interface.types import Array, DataType, Member, Record, Sampler, axes_of, fields_of
from slangkit.interface.wgsl.declarations import Declaration, Phrase, parse
from slangkit.interface.wgsl.features import features_among
from slangkit.interface.wgsl.layout import Evaluator, WgslLayout
from slangkit.interface.wgsl.textures import image_named
from slangkit.interface.wgsl.tokens import Cursor, tokenize
from slangkit.spirv.types import round_up

_STAGES = ("compute", "vertex", "fragment")


def reflect(text: str, file: str) -> list[Interface]:
    """Raises a located `compile` finding at what it cannot read."""
    try:
        tokens = list(tokenize(text, file))
        declarations, features = parse(tokens), features_among(tokens)
        return [
            replace(_Reader(declarations, function).interface(stage), features=features)
            for function in declarations.values()
            for stage in _STAGES
            if function.kind == "fn" and stage in function.attributes
        ]
    except RecursionError:
        raise compile_error("a type or an expression nests too deeply", Location(file, 1)) from None


def features_of(text: str) -> tuple[str, ...]:
    """What a device must have to compile this file, whichever entry point it is to run."""
    try:
        tokens = list(tokenize(text, ""))
    except SlangkitError:
        return ()
    return features_among(tokens)


def overridden_workgroup(
    text: str, interface: Interface, values: Mapping[str, int | float]
) -> tuple[int, ...]:
    """The entry point's workgroup size, with these values for the Interface's constants."""
    declarations = parse(list(tokenize(text, "")))
    plain = Evaluator(declarations)
    names = {plain.attribute(d, "id"): n for n, d in declarations.items() if d.kind == "override"}
    overrides = {
        one.name if one.id is None else names.get(one.id, one.name): values[one.name]
        for one in interface.specialization
        if one.name in values
    }
    return _workgroup_size(declarations[interface.entry], Evaluator(declarations, overrides))


def _workgroup_size(entry: Declaration, evaluator: Evaluator) -> tuple[int, ...]:
    axes = entry.attributes.get("workgroup_size", [])
    if not 1 <= len(axes) <= 3:
        message = "a compute entry point needs a @workgroup_size of one to three axes"
        raise compile_error(message, entry.name.location)
    return (*(evaluator.integer(axis, 1) for axis in axes), 1, 1)[:3]


class _Reader:
    def __init__(self, declarations: dict[str, Declaration], entry: Declaration) -> None:
        self._declarations, self._entry = declarations, entry
        self._evaluator = Evaluator(declarations)
        self._used, waiting = {entry.name.text}, [entry]
        while waiting:
            reached = waiting.pop().mentions & declarations.keys() - self._used
            self._used |= reached
            waiting += (declarations[name] for name in reached)

    def interface(self, stage: str) -> Interface:
        bindings, blocks, shared_bytes = [], [], 0
        for name, declared in self._declarations.items():
            space = declared.space[0] if declared.space else "handle"
            if declared.kind != "var" or space == "private":
                continue
            if space in ("storage", "handle"):
                bindings.append(self._binding(declared))
            elif name not in self._used:
                continue
            elif space == "workgroup":
                shared_bytes += round_up(self._evaluator.layout(_type(declared)).size, 16)
            else:
                blocks.append(self._block(declared))
        overrides = [d for d in self._declarations.values() if d.kind == "override"]
        return Interface(
            entry=self._entry.name.text,
            stage=stage,
            workgroup_size=_workgroup_size(self._entry, self._evaluator)
            if stage == "compute"
            else (1, 1, 1),
            shared_bytes=shared_bytes,
            bindings=tuple(bindings),
            constants=tuple(blocks),
            specialization=tuple(map(self._override, overrides)),
            measured=self._measured([b.name for b in bindings if b.kind == "buffer" and b.used]),
        )

    def _place(self, declared: Declaration) -> tuple[int, int]:
        group, binding = (self._evaluator.attribute(declared, a) for a in ("group", "binding"))
        if group is None or binding is None:
            message = f"'{declared.name.text}' needs a @group and a @binding"
            raise compile_error(message, declared.name.location)
        return group, binding

    def _binding(self, declared: Declaration) -> Binding:
        name, of = declared.name.text, _type(declared)
        group, number = self._place(declared)
        binding = Binding(name, "buffer", used=name in self._used, set=group, binding=number)
        if not declared.space or of[0].text == "binding_array":
            return self._handle(binding, of)
        layout = self._evaluator.layout(of)
        stride, held = _element_of(layout)
        writable = "read_write" in declared.space
        return replace(
            binding, writable=writable, stride=stride, type=held, descriptor="storage-buffer"
        )

    def _handle(self, binding: Binding, of: Phrase) -> Binding:
        cursor = Cursor(of)
        word = cursor.name().text
        arguments = cursor.items(">", angles=True) if cursor.accept("<") else []
        alias = self._declarations.get(word)
        if alias and alias.kind == "alias" and alias.value:
            return self._handle(binding, alias.value)
        if word in ("sampler", "sampler_comparison"):
            sampler = Sampler(comparison=word != "sampler")
            return replace(binding, kind="sampler", type=sampler, descriptor="sampler")
        if image := image_named(word, [argument[0].text for argument in arguments]):
            descriptor = descriptor_of(image, is_storage=image.format is not None)
            writable = image.access != "read"
            return replace(
                binding, kind="texture", writable=writable, type=image, descriptor=descriptor
            )
        if word == "acceleration_structure":
            return replace(binding, kind="other", descriptor="acceleration-structure")
        kind: Literal["texture", "other"] = "texture" if word.startswith("texture") else "other"
        return replace(binding, kind=kind, writable=any("write" in token.text for token in of))

    def _block(self, declared: Declaration) -> ConstantBlock:
        name, layout = declared.name.text, self._evaluator.layout(_type(declared))
        held = layout.type
        if not isinstance(axes_of(held)[1], Record):  # its one field goes by the variable's name
            held = Record((Member(name, 0, held),))
        if declared.space[0] != "uniform":
            return ConstantBlock(name, "push", layout.size, held)
        size = round_up(layout.size, 16)
        return ConstantBlock(name, "uniform", size, held, *self._place(declared))

    def _override(self, declared: Declaration) -> Specialization:
        try:
            default = self._evaluator.number(declared.value) if declared.value else None
        except SlangkitError:
            default = None  # The pipeline works it out; no host needs it.
        if not isinstance(default, (int, float)):
            default = None
        if declared.type:
            field = fields_of(self._evaluator.layout(declared.type).type)[0]
            dtype, boolean = field.dtype, field.boolean
        else:
            dtype, boolean = self._inferred(declared, default), isinstance(default, bool)
        number = self._evaluator.attribute(declared, "id")
        return Specialization(declared.name.text, dtype, default, boolean, number)

    def _inferred(self, declared: Declaration, default: int | float | None) -> str:
        """The dtype of an override that states none: the first that its value mentions."""
        if isinstance(default, bool):
            return "u32"
        if not isinstance(default, int):
            return "f32"
        seen, waiting = set[str](), list(declared.value or ())
        while waiting:
            word = waiting.pop(0).text
            if word == "u32" or (word[:1].isdigit() and word.endswith("u")):
                return "u32"
            if word == "i32":
                break
            if word not in seen and (other := self._declarations.get(word)):
                seen.add(word)
                waiting[:0] = other.type or other.value or ()
        return "i32"

    def _measured(self, buffers: list[str]) -> tuple[str, ...]:
        asked = {name for used in self._used for name in self._declarations[used].measures}
        # A local pointer may be to any buffer.
        return tuple(sorted(name for name in buffers if name in asked or "" in asked))


def _element_of(contents: WgslLayout) -> tuple[int | None, DataType]:
    """A buffer's stride and element. One with a header before its array has no stride."""
    members = contents.type.members if isinstance(contents.type, Record) else ()
    last = members[-1].type if members else contents.type
    if not isinstance(last, Array) or last.count:
        return contents.stride, contents.type
    if len(members) > 1:
        return None, contents.type
    return last.stride, last.element


def _type(declared: Declaration) -> Phrase:
    if declared.type is None:
        raise compile_error(f"'{declared.name.text}' needs a type", declared.name.location)
    return declared.type
