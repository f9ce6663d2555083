"""`abs` and `mad` of integers, for which Slang picks an instruction of another type.

`abs` of an unsigned value becomes `SAbs`, which takes its top bit for a sign. `mad` becomes `Fma`,
which is invalid for anything but floats.
"""

from __future__ import annotations

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.compiler.mends.provenance import Provenance
from slangkit.spirv import names
from slangkit.spirv.module import Module, spans, to_words

_EXTENDED = names.numbers("instructions")["ExtInst"]
#: By their numbers in GLSL.std.450. Other sets give no integers under these numbers.
_SIGNED_ABS, _FMA = 5, 50


def mend(code: bytes, declared: Module, provenance: Provenance) -> bytes:
    is_signed = _integer_types(declared)
    words, wrong = to_words(code), set()
    for opcode, start, _ in spans(words):
        if opcode == _EXTENDED and words[start + 1] in is_signed:
            of, result, _, function = words[start + 1 : start + 5]
            is_unsigned_abs = function == _SIGNED_ABS and not is_signed[of]
            if function == _FMA or (is_unsigned_abs and not _names_it(provenance)):
                wrong.add(result)
    if not wrong:
        return code
    editor = Editor(code)
    mended: list[Statement] = []
    for statement in editor.statements:
        if statement.id in wrong:
            _, function, *operands = statement.args
            if function == _FMA:
                product = editor.add(mended, "IMul", statement.type, *operands[:2])
                statement.op, statement.args = "IAdd", (product, operands[2])
            else:
                statement.op, statement.args = "CopyObject", (operands[0],)
        mended.append(statement)
    editor.statements = mended
    return editor.encode()


def _integer_types(declared: Module) -> dict[int, bool]:
    """Whether each type of integers, or of their vectors, has a sign."""
    is_signed: dict[int, bool] = {}
    for one in declared.globals.values():
        if one.op == "TypeInt":
            is_signed[one.id] = bool(one.args[1])
        elif one.op == "TypeVector" and one.args[0] in is_signed:
            is_signed[one.id] = is_signed[one.args[0]]
    return is_signed


def _names_it(provenance: Provenance) -> bool:
    """An author's own `spirv_asm` may mean just that instruction."""
    return any("spirv_asm" in text and "SAbs" in text for text in provenance.texts.values())
