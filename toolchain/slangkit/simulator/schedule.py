"""From blocks in structured order to what the machine runs: fewer blocks, and their liveness."""

from __future__ import annotations

from collections import Counter

from slangkit.simulator.program import Block


def tidy(blocks: list[Block]) -> list[Block]:
    """Skip empty blocks and join straight runs. Slang emits many, and each costs a dispatch."""
    _number(blocks)
    for block in blocks:
        block.skipped = [[] for _ in block.targets]
    for block in reversed(blocks):
        onward = [_beyond(target) for target in block.targets]
        block.targets = [target for target, _ in onward]
        block.skipped = [skipped for _, skipped in onward]
    reached, entries = {blocks[0]}, Counter[Block]()
    for block in blocks:
        if block in reached:
            reached.update(block.targets)
            entries.update(block.targets)
    kept = [blocks[0]]
    for block in blocks[1:]:
        last = kept[-1]
        if last.targets == [block] and entries[block] == 1:
            last.steps += block.steps
            last.reads |= block.reads - last.writes
            last.writes |= block.writes
            last.targets, last.selector = block.targets, block.selector
            last.cases, last.site = block.cases, block.site
            last.stretches += last.skipped[0] + block.stretches
            last.skipped, last.label = block.skipped, block.label
        elif block in reached:
            kept.append(block)
    _number(kept)
    return kept


def _number(blocks: list[Block]) -> None:
    for index, block in enumerate(blocks):
        block.index = index


def _beyond(block: Block) -> tuple[Block, list[int]]:
    """The first block from here on that has work to do, and the stretches on the way to it."""
    skipped: list[int] = []
    # A block that jumps back stays: it is where the lanes of an iteration wait for each other.
    while not block.steps and not block.loop and len(block.targets) == 1:
        if block.targets[0].index <= block.index:
            break
        skipped += block.stretches + block.skipped[0]
        block = block.targets[0]
    return block, skipped


def mark_liveness(blocks: list[Block]) -> list[int]:
    """Set every block's `needs` and `clobbers`. Gives the register that each bit stands for."""
    read = set().union(*(block.reads for block in blocks))
    carried = sorted(read & set().union(*(block.writes for block in blocks)))
    bits = {register: 1 << bit for bit, register in enumerate(carried)}
    for block in blocks:
        block.needs = sum(bits.get(register, 0) for register in block.reads)
        block.clobbers = sum(bits.get(register, 0) for register in block.writes)
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            needs = block.needs
            for target in block.targets:
                needs |= target.needs & ~block.clobbers
            changed |= needs != block.needs
            block.needs = needs
    return carried
