"""Operations that mix the lanes of vectors and matrices. A matrix is a list of its columns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from slangkit.writers.cuda import floats
from slangkit.writers.cuda.draft import CudaDraft
from slangkit.writers.cuda.values import Value, binary, choose, convert, real, unary
from slangkit.writers.structured.tree import Op

Lanes = list[Value]
NAMES = (
    *("Dot", "Length", "Distance", "Normalize", "Cross", "FaceForward", "Reflect", "Refract"),
    *("Transpose", "OuterProduct", "MatrixTimesVector", "VectorTimesMatrix", "MatrixTimesMatrix"),
    *("Determinant", "MatrixInverse"),
)


def compute(out: CudaDraft, op: Op, operands: Sequence[Value], is_precise: bool) -> Value:
    def narrowed(lanes: Lanes) -> Lanes:
        return [convert(lane, op.type.dtype) for lane in lanes]

    algebra = _Algebra(out, is_precise)
    if op.type.kind != "Matrix":
        return out.build(op.type, narrowed(algebra.vector(op.name, operands)))
    column = out.part_type(op.type, 0)
    columns = algebra.matrix(op.name, operands)
    return out.build(op.type, [out.build(column, narrowed(lanes)) for lanes in columns])


class _Algebra:
    """f16 and bf16 are widened once, and only the result is rounded."""

    def __init__(self, out: CudaDraft, is_precise: bool) -> None:
        self._out = out
        rules = floats.PRECISE if is_precise else floats.RULES
        self._add, self._subtract, self._times = rules["FAdd"], rules["FSub"], rules["FMul"]

    def vector(self, name: str, operands: Sequence[Value]) -> Lanes:
        """A result that is a vector or a scalar."""
        if name == "Determinant":
            return [self._determinant(self._columns(operands[0]))]
        if name == "MatrixTimesVector":
            return self._transform(self._columns(operands[0]), self._lanes(operands[1]))
        if name == "VectorTimesMatrix":
            lanes = self._lanes(operands[0])
            return [self._dot(lanes, column) for column in self._columns(operands[1])]
        return self._of_vectors(name, [self._lanes(operand) for operand in operands])

    def matrix(self, name: str, operands: Sequence[Value]) -> list[Lanes]:
        if name == "OuterProduct":
            a, b = map(self._lanes, operands)
            return [[self._times(x, y) for x in a] for y in b]
        first = self._columns(operands[0])
        if name == "Transpose":
            return _rows(first)
        if name == "MatrixTimesMatrix":
            return [self._transform(first, column) for column in self._columns(operands[1])]
        size, determinant = range(len(first)), self._out.bind(self._determinant(first))
        return [[binary(self._cofactor(first, r, c), "/", determinant) for r in size] for c in size]

    def _of_vectors(self, name: str, vectors: list[Lanes]) -> Lanes:
        out, a, b = self._out, vectors[0], vectors[min(1, len(vectors) - 1)]
        zero, one = real(a[0].dtype, 0), real(a[0].dtype, 1)
        if name == "Dot":
            return [self._dot(a, b)]
        if name == "Length":
            return [self._length(a)]
        if name == "Distance":
            return [self._length([out.bind(d) for d in map(self._subtract, a, b)])]
        if name == "Normalize":
            length = out.bind(self._length(a))
            return [binary(lane, "/", length) for lane in a]
        if name == "Cross":
            times = self._times
            pairs = ((times(a[i - 2], b[i - 1]), times(a[i - 1], b[i - 2])) for i in range(3))
            return [self._subtract(*pair) for pair in pairs]
        if name == "FaceForward":
            facing = out.bind(binary(self._dot(vectors[2], b), "<", zero, "bool"))
            return [choose(facing, lane, unary("-", lane)) for lane in a]
        along = out.bind(self._dot(b, a))
        if name == "Reflect":
            twice = out.bind(self._add(along, along))
            return [self._subtract(i, self._times(twice, n)) for i, n in zip(a, b, strict=True)]
        eta = convert(vectors[2][0], along.dtype)
        sine = self._times(self._times(eta, eta), self._subtract(one, self._times(along, along)))
        k = out.bind(self._subtract(one, sine))
        scale = out.bind(self._add(self._times(eta, along), floats.RULES["Sqrt"](k)))
        bent = map(
            self._subtract, (self._times(eta, i) for i in a), (self._times(scale, n) for n in b)
        )
        return [choose(binary(k, "<", zero, "bool"), zero, lane) for lane in bent]

    def _lanes(self, value: Value) -> Lanes:
        return [self._out.reusable(floats.wide(lane)) for lane in self._out.parts(value)]

    def _columns(self, value: Value) -> list[Lanes]:
        return [self._lanes(column) for column in self._out.parts(value)]

    def _dot(self, a: Lanes, b: Lanes) -> Value:
        return reduce(self._add, map(self._times, a, b))

    def _length(self, a: Lanes) -> Value:
        return floats.RULES["Sqrt"](self._dot(a, a)) if len(a) > 1 else floats.RULES["FAbs"](a[0])

    def _transform(self, matrix: list[Lanes], lanes: Lanes) -> Lanes:
        return [self._dot(row, lanes) for row in _rows(matrix)]

    def _cofactor(self, matrix: list[Lanes], column: int, row: int) -> Value:
        minor = [lanes[:row] + lanes[row + 1 :] for at, lanes in enumerate(matrix) if at != column]
        value = self._out.reusable(self._determinant(minor))
        return unary("-", value) if (column + row) % 2 else value

    def _determinant(self, matrix: list[Lanes]) -> Value:
        if len(matrix) == 1:
            return matrix[0][0]
        return self._dot(matrix[0], [self._cofactor(matrix, 0, r) for r in range(len(matrix))])


def _rows(matrix: list[Lanes]) -> list[Lanes]:
    return [list(row) for row in zip(*matrix, strict=True)]
