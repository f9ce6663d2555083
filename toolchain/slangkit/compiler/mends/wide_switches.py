"""A `switch` on 64 bits, whose cases Slang writes with 32 bits each.

That is invalid, and Slang's optimizer aborts on it. The upper halves are gone, so it is refused.
"""

from __future__ import annotations

from slangkit.core.findings import compile_error
from slangkit.spirv import names
from slangkit.spirv.module import Module, spans, to_words

_SWITCH = names.numbers("instructions")["Switch"]


def refuse(code: bytes, declared: Module) -> None:
    wide = {one.id for one in declared.globals.values() if one.op == "TypeInt" and one.args[0] > 32}
    if not wide or all(opcode != _SWITCH for opcode, _, _ in spans(to_words(code))):
        return
    module = Module(code)
    for function in module.functions.values():
        body = [one for block in function.blocks.values() for one in block]
        values = (*module.globals.values(), *function.parameters, *body)
        selectors = {one.id for one in values if one.type in wide}
        for switch in (one for one in body if one.op == "Switch" and one.args[0] in selectors):
            # Where each case has its two words, every other word is not always a label.
            cases = switch.args[2:]
            if cases and len(cases) % 2 == 0 and function.blocks.keys() >= set(cases[1::2]):
                message = "Slang makes invalid SPIR-V of a `switch` on a 64-bit integer"
                hint = "compare with `if`, or switch on a 32-bit value"
                raise compile_error(message, switch.location, hint)
