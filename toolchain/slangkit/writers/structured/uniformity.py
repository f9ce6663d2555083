"""Which branches keep a compiler from seeing that a whole workgroup reaches a barrier.

This follows the strictest analysis that a target has, the one in WGSL's specification, and errs
toward doubt. It adds one level: what is loaded from one address of writable memory is the same
for every thread unless there is a race, though that cannot be proved.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from slangkit.writers.structured.pointers import Pointee, Pointers
from slangkit.writers.structured.tree import (
    BARRIERS,
    Body,
    Construct,
    If,
    Jump,
    Loop,
    Op,
    Switch,
    Symbols,
)

PROVED, SAME, VARYING = range(3)
_BUILT_INS = {
    "NumWorkgroups": PROVED,
    "WorkgroupId": PROVED,
    "SubgroupSize": SAME,
    "NumSubgroups": SAME,
}
_THREAD_IDS = ("GlobalInvocationId", "LocalInvocationId")

#: The branches that decide whether a thread gets to some point.
Flow = frozenset[Construct]


class Surroundings(NamedTuple):
    """What the analysis must be told of how the kernel is run."""

    workgroup_size: Sequence[int]
    #: The level of what is loaded from each buffer, by its root. One that is missing is `PROVED`.
    buffers: Mapping[int, int]


class _State(NamedTuple):
    flow: Flow
    #: The level of each variable that is not `PROVED`.
    variables: dict[int, int]


def _join(states: Iterable[_State]) -> _State:
    flow: Flow = frozenset()
    variables: dict[int, int] = {}
    for state in states:
        flow |= state.flow
        for variable, level in state.variables.items():
            variables[variable] = max(level, variables.get(variable, PROVED))
    return _State(flow, variables)


def doubts(
    symbols: Symbols, body: Body, pointers: Pointers, around: Surroundings
) -> dict[Construct, int]:
    """Each branch that a barrier depends on and that is not proved uniform, with its level."""
    analysis = _Analysis(symbols, pointers, around)
    analysis.run(body, _State(frozenset(), {}))
    return {branch: analysis.branches[branch] for branch in analysis.before_barriers}


class _Analysis:
    def __init__(self, symbols: Symbols, pointers: Pointers, around: Surroundings) -> None:
        self._symbols, self._pointers, self._buffers = symbols, pointers, around.buffers
        self.branches: dict[Construct, int] = {}
        self.before_barriers: set[Construct] = set()
        self._values: dict[int, int] = {}
        self._thread_ids: set[int] = set()
        # Along these axes a workgroup is one thread wide, whatever is specialized.
        is_fixed = all(mode.op == "ExecutionMode" for mode in symbols.module.execution_modes)
        sizes = around.workgroup_size if is_fixed else ()
        self._flat_axes = {axis for axis, size in enumerate(sizes) if size == 1}
        self._jumps: list[tuple[Jump, _State]] = []
        #: Values that were made under a doubtful branch, which shows in them once it is left.
        self._made: list[tuple[int, int]] = []

    def run(self, body: Body, state: _State) -> list[_State]:
        """The state at the end of `body`, if it is reached."""
        state = _State(state.flow, dict(state.variables))
        doubt = self._level(state.flow)
        for node in body:
            if isinstance(node, Op):
                self._operation(node, state, doubt)
            elif isinstance(node, Jump):
                self._jumps.append((node, state))
                return []
            else:
                state = self._construct(node, state)
                doubt = self._level(state.flow)
                if not node.completes:
                    return []
        return [state]

    def _level(self, flow: Flow) -> int:
        return max((self.branches[branch] for branch in flow), default=PROVED)

    def _construct(self, node: Construct, before: _State) -> _State:
        jumps, made, start = len(self._jumps), len(self._made), before
        if isinstance(node, (If, Switch)) and (level := self._values.get(node.on)):
            self.branches[node] = max(level, self.branches.get(node, PROVED))
            start = _State(before.flow | {node}, before.variables)
        while True:
            known = sum(self.branches.values())
            ends = [end for arm in node.arms for end in self.run(arm, start)]
            taken = self._jumps[jumps:]
            flow = start.flow.union(*(s.flow for s in ends), *(s.flow for _, s in taken))
            if not isinstance(node, Loop):
                break
            again = [state for jump, state in taken if jump == Jump("continue", node.label)]
            widened, ends = _State(flow, _join([start, *ends, *again]).variables), []
            if widened == start and known == sum(self.branches.values()):
                break
            start = widened
            del self._jumps[jumps:], self._made[made:]
        self._jumps[jumps:] = [(jump, state) for jump, state in taken if jump in node.escapes]
        for value, level in self._made[made:]:
            self._values[value] = max(level, self._values[value])
        ends += [state for jump, state in taken if jump == Jump("break", node.label)]
        return _State(flow if node.escapes else before.flow, _join(ends).variables)

    def _operation(self, op: Op, state: _State, doubt: int) -> None:
        if op.name in BARRIERS:
            self.before_barriers |= state.flow
            return
        if self._pointers.is_alias(op):
            return
        level = max((self._values.get(v, PROVED) for v in self._pointers.operands(op)), default=0)
        accesses = self._pointers.accesses(op)
        for place, mode in accesses:
            if mode == "load":
                level = max(level, self._held(place, state))
                if place.storage == "Input" and self._symbols.built_in(place.root) in _THREAD_IDS:
                    self._thread_ids.add(op.id)
        if op.name == "CompositeExtract" and op.args[0] in self._thread_ids:
            level = SAME if op.literals[0] in self._flat_axes else level
        if op.name.startswith(("Atomic", "GroupNonUniform")):
            level = VARYING
        elif op.name == "ImageRead":
            root = self._pointers.handle(op.args[0])[0].root
            level = max(level, self._buffers.get(root, SAME))
        for place, mode in accesses:
            if mode == "store" and place.storage in ("Function", "Private"):
                kept = state.variables.pop(place.root, PROVED) if place.path else PROVED
                if new := max(level, doubt, kept):
                    state.variables[place.root] = new
                else:
                    state.variables.pop(place.root, None)
        if op.id:
            self._values[op.id] = level
            if doubt:
                self._made.append((op.id, doubt))

    def _held(self, place: Pointee, state: _State) -> int:
        if place.storage in ("Function", "Private"):
            return state.variables.get(place.root, PROVED)
        if place.storage == "Input":
            return _BUILT_INS.get(self._symbols.built_in(place.root), VARYING)
        if place.storage == "Workgroup":
            return SAME
        return self._buffers.get(place.root, PROVED)
