"""What SPIR-V does with each image, which decides what the image's format must be able to do.

A variable's type says only that it is sampled or stored. Whether a format must filter, compare or
have atomics follows from the instructions, so each is traced back to its variables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from slangkit.devices.images import wrong_sampler
from slangkit.devices.protocol import Sampling
from slangkit.interface.model import Binding
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.types import Type, read_types

#: A descriptor set and a binding in it.
SetAndBinding = tuple[int, int]

#: The operands whose image or sampler an instruction's result carries on.
_CARRIED = {
    **dict.fromkeys(
        ("Load", "AccessChain", "InBoundsAccessChain", "CopyObject", "CompositeExtract", "Image"),
        slice(1),
    ),
    "SampledImage": slice(2),
    "Select": slice(1, 3),
    "Phi": slice(0, None, 2),
}


@dataclass
class ImageUse:
    is_read: bool = False
    has_atomics: bool = False
    #: The fewest components that any store gives; None if there is no store.
    stored_components: int | None = None
    #: The samplers that it is sampled with, plainly and with a comparison.
    samplers: set[SetAndBinding] = field(default_factory=set)
    comparison_samplers: set[SetAndBinding] = field(default_factory=set)
    #: The plain ones whose filter counts, as it does not for a gather.
    filters: set[SetAndBinding] = field(default_factory=set)

    def plain_samplings(
        self, name: str, given: Mapping[SetAndBinding, Sequence[Sampling]]
    ) -> list[Sampling]:
        """The states that the image `name` is sure to be sampled with, without a comparison.

        Raises if a sampler compares where the code does not, or the other way round.
        """
        samplings: list[Sampling] = []
        for at in self.samplers | self.comparison_samplers:
            states, compares = given[at], at in self.comparison_samplers
            if all((state.compare is not None) != compares for state in states):
                raise wrong_sampler(name, compares)
            # Which sampler of an array the kernel takes is not known before it runs.
            if not compares and len({state.filter for state in states}) == 1:
                samplings += states
        return samplings


class ImageUses:
    def __init__(self, module: Module) -> None:
        self._module, self._types = module, read_types(module)
        #: By place and dtype, since the images of several variables can share a descriptor heap.
        self._uses: dict[tuple[SetAndBinding, str], ImageUse] = defaultdict(ImageUse)
        self._sources: dict[int, list[int]] = defaultdict(list)
        self._type_ids = {one.id: one.type for one in module.globals.values()}
        if any(declared.kind == "Image" for declared in self._types.values()):
            self._link_values()
            for instruction in module.instructions():
                if instruction.op.startswith("Image"):
                    self._note(instruction)

    def of(self, binding: Binding) -> ImageUse:
        assert binding.image
        return self._uses[(binding.set or 0, binding.binding or 0), binding.image.dtype]

    def _link_values(self) -> None:
        functions = self._module.functions
        for number, function in functions.items():
            self._type_ids.update((one.id, one.type) for one in function.parameters)
            for one in (one for block in function.blocks.values() for one in block):
                self._type_ids[one.id] = one.type
                if one.op in _CARRIED:
                    self._sources[one.id] += one.args[_CARRIED[one.op]]
                elif one.op == "Store":
                    self._sources[one.args[0]].append(one.args[1])
                elif one.op == "ReturnValue":
                    self._sources[number].append(one.args[0])
                elif one.op == "FunctionCall":
                    self._sources[one.id].append(one.args[0])
                    parameters = functions[one.args[0]].parameters
                    for parameter, argument in zip(parameters, one.args[1:], strict=True):
                        self._sources[parameter.id].append(argument)

    def _variables(self, value: int) -> Iterator[tuple[SetAndBinding, Type]]:
        """The resources that a value can come from, each with the type of one descriptor."""
        pending, seen = [value], {value}
        while pending:
            current = pending.pop()
            marks = self._module.decorations.get(current, {})
            if "Binding" in marks:
                held = self._types[self._type_ids[current]]
                while held.element:
                    held = held.element
                yield (marks.get("DescriptorSet", (0,))[0], marks["Binding"][0]), held
            fresh = set(self._sources.get(current, ())) - seen
            seen |= fresh
            pending += fresh

    def _note(self, instruction: Instruction) -> None:
        op, variables = instruction.op, list(self._variables(instruction.args[0]))
        samplers = {place for place, held in variables if held.kind != "Image"}
        for place, held in variables:
            if held.kind not in ("Image", "SampledImage"):
                continue
            image = self._types[held.args[0]] if held.kind == "SampledImage" else held
            use = self._uses[place, self._types[image.args[0]].dtype]
            if op in ("ImageRead", "ImageSparseRead"):
                use.is_read = True
            elif op == "ImageTexelPointer":
                use.has_atomics = True
            elif op == "ImageWrite":
                components = self._types[self._type_ids[instruction.args[2]]].count or 1
                use.stored_components = min(components, use.stored_components or components)
            elif "Dref" in op:
                use.comparison_samplers |= samplers
            elif "Gather" in op or ("Sample" in op and "Query" not in op):
                use.samplers |= samplers
                if "Gather" not in op:
                    use.filters |= samplers
