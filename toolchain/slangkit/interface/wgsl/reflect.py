"""The interface of each entry point in a WGSL file."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from slangkit.core.findings import Location, SlangkitError, compile_error
from slangkit.interface.model import Binding, ConstantBlock, Interface, Specialization
from slangkit.interface.wgsl.declarations import Declaration, Phrase, parse
from slangkit.interface.wgsl.features import features_among
from slangkit.interface.wgsl.layout import Evaluator
from slangkit.interface.wgsl.tokens import tokenize
from slangkit.spirv.types import round_up

_STAGES = ("compute", "vertex", "fragment")


def reflect(text: str, file: str) -> list[Interface]:
    """Raises a located `compile` finding at what it cannot read."""
    try:
        declarations = parse(text, file)
        features = features_of(text)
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
            workgroup_size=self._workgroup_size() if stage == "compute" else (1, 1, 1),
            shared_bytes=shared_bytes,
            bindings=tuple(bindings),
            constants=tuple(blocks),
            specialization=tuple(map(self._override, overrides)),
            measured=self._measured([b.name for b in bindings if b.kind == "buffer" and b.used]),
        )

    def _workgroup_size(self) -> tuple[int, ...]:
        axes = self._entry.attributes.get("workgroup_size", [])
        if not 1 <= len(axes) <= 3:
            message = "a compute entry point needs a @workgroup_size of one to three axes"
            raise compile_error(message, self._entry.name.location)
        return (*(self._evaluator.integer(axis, 1) for axis in axes), 1, 1)[:3]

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
            kind: Literal["texture", "sampler", "other"] = "other"
            if of[0].text.startswith(("texture", "sampler")):
                kind = "texture" if of[0].text.startswith("texture") else "sampler"
            return replace(binding, kind=kind, writable=any("write" in word.text for word in of))
        binding = replace(binding, writable="read_write" in declared.space)
        layout = self._evaluator.layout(of)
        if layout.unbounded and not layout.element:  # a header, then an array
            return binding
        element = layout.element or layout
        return replace(binding, stride=element.stride, element=element.fields)

    def _block(self, declared: Declaration) -> ConstantBlock:
        name, layout = declared.name.text, self._evaluator.layout(_type(declared))
        fields = tuple(replace(field, name=field.name or name) for field in layout.fields)
        if declared.space[0] != "uniform":
            return ConstantBlock(name, "push", layout.size, fields)
        size = round_up(layout.size, 16)
        return ConstantBlock(name, "uniform", size, fields, *self._place(declared))

    def _override(self, declared: Declaration) -> Specialization:
        try:
            default = self._evaluator.number(declared.value) if declared.value else None
        except SlangkitError:
            default = None  # The pipeline works it out; no host needs it.
        if not isinstance(default, (int, float)):
            default = None
        if declared.type:
            field = self._evaluator.layout(declared.type).fields[0]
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


def _type(declared: Declaration) -> Phrase:
    if declared.type is None:
        raise compile_error(f"'{declared.name.text}' needs a type", declared.name.location)
    return declared.type
