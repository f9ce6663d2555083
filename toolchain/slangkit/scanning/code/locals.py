"""A function's instructions, with its plain local variables turned into values.

Slang keeps a loop's counter in a variable, and lets unrelated values share one. So each load is
replaced by a `Phi` of just the stores that can reach it. Loads that the same stores reach are
copies of one `Phi`, which makes a counter the same value throughout its loop.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from slangkit.scanning.code.control import successors
from slangkit.spirv.module import Function, Instruction


def without_locals(function: Function) -> Iterator[Instruction]:
    body = [one for block in function.blocks.values() for one in block]
    plain = _plain_variables(body)
    stores = [one for one in body if one.op == "Store" and one.args[0] in plain]
    # A set of stores is a number, with one bit for each.
    bits = {id(store): 1 << index for index, store in enumerate(stores)}
    of_variable: dict[int, int] = defaultdict(int)
    for store in stores:
        of_variable[store.args[0]] |= bits[id(store)]
    at_start = _reaching(function, bits, of_variable)
    phis: dict[int, int] = {}
    for label, block in function.blocks.items():
        live = at_start[label]
        for one in block:
            if id(one) in bits:
                live = live & ~of_variable[one.args[0]] | bits[id(one)]
            elif one.op != "Load" or one.args[0] not in plain:
                yield one
            elif (reaching := live & of_variable[one.args[0]]) and reaching in phis:
                yield one._replace(op="CopyObject", args=(phis[reaching],))
            else:
                phis[reaching] = one.id
                values = [stores[index].args[1] for index in _members(reaching)]
                pairs = tuple(word for value in values for word in (value, label))
                is_copy = len(values) == 1
                yield (
                    one._replace(op="CopyObject", args=pairs[:1])
                    if is_copy
                    else one._replace(op="Phi", args=pairs)
                )


def _plain_variables(body: list[Instruction]) -> set[int]:
    """Those that are only ever loaded and stored whole."""
    escapes: Counter[int] = Counter()
    for one in body:
        if "AccessChain" in one.op or one.op in ("FunctionCall", "CopyMemory", "Phi", "Select"):
            escapes.update(one.args)
        elif one.op == "ExtInst" and one.type:
            escapes.update(one.args[2:])
    return {one.id for one in body if one.op == "Variable" and len(one.args) == 1} - set(escapes)


def _reaching(
    function: Function, bits: dict[int, int], of_variable: dict[int, int]
) -> dict[int, int]:
    """For each block, the stores whose values may still be there when it starts."""
    effects = {}
    for label, block in function.blocks.items():
        made = replaced = 0
        for store in (one for one in block if id(one) in bits):
            made = made & ~of_variable[store.args[0]] | bits[id(store)]
            replaced |= of_variable[store.args[0]]
        effects[label] = made, replaced
    at_start = dict.fromkeys(function.blocks, 0)
    has_changed = True
    while has_changed:
        has_changed = False
        for label, block in function.blocks.items():
            made, replaced = effects[label]
            at_end = at_start[label] & ~replaced | made
            for target in successors(block):
                if target in at_start and at_end & ~at_start[target]:
                    at_start[target] |= at_end
                    has_changed = True
    return at_start


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
