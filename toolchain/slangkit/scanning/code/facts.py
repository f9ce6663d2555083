"""How a kernel uses each of its inputs. Guesses start from this, and findings are weighed by it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from slangkit.core.findings import Location
from slangkit.interface.model import Interface
from slangkit.scanning.code import words
from slangkit.scanning.code.control import decided_by
from slangkit.scanning.code.flow import (
    CHAINS,
    NONE,
    Flow,
    Sources,
    ValueSource,
    as_bounds,
    targets,
    values,
)
from slangkit.scanning.code.guards import ORDERINGS, POSITIONS, Guard, Guards
from slangkit.scanning.code.names import Constant, Namer, Resource
from slangkit.scanning.code.resources import is_short
from slangkit.spirv import names
from slangkit.spirv.module import Function, Instruction, distrusting

_DIVISIONS = ("UDiv", "SDiv", "UMod", "SRem", "SMod")
_SHIFTS = ("ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic")
_ACCESSES = ("Load", "Store", "Atomic", "CooperativeMatrixLoad", "CooperativeMatrixStore")
_TO_INTEGERS = ("ConvertFToU", "ConvertFToS")
#: With a fixed operand, these keep the order of the other one's values.
_IN_STEP = ("IAdd", "ISub", "IMul", "Bitcast", "UConvert", "SConvert", "CopyObject")
#: A case's values for the extents that a kernel asks for, by axis.
_IMAGE_EXTENTS = ("image_width", "image_height", "image_depth")


@dataclass
class Use:
    """What the code does with one constant, or with the contents of one buffer or field."""

    #: The numbers that it is tested for being, and the bits that are tested in it.
    equals: set[int] = field(default_factory=set)
    #: The numbers that it is tested for being above or below.
    thresholds: set[int | float] = field(default_factory=set)
    #: The lengths of the shared and local arrays whose indices it makes or limits.
    lengths: set[int] = field(default_factory=set)
    #: The steps of the loops that it ends, and the fixed numbers that it is divided by.
    steps: set[int] = field(default_factory=set)
    #: The values at which a divisor that is made from it is zero.
    poles: set[int] = field(default_factory=set)
    #: An integer is compared with it, or divided by it.
    limits: bool = False
    divides: bool = False
    #: That integer is made from a thread's position.
    guards: bool = False
    #: It goes into an index, or into the count of a shift.
    addresses: bool = False
    shifts: bool = False
    #: A float that is made from it is converted to an integer.
    is_rounded: bool = False


@dataclass
class Traffic:
    """How the code reaches one resource."""

    #: The scalars that are loaded and stored, as the kernel means them.
    dtypes: set[str] = field(default_factory=set)
    #: Those that each line writes, or reads as floats. They may be narrower than its words.
    meanings: set[tuple[Location | None, str]] = field(default_factory=set)
    is_written: bool = False
    #: Threads combine floats in it by compare-and-swap, whose order only changes the rounding.
    swaps_floats: bool = False
    #: Threads count or signal in it, with atomics.
    is_counter: bool = False
    #: The code asks about levels of the image other than its first.
    has_levels: bool = False
    #: What its indices are made from, or limited by.
    ties: Sources = NONE


@dataclass(frozen=True)
class Operation:
    """An access, or an instruction whose result some operands leave undefined."""

    location: Location | None
    #: The resource or the variable that is accessed. Empty for any other instruction.
    memory: str
    is_shared: bool
    #: What its address, or the operands that matter, are made from or limited by.
    ties: Sources


@dataclass
class Facts:
    constants: dict[str, Constant]
    resources: dict[str, Resource]
    #: By the constant's name, and for contents by the buffer's name and the field's.
    uses: dict[str | tuple[str, str], Use]
    traffic: dict[str, Traffic]
    operations: list[Operation]
    guards: list[Guard]
    #: The value of a case that gives each extent which the kernel asks for, by resource and axis.
    extents: dict[tuple[str, int], str]
    #: The axes along which workgroups can tell themselves apart.
    axes: set[int]
    #: Those of them along which it asks for the group's number, or for the count of groups.
    counted_axes: set[int]
    #: The constants that it reads.
    read: set[str]
    #: The buffers and images whose contents decide a branch.
    deciding_contents: set[str]
    #: Whether it uses what an atomic returns, which depends on the order of its threads.
    takes_tickets: bool
    namer: Namer


@distrusting()
def read_facts(code: bytes, interface: Interface, taken_names: Iterable[str]) -> Facts:
    namer = Namer(taken_names)
    return _Reader(Flow(code, interface, namer), namer).facts()


class _Reader:
    def __init__(self, flow: Flow, namer: Namer) -> None:
        self._flow, self._namer = flow, namer
        self._uses: dict[str | tuple[str, str], Use] = defaultdict(Use)
        self._traffic: dict[str, Traffic] = defaultdict(Traffic)
        self._operations: list[Operation] = []
        self._extents: dict[tuple[str, int], str] = {}
        self._extent_names: dict[str, str] = {}
        self._guards = Guards(flow, self._name_of)

    def facts(self) -> Facts:
        flow = self._flow
        read = self._read_sources()
        for source in sorted(one for one in read if one.kind == "extent"):
            self._name_of(source)
        guards = list(dict.fromkeys(self._guards.all()))
        flow.add_bounds(self._tallies())
        flow.add_bounds(self._bounds())
        for instruction in (*flow.module.globals.values(), *flow.body):
            self._note_values(instruction)
            self._note_hazard(instruction)
            self._note_access(instruction)
        built_ins = [source for source in read if source.kind == "built-in"]
        operands = {value for one in flow.body for value in flow.operands(one)}
        tickets = [one for one in flow.body if one.op.startswith("Atomic") and one.id in operands]
        return Facts(
            flow.constants.by_name,
            flow.resources.by_name,
            dict(self._uses),
            {name: self._traffic[name] for name in flow.resources.by_name},
            list(dict.fromkeys(self._operations)),
            guards,
            self._extents,
            {int(source.part) for source in built_ins if source.name in POSITIONS},
            {int(s.part) for s in built_ins if s.name in ("WorkgroupId", "NumWorkgroups")},
            {source.name for source in read if source.kind == "constant"},
            {source.name for *_, contents in self._branches_on_contents() for source in contents},
            any(one.op not in ("AtomicCompareExchange", "AtomicLoad") for one in tickets),
            self._namer,
        )

    def _read_sources(self) -> Sources:
        """Those that reach a branch, an address or a store."""
        flow, found = self._flow, NONE
        for one in flow.body:
            if not one.id or one.op.startswith(("Atomic", "Image", *CHAINS)):
                operands = flow.operands(one)[one.op in CHAINS :]
                found = found.union(*map(flow.of, operands))
        return values(found)

    def _name_of(self, source: ValueSource) -> str | None:
        if source.kind == "constant":
            return None if self._flow.constants.by_name[source.name].is_float else source.name
        resource = self._flow.resources.by_name.get(source.name)
        if source.kind != "extent" or resource is None:
            return None
        # Kernels tend to measure one buffer or image, and take the others to be as large.
        wanted = _IMAGE_EXTENTS[int(source.part)] if resource.image else "length"
        if wanted not in self._extent_names:
            self._extent_names[wanted] = self._namer.fresh(wanted)
        return self._extents.setdefault((source.name, int(source.part)), self._extent_names[wanted])

    def _bounds(self) -> dict[int, Sources]:
        """For each integer that is compared, the inputs on the other side."""
        flow = self._flow
        bounds: dict[int, Sources] = defaultdict(frozenset)
        for comparison in (one for one in flow.body if one.op in ORDERINGS):
            for value, other in (comparison.args, comparison.args[::-1]):
                inputs = (source for source in flow.of(other) if source.kind != "built-in")
                limits = as_bounds(inputs)
                if limits and not self._is_fixed(value):
                    for counted in self._counted_by(value):
                        bounds[counted] |= limits
        # Each mention of a built-in such as `thread.x` is a value of its own.
        mentions: dict[Sources, list[int]] = defaultdict(list)
        for one in (one for one in flow.body if one.op in ("Load", "CompositeExtract")):
            if [source.kind for source in flow.of(one.id)] == ["built-in"]:
                mentions[flow.of(one.id)].append(one.id)
        for same in mentions.values():
            if limits := NONE.union(*(bounds.get(value, NONE) for value in same)):
                bounds.update(dict.fromkeys(same, limits))
        return dict(bounds)

    def _tallies(self) -> dict[int, Sources]:
        """The counts that go up only where contents say so, and that nothing holds to a limit."""
        flow = self._flow
        operands = (value for one in flow.body if one.op in ORDERINGS for value in one.args)
        compared = {counted for value in operands for counted in self._counted_by(value)}
        found: dict[int, Sources] = defaultdict(frozenset)
        for function, label, contents in self._branches_on_contents():
            for one in (one for block in decided_by(function, label) for one in block):
                counted = list(self._counted_by(one.id)) if one.op == "IAdd" else []
                start = flow.made_by.get(counted[-1]) if counted else None
                is_count = start and start.op in ("Phi", "Load") and compared.isdisjoint(counted)
                if is_count or one.op in ("AtomicIAdd", "AtomicIIncrement"):
                    found[one.id] |= as_bounds(contents)
        return dict(found)

    def _branches_on_contents(self) -> Iterator[tuple[Function, int, Sources]]:
        for function in self._flow.module.functions.values():
            for label, block in function.blocks.items():
                if block and block[-1].op in ("BranchConditional", "Switch"):
                    sources = self._flow.of(block[-1].args[0])
                    if contents := frozenset(one for one in sources if one.kind == "contents"):
                        yield function, label, contents

    def _is_fixed(self, value: int) -> bool:
        return self._guards.formula((value, 0)) is not None

    def _counted_by(self, value: int) -> Iterator[int]:
        """The value, and the one that it is a cast, a fixed multiple or a fixed distance of."""
        yield value
        made_by = self._flow.made_by.get(value)
        if made_by and made_by.op in _IN_STEP:
            moving = [one for one in made_by.args if not self._is_fixed(one)]
            if len(moving) == 1:
                yield from self._counted_by(moving[0])

    def _of(self, sources: Iterable[ValueSource]) -> Iterator[Use]:
        for source in sources:
            if source.kind == "contents":
                yield self._uses[source.name, str(source.part)]
            elif source.kind == "constant":
                yield self._uses[source.name]
            elif source.kind == "extent" and (name := self._name_of(source)):
                yield self._uses[name]

    def _made_from(self, value: int) -> Iterator[Use]:
        return self._of(source for source in self._flow.of(value) if not source.is_bound)

    def _note_values(self, instruction: Instruction) -> None:
        flow, op, args = self._flow, instruction.op, instruction.args
        if op == "SpecConstantOp":
            op, args = names.OPCODES[args[0]][0], args[1:]
        if op == "Switch":
            for use in self._of(flow.plain_inputs(args[0])):
                use.equals.update(args[2::2])
        elif op in ("IEqual", "INotEqual", "BitwiseAnd", *ORDERINGS) or op.startswith("FOrd"):
            self._note_comparison(op, args[0], args[1])
            self._note_comparison(op, args[1], args[0])
        elif op in _DIVISIONS:
            self._note_tiles(args[0], flow.literal(args[1]))
            for use in self._made_from(args[1]):
                use.divides = True
                use.poles.update(self._pole(args[1]))
        elif op in _SHIFTS:
            if op != "ShiftLeftLogical":
                self._note_tiles(args[0], 1 << int(flow.literal(args[1]) or 0) % 32)
            for use in self._made_from(args[1]):
                use.shifts = True
        elif op in _TO_INTEGERS:
            for use in self._made_from(args[0]):
                use.is_rounded = True
        elif op == "Bitcast" and "f" in flow.types[instruction.type].dtype:
            self._note_floats(args[0])
        elif op == "ImageQueryLevels" or (op == "ImageQuerySizeLod" and flow.literal(args[1]) != 0):
            for target in targets(flow.of(args[0])):
                self._traffic[target.name].has_levels = True

    def _note_hazard(self, instruction: Instruction) -> None:
        """An instruction whose result some values of its last operands leave undefined."""
        flow, op, args = self._flow, instruction.op, instruction.args
        operands = flow.operands(instruction)
        is_clamp = op == "ExtInst" and "Clamp" in names.GLSL_STD_450.get(args[1], "")
        is_narrowed = op == "ImageWrite" and "f" not in flow.type_of(args[2]).dtype
        if op in (*_DIVISIONS, *_SHIFTS, *_TO_INTEGERS, "ImageQuerySizeLod") or is_narrowed:
            operands = operands[-1:]
        elif op.startswith("BitField") or is_clamp:
            operands = operands[-2:]
        elif not op.startswith("ImageSample"):
            return
        ties = values(NONE.union(*map(flow.of, operands)))
        self._operations.append(Operation(instruction.location, "", False, ties))

    def _note_comparison(self, op: str, value: int, other: int) -> None:
        flow = self._flow
        literal = flow.literal(other)
        if literal is not None:
            for use in self._of(flow.plain_inputs(value)):
                if op == "BitwiseAnd":
                    use.equals.update([int(literal)] if int(literal).bit_count() == 1 else [])
                elif op in ("IEqual", "INotEqual"):
                    use.equals.add(int(literal))
                else:
                    use.thresholds.add(literal)
        elif op in ORDERINGS:
            steps = set(self._loop_steps(other))
            for use in self._made_from(value):
                use.limits = True
                use.guards |= any(source.kind == "built-in" for source in flow.of(other))
                use.steps |= steps

    def _pole(self, divisor: int) -> list[int]:
        match = re.fullmatch(r"\w+ (?:- |\+ -)(\d{1,4})", self._guards.formula((divisor, 0)) or "")
        return [int(match[1])] if match else []

    def _note_tiles(self, value: int, divisor: int | float | None) -> None:
        """A size that is divided by a fixed number is worked through in tiles of that many."""
        if isinstance(divisor, int) and 1 < divisor <= 1024 and self._is_fixed(value):
            for use in self._made_from(value):
                use.steps.add(divisor)

    def _loop_steps(self, value: int) -> Iterator[int]:
        for counted in self._counted_by(value):
            counter = self._flow.made_by.get(counted)
            if counter and counter.op == "Phi":
                choices = self._flow.operands(counter)
                steps = (self._guards.step_of(counter, (one, 0)) for one in choices)
                yield from (step for step in steps if step is not None)

    def _note_floats(self, bits: int) -> None:
        """Words whose bits become a float are meant as floats."""
        flow = self._flow
        for origin in flow.origins(bits, (*words.BIT_MOVES, *words.VECTOR_MOVES)):
            made_by = flow.made_by.get(origin)
            if made_by and made_by.op == "Load" and flow.type_of(origin).dtype == "u32":
                for target in targets(flow.of(made_by.args[0])):
                    self._traffic[target.name].dtypes.add("f32")
                    meaning = made_by.location, words.read_dtype(flow, bits)
                    self._traffic[target.name].meanings.add(meaning)

    def _note_access(self, instruction: Instruction) -> None:
        flow, op, args = self._flow, instruction.op, instruction.args
        is_texel = op in ("ImageRead", "ImageWrite", "ImageFetch", "ImageTexelPointer")
        if op in CHAINS and args[1:]:
            self._note_lengths(instruction)
            for array in (source for source in flow.of(args[0]) if source.kind == "array"):
                ties = values(flow.of(args[1]))
                if not any(b.name == array.name and is_short(b) for b in flow.interface.bindings):
                    ties |= {array}
                self._operations.append(Operation(instruction.location, array.name, False, ties))
        if not is_texel and not op.startswith(_ACCESSES):
            return
        # Beside a pointer, the address of a texel or a matrix takes further operands.
        further = flow.operands(instruction)[1:] if is_texel or "Matrix" in op else []
        if op in ("ImageWrite", "CooperativeMatrixStoreKHR"):
            del further[op == "ImageWrite"]
        ties = values(flow.of(args[0]).union(*map(flow.of, further)))
        for use in self._of(source for source in ties if not source.is_bound):
            use.addresses = True
        is_shared = flow.type_of(args[0]).storage == "Workgroup"
        for target in targets(flow.of(args[0])):
            self._operations.append(Operation(instruction.location, target.name, is_shared, ties))
            if target.kind == "resource":
                traffic = self._traffic[target.name]
                traffic.ties |= ties
                traffic.is_written |= "Store" in op or "Write" in op or op.startswith("Atomic")
                traffic.is_counter |= op.startswith("Atomic") and op not in (
                    "AtomicAnd",
                    "AtomicUMin",
                    "AtomicSMin",
                )
                self._note_dtypes(traffic, instruction)

    def _note_dtypes(self, traffic: Traffic, access: Instruction) -> None:
        flow, word = self._flow, words.written_value(access)
        if word is None:
            traffic.dtypes.add(flow.type_of(access.id or access.args[0]).dtype)
            return
        whole = words.whole_dtypes(flow, word)
        meant = words.packed_dtypes(flow, word) or whole
        # Sixteen bits that are stored alone are the float itself, and no word that holds two.
        traffic.dtypes |= meant if whole == {"u16"} else whole
        traffic.meanings |= {(access.location, dtype) for dtype in meant}
        if access.op == "AtomicCompareExchange" and whole == {"f32"}:
            # The float that is swapped in must be made from the one that was there.
            origins = flow.origins(word, ("Bitcast", "FAdd", "FSub", "FMul", "ExtInst"))
            traffic.swaps_floats |= access.args[5] in origins

    def _note_lengths(self, chain: Instruction) -> None:
        flow = self._flow
        pointer = flow.type_of(chain.args[0])
        held = pointer.element
        for index in chain.args[1:] if pointer.storage != "UniformConstant" else ():
            if held is None:
                return
            if held.kind == "Array" and (
                (held.element and not held.element.members) or pointer.storage != "StorageBuffer"
            ):
                for use in self._of(flow.of(index)):
                    use.lengths.add(held.count)
            held = (
                held.members[int(flow.literal(index) or 0)].type if held.members else held.element
            )
