"""Which inputs each value of a kernel is made from.

Sources spread forward through the SPIR-V until nothing changes. The order of instructions and the
paths between them play no part, so a value may be given a source that no run lets it have. Each
component of a vector is followed apart, since it matters which axes of a dispatch a kernel reads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from slangkit.compiler.mends.backward_steps import as_steps
from slangkit.interface.model import Binding, Interface
from slangkit.scanning.code.locals import without_locals
from slangkit.scanning.code.names import KernelConstants, Namer, Resource
from slangkit.scanning.code.resources import KernelResources, is_array
from slangkit.spirv import names
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.operands import id_positions
from slangkit.spirv.types import Type, read_types, scalar_value


class ValueSource(NamedTuple):
    """The first four kinds are values. The others are what a pointer or a handle leads to."""

    kind: Literal[
        "constant", "contents", "extent", "built-in", "resource", "array", "block", "variable"
    ]
    name: str
    #: The field of a record, the axis of an extent or a built-in, or the id of a variable.
    part: str | int = ""
    #: The value is only compared with it or chosen by it, as a loop's counter is by its limit.
    is_bound: bool = False


Sources = frozenset[ValueSource]
#: One set for each component of a vector, and otherwise one in all.
Parts = tuple[Sources, ...]

NONE: Sources = frozenset()
_TARGETS = ("resource", "array", "block", "variable")
CHAINS = ("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")
#: These give one of their operands, or its bits, unchanged.
COPIES = ("CopyObject", "CopyLogical", "UConvert", "SConvert", "Bitcast", "Phi", "Select")
EXTENTS = ("ArrayLength", "ImageQuerySize", "ImageQuerySizeLod")
_TEXEL_READS = ("ImageRead", "ImageFetch", "ImageSample", "ImageGather", "ImageDrefGather")
#: The operations whose vector result has each component from the like component of its operands.
_MIXING = ("VectorTimesMatrix", "MatrixTimesVector", "Bitcast", "FunctionCall")


def targets(sources: Iterable[ValueSource]) -> list[ValueSource]:
    return sorted((source for source in sources if source.kind in _TARGETS), key=str)


def values(sources: Iterable[ValueSource]) -> Sources:
    return frozenset(source for source in sources if source.kind not in _TARGETS)


def as_bounds(sources: Iterable[ValueSource]) -> Sources:
    return frozenset(source._replace(is_bound=True) for source in values(sources))


class Flow:
    def __init__(self, code: bytes, interface: Interface, namer: Namer) -> None:
        self.module = module = as_steps(Module(code))
        self.interface, self.types = interface, read_types(module)
        self.constants, self.resources = (
            KernelConstants(interface, namer),
            KernelResources(interface, namer),
        )
        self._bodies = {
            number: [one for one in without_locals(function) if not self._is_annotation(one)]
            for number, function in module.functions.items()
        }
        self.body = [one for body in self._bodies.values() for one in body]
        parameters = {p.id: p for f in module.functions.values() for p in f.parameters}
        self.made_by = {
            **module.globals,
            **parameters,
            **{one.id: one for one in self.body if one.id},
        }
        self._operands = {id(one): _operands(one) for one in self.body}
        self._parts: dict[int, Parts] = {}
        #: The byte offset and the type of what a pointer into a block or an element points to,
        #: and likewise of a struct that was loaded through one.
        self._places: dict[int, tuple[int, Type]] = {}
        self._loaded_from: dict[int, list[ValueSource]] = {}
        #: All that is ever stored in a variable, passed as a parameter or returned, by its id.
        self._stored: dict[int, Sources] = defaultdict(frozenset)
        self._bounds: dict[int, Sources] = {}
        self._bindings = {binding.name: binding for binding in interface.bindings}
        for instruction in module.globals.values():
            self._declare(instruction)
        self._spread()

    def of(self, value: int) -> Sources:
        parts = self._parts.get(value, ())
        return parts[0] if len(parts) == 1 else NONE.union(*parts)

    def of_component(self, value: int, component: int) -> Sources:
        parts = self._parts.get(value, (NONE,))
        return parts[component] if 1 < len(parts) > component else self.of(value)

    def operands(self, instruction: Instruction) -> list[int]:
        return self._operands.get(id(instruction), [])

    def literal(self, value: int) -> int | float | None:
        """None unless it is a constant that no host can change."""
        made_by = self.made_by.get(value)
        if made_by is None or made_by.op.startswith("Spec"):
            return None
        return scalar_value(self.module, self.types, value)

    def type_of(self, value: int) -> Type:
        made_by = self.made_by.get(value)
        return self.types.get(made_by.type if made_by else 0) or Type(0, "Opaque")

    def origins(self, value: int, through: Iterable[str] = COPIES) -> Iterator[int]:
        """The values that this one may be, found by going back through those operations."""
        waiting, seen = [value], {value}
        while waiting:
            made_by = self.made_by.get(one := waiting.pop())
            if made_by is None or made_by.op not in through:
                yield one
                continue
            operands = self.operands(made_by)[made_by.op == "Select" :]
            waiting += (operand for operand in operands if operand not in seen)
            seen.update(operands)

    def plain_inputs(self, value: int) -> Sources:
        """The inputs that it may be, with no arithmetic on the way."""
        found = NONE
        for origin in self.origins(value):
            op = self.made_by[origin].op if origin in self.made_by else "FunctionParameter"
            if op.startswith(("Load", "CompositeExtract", "Spec", "Function", *EXTENTS)):
                found |= frozenset(one for one in values(self.of(origin)) if not one.is_bound)
        return found

    def add_bounds(self, bounds: dict[int, Sources]) -> None:
        """Let these values, and all that is made from them, carry what they are compared with."""
        for value, sources in bounds.items():
            self._bounds[value] = self._bounds.get(value, NONE) | sources
        if bounds:
            self._spread()

    def _is_annotation(self, instruction: Instruction) -> bool:
        if instruction.op != "ExtInst":
            return instruction.op.isdigit()
        return self.module.imports[instruction.args[0]].startswith("NonSemantic")

    def _declare(self, instruction: Instruction) -> None:
        op, result = instruction.op, instruction.id
        marks = self.module.decorations[result]
        if "SpecId" in marks and marks["SpecId"][0] in self.constants.by_specialization_id:
            constant = self.constants.by_specialization_id[marks["SpecId"][0]]
            self._parts[result] = (frozenset([ValueSource("constant", constant.name)]),)
        elif op in ("SpecConstantOp", "SpecConstantComposite"):
            self._operands[id(instruction)] = _operands(instruction)
            self._parts[result] = (NONE.union(*map(self.of, self.operands(instruction))),)
        elif op == "Variable" and (pointee := self.types[instruction.type].element):
            self._places[result] = 0, pointee
            self._parts[result] = self._variable(instruction, pointee)

    def _variable(self, variable: Instruction, pointee: Type) -> Parts:
        marks, storage = self.module.decorations[variable.id], self.types[variable.type].storage
        if "BuiltIn" in marks:
            name = names.BUILT_INS.get(marks["BuiltIn"][0], "")
            axes = range(pointee.count or 1)
            return tuple(frozenset([ValueSource("built-in", name, axis)]) for axis in axes)
        place = (marks.get("DescriptorSet", (0,))[0], marks.get("Binding", (None,))[0])
        for block in self.interface.constants:
            is_pushed = block.kind == "push" and storage == "PushConstant"
            if is_pushed or (block.kind != "push" and (block.set or 0, block.binding) == place):
                return (frozenset([ValueSource("block", block.name)]),)
        views = [b for b in self.interface.bindings if (b.set or 0, b.binding) == place and b.used]
        if not views or place[1] is None:
            name = self.module.names.get(variable.id, "")
            return (frozenset([ValueSource("variable", name, variable.id)]),)
        binding = max(views, key=lambda view: self._likeness(view, variable, pointee))
        if binding.implicit == "counter":
            return (frozenset([ValueSource("variable", binding.name, variable.id)]),)
        if is_array(binding):
            return (frozenset([ValueSource("array", binding.name)]),)
        return (_leading_to([self.resources.single(binding)]),)

    def _likeness(self, view: Binding, variable: Instruction, pointee: Type) -> tuple[bool, bool]:
        """How well one of the views at a binding matches a variable there."""
        held = pointee.element if is_array(view) and pointee.element else pointee
        stride = held.members[-1].type.stride if held.members else None
        is_alike = view.stride == stride and (view.image is None) == bool(held.members)
        return view.name == self.module.names.get(variable.id), is_alike

    def _spread(self) -> None:
        owned = [(function, one) for function, body in self._bodies.items() for one in body]
        before: object = None
        for _ in range(_MOST_PASSES):
            for function, instruction in owned:
                if instruction.op == "ReturnValue":
                    self._stored[function] |= self.of(instruction.args[0])
                elif parts := self._step(instruction):
                    bounds = self._bounds.get(instruction.id)
                    self._parts[instruction.id] = (
                        tuple(part | bounds for part in parts) if bounds else parts
                    )
            if before == (before := (dict(self._parts), dict(self._stored))):
                return

    def _step(self, instruction: Instruction) -> Parts | None:
        op, args = instruction.op, instruction.args
        if op == "Variable":
            name = self.module.names.get(instruction.id, "")
            return (frozenset([ValueSource("variable", name, instruction.id)]),)
        if op in CHAINS:
            return self._chain(instruction)
        if op == "Store" or op.startswith("Atomic"):
            given = map(self.of, self.operands(instruction)[1:])
            stored = self._bounds.get(instruction.id, NONE).union(*given)
            for target in targets(self.of(args[0])):
                if target.kind == "variable":
                    self._stored[int(target.part)] |= stored
        if not instruction.id:
            return None
        if op.startswith(("Load", "Atomic", "CooperativeMatrixLoad", *_TEXEL_READS)):
            return self._load(instruction)
        if op in EXTENTS:
            held = [target.name for target in targets(self.of(args[0]))]
            axes = range(self.types[instruction.type].count or 1)
            return tuple(
                frozenset(ValueSource("extent", name, axis) for name in held) for axis in axes
            )
        if op == "FunctionCall":
            return self._call(instruction)
        if op in ("CompositeExtract", "CompositeConstruct", "CompositeInsert", "VectorShuffle"):
            return self._composite(instruction)
        if op in ("CopyLogical", "CopyObject") and args[0] in self._places:
            self._places[instruction.id] = self._places[args[0]]
            if args[0] in self._loaded_from:
                self._loaded_from[instruction.id] = self._loaded_from[args[0]]
        result = self.types.get(instruction.type)
        if op in ("ConvertUToPtr", "Bitcast") and result and result.kind == "Pointer":
            return (self._as_pointer(self.of(args[0])),)
        operands, choosing = self.operands(instruction), NONE
        if op in ("UMod", "BitwiseAnd") and self.literal(args[1]) is not None:
            # The code itself now sets the range, whatever limited the operand.
            return (frozenset(source for source in self.of(args[0]) if not source.is_bound),)
        if op == "Select":
            choosing, operands = as_bounds(self.of(args[0])), operands[1:]
        if result and result.kind == "Vector" and op not in _MIXING:
            return tuple(
                choosing.union(*(self.of_component(one, index) for one in operands))
                for index in range(result.count)
            )
        return (choosing.union(*map(self.of, operands)),)

    def _call(self, call: Instruction) -> Parts:
        function, *arguments = call.args
        parameters = self.module.functions[function].parameters
        for parameter, argument in zip(parameters, arguments, strict=True):
            self._parts[parameter.id] = (self.of(parameter.id) | self.of(argument),)
            if argument in self._places:
                self._places[parameter.id] = self._places[argument]
        return (self._stored[function],)

    def _as_pointer(self, sources: Sources) -> Sources:
        """An integer of 64 bits that is cast to a pointer was an address all along."""
        if targets(sources):
            return sources
        found = []
        for source in sources:
            if source.kind == "constant" and not source.is_bound:
                constant = self.constants.by_name[source.name]
                if constant.dtype in ("u64", "i64"):
                    found.append(self.resources.pointed_at(constant))
        addresses = {resource.address for resource in found}
        return _leading_to(found) | {one for one in sources if one.name not in addresses}

    def _chain(self, chain: Instruction) -> Parts:
        base, *indices = chain.args
        sources, place = self.of(base), self._places.get(base)
        pointee = self.type_of(base).element
        offset, held = place or (0, pointee or Type(0, "Opaque"))
        if len(self._parts.get(base, ())) > 1:
            return (self.of_component(base, int(self.literal(indices[0]) or 0)),)
        if arrays := [source for source in sources if source.kind == "array"]:
            slot, *indices = indices
            sources = _leading_to(self._in_slot(self._bindings[arrays[0].name], slot))
            held = held.element or held
        steps = [self.literal(index) for index in indices]
        self._places[chain.id] = _inside(offset, held, steps["Ptr" in chain.op :])
        return (sources.union(*(values(self.of(index)) for index in indices)),)

    def _in_slot(self, binding: Binding, slot: int) -> list[Resource]:
        found = []
        for origin in self.origins(slot):
            inputs = self.plain_inputs(origin)
            if (literal := self.literal(origin)) is not None:
                found.append(self.resources.in_slot(binding, int(literal)))
            elif inputs and all(source.kind == "constant" for source in inputs):
                held = (self.constants.by_name[source.name] for source in sorted(inputs))
                found += (self.resources.in_slot(binding, constant) for constant in held)
            elif self.of(origin) or self.type_of(origin).kind != "Opaque":
                found += self.resources.in_any_slot(binding)
        return found

    def _load(self, load: Instruction) -> Parts:
        pointer = load.args[0]
        if len(self._parts.get(pointer, ())) > 1:
            return self._parts[pointer]
        found, result = targets(self.of(pointer)), self.types[load.type]
        if result.kind in ("Image", "Sampler", "SampledImage") and found:
            return (frozenset(found).union(*(self._stored[_id(one)] for one in found)),)
        offset, held = self._places.get(pointer, (0, result))
        if load.op != "Load":
            held = result
        if any(target.kind != "variable" for target in found):
            self._places[load.id], self._loaded_from[load.id] = (offset, held), found
            return self._contents(found, offset, held)
        return (values(self.of(pointer)).union(*(self._stored[_id(one)] for one in found)),)

    def _contents(self, found: list[ValueSource], offset: int, held: Type) -> Parts:
        """What lies at that place in any of those blocks and resources."""
        if held.kind == "Vector" and held.dtype != "bool":
            width = int(held.dtype.lstrip("bfiu")) // 8
            return tuple(self._at(found, offset, index * width) for index in range(held.count))
        return (NONE.union(*(self._at(found, start, 0) for start in _leaves(offset, held))),)

    def _at(self, found: list[ValueSource], offset: int, within: int) -> Sources:
        sources: set[ValueSource] = set()
        for target in found:
            if target.kind == "block":
                constant = self.constants.by_offset.get((target.name, offset + within))
                if constant and constant.pointer:
                    sources |= _leading_to([self.resources.pointed_at(constant)])
                elif constant:
                    sources.add(ValueSource("constant", constant.name))
            elif (
                target.kind == "resource" and self.resources.by_name[target.name].kind != "sampler"
            ):
                resource = self.resources.by_name[target.name]
                field = _field_at(resource, offset)
                sources.add(ValueSource("contents", resource.name, field))
                if resource.packing and field in resource.packing.pointers:
                    sources |= _leading_to([self.resources.behind(resource, field)])
            else:
                sources |= self._stored[_id(target)]
        return frozenset(sources)

    def _composite(self, instruction: Instruction) -> Parts:
        op, args = instruction.op, instruction.args
        if op == "CompositeExtract" and args[0] in self._loaded_from:
            found, place = self._loaded_from[args[0]], _inside(*self._places[args[0]], args[1:])
            if self._places[args[0]][1].kind != "Vector":
                self._places[instruction.id], self._loaded_from[instruction.id] = place, found
                return self._contents(found, *place)
        if op == "CompositeExtract":
            return (self.of_component(args[0], args[1]),)
        operands = self.operands(instruction)
        if self.types[instruction.type].kind != "Vector":
            return (NONE.union(*map(self.of, operands)),)
        parts = [
            self.of_component(operand, index)
            for operand in operands
            for index in range(self.type_of(operand).count or 1)
        ]
        if op == "VectorShuffle":
            return tuple(parts[index] if index < len(parts) else NONE for index in args[2:])
        if op == "CompositeInsert":
            new, *parts = parts
            parts[args[2]] = new
        return tuple(parts)


#: Each pass takes a source round one more loop, or through one more variable.
_MOST_PASSES = 8


def _operands(instruction: Instruction) -> list[int]:
    op, args = instruction.op, instruction.args
    if op == "Phi":
        return list(args[::2])
    if op == "Switch":
        return [args[0]]
    return [args[position] for position in id_positions(op, args)]


def _id(target: ValueSource) -> int:
    return int(target.part) if target.kind == "variable" else 0


def _leading_to(resources: Iterable[Resource]) -> Sources:
    return frozenset(ValueSource("resource", resource.name) for resource in resources)


def _inside(offset: int, held: Type, steps: Iterable[int | float | None]) -> tuple[int, Type]:
    """The place that these indices lead to. Every element of an array counts as its first."""
    for step in steps:
        if held.members:
            member = held.members[int(step or 0)]
            offset, held = offset + (member.offset or 0), member.type
        elif held.element:
            if held.kind == "Vector" and held.dtype != "bool":
                offset += int(step or 0) * int(held.dtype.lstrip("bfiu")) // 8
            held = held.element
    return offset, held


def _leaves(offset: int, held: Type) -> Iterator[int]:
    if held.members:
        for member in held.members:
            yield from _leaves(offset + (member.offset or 0), member.type)
    elif held.kind == "Vector" and held.dtype != "bool":
        yield from (_inside(offset, held, [index])[0] for index in range(held.count))
    elif held.element and held.kind != "Pointer":
        yield from _leaves(offset, held.element)
    else:
        yield offset


def _field_at(resource: Resource, offset: int) -> str:
    fields = resource.packing.fields if resource.packing else ()
    before = [field for field in fields if field.offset <= offset]
    return max(before, key=lambda field: field.offset).name if before else ""
