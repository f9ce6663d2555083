"""A matrix that is an input or an output, which Slang wraps in a struct that has a buffer's layout.

Vulkan refuses `Offset` on an input, and on an output that goes to no feedback buffer.
A buffer may use the same struct, so the varying gets a twin of its type that has no layout.
"""

from __future__ import annotations

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.spirv.module import Module
from slangkit.spirv.types import Type, read_types

_VARYING = ("Input", "Output")
#: The uses of a pointer that this mend does not follow.
_PASSES_POINTERS = ("FunctionCall", "CopyMemory", "CopyObject", "Select", "Phi")


def mend(code: bytes, declared: Module) -> bytes:
    if "TransformFeedback" in declared.capabilities:
        return code
    types = read_types(declared)
    pointers = [of for of in types.values() if of.storage in _VARYING and _has_offsets(of)]
    if not pointers:
        return code
    editor = Editor(code)
    twins = _Twins(editor)
    targets = {of.id: of.element for of in pointers if of.element}
    # What each pointer into such a varying pointed to before the mend.
    held = {one.id: targets[one.type] for one in editor.statements if one.type in targets}
    statements: list[Statement] = []
    for statement in editor.statements:
        if statement.op in _PASSES_POINTERS and not held.keys().isdisjoint(statement.args):
            return code  # A validator that objects to the layout will say so.
        if statement.id in targets:
            statement.args = (statement.args[0], twins.of(targets[statement.id], statements))
        elif statement.op == "Store" and (target := held.get(statement.args[0])):
            pointer, value, *options = statement.args
            statement.args = (pointer, twins.convert(value, target, True, statements), *options)
        elif statement.op == "Load" and (target := held.get(statement.args[0])):
            loaded = editor.make("Load", twins.of(target, statements), *statement.args)
            statements.append(loaded)
            twins.convert(loaded.id, target, False, statements)
            statements[-1].id = statement.id
            continue
        statements.append(statement)
    editor.statements = twins.named(statements)
    return editor.encode()


def _has_offsets(of: Type) -> bool:
    if of.element and of.kind != "Matrix":
        return _has_offsets(of.element)
    return any(member.offset is not None or _has_offsets(member.type) for member in of.members)


def _parts(of: Type) -> list[Type]:
    return [of.element] * of.count if of.element else [member.type for member in of.members]


class _Twins:
    """A method that takes `out` appends to it the instructions that it makes."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._made: dict[int, int] = {}

    def of(self, laid_out: Type, out: list[Statement]) -> int:
        """The type that stands for `laid_out` in a varying."""
        if not _has_offsets(laid_out):
            return laid_out.id
        if laid_out.id not in self._made:
            if laid_out.element:
                operands = [self.of(laid_out.element, out), laid_out.args[1]]
            else:
                operands = [self.of(part, out) for part in _parts(laid_out)]
            out.append(self._editor.make(f"Type{laid_out.kind}", 0, *operands))
            self._made[laid_out.id] = out[-1].id
        return self._made[laid_out.id]

    def named(self, statements: list[Statement]) -> list[Statement]:
        """Each twin gets its type's name, which alone tells a matrix's rows from its columns."""
        named = []
        for statement in statements:
            named.append(statement)
            if statement.op == "Name" and (twin := self._made.get(statement.args[0])):
                named.append(Statement("Name", 0, 0, (twin, *statement.args[1:])))
        return named

    def convert(self, value: int, of: Type, to_twin: bool, out: list[Statement]) -> int:
        """A value of the type `of` as one of its twin, or the other way round."""
        if not _has_offsets(of):
            return value
        converted = []
        for index, part in enumerate(_parts(of)):
            source_type = part.id if to_twin else self.of(part, out)
            out.append(self._editor.make("CompositeExtract", source_type, value, index))
            converted.append(self.convert(out[-1].id, part, to_twin, out))
        result_type = self.of(of, out) if to_twin else of.id
        out.append(self._editor.make("CompositeConstruct", result_type, *converted))
        return out[-1].id
