import pytest

from support import kernel_source, program, write

STRUCT = "struct P { float a; float3 b; float2 c[2]; float3x2 m; row_major float2x3 r; bool on; };"


def binding(folder, declaration, use, target="spirv"):
    source = kernel_source(head=f"{STRUCT} {declaration};", body=f"result[0] = {use};")
    interface = program(write(folder, {"k.slang": source}) / "k.slang", target).interface
    return next(one for one in interface.bindings if one.name == "x")


@pytest.mark.parametrize("target", ["spirv", "wgsl"])
def test_a_layout_that_the_source_spells_out_is_reported(tmp_path, target):
    found = binding(tmp_path, "StructuredBuffer<P, ScalarDataLayout> x", "x[1].b.z", target)
    assert found.stride == 84
    assert [(field.offset, tuple(field.strides)) for field in found.element] == [
        *((0, ()), (4, (4,)), (16, (8, 4)), (32, (4, 12)), (56, (12, 4)), (80, ()))
    ]
