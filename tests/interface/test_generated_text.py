"""The Interface of generated WGSL, GLSL and HLSL lists what the text declares, and no more."""

import re
from dataclasses import replace

import pytest

from slangkit.core.findings import SlangkitError
from slangkit.interface.types import Image
from slangkit.interface.wgsl.ours import check_ours
from support import kernel_source, program, write

SOURCE = """
    struct Look { float gains[2]; float3x2 turn; row_major float2x3 back; };
    uniform float never_read;
    [vk::constant_id(1)] const int never_used = 1;
    ConstantBuffer<Look> look;
    Sampler2D<float4> picture;
    Texture2D<float4> spare;
    [format("rgba8")] WTexture2D<float4> target;

    [shader("compute")] [numthreads(8, 8, 1)]
    void main(uint2 at: SV_DispatchThreadID, uniform float scale)
    {
        target.Store(at, picture.SampleLevel(0.5, 0) * look.gains[1] * scale);
    }
"""


def in_use(interface):
    used = [binding for binding in interface.bindings if binding.used]
    return {one.name: one.binding for one in (*used, *interface.constants)}


@pytest.mark.parametrize("flags", [(), ("-obfuscate",)])
def test_wgsl_has_the_places_that_slang_would_give(tmp_path, flags):
    built = program(write(tmp_path, {"k.slang": SOURCE}) / "k.slang", "wgsl", flags)
    found = built.interface
    assert in_use(found) == {
        "look": 1,
        "picture": 2,
        "picture.sampler": 3,
        "target": 5,
        "entryPointParams": 6,
    }
    declared = set(map(int, re.findall(r"@binding\((\d+)\)", built.code.decode())))
    assert declared == set(in_use(found).values())
    assert found.bindings[2].type == Image("2d", access="write", format="rgba8unorm")
    assert [(field.name, field.offset, field.strides) for field in found.constants[0].fields] == [
        *(("gains", 0, (16,)), ("turn", 32, (4, 16)), ("back", 64, (16, 4)))
    ]


@pytest.mark.parametrize(
    "change", [{"binding": 9}, {"set": 1}, {"used": False}, {"writable": False}]
)
def test_our_wgsl_is_held_to_its_interface(tmp_path, change):
    built = program(write(tmp_path, {"k.slang": kernel_source()}) / "k.slang", "wgsl")
    wrong = replace(built.interface, bindings=(replace(built.interface.bindings[0], **change),))
    with pytest.raises(SlangkitError, match="disagree about group 0, binding 0"):
        check_ours(built.code.decode(), wrong)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("glsl", {"picture": 2, "target": 4, "look": 1, "entryPointParams": None}),
        (
            "hlsl",
            {"picture": 0, "picture.sampler": 0, "target": 0, "look": 1, "entryPointParams": 2},
        ),
    ],
)
def test_places_in_glsl_and_hlsl(tmp_path, target, expected):
    found = program(write(tmp_path, {"k.slang": SOURCE}) / "k.slang", target).interface
    assert in_use(found) == {"globalParams": 0, **expected}
