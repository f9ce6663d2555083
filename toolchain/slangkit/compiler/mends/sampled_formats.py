"""A sampled image of integers, for which Slang declares a format that it guesses from the type.

`Texture2D<uint>` becomes `R32ui`, and Vulkan then leaves every texel of an `r8uint` image
undefined. A sampled image needs no format, so the mend drops it. A texel buffer keeps its format,
which WGSL needs in order to convert the texels.
"""

from __future__ import annotations

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.spirv import names
from slangkit.spirv.module import Module

#: The positions of OpTypeImage's operands.
_DIMENSION, _USE, _FORMAT = 1, 5, 6
_SAMPLED, _UNKNOWN = 1, 0
#: SPIR-V forbids two of these that are alike, and dropping a format can make them so.
_UNIQUE = ("TypeImage", "TypeSampledImage", "TypeFunction")
#: The operands that can name one of those types.
_TYPE_OPERANDS = {
    "TypeSampledImage": slice(0, 1),
    "TypeArray": slice(0, 1),
    "TypeRuntimeArray": slice(0, 1),
    "TypePointer": slice(1, 2),
    "TypeStruct": slice(None),
    "TypeFunction": slice(None),
    "Function": slice(1, 2),
    "Name": slice(0, 1),
}


def mend(code: bytes, declared: Module) -> bytes:
    guessed = {
        one.id
        for one in declared.globals.values()
        if one.op == "TypeImage"
        and one.args[_USE] == _SAMPLED
        and one.args[_FORMAT] != _UNKNOWN
        and one.args[_DIMENSION] != names.numbers("Dim")["Buffer"]
    }
    if not guessed:
        return code
    editor = Editor(code)
    for statement in editor.statements:
        if statement.id in guessed:
            statement.args = (*statement.args[:_FORMAT], _UNKNOWN, *statement.args[_FORMAT + 1 :])
    _merge_equal_types(editor)
    return editor.encode()


def _merge_equal_types(editor: Editor) -> None:
    firsts: dict[object, int] = {}
    replaced: dict[int, int] = {}
    for statement in editor.statements:
        _replace_types(statement, replaced)
        if statement.op in _UNIQUE:
            first = firsts.setdefault((statement.op, statement.args), statement.id)
            if first != statement.id:
                replaced[statement.id] = first
    editor.statements = [one for one in editor.statements if one.id not in replaced]
    # Names come before the types that they name, so the first pass could not reach them.
    for statement in editor.statements:
        _replace_types(statement, replaced)


def _replace_types(statement: Statement, replaced: dict[int, int]) -> None:
    statement.type = replaced.get(statement.type, statement.type)
    if operands := _TYPE_OPERANDS.get(statement.op):
        args = list(statement.args)
        args[operands] = [replaced.get(one, one) for one in args[operands]]
        statement.args = tuple(args)
