"""Counters, arrays of constant buffers, descriptor handles and addresses, on every device."""

import numpy as np
import pytest

from lowering.harness import Device, kernel, texture, zeros
from slangkit.core.findings import SlangkitError
from slangkit.devices.protocol import Dispatch, LoadOptions, Sampling, key_of_block
from slangkit.interface.packing import pack
from snippets import buffer


@pytest.fixture
def device(device):
    return Device(device)


def refusal(device, *arguments, **keywords):
    with pytest.raises(SlangkitError) as raised:
        device.run(*arguments, **keywords)
    return str(raised.value)


def test_append_and_consume_move_their_counters(device):
    source = kernel(
        "ConsumeStructuredBuffer<uint> pending; AppendStructuredBuffer<uint> done;",
        "done.Append(pending.Consume() * 10);",
        3,
    )
    resources = {
        "pending": np.arange(5, dtype="u4"),
        "pending.counter": np.array([5], "i4"),
        "done": zeros("u32", 4),
        "done.counter": np.array([1], "i4"),
    }
    if device.name in ("slangpy", "cuda"):
        assert "no way to bind the counter" in refusal(device, source, resources)
        return
    after = device.run(source, resources)
    assert sorted(after["done"]) == [0, 20, 30, 40] and after["done"][0] == 0
    assert (after["pending.counter"][0], after["done.counter"][0]) == (2, 4)


def test_an_array_of_constant_buffers_takes_a_buffer_for_each_slot(device):
    source = kernel(
        "struct Light { float4 colour; }; ConstantBuffer<Light> lights[3];"
        "RWStructuredBuffer<float> y; uniform uint chosen;",
        "y[0] = lights[chosen].colour.z; y[1] = lights[0].colour.y;",
        1,
    )
    resources = {"a": np.arange(4, dtype="f4"), "b": np.arange(10, 14, dtype="f4")}
    resources["y"] = zeros("f32", 2)
    given = {"heaps": {"lights": ["a", "a", "b"]}, "constants": {"chosen": 2}}
    if device.name in ("slangpy", "cuda"):
        assert "only the first" in refusal(device, source, resources, **given)
        return
    assert device.run(source, resources, **given)["y"].tolist() == [12, 1]


def test_descriptor_handles_reach_buffers_and_images_in_one_heap(need):
    need("vulkan")
    device = Device("vulkan")
    source = kernel(
        "uniform Texture2D.Handle flat; uniform Texture3D.Handle solid;"
        "uniform SamplerState.Handle state; uniform RWStructuredBuffer<float>.Handle y;"
        "uniform RWTexture2D<float>.Handle target;",
        "y[0] = flat.SampleLevel(state, float2(0.5), 0).x; y[1] = solid.Load(0).x;"
        "target[uint2(0)] = 7;",
        1,
    )
    resources = {
        "y": zeros("f32", 2),
        "flat": texture([[[2], [4]]], "r16float", role="in"),
        "solid": texture([[[[5]]]], "r16float", "3d", role="in"),
        "target": texture([[[0]]], "r32float", role="out"),
    }
    constants = {name: (slot, 0) for slot, name in enumerate(resources)} | {"state": (1, 0)}
    (heap,) = (b.name for b in device.program(source).interface.bindings if b.kind == "sampler")
    samplers = {heap: [Sampling(), Sampling("linear")]}
    after = device.run(source, resources, constants=constants, samplers=samplers)
    assert (after["y"].tolist(), after["target"].item()) == ([3, 5], 7)


def test_an_index_into_a_buffer_behind_a_handle_is_not_taken_for_a_byte_offset():
    source = kernel("uniform RWStructuredBuffer<uint>.Handle x;", "x[4 + i] = x[i / 4];", 8)
    after = Device("sim").run(source, {"x": np.arange(12, dtype="u4")}, constants={"x": (0, 0)})
    assert after["x"][4:].tolist() == [0, 0, 0, 0, 1, 1, 1, 1]


def test_vulkan_does_not_guess_which_slots_hold_constant_buffers(need):
    need("vulkan")
    source = kernel(
        "struct Light { float4 colour; }; uniform ConstantBuffer<Light>.Handle light;"
        "uniform RWStructuredBuffer<float4>.Handle y;",
        "y[0] = (*light).colour;",
        1,
    )
    resources = {"light": zeros("f32", 4), "y": zeros("f32", 4)}
    constants = {"light": (0, 0), "y": (1, 0)}
    said = refusal(Device("vulkan"), source, resources, constants=constants)
    assert "both constant and storage buffers" in said


def follow_pointers(device, built):
    values = device.allocate(buffer("values", np.arange(4, dtype="u4")))
    table = device.allocate(buffer("table", zeros("u64", 2)))
    third = np.array([device.address(values) + 8], "u8")
    device.write(table, 8, third.view("u1"))
    (block,) = built.interface.constants
    constants = {key_of_block(block): pack(block, {"table": np.uint64(device.address(table))})}
    pipeline = device.load(built, LoadOptions())
    device.dispatch(Dispatch(pipeline, (1, 1, 1), {}, constants))
    assert not device.wait(60)
    after = device.read(values).view("u4").tolist()
    for allocation in (values, table):
        device.free(allocation)
    device.unload(pipeline)
    return after


def address_of_a_buffer(device):
    return device.address(device.allocate(buffer("values", zeros("u32", 1))))


def test_a_pointer_stored_in_a_buffer_leads_to_another(device):
    if "pointers" not in device.info.features:
        with pytest.raises(SlangkitError, match="address"):
            device.use(address_of_a_buffer)
        return
    source = kernel("uniform uint** table;", "uint* p = table[1]; p[-1] = p[1] + 10;", 1)
    assert device.use(follow_pointers, device.program(source)) == [0, 13, 2, 3]


def write_between_dispatches(device, built):
    allocation = device.allocate(buffer("x", np.ones(2, "u4")))
    double = Dispatch(device.load(built, LoadOptions()), (1, 1, 1), {"x": [allocation]}, {})
    device.dispatch(double)
    device.write(allocation, 4, np.array([50], "u4").view("u1"))
    device.dispatch(double)
    assert not device.wait(60)
    return device.read(allocation).view("u4").tolist()


def test_a_write_keeps_its_place_among_the_dispatches(device):
    built = device.program(kernel("RWStructuredBuffer<uint> x;", "x[i] *= 2;", 2))
    assert device.use(write_between_dispatches, built) == [4, 100]
