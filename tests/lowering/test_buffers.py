"""The byte-address interface, structured buffers and heaps, against NumPy on every device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowering.harness import kernel, random, zeros
from slangkit.core.findings import SlangkitError

HEAP = "RWByteAddressBuffer heap[];"
SLANG_TYPES = {
    **{f"{sign[:1] or 'i'}{n}": f"{sign}int{n}_t" for sign in ("u", "") for n in (8, 16, 64)},
    "f16": "half",
    "f64": "double",
}


def test_loads_and_stores_one_to_four_wide(device):
    source = kernel(
        "ByteAddressBuffer input; RWByteAddressBuffer output;",
        """
        uint at = i * 40;
        output.Store(at + 36, input.Load(at));
        output.Store2(at + 28, input.Load2(at + 4));
        output.Store3(at + 16, input.Load3(at + 12));
        output.Store4(at, input.Load4(at + 24));
        """,
    )
    words = random("u32", 64, 10)
    after = device.run(source, {"input": words, "output": zeros("u32", 64, 10)})
    assert_array_equal(after["output"], words[:, [6, 7, 8, 9, 3, 4, 5, 1, 2, 0]])


@pytest.mark.parametrize("dtype", SLANG_TYPES)
def test_neighbours_keep_each_others_stores_at_every_width(device, dtype):
    name, size = SLANG_TYPES[dtype], int(dtype[1:]) // 8
    source = kernel(
        HEAP,
        f"""
        if (i >= 253) return;
        {name} value = heap[0].Load<{name}>((252 - i) * {size});
        heap[1].Store<{name}>((i + 1) * {size}, value + value);
        """,
    )
    values, before = random(dtype, 253), random(dtype, 256, seed=1)
    buffers = {"values": values, "output": before}
    if device.name == "cuda" and size < 4:
        with pytest.raises(SlangkitError, match="slangpy stores"):
            device.run(source, buffers, groups=4)
        return
    after = device.run(source, buffers, groups=4)
    assert_array_equal(after["output"], [before[0], *(values + values)[::-1], *before[254:]])


def test_structs_and_vectors_in_a_byte_address_buffer(device):
    source = kernel(
        HEAP
        + "struct Item { float weight; uint16_t tag; int8_t low; uint8_t high; int pair[2]; };",
        """
        Item item = heap[0].Load<Item>(i * 16);
        heap[2].Store<float4>(i * 16, float4(item.weight, item.tag, item.low, item.high));
        item.tag += 1; item.low = -item.low; item.pair[i & 1] = 7;
        heap[1].Store<Item>(i * 16, item);
        """,
    )
    layout = [("weight", "f4"), ("tag", "u2"), ("low", "i1"), ("high", "u1"), ("pair", "i4", 2)]
    items = random("u32", 64, 4).view(layout).ravel()
    items["weight"] = random("f32", 64)
    buffers = {"in": items.view("u4"), "out": zeros("u32", 256), "floats": zeros("f32", 64, 4)}
    if device.name == "cuda":
        with pytest.raises(SlangkitError, match="slangpy stores narrow arithmetic"):
            device.run(source, buffers)
        return
    after = device.run(source, buffers)
    assert_array_equal(after["floats"].T, [items[f] for f in ("weight", "tag", "low", "high")])
    items["tag"] += 1
    items["low"] *= -1
    items["pair"][np.arange(64), np.arange(64) & 1] = 7
    assert_array_equal(after["out"], items.view("u4"))


def test_structured_buffers_of_structs_matrices_and_narrow_vectors(device):
    source = kernel(
        """
        struct Body { float4 place; float2x2 turn; uint64_t id; half2 size; uint8_t4 colour; };
        StructuredBuffer<Body> bodies; RWStructuredBuffer<Body> moved;
        """,
        """
        Body body = bodies[i];
        body.place.xy = mul(body.turn, body.place.zw);
        body.id += 0xffffffffull;
        body.size = body.size.yx;
        body.colour = body.colour.wzyx;
        moved[i] = body;
        moved[i].turn[0][1] = bodies[i].place[i & 3];
        """,
    )
    layout = [("place", "f4", 4), ("turn", "f4", (2, 2)), ("id", "u8"), ("size", "f2", 2)]
    bodies = random("u32", 64, 12).view([*layout, ("colour", "u1", 4)]).ravel()
    bodies["place"], bodies["turn"] = random("i8", 64, 4), random("i8", 64, 2, 2, seed=1)
    bodies["size"] = random("f16", 64, 2)
    want = bodies.copy()
    want["place"][:, :2] = np.einsum("ncr,nc->nr", bodies["turn"], bodies["place"][:, 2:])
    want["id"] += 0xFFFFFFFF
    want["size"], want["colour"] = bodies["size"][:, ::-1], bodies["colour"][:, ::-1]
    want["turn"][:, 1, 0] = bodies["place"][np.arange(64), np.arange(64) & 3]
    after = device.run(source, {"bodies": bodies.view("u4"), "moved": zeros("u32", 64 * 12)})
    assert_array_equal(after["moved"].view(want.dtype), want)


def test_threads_store_to_different_lanes_of_one_vector(device):
    source = kernel(
        "RWStructuredBuffer<float4> data; RWStructuredBuffer<float4> sums;"
        "groupshared float4 s[16];",
        """
        data[i / 4][i % 4] = i;
        s[i / 4][i % 4] = 2 * i;
        AllMemoryBarrierWithGroupSync();
        if (i < 16) sums[i] = data[i] + s[i];
        """,
    )
    after = device.run(source, {"data": zeros("f32", 64), "sums": zeros("f32", 64)})
    assert_array_equal(after["sums"], 3 * np.arange(64))


def test_each_buffer_knows_its_own_length(device):
    source = kernel(
        HEAP
        + "StructuredBuffer<float4> quads; ByteAddressBuffer bytes; RWStructuredBuffer<uint> n;",
        """
        uint count, stride;
        heap[0].GetDimensions(count); n[0] = count;
        heap[1].GetDimensions(count); n[1] = count;
        quads.GetDimensions(count, stride); n[2] = count; n[3] = stride;
        bytes.GetDimensions(count); n[4] = count;
        """,
        threads=1,
    )
    sizes = {"a": 3, "b": 101, "quads": 20, "bytes": 7, "n": 5}
    buffers = {name: zeros("u32", size) for name, size in sizes.items()}
    after = device.run(source, buffers, heaps={"heap": ["a", "b"]})
    assert list(after["n"]) == [12, 404, 5, 16, 28]


def test_a_heap_index_travels_through_memory_structs_and_functions(device):
    source = kernel(
        HEAP
        + """
        struct View {
            uint slot, start;
            uint at(uint k) { return heap[NonUniformResourceIndex(slot)].Load((start + k) * 4); }
        };
        void put(RWByteAddressBuffer to, uint k, uint value) { to.Store(k * 4, value); }
        """,
        """
        View view = { heap[0].Load(i * 4), 1 };
        put(heap[3], i, view.at(i));
        """,
    )
    slots, one, two = (
        1 + random("u32", 64) % 2,
        random("u32", 65, seed=1),
        random("u32", 65, seed=2),
    )
    after = device.run(source, {"slots": slots, "one": one, "two": two, "out": zeros("u32", 64)})
    assert_array_equal(after["out"], np.where(slots == 1, one[1:], two[1:]))


def test_a_buffer_chosen_at_run_time(device):
    source = kernel(
        "RWStructuredBuffer<uint> even, odd, output;",
        """
        RWStructuredBuffer<uint> chosen = even;
        if (group % 2 == 1) chosen = odd;
        output[i] = chosen[lane];
        """,
    )
    even, odd = random("u32", 64), random("u32", 64, seed=1)
    buffers = {"even": even, "odd": odd, "output": zeros("u32", 128)}
    if device.name == "slangpy" and "NVIDIA" in device.info.adapter:
        with pytest.raises(SlangkitError, match="NVIDIA's driver misreads"):
            device.run(source, buffers, groups=2)
        return
    after = device.run(source, buffers, groups=2)
    assert_array_equal(after["output"], [*even, *odd])


def test_two_slots_that_name_one_buffer_see_each_others_stores(device):
    source = kernel(
        HEAP + "uniform uint first; uniform uint second;",
        """
        heap[first].Store(i * 4, heap[second].Load(i * 4) + 1);
        AllMemoryBarrierWithGroupSync();
        heap[2].Store(i * 4, heap[second].Load((63 - i) * 4));
        """,
    )
    data = random("u32", 64)
    after = device.run(
        source,
        {"data": data, "copy": zeros("u32", 64)},
        heaps={"heap": ["data", "data", "copy"]},
        constants={"first": 0, "second": 1},
    )
    assert_array_equal(after["copy"], data[::-1] + 1)


def test_one_buffer_as_both_input_and_output(device):
    source = kernel("StructuredBuffer<int> x; RWStructuredBuffer<int> y;", "y[i] = x[i] ^ 5;")
    data = random("i32", 64)
    after = device.run(source, {"x": data}, bind={"y": "x"})
    assert_array_equal(after["x"], data ^ 5)


def test_several_heaps_of_different_kinds(device):
    source = kernel(
        """
        [[vk::binding(0, 0)]] StructuredBuffer<float2> pairs[2];
        [[vk::binding(0, 1)]] ByteAddressBuffer words[];
        [[vk::binding(0, 2)]] RWStructuredBuffer<float> results[];
        """,
        "results[1][i] = pairs[1][i].y - pairs[0][i].x + float(words[0].Load(i * 4));",
    )
    a, b = random("i8", 2, 64, 2).astype("f4")
    buffers = {"a": a, "b": b, "w": np.arange(64, dtype="u4"), "r": zeros("f32", 64)}
    heaps = {"pairs": ["a", "b"], "words": ["w"], "results": ["spare", "r"]}
    after = device.run(source, {**buffers, "spare": zeros("f32", 1)}, heaps=heaps)
    assert_array_equal(after["r"], b[:, 1] - a[:, 0] + np.arange(64))


def test_more_buffers_than_webgpu_allows_with_explicit_bindings(device):
    names = [f"in{n}" for n in range(11)]
    source = kernel(
        "".join(
            f"[[vk::binding({2 * n + 1}, {n % 2})]] StructuredBuffer<uint> {name};\n"
            for n, name in enumerate(names)
        )
        + "[[vk::binding(0, 2)]] RWStructuredBuffer<uint> total;",
        "total[i] = " + " + ".join(f"{n + 1} * {name}[i]" for n, name in enumerate(names)) + ";",
    )
    inputs = random("u32", 11, 64)
    after = device.run(source, {**dict(zip(names, inputs, strict=True)), "total": zeros("u32", 64)})
    assert_array_equal(after["total"], np.arange(1, 12, dtype="u4") @ inputs)
