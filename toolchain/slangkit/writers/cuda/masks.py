"""Which lanes of a warp take part in each subgroup operation.

In SPIR-V they are the lanes that took the same way there. CUDA's warps may split and join at will,
so each operation names its lanes, and this pass keeps count of them. Where ways part, a ballot
gives each its mask. Lanes that jump out of a construct vote themselves out of what follows it,
while the others vote to stay: two ballots of one mask meet, though they stand in two places.
"""

from __future__ import annotations

from typing import NamedTuple

from slangkit.writers.structured.tree import (
    BOOL,
    U32,
    Body,
    Construct,
    If,
    Jump,
    Loop,
    Op,
    Switch,
    Symbols,
    completes,
    store,
)

PREFIX = "GroupNonUniform"
#: The operations that this pass adds. A ballot takes a mask and a vote.
WHOLE_WARP, BALLOT, IS_ANY_OF = "WholeWarp", "WarpBallot", "IsAnyOf"
_SUBGROUP_SCOPE = 3


class _Count(NamedTuple):
    """A ballot that the lanes of `mask` owe when they leave a construct or end a loop's turn."""

    construct: Construct
    mask: int
    #: For a loop's turn, the variable that holds the next turn's mask.
    variable: int = 0


def count_lanes(symbols: Symbols, body: Body) -> Body:
    """`body`, where each operation that needs a mask has it as its first operand."""
    counter = _Counter(symbols)
    if not any(map(counter.needs_mask, body)):
        return body
    start: Body = []
    return start + counter.visit(body, symbols.compute(start, WHOLE_WARP, U32), ())


class _Counter:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._needs: dict[Construct, bool] = {}

    def needs_mask(self, node: Op | Jump | Construct) -> bool:
        if isinstance(node, Jump):
            return False
        if isinstance(node, Construct):
            if node not in self._needs:
                self._needs[node] = any(self.needs_mask(n) for arm in node.arms for n in arm)
            return self._needs[node]
        if node.name == "ControlBarrier":
            return self._symbols.known(node.args[0]) == _SUBGROUP_SCOPE
        return node.name.startswith(PREFIX)

    def visit(self, body: Body, mask: int, owed: tuple[_Count, ...]) -> Body:
        last = max((at for at, node in enumerate(body) if self.needs_mask(node)), default=-1)
        result: Body = []
        for at, node in enumerate(body):
            if isinstance(node, Op):
                has_mask = self.needs_mask(node)
                result.append(node._replace(args=(mask, *node.args)) if has_mask else node)
            elif isinstance(node, Jump):
                self._leave(result, node, owed)
            elif node.escapes and at < last:
                self._construct(result, node, mask, (*owed, _Count(node, mask)))
                mask = self._vote(result, mask, True)
            else:
                self._construct(result, node, mask, owed)
        return result

    def _vote(self, body: Body, mask: int, stays: bool) -> int:
        return self._symbols.compute(body, BALLOT, U32, mask, self._symbols.literal(BOOL, stays))

    def _leave(self, body: Body, jump: Jump, owed: tuple[_Count, ...]) -> None:
        for construct, mask, variable in reversed(owed):
            if variable and jump == Jump("continue", construct.label):
                body.append(store(variable, self._vote(body, mask, True)))
            elif jump in construct.escapes or (variable and jump.label == construct.label):
                self._vote(body, mask, False)
        body.append(jump)

    def _construct(self, body: Body, node: Construct, mask: int, owed: tuple[_Count, ...]) -> None:
        if isinstance(node, Loop) and self.needs_mask(node):
            body += self._loop(node, mask, owed)
            return
        masks = [mask] * len(node.arms)
        if isinstance(node, (If, Switch)) and self.needs_mask(node):
            masks = self._split(body, node, mask)
        arms = [self.visit(arm, one, owed) for arm, one in zip(node.arms, masks, strict=True)]
        body.append(node.with_arms(arms))

    def _split(self, body: Body, node: If | Switch, mask: int) -> list[int]:
        symbols, tests = self._symbols, [node.on]
        if isinstance(node, Switch):
            tests = [symbols.new_id() for _ in node.cases]
            for test, values in zip(tests, node.cases, strict=True):
                body.append(Op(IS_ANY_OF, BOOL, test, (node.on,), tuple(values)))
        masks, rest = [symbols.compute(body, BALLOT, U32, mask, test) for test in tests], mask
        for taken in masks if any(map(self.needs_mask, node.arms[-1])) else ():
            rest = symbols.compute(body, "BitwiseXor", U32, rest, taken)
        return [*masks, rest]

    def _loop(self, node: Loop, mask: int, owed: tuple[_Count, ...]) -> Body:
        variable, turn = self._symbols.variable("looping", U32), list[Op | Jump | Construct]()
        lanes = self._symbols.compute(turn, "Load", U32, variable)
        turn += self.visit(node.arms[0], lanes, (*owed, _Count(node, lanes, variable)))
        if completes(turn):
            turn.append(store(variable, self._vote(turn, lanes, True)))
        return [store(variable, mask), node.with_arms([turn])]
