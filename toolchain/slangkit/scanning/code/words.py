"""What the words of a buffer with no type hold, going by how the kernel makes and reads them."""

from __future__ import annotations

from slangkit.scanning.code.flow import COPIES, Flow
from slangkit.spirv import names
from slangkit.spirv.module import Instruction

#: The operations by which a float's bits are put together or taken out of a word.
BIT_MOVES = (
    *(op for op in COPIES if op != "Bitcast"),
    *("ShiftLeftLogical", "ShiftRightLogical", "BitwiseAnd", "BitwiseOr"),
)
VECTOR_MOVES = ("CompositeConstruct", "CompositeExtract", "Phi", "Select")
_PLACING = tuple(op for op in (*BIT_MOVES, *VECTOR_MOVES) if op != "ShiftRightLogical")


def written_value(access: Instruction) -> int | None:
    """What a store or an atomic puts in place of the word. None for any other access."""
    positions = {"Store": 1, "AtomicStore": 3, "AtomicExchange": 3, "AtomicCompareExchange": 4}
    positions["CooperativeMatrixStoreKHR"] = 1
    return access.args[positions[access.op]] if access.op in positions else None


def whole_dtypes(flow: Flow, word: int) -> set[str]:
    """The types of the values whose bits it is."""
    found = set()
    for origin in flow.origins(word, VECTOR_MOVES):
        made_by = flow.made_by.get(origin)
        is_cast = made_by is not None and made_by.op == "Bitcast"
        found.add(flow.type_of(made_by.args[0] if made_by and is_cast else origin).dtype)
    return found


def packed_dtypes(flow: Flow, word: int) -> set[str]:
    """The types of the 16-bit floats that are put into it."""
    found = set()
    for origin in flow.origins(word, _PLACING):
        made_by = flow.made_by.get(origin)
        if made_by is None:
            continue
        if _is_shift_by_half(flow, made_by, "ShiftRightLogical"):
            unrounded = flow.origins(made_by.args[0], ("IAdd",))
            if any("f32" in whole_dtypes(flow, bits) for bits in unrounded):
                found.add("bf16")
        elif made_by.op == "ExtInst":
            if names.GLSL_STD_450.get(made_by.args[1]) == "PackHalf2x16":
                found.add("f16")
        elif "f16" in whole_dtypes(flow, origin):
            found.add("f16")
    return found


def read_dtype(flow: Flow, bits: int) -> str:
    """Of the element that these bits stand for, when they are cast to a float."""
    made_by = flow.made_by.get(bits)
    return "bf16" if made_by and _is_shift_by_half(flow, made_by, "ShiftLeftLogical") else "f32"


def _is_shift_by_half(flow: Flow, instruction: Instruction, op: str) -> bool:
    return instruction.op == op and flow.literal(instruction.args[1]) == 16
