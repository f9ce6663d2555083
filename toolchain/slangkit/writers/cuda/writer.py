"""The statements of the kernel.

A value gets no variable while it can be folded into its one user, or is a mere name. Such a value
remembers the variables that it reads, and gets its own just before any of them changes.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from slangkit.interface.model import Interface
from slangkit.writers.cuda import atomics, built_ins, floats, masks, matrices, operations, subgroups
from slangkit.writers.cuda.constants import CudaConstants
from slangkit.writers.cuda.draft import WARP, CudaDraft, is_composite
from slangkit.writers.cuda.images import UNCOUNTED, CudaImages
from slangkit.writers.cuda.memory import CudaMemory
from slangkit.writers.cuda.parameters import CudaParameters
from slangkit.writers.cuda.pointers import ADDRESS, Addresses
from slangkit.writers.cuda.references import CudaReference
from slangkit.writers.cuda.values import (
    Value,
    binary,
    call,
    convert,
    integer,
    named,
    quoted,
    scalar,
    signed,
    unary,
)
from slangkit.writers.structured import tables
from slangkit.writers.structured.pointers import Pointee
from slangkit.writers.structured.tree import (
    BARRIERS,
    ID_LIMIT,
    PRINTF_SET,
    Body,
    Construct,
    If,
    Jump,
    Loop,
    Op,
    Switch,
)
from slangkit.writers.structured.usage import MEMORY, Usage, variable_of
from slangkit.writers.structured.walk import Walker

_LONGEST_FOLD = 80
#: Operations whose results depend on where they stand.
_PINNED = (
    *("Atomic", "ImageRead", masks.PREFIX, masks.BALLOT),
    *("CooperativeMatrixLoad", "CooperativeMatrixMul", PRINTF_SET),
)
#: The memory operands that ask for what other workgroups see: volatile, available and visible.
_COHERENT = 0x1 | 0x8 | 0x10
_NOTHING: frozenset[int] = frozenset()


class CudaWriter(Walker[Value]):
    _out: CudaDraft
    _pointers: Addresses

    def __init__(
        self,
        out: CudaDraft,
        parameters: CudaParameters,
        spirv: Interface,
        cuda: Interface,
        body: Body,
    ) -> None:
        super().__init__(_PINNED)
        self._out, self._symbols = out, out.symbols
        self._pointers = Addresses(out.symbols, body)
        self._usage = Usage(self._pointers, body)
        self._constants = CudaConstants(out, parameters, spirv, self._value)
        self._memory = CudaMemory(out, self._pointers, parameters, (spirv, cuda), self._value)
        for constant, stores in tables.copies_of(out.symbols, body, self._pointers).items():
            self._memory.share_table([one.args[0] for one in stores], constant)
        self.images = CudaImages(out, self._pointers, self._memory, self._value, body)

    def _value(self, value: int) -> Value:
        if value in self._values:
            return self._values[value]
        place = self._pointers.get(value)
        if place and place.slot != value:
            return self._memory.pointer(place)
        self._values[value] = self._constants.value(value)
        return self._values[value]

    def write(self, body: Body) -> None:
        self._body(body)

    def _jump(self, jump: Jump) -> None:
        self._out.line(f"{jump.kind};")

    def _construct(self, node: Construct) -> None:
        if isinstance(node, If):
            self._if(node)
        elif isinstance(node, Switch):
            self._switch(node)
        elif isinstance(node, Loop):
            if (unrolls := self._symbols.unrolls.get(node.label)) is not None:
                self._out.line("#pragma unroll" if unrolls else "#pragma unroll 1")
            self._block("for (;;)", node.arms[0])
        else:
            self._block("switch (0) default:", node.arms[0])

    def _if(self, node: If) -> None:
        condition, (then, otherwise) = self._value(node.on), node.arms
        if not then:
            condition, then, otherwise = unary("!", condition), otherwise, then
        if then:
            self._block(f"if ({condition.text})", then, "} else {" if otherwise else "}")
        if otherwise:
            self._block("", otherwise)

    def _switch(self, node: Switch) -> None:
        out, on = self._out, self._value(node.on)
        out.line(f"switch ({on.text}) {{")
        labels = [
            " ".join(f"case {integer(on.dtype, number).text}:" for number in numbers)
            for numbers in node.cases
        ]
        for label, arm in zip([*labels, "default:"], node.arms, strict=True):
            self._block(label, arm, "} break;")
        out.line("}")

    def _keep(self, op: Op, result: Value, must_stay: bool) -> None:
        out, usage = self._out, self._usage
        name, uses = self._symbols.name(op.id), usage.count[op.id]
        if not uses:
            if not result.is_simple:
                out.line(f"{result.text};")
        elif op.id in usage.outliving:
            if op.id not in self._values:
                self._values[op.id] = named(out.names.new(name), op.type)
                out.prologue.append(f"{out.type_name(op.type)} {self._values[op.id].text};")
            out.line(f"{self._values[op.id].text} = {result.text};")
        elif must_stay or not self._may_wait(op, result, name):
            if op.name == "Load":  # The order of loads can matter to their speed.
                self._settle(variable_of(self._pointers[op.args[0]]) & {MEMORY})
            self._values[op.id] = out.bind(result._replace(type=op.type), name)
        else:
            self._values[op.id] = result
            reads = variable_of(self._pointers[op.args[0]]) if op.name == "Load" else _NOTHING
            operands = self._pointers.operands(op)
            if reads := reads.union(*(self._reads.get(one, _NOTHING) for one in operands)):
                self._reads[op.id] = reads

    def _insert(self, op: Op, in_place: bool) -> Value:
        part, whole = map(self._value, op.args)
        variable = whole if in_place else self._out.bind(whole, self._symbols.name(op.id))
        return operations.assign_part(self._out, op, part, variable)

    def _may_wait(self, op: Op, result: Value, name: str) -> bool:
        if UNCOUNTED.text in result.text and result.is_simple:
            return True
        if len(result.text) > _LONGEST_FOLD or "sk_load_volatile" in result.text:
            return False
        if result.is_simple:
            return True
        # A vector is loaded whole, and not once for each lane that is taken from it.
        if name or (is_composite(result.type) and not result.parts):
            return False
        return self._usage.count[op.id] == 1 and op.id not in self._usage.deeper

    def _evaluate(self, op: Op) -> Value | None:
        out, name = self._out, op.name
        if places := [place for place, _ in self._pointers.accesses(op)]:
            return self._access(op, places)
        if name.startswith(PRINTF_SET):
            return self._print(op)
        if name.startswith("Image"):
            return self.images.evaluate(op)
        operands = [self._value(operand) for operand in op.args]
        if name in BARRIERS:
            atomics.barrier(out, op, operands)
            return None
        if name.startswith(masks.PREFIX):
            return subgroups.compute(out, op, operands)
        if name == masks.WHOLE_WARP:
            return built_ins.whole_warp(out)
        if name == masks.BALLOT:
            return call("__ballot_sync", "u32", *operands)
        if name == masks.IS_ANY_OF:
            on = operands[0]
            tests = (binary(on, "==", integer(on.dtype, number), "bool") for number in op.literals)
            return reduce(lambda a, b: binary(a, "||", b), tests)
        if name == "CooperativeMatrixMulAddKHR":
            return matrices.multiply_add(out, op, operands)
        if name.endswith("PtrAccessChain") and op.type.storage == ADDRESS and len(operands) == 2:
            spelling = self._memory.target(out.part_type(op.type, 0)).spelling
            moved = f"({spelling}*){operands[0].operand} + {signed(operands[1]).operand}"
            return Value(f"sk_address({moved})", op.type)
        return operations.compute(out, op, operands)

    def _print(self, op: Op) -> Value:
        arguments = []
        for operand in op.args:
            if (text := self._symbols.module.strings.get(operand % ID_LIMIT)) is not None:
                arguments.append(quoted(text))
            elif is_composite((value := self._value(operand)).type):
                raise self._out.refuse("a way to print vectors")
            else:
                arguments.append(floats.wide(value).text)
        return Value(f"printf({', '.join(arguments)})", scalar("i32"))

    def _access(self, op: Op, places: list[Pointee]) -> Value | None:
        out, name = self._out, op.name
        if name == "ArrayLength":
            return convert(self._memory.length(places[0]), op.type.dtype)
        if name == "Store" and self._memory.is_table(places[0].root):
            return None
        place = self._reference(op, places[0])
        if name == "Load":
            return place.load()
        if name in ("Modf", "Frexp"):
            types = (op.type, places[0].type)
            result, other = operations.split(out, name, self._value(op.args[0]), types)
            result = out.bind(result)
            place.store(other)
            return result
        if name == "CopyMemory":
            self._reference(op, places[1]).store(place.load())
            return None
        operands = [self._value(operand) for operand in op.args[1:]]
        if name.startswith("Atomic"):
            return atomics.atomic(out, op, place, operands)
        if name == "CooperativeMatrixLoadKHR":
            return matrices.load(out, op.type, place, operands, self._in_shared(places[0]))
        if name == "CooperativeMatrixStoreKHR":
            self._store_matrix(place, operands)
        else:
            place.store(operands[0])
        return None

    def _store_matrix(self, place: CudaReference, operands: list[Value]) -> None:
        out = self._out
        if not out.is_in_every_warp(operands[0].type):
            matrices.store(out, operands[0], place, operands[1:])
            return
        # One warp stores it, once all have loaded what it replaces, and before any goes on.
        out.line("__syncthreads();")
        out.line(f"if ({built_ins.thread(out).text} < {WARP}u) {{")
        out.depth += 1
        matrices.store(out, operands[0], place, operands[1:])
        out.depth -= 1
        out.line("}")
        out.line("__syncthreads();")

    def _in_shared(self, place: Pointee) -> matrices.SharedPlace | None:
        """Only an array that is a variable of its own is sure to be aligned as `ldmatrix` needs."""
        if place.storage != "Workgroup" or any(of.kind != "Array" for of, _ in place.path):
            return None
        if not place.path or place.type.kind == "Array":
            return self._memory.reference(place), integer("u32", 0)
        array, index = place.path[-1]
        outer = place._replace(type=array, path=place.path[:-1])
        return self._memory.reference(outer), self._value(index)

    def _reference(self, op: Op, place: Pointee) -> CudaReference:
        reference = self._memory.reference(place)
        is_plain = op.name in ("Load", "Store") and place.storage in (ADDRESS, "StorageBuffer")
        if is_plain and op.literals and op.literals[0] & _COHERENT:
            return replace(reference, is_volatile=True)
        return reference
