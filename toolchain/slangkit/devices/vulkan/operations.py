"""What single instructions need of an adapter, beyond the capabilities that the module declares.

One capability can stand for several features. `AtomicFloat32AddEXT`, for one, does not say
whether the atomic is in a buffer or in shared memory, and an adapter may have only one of them.
"""

from __future__ import annotations

from collections.abc import Iterator

from slangkit.core import dtypes
from slangkit.devices.vulkan.abilities import Abilities, MatrixShape
from slangkit.devices.vulkan.shortfalls import lacking
from slangkit.spirv import names
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.types import Type, integer_value, read_types

_ATOMIC_PLACES = {"Workgroup": "Shared", "Image": "Image"}
_FLOAT_ATOMICS = {
    "AtomicFAddEXT": "AtomicAdd",
    "AtomicFMinEXT": "AtomicMinMax",
    "AtomicFMaxEXT": "AtomicMinMax",
}
_FLOAT_CONTROLS = (
    *("DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve"),
    *("RoundingModeRTE", "RoundingModeRTZ"),
)
_SUBGROUP = names.numbers("Scope")["Subgroup"]
_FLOAT_ENCODINGS = {"Float8E4M3EXT": "e4m3", "Float8E5M2EXT": "e5m2"}


class OperationCheck:
    def __init__(self, module: Module, abilities: Abilities) -> None:
        self._module, self._abilities = module, abilities
        self._types = read_types(module)
        parameters = (p for function in module.functions.values() for p in function.parameters)
        values = (*module.globals.values(), *parameters, *module.instructions())
        self._type_of = {one.id: self._types[one.type] for one in values if one.type in self._types}

    def shortfalls(self) -> Iterator[str]:
        for mode in self._module.execution_modes:
            yield from self._of_mode(names.EXECUTION_MODES.get(mode.args[1], ""), mode)
        for instruction in self._module.instructions():
            op = instruction.op
            if op.startswith("Atomic"):
                yield from self._of_atomic(instruction)
            elif op.startswith("GroupNonUniform"):
                yield from self._of_subgroup_operation(instruction)
            elif op == "ReadClockKHR":
                scope = "Subgroup" if self._value(instruction.args[0]) == _SUBGROUP else "Device"
                yield from self._feature(f"the {scope.lower()} clock", f"shader{scope}Clock")
            elif op == "CooperativeMatrixMulAddKHR":
                yield from self._of_product(instruction)
        for declared in self._types.values():
            if declared.kind == "CooperativeMatrixKHR":
                yield from self._of_matrix(declared)

    def _value(self, constant: int) -> int | None:
        return integer_value(self._module, self._types, constant)

    def _feature(self, what: str, member: str) -> Iterator[str]:
        if not self._abilities.has_feature(member):
            yield lacking(what, [member])

    def _of_mode(self, name: str, mode: Instruction) -> Iterator[str]:
        if name == "LocalSizeId":
            yield from self._feature("a workgroup size that can be specialized", "maintenance4")
        elif name in _FLOAT_CONTROLS:
            way = f"Vulkan12Properties.shader{name}Float{mode.args[2]}&1"
            if not self._abilities.has(way):
                yield lacking(f"{name} for f{mode.args[2]}", [way])

    def _of_atomic(self, instruction: Instruction) -> Iterator[str]:
        pointer = self._type_of[instruction.args[0]]
        # A vector's atomics have a capability of their own.
        if pointer.element is None or pointer.element.kind == "Vector":
            return
        dtype, place = pointer.element.dtype, _ATOMIC_PLACES.get(pointer.storage, "Buffer")
        what = f"Op{instruction.op} on {dtype} in {place.lower()} memory"
        if dtypes.is_float(dtype):
            operation = _FLOAT_ATOMICS.get(instruction.op, "Atomics")
            yield from self._feature(what, f"shader{place}Float{8 * dtypes.size(dtype)}{operation}")
        elif dtypes.size(dtype) == 8:
            yield from self._feature(what, f"shader{place}Int64Atomics")

    def _of_subgroup_operation(self, instruction: Instruction) -> Iterator[str]:
        dtype = self._types[instruction.type].dtype
        if dtype not in ("bool", "u32", "i32", "f32", "f64"):
            yield from self._feature(
                f"subgroup operations on {dtype}", "shaderSubgroupExtendedTypes"
            )
        if instruction.op == "GroupNonUniformRotateKHR" and len(instruction.args) > 3:
            yield from self._feature("rotation in clusters", "shaderSubgroupRotateClustered")

    def _matrix(self, of: Type) -> tuple[int, int, str] | None:
        """A subgroup's matrix as rows, columns and dtype. None for any other kind of matrix."""
        scope, rows, columns = map(self._value, of.args[1:4])
        if scope != _SUBGROUP or rows is None or columns is None:
            return None
        assert of.element
        encoding = [names.enumerants("FPEncoding").get(word, "") for word in of.element.args[1:]]
        return rows, columns, _FLOAT_ENCODINGS.get("".join(encoding), of.dtype)

    def _of_matrix(self, of: Type) -> Iterator[str]:
        if self._value(of.args[1]) not in (_SUBGROUP, None):
            yield from self._feature("a workgroup's matrices", "cooperativeMatrixWorkgroupScope")
        if (matrix := self._matrix(of)) is None:
            return
        rows, columns, dtype = matrix
        use = names.enumerants("CooperativeMatrixUse")[self._value(of.args[4]) or 0]
        for shape in self._abilities.matrix_shapes:
            if use == "MatrixAKHR":
                sizes, types = (shape.m, shape.k), shape.dtypes[:1]
            elif use == "MatrixBKHR":
                sizes, types = (shape.k, shape.n), shape.dtypes[1:2]
            else:
                sizes, types = (shape.m, shape.n), shape.dtypes[2:]
            if dtype in types and shape.allows((rows, columns), sizes):
                return
        yield f"it needs cooperative matrices of {rows}x{columns} {dtype}, and {self._offered()}"

    def _of_product(self, instruction: Instruction) -> Iterator[str]:
        operands = [*instruction.args[:3], instruction.id]
        matrices = [self._matrix(self._type_of[operand]) for operand in operands]
        known = [matrix for matrix in matrices if matrix]
        if len(known) < len(matrices):
            return
        (m, k, _), (_, n, _) = known[:2]
        # The instruction's mask has a bit for each matrix whose integers count as signed.
        signs = instruction.args[3] if len(instruction.args) > 3 else 0
        types = tuple(_signed(dtype, signs >> bit & 1) for bit, (_, _, dtype) in enumerate(known))
        wanted = MatrixShape(m, n, k, types)
        for shape in self._abilities.matrix_shapes:
            if shape.dtypes == types and shape.allows((m, n, k), (shape.m, shape.n, shape.k)):
                return
        yield f"it multiplies cooperative matrices as {wanted.describe()}, and {self._offered()}"

    def _offered(self) -> str:
        shapes = "; ".join(shape.describe() for shape in self._abilities.matrix_shapes)
        return f"vulkan has {shapes or 'none'}"


def _signed(dtype: str, is_signed: int) -> str:
    if dtype[0] not in "iu":
        return dtype
    return ("i" if is_signed else "u") + dtype[1:]
