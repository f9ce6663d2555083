"""Vectors of `bool` as a buffer's elements, which Slang leaves as they are.

SPIR-V gives a `bool` no bits, so that is invalid. Slang keeps a lone `bool`, or a struct's, as a
32-bit integer, and it lays these vectors out with room for the same.
"""

from __future__ import annotations

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.spirv import names
from slangkit.spirv.module import Module

_BUFFERS = {
    names.numbers("StorageClass")[name]
    for name in ("StorageBuffer", "Uniform", "PhysicalStorageBuffer")
}


def mend(code: bytes, declared: Module) -> bytes:
    lanes = _bool_types(declared)
    pointers = {
        one.id: one.args[1]
        for one in declared.globals.values()
        if one.op == "TypePointer" and one.args[0] in _BUFFERS and one.args[1] in lanes
    }
    arrays = {
        one.id
        for one in declared.globals.values()
        if one.op == "TypeRuntimeArray" and one.args[0] in lanes
    }
    if not pointers and not arrays:
        return code
    editor = Editor(code)
    word = editor.declare("TypeInt", 0, 32, 1)
    stored = {
        of: word if count == 1 else editor.declare("TypeVector", 0, word, count)
        for of, count in lanes.items()
    }
    editor.move_first(*dict.fromkeys([word, *stored.values()]))

    def constant(of: int, value: int) -> int:
        scalar = editor.declare("Constant", word, value)
        if lanes[of] == 1:
            return scalar
        return editor.declare("ConstantComposite", stored[of], *[scalar] * lanes[of])

    zeros = {of: constant(of, 0) for of in pointers.values()}
    ones = {of: constant(of, 1) for of in pointers.values()}
    targets = {one.id: pointers[one.type] for one in editor.statements if one.type in pointers}
    mended: list[Statement] = []
    for statement in editor.statements:
        if statement.id in pointers or statement.id in arrays:
            statement.args = (*statement.args[:-1], stored[statement.args[-1]])
        elif statement.op == "Load" and (of := targets.get(statement.args[0])):
            loaded = editor.add(mended, "Load", stored[of], *statement.args)
            statement.op, statement.args = "INotEqual", (loaded, zeros[of])
        elif statement.op == "Store" and (of := targets.get(statement.args[0])):
            pointer, value, *options = statement.args
            chosen = editor.add(mended, "Select", stored[of], value, ones[of], zeros[of])
            statement.args = (pointer, chosen, *options)
        mended.append(statement)
    editor.statements = mended
    return editor.encode()


def _bool_types(declared: Module) -> dict[int, int]:
    """The number of components of `bool` and of each of its vectors."""
    lanes: dict[int, int] = {}
    for one in declared.globals.values():
        if one.op == "TypeBool":
            lanes[one.id] = 1
        elif one.op == "TypeVector" and one.args[0] in lanes:
            lanes[one.id] = one.args[1]
    return lanes
