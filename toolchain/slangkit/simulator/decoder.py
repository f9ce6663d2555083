"""Turns a SPIR-V module into a `DecodedKernel`, once for all the dispatches that use it.

SPIR-V has no recursion, so every call is inlined. Each instruction then knows its callers, and
the machine needs no stack.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import Location, Note, unsupported, usage_error
from slangkit.simulator import gaps, instructions, schedule
from slangkit.simulator.builder import Builder
from slangkit.simulator.debug_info import DebugInfo
from slangkit.simulator.drawing import ports
from slangkit.simulator.events import CALLED, INLINED
from slangkit.simulator.exact import ExactFloats
from slangkit.simulator.program import Block, DecodedKernel, Registers
from slangkit.simulator.source_map import SourceMap
from slangkit.simulator.values import dtype_of
from slangkit.spirv.module import Function, Instruction, Module, distrusting, malformed

SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
MOST_THREADS = 1024
MOST_SHARED_BYTES = 256 << 10
#: Wide enough to amortise NumPy's cost per call, narrow enough to stay in the cache.
_LANES = 16384
#: Each turn of a contended compare-and-swap loop lets one lane through and costs all of them.
_CONTENDED_LANES = 2048
_BATCH_BYTES = 256 << 20
_ENDS = ("Return", "ReturnValue", "Kill", "TerminateInvocation", "Unreachable", "AbortKHR")


def decode(
    code: bytes,
    specialize: Mapping[int, int | float] | None = None,
    subgroup_size: int = 32,
    library: str = "\0",
    byte_addressed: Collection[tuple[int, int]] = (),
    stage: str = "compute",
    rename: Callable[[str], str] = str,
    exact_floats: ExactFloats | None = None,
) -> DecodedKernel:
    """Raises `unsupported` for the first instruction that the simulator lacks.

    `specialize` goes by constant id. Findings in files whose names start with `library` are
    shown at the line that called into them. `byte_addressed` holds the set and binding of each
    byte-address buffer, which SPIR-V alone does not tell from a structured one. `rename` turns the
    compiler's name for a file into the one that findings give. With `exact_floats` the kernel
    computes in double precision.
    """
    if subgroup_size not in SUBGROUP_SIZES:
        choices = ", ".join(map(str, SUBGROUP_SIZES))
        raise usage_error(f"no subgroup has {subgroup_size} threads", hint=f"choose from {choices}")
    module = Module(code, every_line=True)
    if not module.entry_points:
        raise malformed("it has no entry point")
    with distrusting():
        debug_info = DebugInfo(module)
        builder = Builder(
            module, subgroup_size, library, byte_addressed, stage, rename, exact_floats
        )
    try:
        with np.errstate(all="ignore"):
            source_map = SourceMap(code, module, debug_info, library, rename)
            return _decode(builder, debug_info, source_map, specialize or {})
    except gaps.UNFORESEEN as error:
        with distrusting():
            site = builder.site()
        raise gaps.failed(builder.instruction.op, site, error) from error


def _decode(
    builder: Builder,
    debug_info: DebugInfo,
    source_map: SourceMap,
    specialize: Mapping[int, int | float],
) -> DecodedKernel:
    module, subgroup_size = builder.module, builder.subgroup_size
    is_drawn = builder.stage in ("vertex", "fragment")
    taken = ports.take_over(builder) if is_drawn else {}
    for instruction in module.globals.values():
        if instruction.type:
            instructions.declare(builder, _specialized(builder, instruction, specialize))
    inliner = _Inliner(builder, debug_info)
    entry, stage_ports = module.functions[module.entry_points[0].function], None
    if is_drawn:
        inliner.begin(Block())
        inputs, end = ports.receive(builder, taken), Block()
        inliner.inline(entry, end, 0)
        inliner.begin(end)
        stage_ports = ports.hand_over(builder, taken, inputs)
    else:
        inliner.inline(entry, None, 0)
    blocks = schedule.tidy(inliner.blocks)
    size = builder.workgroup_size()
    threads = math.prod(size)
    if builder.whole_subgroups and threads % subgroup_size:
        message = (
            f"cooperative matrices need whole subgroups, but a workgroup has {threads} threads"
        )
        hint = f"the simulator's subgroups have {subgroup_size}"
        raise unsupported(message, builder.whole_subgroups.location, hint)
    shared = sum(v.layout.size for v in builder.variables if v.storage == "Workgroup")
    if not 0 < threads <= MOST_THREADS or shared > MOST_SHARED_BYTES:
        needs = f"{threads:,} threads and {shared:,} bytes of shared memory"
        hint = f"it takes 1 to {MOST_THREADS:,} threads and up to {MOST_SHARED_BYTES:,} bytes"
        raise unsupported(f"the simulator cannot run a workgroup of {needs}", hint=hint)
    # The checkers keep up to 64 bytes for each byte of shared memory.
    lane_bytes = 1 + 6 * builder.scalars + 64 * shared // threads
    lanes = min(_CONTENDED_LANES if builder.contends else _LANES, _BATCH_BYTES // lane_bytes)
    carried = schedule.mark_liveness(blocks)
    return DecodedKernel(
        blocks,
        builder.registers,
        carried,
        builder.built_ins,
        builder.variables,
        size,
        subgroup_size,
        lanes,
        builder.causes,
        builder.sources,
        source_map,
        builder,
        stage_ports,
    )


def _specialized(
    builder: Builder, instruction: Instruction, values: Mapping[int, int | float]
) -> Instruction:
    number = builder.module.decorations.get(instruction.id, {}).get("SpecId", (-1,))[0]
    if number not in values:
        return instruction
    dtype = builder.type_of[instruction.id].dtype
    if dtype == "bool":
        return instruction._replace(op="ConstantTrue" if values[number] else "ConstantFalse")
    raw = np.array(values[number]).astype(dtypes.to_numpy(dtype)).tobytes().ljust(8, b"\0")
    return instruction._replace(args=struct.unpack("<2I", raw))


@dataclass
class _Call:
    function: Function
    #: Where a return goes, and the id of the call, which takes its value.
    after: Block | None
    result: int
    blocks: dict[int, Block]
    #: The place in the source from which each block is entered.
    entered: dict[int, tuple[Location | None, Location | None]] = field(default_factory=dict)
    #: The function's first line, and the latest place that lies in the function's own text.
    start: Location | None = None
    own: Location | None = None


class _Inliner:
    def __init__(self, builder: Builder, debug_info: DebugInfo) -> None:
        self._builder, self._debug_info = builder, debug_info
        self.blocks: list[Block] = []
        self._open: list[Function] = []

    def inline(self, function: Function, after: Block | None, result: int) -> None:
        if any(function is other for other in self._open):
            raise self._builder.lacks("recursion")
        self._open.append(function)
        order = self._structured_order(function)
        call = _Call(function, after, result, {label: Block(stretches=[label]) for label in order})
        call.start = call.own = function.header.location
        self._builder.block.targets = [call.blocks[order[0]]]
        for label in order:
            self.begin(call.blocks[label])
            self._decode_block(call, label)
        self._open.pop()

    def begin(self, block: Block) -> Block:
        self.blocks.append(block)
        self._builder.block = block
        return block

    def _successors(self, last: Instruction) -> tuple[int, ...]:
        """In the order of `Block.targets`."""
        if last.op == "Switch":
            step = 3 if dtype_of(self._builder.type_of[last.args[0]]).itemsize == 8 else 2
            return (*last.args[1 + step :: step], last.args[1])
        return {"Branch": last.args[:1], "BranchConditional": last.args[1:3]}.get(last.op, ())

    def _structured_order(self, function: Function) -> list[int]:
        """Reverse postorder, with each construct's body before its continue and merge blocks."""

        def onward(label: int) -> list[int]:
            *body, last = function.blocks[label]
            return [*reversed(self._successors(last)), *reversed(_exits(body))]

        entry = next(iter(function.blocks))
        order, seen, stack = [], {entry}, [(entry, onward(entry))]
        while stack:
            rest = stack[-1][1]
            if not rest:
                order.append(stack.pop()[0])
            elif (following := rest.pop()) not in seen:
                seen.add(following)
                stack.append((following, onward(following)))
        return order[::-1]

    def _decode_block(self, call: _Call, label: int) -> None:
        builder, callers = self._builder, self._builder.calls
        *body, last = call.function.blocks[label]
        builder.location, call.own = call.entered.get(label, (call.own, call.own))
        located = False
        for position, instruction in enumerate((*body, last)):
            if self._debug_info.is_present:
                inlined = self._debug_info.calls[label][position]
                builder.calls = (*callers, *(Note(CALLED, line) for line in inlined))
                builder.location = instruction.location
            else:
                located = self._locate(call, instruction, located, callers)
            if instruction.op == "FunctionCall":
                self._call(instruction)
            elif instruction.op == "LoopMerge":
                call.blocks[label].loop = builder.site()
            elif instruction.op == "Phi":
                builder.register(instruction.id)
            elif instruction is not last and instruction.op != "SelectionMerge":
                instructions.translate(builder, instruction)
        for following in (*_exits(body), *self._successors(last)):
            call.entered.setdefault(following, (builder.location, call.own))
        self._end_block(call, label, last)
        builder.calls = callers

    def _locate(
        self,
        call: _Call,
        instruction: Instruction,
        located: bool,
        callers: tuple[Note, ...],
    ) -> bool:
        """Follow the source position through code that the optimiser has already inlined.

        That leaves no call behind, so a place in another file or above the function's first line
        is taken for a callee's, called from the latest place in the function itself.
        """
        builder, place = self._builder, instruction.location
        if place:
            builder.location, call.start = place, call.start or place
            if place.file == call.start.file and place.line >= call.start.line:
                call.own = place
        elif located:
            builder.location = call.own
        inlined = builder.location != call.own
        builder.calls = (*callers, Note(INLINED, call.own)) if inlined else callers
        return place is not None

    def _call(self, instruction: Instruction) -> None:
        builder = self._builder
        callee = builder.module.functions[instruction.args[0]]
        outer = builder.ids, builder.location, builder.calls
        after = Block(stretches=[instruction.id])
        builder.register(instruction.id)
        passed = zip(callee.parameters, instruction.args[1:], strict=True)
        builder.ids = builder.ids | {p.id: builder.register(argument) for p, argument in passed}
        builder.calls = (*builder.calls, Note(CALLED, builder.location))
        self.inline(callee, after, instruction.id)
        builder.ids, builder.location, builder.calls = outer
        self.begin(after)

    def _end_block(self, call: _Call, label: int, last: Instruction) -> None:
        builder, block = self._builder, self._builder.block
        block.site, block.label = builder.site(), label
        if last.op == "AbortKHR":
            instructions.translate(builder, last)
        if last.op in _ENDS:
            if last.op == "ReturnValue":
                builder.instruction = last._replace(id=call.result)
                builder.copy(builder.register(call.result), builder.use(last.args[0]))
            block.targets = [call.after] if call.after and last.op.startswith("Return") else []
            return
        successors = self._successors(last)
        if not successors:
            raise builder.lacks(f"Op{last.op}")
        if len(successors) > 1:
            block.selector = builder.use(last.args[0])
        if last.op == "Switch":
            dtype = dtype_of(builder.type_of[last.args[0]])
            words = max(dtype.itemsize // 4, 1)
            literals = (last.args[i : i + words] for i in range(2, len(last.args), words + 1))
            block.cases = tuple(instructions.literal(value, dtype) for value in literals)
        block.targets = [self._edge(call, label, following) for following in successors]

    def _edge(self, call: _Call, source: int, target: int) -> Block:
        """The block to jump to: the target, or a new one that first sets the target's phis."""
        phis = [i for i in call.function.blocks[target] if i.op == "Phi"]
        if not phis:
            return call.blocks[target]
        builder, edge = self._builder, self.begin(Block(targets=[call.blocks[target]]))
        sources = [builder.use(phi.args[2 * phi.args[1::2].index(source)]) for phi in phis]
        results = [builder.define(phi) for phi in phis]

        def step(_: Any, r: Registers) -> None:
            for result, value in zip(results, [r[s] for s in sources], strict=True):
                r[result] = value

        builder.instruction = phis[0]
        builder.emit(step, tuple(zip(results, sources, strict=True)))
        return edge


def _exits(body: list[Instruction]) -> tuple[int, ...]:
    """The merge block, then the continue block, of the construct that a block heads."""
    merges = (i for i in body if i.op in ("LoopMerge", "SelectionMerge"))
    return next((i.args[: 2 if i.op == "LoopMerge" else 1] for i in merges), ())
