"""Draws, on every device that can draw."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import Device, texture, zeros
from slangkit.core.findings import SlangkitError
from slangkit.devices.protocol import Sampling

DRAWING = ["sim", "vulkan", "webgpu"]
#: Counter-clockwise, and over all of clip space.
COVER = np.array([[-1, -1], [3, -1], [-1, 3]], "f4")


def vertex(inputs="float2 at", body="return float4(at, 0, 1);", head=""):
    return f'{head} [shader("vertex")] float4 place({inputs}) : SV_Position {{ {body} }}'


def fragment(body="return 1;", head=""):
    return (
        f'{head} [shader("fragment")] float4 shade(float4 pixel : SV_Position) : SV_Target'
        f"{{ {body} }}"
    )


def blank(height=2, width=2, format="r32float"):
    return texture(np.zeros((height, width, 1)), format)


@pytest.fixture(params=DRAWING)
def device(request, need):
    need(request.param)
    return Device(request.param)


@pytest.fixture(params=DRAWING[1:])
def hardware(request, need):
    need(request.param)
    return Device(request.param)


def cover(device, first, second, resources=(), **arguments):
    given = {"at": COVER, "colour": blank(), **dict(resources)}
    arguments = {"count": 3, "inputs": ["at"], "targets": ["colour"], **arguments}
    return device.draw(first, second, given, **arguments)


def test_y_points_up_and_the_rest_of_the_target_is_kept(device):
    upper_right = np.array([[0, 0], [3, 0], [0, 3]], "f4")
    resources = {"at": upper_right, "colour": texture(np.full((2, 2, 1), 7), "r32float")}
    after = cover(device, vertex(), fragment("return pixel.x + 10 * pixel.y;"), resources)
    assert after["colour"][..., 0].tolist() == [[7, 6.5], [7, 7]]


@pytest.mark.parametrize(
    ("cull", "expected"), [("none", [1, 1]), ("back", [1, 0]), ("front", [0, 1])]
)
def test_front_faces_wind_counter_clockwise(device, cull, expected):
    drawn = [
        cover(device, vertex(), fragment(), {"at": corners}, cull=cull)["colour"].max()
        for corners in (COVER, COVER[::-1])
    ]
    assert drawn == expected


@pytest.mark.parametrize(
    ("index", "format", "compare", "winner"),
    [("u2", "depth32float", "less", 1), ("u4", "depth16unorm", "greater", 2)],
)
def test_indexed_instances_meet_a_depth_test_in_several_targets(
    device, index, format, compare, winner
):
    varyings = "struct V { float4 at : SV_Position; nointerpolation uint id : ID; };"
    first = f"""{varyings} [shader("vertex")]
        V place(float2 at, float z, uint id : SV_InstanceID)
        {{ return {{float4(at, z, 1), id}}; }}"""
    second = f"""{varyings} struct T {{ uint id : SV_Target0; float4 tint : SV_Target1; }};
        [shader("fragment")] T shade(V v) {{ return {{v.id, float4(1, 0, 1, 1)}}; }}"""
    z = np.array([0.375, 0.25, 0.75, 0.625], "f4")
    resources = {
        "at": np.array([[9, 9], *COVER], "f4"),
        "z": z,
        "order": np.array([1, 2, 3], index),
        "id": texture(np.full((1, 2, 1), 9), "r32uint"),
        "tint": texture(np.zeros((1, 2, 4)), "rgba8unorm"),
        "depth": texture([[[0.5], [0 if compare == "less" else 1]]], format),
    }
    after = device.draw(
        first,
        second,
        resources,
        count=3,
        instances=4,
        indices="order",
        inputs=["at", "z"],
        per_instance=["z"],
        targets=["id", "tint"],
        depth="depth",
        depth_compare=compare,
    )
    assert after["id"].ravel().tolist() == [winner, 9]
    assert after["tint"].tolist() == [[[1, 0, 1, 1], [0, 0, 0, 0]]]
    assert after["depth"][0, 0, 0] == pytest.approx(z[winner], abs=1e-4)


TWO_OUTPUTS = """struct T { float a : SV_Target0; float b : SV_Target1; };
    [shader("fragment")] T shade() { return {3, 4}; }"""


def test_an_output_may_have_no_target(device):
    assert_array_equal(cover(device, vertex(), TWO_OUTPUTS)["colour"], 3)
    if device.name == "webgpu":
        assert "a gap" in refusal(device, vertex(), TWO_OUTPUTS, targets=[None, "colour"])
        return
    assert_array_equal(cover(device, vertex(), TWO_OUTPUTS, targets=[None, "colour"])["colour"], 4)


def test_a_target_that_has_no_output_is_kept(hardware):
    after = cover(hardware, vertex(), fragment(), {"spare": blank()}, targets=["colour", "spare"])
    assert_array_equal(after["colour"], 1)
    assert_array_equal(after["spare"], 0)


def test_the_stages_share_constants_and_have_resources_of_their_own(device):
    head = """
        struct Pushed { float shift, gain; }; [[vk::push_constant]] Pushed pushed;
        struct Scene { float scale, bias; }; ConstantBuffer<Scene> scene;
        StructuredBuffer<float2> corners; Sampler2D image; RWStructuredBuffer<uint> shaded;
    """
    place = "return float4(corners[id] * scene.scale + float2(pushed.shift, 0), 0, 1);"
    shade = """InterlockedAdd(shaded[0], 1);
        return image.Sample(pixel.xy / 2) * pushed.gain + scene.bias;"""
    resources = {
        "corners": COVER / 2,
        "image": texture([[[1], [2]], [[3], [4]]], "r16float", role="in"),
        "shaded": zeros("u32", 1),
    }
    after = cover(
        device,
        vertex("uint id : SV_VertexID", place, head),
        fragment(shade, head),
        resources,
        inputs=[],
        constants={"shift": 1, "gain": 10, "scale": 2, "bias": 0.5},
        samplers={"image": Sampling()},
    )
    assert after["colour"][..., 0].tolist() == [[0, 20.5], [0, 40.5]]
    assert after["shaded"][0] == 2


def pushing(offset):
    head = f"""
        struct First {{ float shift; }}; [[vk::push_constant]] First first;
        struct Second {{ [[vk::offset({offset})]] float gain; }};
        [[vk::push_constant]] Second second;
    """
    place = "return float4(at.x + first.shift, at.y, 0, 1);"
    return vertex(body=place, head=head), fragment("return second.gain;", head)


def test_each_stage_has_its_own_part_of_the_push_constants(device):
    after = cover(device, *pushing(16), constants={"shift": 1, "gain": 5})
    assert after["colour"][..., 0].tolist() == [[0, 5], [0, 5]]


def refusal(*arguments, **keywords):
    with pytest.raises(SlangkitError) as raised:
        cover(*arguments, **keywords)
    return raised.value.findings[0].message


def test_push_constants_that_no_host_could_set_are_refused(need):
    need("vulkan")
    message = refusal(Device("vulkan"), *pushing(0), constants={"shift": 1, "gain": 5})
    assert message.startswith("'shift' and 'gain' both lie at byte 0 of the push constants")


def test_stages_that_want_different_things_at_one_binding_are_refused(hardware):
    first = vertex(body="return float4(at, z[0], 1);", head="StructuredBuffer<float> z;")
    second = fragment("return image.Load(0);", "Texture2D image;")
    message = refusal(hardware, first, second, {"z": zeros("f32", 1), "image": blank()})
    assert message.startswith(
        "the vertex stage's 'z' and the fragment stage's 'image' are both binding 0 of set 0"
    )


def test_a_varying_that_the_vertex_stage_lacks_is_refused(hardware):
    second = '[shader("fragment")] float4 shade(float4 tint : TINT) : SV_Target { return tint; }'
    assert "location" in refusal(hardware, vertex(), second).lower()


def test_targets_of_two_sizes_are_refused(hardware):
    depth = {"depth": blank(3, 2, "depth16unorm")}
    message = refusal(hardware, vertex(), fragment(), depth, depth="depth")
    assert message == "the draw needs 2d images of 2x2, and 'depth' is a 2x3 depth16unorm 2d image"


def test_slangpy_says_that_it_does_not_draw(need):
    need("slangpy")
    assert "only compute kernels" in refusal(Device("slangpy"), vertex(), fragment())
