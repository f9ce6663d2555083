"""SPIR-V's blocks to a tree.

Every call is inlined, so that each pointer leads to one known variable, and each phi becomes a
variable. A case that falls through gets its own copy of the next, so an id may be defined twice.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from slangkit.core.findings import Location, unsupported
from slangkit.spirv import names
from slangkit.spirv.module import Function, Instruction
from slangkit.spirv.operands import id_positions
from slangkit.spirv.types import Type
from slangkit.writers.structured import jumps
from slangkit.writers.structured.tree import (
    DISCARD,
    PRINTF_SET,
    RETURN,
    VOID,
    Body,
    If,
    Jump,
    Loop,
    Op,
    Switch,
    Symbols,
    completes,
    store,
)

#: Inlining and falling through both copy code, which can grow without bound.
MOST_INSTRUCTIONS = 500_000
#: Python frames for the 1,023 levels of control flow that SPIR-V allows.
_FRAMES = 10_000
_UNSCOPED = ("PartitionNV", "PartitionEXT", "QuadAllKHR", "QuadAnyKHR")
_UNROLL, _DO_NOT_UNROLL = 1, 2
_SILENT = ("Nop", "LoopMerge", "SelectionMerge")

#: The jump that a branch to each of these blocks stands for.
Exits = Mapping[int, Jump]


@contextmanager
def deep_stack() -> Iterator[None]:
    """Around the passes, which all recurse into the tree."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


def structure(symbols: Symbols, entry: int) -> Body:
    body = _InlinedCall(symbols, symbols.module.functions[entry], {}, RETURN, ()).body()
    return body[:-1] if body[-1:] == [RETURN] else body


def split_operands(name: str, words: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """An instruction's ids and its literals."""
    ids = words
    literals: tuple[int, ...] = ()
    if not _takes_only_ids(name, len(words)):
        at_ids = id_positions(name, words)
        ids = tuple(words[at] for at in at_ids)
        literals = tuple(word for at, word in enumerate(words) if at not in at_ids)
    # The scope of a subgroup operation is always the subgroup.
    has_scope = name.startswith("GroupNonUniform") and not name.endswith(_UNSCOPED)
    return (ids[1:] if has_scope else ids), literals


@cache
def _takes_only_ids(name: str, count: int) -> bool:
    return len(id_positions(name, (0,) * count)) == count


class _InlinedCall:
    """One copy of a function, with ids of its own."""

    def __init__(
        self,
        symbols: Symbols,
        function: Function,
        arguments: dict[int, int],
        leave: Jump,
        callers: tuple[int, ...],
    ) -> None:
        self.symbols, self.function, self.leave = symbols, function, leave
        self.stack = (*callers, function.header.id)
        self.arguments = arguments
        self.base = symbols.new_id()
        self.result = 0
        self.phis: dict[int, int] = {}
        self.blocks = function.blocks
        # Debug records do nothing here, and may stand anywhere.
        silent = {
            library
            for library, name in symbols.module.imports.items()
            if "NonSemantic." in name and not (symbols.prints and name == PRINTF_SET)
        }
        if silent:
            self.blocks = {
                label: [i for i in block if "ExtInst" not in i.op or i.args[0] not in silent]
                for label, block in function.blocks.items()
            }

    def body(self) -> Body:
        return self._run(next(iter(self.blocks)), {})

    def _id(self, value: int) -> int:
        if value in self.symbols.module.globals:
            return value
        return self.arguments.get(value) or self.base + value

    def _run(self, label: int, exits: Exits, in_header: bool = False) -> Body:
        """The nodes from a block on, up to the jumps that end them."""
        body: Body = []
        while in_header or label not in exits:
            block = self.blocks[label]
            merge = block[-2] if len(block) > 1 else block[-1]
            if merge.op == "LoopMerge" and not in_header:
                body.append(self._loop(label, merge, exits))
                label = merge.args[0]
            else:
                in_header = False
                for instruction in block[:-1]:
                    self._add(body, instruction)
                    if instruction.op == "FunctionCall" and not completes(body):
                        return body
                if merge.op == "SelectionMerge":
                    body += self._selection(label, block[-1], merge.args[0], exits)
                    label = merge.args[0]
                elif block[-1].op == "Branch":
                    body += self._edge(label, block[-1].args[0])
                    label = block[-1].args[0]
                else:
                    return body + self._end(label, block[-1], exits)
            if not completes(body):
                return body
        return [*body, exits[label]]

    def _loop(self, header: int, merge: Instruction, exits: Exits) -> Loop:
        after, step = merge.args[:2]
        label, turn = self.symbols.new_id(), self.symbols.new_id()
        if control := merge.args[2] & (_UNROLL | _DO_NOT_UNROLL):
            self.symbols.unrolls[label] = control == _UNROLL
        again = Jump("continue", label)
        exits = {**exits, after: Jump("break", label), header: again}
        if step == header:
            body = self._run(header, exits, in_header=True)
        else:
            body = self._run(header, {**exits, step: Jump("break", turn)}, in_header=True)
            body = jumps.region(turn, body)
            if completes(body):
                body += self._run(step, exits)
        return Loop(label, [body[:-1] if body[-1:] == [again] else body], merge.location)

    def _selection(self, source: int, branch: Instruction, after: int, exits: Exits) -> Body:
        label = self.symbols.new_id()
        leave = Jump("break", label)
        exits = {**exits, after: leave}
        if branch.op == "BranchConditional":
            return jumps.region(label, self._end(source, branch, exits))
        default, cases = branch.args[1], self._cases(branch)
        cases.pop(default, None)
        arms = [self._follow(source, target, exits) for target in (*cases, default)]
        if not cases:
            return jumps.region(label, arms[0])
        arms = [arm[:-1] if arm[-1:] == [leave] else arm for arm in arms]
        return [Switch(label, self._id(branch.args[0]), [*cases.values()], arms, branch.location)]

    def _cases(self, switch: Instruction) -> dict[int, list[int]]:
        """The values that lead to each block."""
        pairs, cases = switch.args[2:], dict[int, list[int]]()
        wide = bool(pairs) and self._type_of(switch.args[0]).dtype.endswith("64")
        step = 3 if wide else 2
        for at in range(0, len(pairs), step):
            value = pairs[at] | (pairs[at + 1] << 32 if wide else 0)
            cases.setdefault(pairs[at + step - 1], []).append(value)
        return cases

    def _type_of(self, value: int) -> Type:
        defined = self.symbols.module.globals.get(value) or next(
            instruction
            for block in (self.function.parameters, *self.blocks.values())
            for instruction in block
            if instruction.id == value
        )
        return self.symbols.types[defined.type]

    def _end(self, source: int, last: Instruction, exits: Exits) -> Body:
        if last.op == "BranchConditional":
            arms = [self._follow(source, target, exits) for target in last.args[1:3]]
            return [If(self._id(last.args[0]), arms, last.location)]
        if last.op == "ReturnValue":
            return [store(self.result, self._id(last.args[0]), last.location), self.leave]
        if last.op in ("Return", "Unreachable"):
            return [self.leave]
        if last.op in ("Kill", "TerminateInvocation"):
            return [Op(DISCARD, VOID, 0, (), (), last.location), RETURN]
        raise unsupported(
            f"{self.symbols.language} has no equivalent of Op{last.op}", last.location
        )

    def _follow(self, source: int, target: int, exits: Exits) -> Body:
        return self._edge(source, target) + self._run(target, exits)

    def _edge(self, source: int, target: int) -> Body:
        """The stores that give the target's phis their values."""
        stores: Body = []
        for phi in self.blocks[target]:
            if phi.op != "Phi":
                break
            value = phi.args[2 * phi.args[1::2].index(source)]
            stores.append(store(self._phi(phi), self._id(value), phi.location))
        return stores

    def _phi(self, phi: Instruction) -> int:
        if phi.id not in self.phis:
            name = self.symbols.name(phi.id) or "merged"
            self.phis[phi.id] = self.symbols.variable(name, self.symbols.types[phi.type])
        return self.phis[phi.id]

    def _add(self, body: Body, instruction: Instruction) -> None:
        name, type_id, result, words, location = instruction
        if name in _SILENT:
            return
        self._count(location)
        of = self.symbols.types.get(type_id, VOID)
        result = result and self.base + result
        if name == "Variable":
            self.symbols.variables[result] = of.element or VOID
            body += [store(result, self._id(value), location) for value in words[1:]]
        elif name == "Phi":
            body.append(Op("Load", of, result, (self._phi(instruction),), (), location))
        elif name == "FunctionCall":
            body += self._inline(instruction, of, result)
        else:
            ids, literals = split_operands(name, words)
            if name.startswith("ExtInst"):
                library = self.symbols.module.imports[words[0]]
                name = f"{library} {words[1]}"
                if library == "GLSL.std.450":
                    name = names.GLSL_STD_450.get(words[1], name)
                ids, literals = words[2:], ()
            body.append(Op(name, of, result, tuple(map(self._id, ids)), literals, location))

    def _count(self, location: Location | None) -> None:
        symbols = self.symbols
        symbols.location = location or symbols.location
        symbols.instructions += 1
        if symbols.instructions > MOST_INSTRUCTIONS:
            raise unsupported(
                f"the kernel grows past {MOST_INSTRUCTIONS:,} instructions in {symbols.language}, "
                "where each call and each case that is fallen into is a copy",
                symbols.location,
                "make repeated calls in a loop, and end each case with `break`",
            )

    def _inline(self, call: Instruction, of: Type, result: int) -> Body:
        if call.args[0] in self.stack:
            raise unsupported(
                f"{self.symbols.language} has no recursion", call.location, "write it as a loop"
            )
        function = self.symbols.module.functions[call.args[0]]
        pairs = zip(function.parameters, call.args[1:], strict=True)
        arguments = {parameter.id: self._id(value) for parameter, value in pairs}
        label = self.symbols.new_id()
        callee = _InlinedCall(self.symbols, function, arguments, Jump("break", label), self.stack)
        if of.kind == "Void":
            return jumps.region(label, callee.body())
        callee.result = self.symbols.variable(f"{self.symbols.name(call.args[0])}_result", of)
        body = jumps.region(label, callee.body())
        fetch = Op("Load", of, result, (callee.result,), (), call.location)
        return [*body, fetch] if completes(body) else body
