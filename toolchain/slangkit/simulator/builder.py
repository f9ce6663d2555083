"""What an instruction's handler works with: registers, types, constants and the current block."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from slangkit.core.findings import Location, Note, SlangkitError
from slangkit.simulator import addresses
from slangkit.simulator.causes import Cause
from slangkit.simulator.coherence import Coherence
from slangkit.simulator.events import IN_MODULE, Site, Verb
from slangkit.simulator.exact import ExactFloats
from slangkit.simulator.gaps import lacking
from slangkit.simulator.idioms import NarrowElements, awaited_atomics, lenient_results
from slangkit.simulator.memory import DESCRIPTORS, Layout, lay_out
from slangkit.simulator.program import Block, Registers, Source, Step, Variable
from slangkit.simulator.propagation import Rule, guarded, mixing
from slangkit.simulator.values import Function, Unset, Value, dtype_of, each, plain
from slangkit.simulator.wide_types import widened
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.names import LOCAL_SIZE, LOCAL_SIZE_ID
from slangkit.spirv.types import Type, read_types

Handler = Callable[["Builder", Instruction], None]

#: By opcode name; an extended instruction is named as in "GLSL.std.450 Sqrt".
HANDLERS: dict[str, Handler] = {}
SCALARS = ("Bool", "Int", "Float")
SUBGROUP_SCOPE = 3
_LARGEST_VALUE = 1 << 20
#: What stands for a workgroup in a draw: one vertex, or one quad of fragments.
_STAGE_GROUPS = {"vertex": (1, 1, 1), "fragment": (4, 1, 1)}


def handles(*ops: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(ops, handler))
        return handler

    return register


@dataclass(frozen=True)
class LocalPointer:
    """A pointer into a thread's own variable, which lives in a register."""

    name: str
    register: int
    #: The origin of the variable's bits until they are first set or read.
    unread: Value = None
    #: The register of each index, and how many elements it chooses from.
    path: tuple[tuple[int, int], ...] = ()
    #: Of the whole variable.
    type: Type | None = None


class Builder:
    def __init__(
        self,
        module: Module,
        subgroup_size: int,
        library: str,
        byte_addressed: Collection[tuple[int, int]],
        stage: str,
        rename: Callable[[str], str],
        exact_floats: ExactFloats | None,
    ) -> None:
        self.stage, self._rename = stage, cache(rename)
        self.module, self.subgroup_size, self._library = module, subgroup_size, library
        #: The descriptor sets and bindings of byte-address buffers, and their arrays' layouts.
        self.byte_addressed = byte_addressed
        self.byte_arrays: set[Layout] = set()
        #: For a register that holds a quotient by a constant: its dividend's, and that constant.
        self.quotients: dict[int, tuple[int, int]] = {}
        self.exact_floats, self.declared_types = exact_floats, read_types(module)
        self.types = widened(self.declared_types) if exact_floats else self.declared_types
        body = list(module.instructions())
        parameters = [p for function in module.functions.values() for p in function.parameters]
        typed = (i for i in (*module.globals.values(), *parameters, *body) if i.type)
        self.type_of = {i.id: self.types.get(i.type) or Type(i.type, "Opaque") for i in typed}
        self._lenient = lenient_results(module, self.type_of)
        self.coherence = Coherence(module, self.type_of)
        self.narrow = NarrowElements(module, library)
        #: The atomic instructions whose results are used, by id.
        self.awaited = awaited_atomics(body, self.narrow)

        #: The register of each id, in the call that is being inlined.
        self.ids: dict[int, int] = {}
        self.registers: Registers = []
        self.constants: set[int] = set()
        self.places: dict[int, LocalPointer] = {}
        self.layouts: dict[int, Layout] = {}
        self.built_ins: dict[int, str] = {}
        self.variables: list[Variable] = []
        self.causes: list[Cause] = []
        self.sources: dict[Step, Source] = {}
        #: Scalars that a lane's registers can hold at once, and whether lanes may contend.
        self.scalars = 0
        self.contends = False
        #: The first instruction that needs every subgroup to be full.
        self.whole_subgroups: Site | None = None

        self.block = Block()
        #: The instruction that is being translated.
        self.instruction = Instruction("", 0, 0, (), None)
        self.location: Location | None = None
        self.calls: tuple[Note, ...] = ()

    def fresh(self, value: Value = None) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def register(self, result: int) -> int:
        if result not in self.ids:
            self.ids[result] = self.fresh()
        return self.ids[result]

    def read(self, register: int) -> int:
        if register not in self.block.writes:
            self.block.reads.add(register)
        return register

    def write(self, register: int) -> int:
        self.block.writes.add(register)
        return register

    def use(self, operand: int) -> int:
        """The register of an operand. Call this before `define`."""
        if operand not in self.ids and operand in self.module.globals:
            raise self.lacks(self._describe(operand))
        if self.register(operand) in self.places:
            raise self.lacks("pointers to local variables as values")
        return self.read(self.ids[operand])

    def define(self, instruction: Instruction) -> int:
        self.scalars += self.size(self.type_of[instruction.id])
        return self.write(self.register(instruction.id))

    def temporary(self, of: Type) -> Instruction:
        """Stands for an instruction that the module does not have, with an id of its own."""
        result = -self.fresh() - 1
        self.type_of[result] = of
        return Instruction("", of.id, result, (), None)

    def alias(self, instruction: Instruction, operand: int) -> None:
        self.ids[instruction.id] = self.register(operand)

    def set_constant(self, result: int, value: Value) -> None:
        self.ids[result] = self.fresh(value)
        self.constants.add(self.ids[result])

    def known(self, operand: int) -> Value:
        """A constant's value. Else None."""
        register = self.ids.get(operand, -1)
        return self.registers[register] if register in self.constants else None

    def integer(self, operand: int) -> int:
        if (value := self.known(operand)) is None:
            raise self.lacks("a variable operand where a constant is usual")
        return int(plain(value))

    def emit(self, step: Step, moves: tuple[tuple[int, int], ...] = ()) -> None:
        self.block.steps.append(step)
        self.sources[step] = Source(self.instruction, self.site(), self.ids, moves)

    def undefined(self, describe: Callable[[int], str], hint: str, name: str = "") -> Cause:
        """A way in which the current instruction makes an undefined value."""
        self.causes.append(Cause("undefined", self.site(), describe, hint, name))
        return self.causes[-1]

    def copy(self, target: int, source: int) -> None:
        self.read(source)
        self.write(target)

        def step(_: Any, r: Registers) -> None:
            r[target] = r[source]

        self.emit(step, ((target, source),))

    def compute(self, instruction: Instruction, function: Function, ids: Sequence[int]) -> None:
        """The result is a pure function of whole operands, which may hold `Unset` scalars."""
        sources = [self.use(operand) for operand in ids]
        if self.constants.issuperset(sources):
            self.set_constant(instruction.id, function(*(self.registers[s] for s in sources)))
            return
        target, first = self.define(instruction), sources[0]

        def unary(_: Any, r: Registers) -> None:
            r[target] = function(r[first])

        def general(_: Any, r: Registers) -> None:
            r[target] = function(*[r[source] for source in sources])

        self.emit(unary if len(sources) == 1 else general)

    def lanewise(
        self, instruction: Instruction, function: Function, ids: Sequence[int], rule: Rule = mixing
    ) -> None:
        """The result is a function of plain scalars, applied to each component."""
        if self.type_of[instruction.id].kind not in SCALARS:
            self.compute(instruction, each(guarded(function, rule)), ids)
        elif len(ids) != 2 or all(self.known(operand) is not None for operand in ids):
            self.compute(instruction, guarded(function, rule), ids)
        else:
            left, right, target = self.use(ids[0]), self.use(ids[1]), self.define(instruction)

            def step(_: Any, r: Registers) -> None:
                a, b = r[left], r[right]
                if type(a) is Unset or type(b) is Unset:
                    r[target] = rule(function, (a, b))
                else:
                    r[target] = function(a, b)

            self.emit(step)

    def workgroup_size(self) -> tuple[int, ...]:
        if self.stage in _STAGE_GROUPS:
            return _STAGE_GROUPS[self.stage]
        for mode in self.module.execution_modes:
            if mode.args[1] == LOCAL_SIZE:
                return mode.args[2:]
            if mode.args[1] == LOCAL_SIZE_ID:
                return tuple(map(self.integer, mode.args[2:]))
        raise self.lacks("stages other than compute, vertex and fragment")

    def team(self, matrix: Type) -> int:
        """How many threads hold one cooperative matrix between them."""
        if self.integer(matrix.args[1]) == SUBGROUP_SCOPE:
            return self.subgroup_size
        return math.prod(self.workgroup_size())

    def count(self, of: Type) -> int:
        """How many parts a lane holds of a vector, matrix or array."""
        if of.kind == "Array":
            return self.integer(of.args[1])
        if of.kind == "CooperativeMatrixKHR":
            return -(-self.integer(of.args[2]) * self.integer(of.args[3]) // self.team(of))
        return len(of.members) or of.count

    def size(self, of: Type) -> int:
        if of.kind == "Pointer" or not (of.element or of.members):
            return 1
        if of.element:
            return self.count(of) * self.size(of.element)
        return sum(self.size(member.type) for member in of.members)

    def check_size(self, of: Type) -> None:
        if self.size(of) > _LARGEST_VALUE:
            raise self.lacks(f"room for a value of over {_LARGEST_VALUE:,} scalars in one thread")

    def filled(self, of: Type, scalar: Callable[[np.dtype[Any]], Value]) -> Value:
        self.check_size(of)
        if of.kind in SCALARS:
            return scalar(dtype_of(of))
        if of.kind == "Struct":
            return tuple(self.filled(member.type, scalar) for member in of.members)
        if of.kind in DESCRIPTORS:
            space = scalar(np.dtype(np.int64))
            return (space, space) if of.kind == "SampledImage" else space
        if addresses.is_device_pointer(of):
            return addresses.to_pointer(scalar(addresses.DTYPE))
        if of.kind == "Pointer":
            return scalar(np.dtype(np.int64)), np.int64(0), addresses.NOT_STRAY
        if not of.element:
            raise self.lacks(f"OpType{of.kind} in a variable")
        return (self.filled(of.element, scalar),) * self.count(of)

    def pointee(self, pointer: int) -> Type:
        of = self.type_of[pointer]
        if not of.element:
            raise self.lacks(f"OpType{of.kind} as a pointer")
        return of.element

    def layout(self, pointer: int) -> Layout:
        """Of what a pointer into memory points to."""
        return self.layout_at(self.use(pointer), self.pointee(pointer))

    def layout_at(self, register: int, pointee: Type) -> Layout:
        return self.layouts.get(register) or lay_out(pointee, self.count)

    def site(self, verb: Verb = "", result: int = 0) -> Site:
        """The current instruction. The innermost place in the user's own files comes first."""
        chain = [n for n in (Note(IN_MODULE, self.location), *reversed(self.calls)) if n.location]
        own = [n for n in chain if n.location and not n.location.file.startswith(self._library)]
        first, *notes = own or chain or [Note("")]
        if chain and chain[0] is not first:
            notes.append(chain[0])
        coherent = self.coherence.covers(self.instruction, verb == "writes")
        first, *notes = map(self._renamed, (first, *notes))
        lenient, narrow = result in self._lenient, result in self.narrow.loads
        return Site(first.location, tuple(notes), verb, lenient, coherent, narrow)

    def _renamed(self, note: Note) -> Note:
        if place := note.location:
            return Note(note.message, Location(self._rename(place.file), place.line, place.column))
        return note

    def _describe(self, declared: int) -> str:
        of = self.type_of[declared]
        if of.kind != "Pointer":
            return f"Op{self.module.globals[declared].op} of OpType{of.kind}"
        while of.element:
            of = of.element
        name = self.module.names.get(declared, f"%{declared}")
        return f"OpType{of.kind} in {self.type_of[declared].storage} variables such as '{name}'"

    def lacks(self, what: str) -> SlangkitError:
        return lacking(what, self.site())
