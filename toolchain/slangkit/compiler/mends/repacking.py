"""Give a buffer variable packed elements, and move them one scalar at a time.

Changing only the stride would need the device's `scalarBlockLayout`. The element's packed twin
has an array of scalars for each vector, so it is valid under every device's layout rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.core import dtypes
from slangkit.core.findings import Location, SlangkitError, compile_error
from slangkit.spirv.module import Module
from slangkit.spirv.types import StructMember, Type, natural_layout, read_types, round_up

_SEQUENCES = ("Vector", "Matrix", "Array", "RuntimeArray")
_Path = tuple[int, ...]


class _Packing(NamedTuple):
    """How a byte-address buffer holds a value: each scalar is aligned to its own size."""

    size: int
    alignment: int
    offsets: tuple[int, ...] = ()

    @property
    def stride(self) -> int:
        return round_up(self.size, self.alignment)


def _packing(of: Type) -> _Packing:
    if of.kind == "Struct":
        end, alignment, offsets = 0, 1, []
        for member in of.members:
            inner = _packing(member.type)
            offsets.append(round_up(end, inner.alignment))
            end, alignment = offsets[-1] + inner.size, max(alignment, inner.alignment)
        return _Packing(end, alignment, tuple(offsets))
    if of.element and of.kind in _SEQUENCES:
        inner = _packing(of.element)
        return _Packing(inner.stride * max(of.count - 1, 0) + inner.size, inner.alignment)
    size = natural_layout(of)[0]
    return _Packing(size, size)


def is_packed(of: Type) -> bool:
    """Whether the module lays this type out as a byte-address buffer would."""
    if of.element and of.kind in ("Array", "RuntimeArray"):
        return of.stride == _packing(of.element).stride and is_packed(of.element)
    for member, offset in zip(of.members, _packing(of).offsets, strict=True):
        if member.offset != offset or not is_packed(member.type):
            return False
        if member.matrix_stride and member.matrix_stride != _matrix_stride(member):
            return False
    return True


def _matrix_stride(member: StructMember) -> int:
    matrix = member.type
    while matrix.kind != "Matrix" and matrix.element:
        matrix = matrix.element
    assert matrix.element
    return dtypes.size(matrix.dtype) * (matrix.count if member.row_major else matrix.element.count)


def _parts(of: Type, row_major: bool) -> list[tuple[Type, bool]]:
    """What a value is made of, in order, and whether each part's matrices are row-major."""
    if of.element and of.kind in _SEQUENCES:
        return [(of.element, row_major)] * of.count
    return [(member.type, member.row_major) for member in of.members]


def _scalars(of: Type, row_major: bool = False) -> Iterator[tuple[Type, _Path, _Path]]:
    """Each scalar in a value: its type, its path in the value, and its path in the twin."""
    if of.kind == "Matrix" and row_major:
        for scalar, path, _ in _scalars(of):
            yield scalar, path, path[::-1]
    elif parts := _parts(of, row_major):
        for index, part in enumerate(parts):
            for scalar, path, place in _scalars(*part):
                yield scalar, (index, *path), (index, *place)
    else:
        yield of, (), ()


def repack(code: bytes, variables: Sequence[int]) -> bytes:
    repacker = _Repacker(code)
    for variable in variables:
        repacker.retype(variable)
    return repacker.finish()


def _refusal(location: Location | None) -> SlangkitError:
    message = "Slang would put a byte-address buffer's vectors at the wrong bytes"
    return compile_error(message, location, "load and store the components one by one")


def _sources(op: str, args: Sequence[int]) -> Sequence[int]:
    """The operands that an instruction's result may point into, if it is a pointer."""
    if op in ("AccessChain", "CopyObject"):
        return args[:1]
    return args[1:] if op == "Select" else ()


class _ViewPointer(NamedTuple):
    """A pointer into a repacked variable."""

    #: What it pointed to before the mend, which is what its loads and stores still move.
    target: Type
    storage: int
    row_major: bool = False


class _Repacker:
    def __init__(self, code: bytes) -> None:
        self._editor, self._module = Editor(code), Module(code)
        self._types = read_types(self._module)
        self._pointers: dict[int, _ViewPointer] = {}
        #: The new types and constants, and their ids by what they stand for.
        self._declared: list[Statement] = []
        self._ids: dict[tuple[object, ...], int] = {}
        self._twins: dict[tuple[int, bool], int] = {}
        self._variables: list[Statement] = []
        self._integer = next(t.id for t in self._types.values() if t.dtype in ("i32", "u32"))

    def retype(self, variable: int) -> None:
        statement = next(found for found in self._editor.statements if found.id == variable)
        target = self._types[statement.type].element
        assert target
        self._point(statement, _ViewPointer(target, statement.args[0]))
        self._variables.append(statement)

    def finish(self) -> bytes:
        editor = self._editor
        start = next(i for i, found in enumerate(editor.statements) if found.op == "Function")
        self._follow_pointers(editor.statements[start:])
        self._refuse_other_uses()
        functions = [new for old in editor.statements[start:] for new in self._rewritten(old)]
        # The new types are made of old ones from anywhere among the declarations, so they go
        # last. The variables follow them, and so does the debug information that names those.
        late = {id(variable) for variable in self._variables}
        moved_ids = {variable.id for variable in self._variables}
        early, moved = [], []
        for statement in editor.statements[:start]:
            names_moved = statement.op == "ExtInst" and not moved_ids.isdisjoint(statement.args[2:])
            if id(statement) in late or names_moved:
                moved.append(statement)
                moved_ids.add(statement.id)
            else:
                early.append(statement)
        editor.statements = [*early, *self._declared, *moved, *functions]
        return editor.encode()

    def _follow_pointers(self, body: Sequence[Statement]) -> None:
        """Retype every pointer that is made from a view."""
        for statement in body:
            sources = _sources(statement.op, statement.args)
            pointer = next(filter(None, map(self._pointers.get, sources)), None)
            if pointer is None:
                continue
            for index in statement.args[1:] if statement.op == "AccessChain" else ():
                pointer = self._step(pointer, index)
            self._point(statement, pointer)

    def _refuse_other_uses(self) -> None:
        """A pointer that is passed on, measured, or mixed with others would keep the old layout."""
        pointers = set(self._pointers)
        for instruction in self._module.instructions():
            op, args = instruction.op, instruction.args
            operands = {"ArrayLength": args[:1], "Store": args[1:2], "CopyMemory": args[:2]}
            passed = args if op in ("FunctionCall", "ReturnValue") else ()
            is_mixed = instruction.id in pointers and not pointers.issuperset(_sources(op, args))
            if is_mixed or not pointers.isdisjoint(operands.get(op, passed)):
                raise _refusal(instruction.location)

    def _declare(self, op: str, result_type: int, *args: int) -> int:
        self._declared.append(self._editor.make(op, result_type, *args))
        return self._declared[-1].id

    def _shared(self, op: str, result_type: int, *args: int) -> int:
        key = (op, result_type, args)
        if key not in self._ids:
            self._ids[key] = self._declare(op, result_type, *args)
        return self._ids[key]

    def _constant(self, value: int) -> int:
        return self._shared("Constant", self._integer, value)

    def _pointer_type(self, pointer: _ViewPointer) -> int:
        twin = self._twin(pointer.target, pointer.row_major)
        return self._shared("TypePointer", 0, pointer.storage, twin)

    def _point(self, statement: Statement, pointer: _ViewPointer) -> None:
        statement.type = self._pointer_type(pointer)
        self._pointers[statement.id] = pointer

    def _twin(self, of: Type, row_major: bool = False) -> int:
        """The packed type that stands for `of`. It holds a row-major matrix as its rows."""
        key = of.id, row_major
        if key not in self._twins:
            if of.kind == "Struct":
                self._twins[key] = self._struct_twin(of)
            elif of.element and of.kind in _SEQUENCES:
                self._twins[key] = self._array_twin(of, of.element, row_major)
        return self._twins.get(key, of.id)

    def _array_twin(self, of: Type, element: Type, row_major: bool) -> int:
        if of.kind == "Matrix" and row_major and element.element:
            row = self._array(element.element.id, dtypes.size(of.dtype), of.count)
            return self._array(row, dtypes.size(of.dtype) * of.count, element.count)
        is_heap = of.kind.endswith("Array") and of.stride is None
        stride = None if is_heap else _packing(element).stride
        return self._array(self._twin(element, row_major), stride, of.count)

    def _array(self, element: int, stride: int | None, count: int) -> int:
        """A `count` of 0 makes it unbounded."""
        length = [self._constant(count)] if count else []
        array = self._declare("TypeArray" if count else "TypeRuntimeArray", 0, element, *length)
        if stride:
            self._editor.decorate(array, "ArrayStride", stride)
        return array

    def _struct_twin(self, of: Type) -> int:
        twin = self._declare("TypeStruct", 0, *(self._twin(*part) for part in _parts(of, False)))
        for name, values in self._module.decorations[of.id].items():
            self._editor.decorate(twin, name, *values)
        for index, offset in enumerate(_packing(of).offsets):
            marks = {**self._module.member_decorations[of.id, index], "Offset": (offset,)}
            for name in sorted(marks.keys() - {"ColMajor", "RowMajor", "MatrixStride"}):
                self._editor.decorate_member(twin, index, name, *marks[name])
        return twin

    def _rewritten(self, statement: Statement) -> list[Statement]:
        is_access = statement.op in ("Load", "Store")
        if not is_access or (pointer := self._pointers.get(statement.args[0])) is None:
            return [statement]
        if not _parts(pointer.target, False):
            return [statement]
        if statement.op == "Store":
            return self._stores(statement, pointer)
        return self._loads(statement, pointer)

    def _step(self, pointer: _ViewPointer, index: int) -> _ViewPointer:
        of = pointer.target
        if of.kind == "Matrix" and pointer.row_major:
            raise _refusal(None)  # The twin has rows, so no pointer leads to a column.
        if of.element:
            return pointer._replace(target=of.element)
        member = of.members[self._module.globals[index].args[0]]
        return pointer._replace(target=member.type, row_major=member.row_major)

    def _scalar_at(self, base: int, of: Type, place: _Path) -> Statement:
        pointer_type = self._pointer_type(self._pointers[base]._replace(target=of))
        chain = self._editor.make("AccessChain", pointer_type, base, *map(self._constant, place))
        if "NonUniform" in self._module.decorations[base]:
            self._editor.decorate(chain.id, "NonUniform")
        return chain

    def _loads(self, load: Statement, pointer: _ViewPointer) -> list[Statement]:
        (base, *options), out, values = load.args, [], {}
        for scalar, path, place in _scalars(pointer.target, pointer.row_major):
            chain = self._scalar_at(base, scalar, place)
            out += [chain, self._editor.make("Load", scalar.id, chain.id, *options)]
            values[path] = out[-1].id

        def construct(part: Type, path: _Path) -> int:
            if path in values:
                return values[path]
            inner = [construct(one, (*path, i)) for i, (one, _) in enumerate(_parts(part, False))]
            out.append(self._editor.make("CompositeConstruct", part.id, *inner))
            return out[-1].id

        construct(pointer.target, ())
        out[-1].id = load.id
        return out

    def _stores(self, store: Statement, pointer: _ViewPointer) -> list[Statement]:
        (base, whole, *options), out = store.args, []
        for scalar, path, place in _scalars(pointer.target, pointer.row_major):
            chain = self._scalar_at(base, scalar, place)
            value = self._editor.make("CompositeExtract", scalar.id, whole, *path)
            out += [chain, value, Statement("Store", 0, 0, (chain.id, value.id, *options))]
        return out
