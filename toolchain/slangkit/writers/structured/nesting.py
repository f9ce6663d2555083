"""Deep `if`s laid side by side, for compilers that limit how far statements nest.

SPIR-V has no `else if`, so a chain of them nests as deep as it is long. An `if` that is taken
apart sets one flag for each arm, and the arms' statements follow it, each run of them under its
arm's flag. Loops and switches stay whole, so every jump keeps its target.
"""

from __future__ import annotations

from slangkit.writers.structured.tree import BOOL, Body, Construct, If, Op, Symbols, store

#: An `if` that holds no more levels than this stays as the source has it.
_KEPT_HEIGHT = 8


def flatten(symbols: Symbols, body: Body, most_levels: int) -> Body:
    """`body` itself if it nests no deeper than `most_levels`, or else with its deep `if`s apart."""
    if all(node.height <= most_levels for node in body if isinstance(node, Construct)):
        return body
    return _flat(symbols, body, None)


def _flat(symbols: Symbols, body: Body, flag: int | None) -> Body:
    """The nodes of `body`, which run only where `flag` is set, if there is one."""
    result: Body = []
    run: Body = []
    for node in body:
        if not isinstance(node, Construct) or node.height <= _KEPT_HEIGHT:
            run.append(node)
        elif not isinstance(node, If):
            run.append(node.with_arms([_flat(symbols, arm, None) for arm in node.arms]))
        else:
            arms = [
                (symbols.variable("taken", BOOL), index, arm)
                for index, arm in enumerate(node.arms)
                if arm
            ]
            for taken, index, _ in arms:
                result.append(store(taken, symbols.literal(BOOL, 0), node.location))
                run += _set_if_taken(symbols, taken, node, index)
            result += _guarded(symbols, run, flag)
            run = []
            for taken, _, arm in arms:
                result += _flat(symbols, arm, taken)
    return result + _guarded(symbols, run, flag)


def _set_if_taken(symbols: Symbols, flag: int, branch: If, arm: int) -> Body:
    if arm == 0:
        return [store(flag, branch.on, branch.location)]
    opposite = Op("LogicalNot", BOOL, symbols.new_id(), (branch.on,), (), branch.location)
    return [opposite, store(flag, opposite.id, branch.location)]


def _guarded(symbols: Symbols, run: Body, flag: int | None) -> Body:
    if flag is None or not run:
        return run
    body: Body = []
    is_set = symbols.compute(body, "Load", BOOL, flag)
    return [*body, If(is_set, [run, []])]
