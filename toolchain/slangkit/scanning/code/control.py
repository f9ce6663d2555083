"""Which blocks a branch decides about."""

from __future__ import annotations

from collections.abc import Iterator

from slangkit.spirv.module import Function, Instruction


def successors(block: list[Instruction]) -> tuple[int, ...]:
    if not block:
        return ()
    op, args = block[-1].op, block[-1].args
    return {"Branch": args, "BranchConditional": args[1:3], "Switch": args[1::2]}.get(op, ())


def decided_by(function: Function, header: int) -> Iterator[list[Instruction]]:
    """The blocks up to where its ways meet again. Past a `continue`, the rest of the loop too."""
    blocks = function.blocks
    #: Each merge block and continue target, with the header that declares it.
    owners = {end: label for label, block in blocks.items() for end in _ends(block)}
    own_ends, seen = _ends(blocks[header]), {header}
    waiting = list(successors(blocks[header]))
    while waiting:
        label = waiting.pop()
        if label in seen or label in own_ends or label not in blocks:
            continue
        if owners.get(label, header) not in seen:
            waiting, own_ends = [*waiting, *own_ends], ()
            continue
        seen.add(label)
        yield blocks[label]
        waiting += successors(blocks[label])


def _ends(block: list[Instruction]) -> tuple[int, ...]:
    merges = (one for one in block[-3:] if one.op in ("SelectionMerge", "LoopMerge"))
    return next((one.args[: 2 if one.op == "LoopMerge" else 1] for one in merges), ())
