"""Sizes that are worked out from specialization constants."""

import pytest

from slangkit.spirv.folding import fold
from snippets import compiled, kernel


@pytest.mark.parametrize(
    ("size", "elements"), [("N * 2 + 1", 25), ("(N + 7) / 8", 2), ("(1 << N) % 100", 96)]
)
def test_shared_memory_counts_an_array_of_a_computed_size(size, elements):
    source = kernel(
        "RWStructuredBuffer<uint> y; [SpecializationConstant] const int N = 12;"
        f"groupshared uint tile[{size}];",
        "tile[y[i]] = i; GroupMemoryBarrierWithGroupSync(); y[i] = tile[lane];",
    )
    assert compiled(source, "spirv").interface.shared_bytes == 4 * elements


@pytest.mark.parametrize(
    ("op", "operands", "dtype", "expected"),
    [
        ("SDiv", [(-7, "i32"), (2, "i32")], "i32", -3),
        ("SRem", [(-7, "i32"), (2, "i32")], "i32", -1),
        ("SMod", [(-7, "i32"), (2, "i32")], "i32", 1),
        ("UDiv", [(-2, "i32"), (2, "i32")], "i32", 2**31 - 1),
        ("UDiv", [(1, "u32"), (0, "u32")], "u32", None),
        ("IAdd", [(255, "u8"), (2, "u8")], "u8", 1),
        ("SConvert", [(255, "u8")], "i32", -1),
        ("SLessThan", [(2**32 - 1, "u32"), (0, "u32")], "bool", 1),
        ("Select", [(False, "bool"), (1, "i32"), (-2, "i32")], "i32", -2),
    ],
)
def test_operations_wrap_and_round_as_spirvs_do(op, operands, dtype, expected):
    assert fold(op, operands, dtype) == expected
