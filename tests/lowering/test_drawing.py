"""Lowered vertex and fragment WGSL draws what the SPIR-V draws on the simulator."""

import numpy as np
from numpy.testing import assert_allclose

from lowering.harness import Device, random, texture, zeros
from slangkit.devices.protocol import Sampling

#: A triangle with a different w at each corner, and no pixel's centre near an edge.
CORNERS = np.float32([[-1, -1, 0.5, 1], [2, -2, 1, 2], [0, 4, 2, 4]])


def agree(webgpu, shared, vertex, fragment, resources=None, targets=("colour",), **arguments):
    sources = f'{shared} [shader("vertex")] {vertex}', f'{shared} [shader("fragment")] {fragment}'
    resources = {"place": CORNERS, **(resources or {})}
    resources |= {name: texture(zeros("f32", 8, 8, 4), "rgba16float") for name in targets}
    arguments = {"count": 3, "inputs": ["place"], "targets": targets, **arguments}
    got, expected = (d.draw(*sources, resources, **arguments) for d in (webgpu, Device("sim")))
    for name in (*targets, *filter(None, [arguments.get("depth")])):
        assert len(np.unique(expected[name])) > 2, name
        assert_allclose(got[name], expected[name], atol=0.01, rtol=0.01, err_msg=name)


def test_varyings_of_every_kind(webgpu):
    shared = """
        struct Inner { float2 a; float b[2]; };
        struct V {
            float4 p : SV_Position; float2x3 m; Inner inner; noperspective float even;
            nointerpolation float first; int small; centroid float centred;
        };
        struct Targets { float4 second : SV_Target1; float4 first : SV_Target0; };
    """
    vertex = """
    V main([[vk::location(3)]] float4 place, uint id : SV_VertexID, uniform float k[2]) {
        float2x3 m = float2x3(place.xyz, place.wzx);
        V v = { place, m, { place.yx, { k[1], id } }, id, id + 2, -3, id };
        return v;
    }"""
    fragment = """Targets main(V v, bool front : SV_IsFrontFace) {
        Targets t;
        t.first = float4(mul(v.m, float3(1, 2, 3)), v.inner.a.y, v.inner.b[int(v.p.x) % 2]);
        t.second = float4(v.even, v.first + v.small, v.centred + (front ? 1 : 2), v.p.y + v.p.w);
        return t;
    }"""
    arguments = {"inputs": {3: "place"}, "constants": {"k": [1, 5]}}
    agree(webgpu, shared, vertex, fragment, targets=("a", "b"), **arguments)


def test_derivatives_and_sampling_under_branches_and_discard(webgpu):
    shared = """
        struct V { float4 p : SV_Position; noperspective float2 uv; };
        struct Push { float4 tint; }; [[vk::push_constant]] ConstantBuffer<Push> push; Sampler2D t;
    """
    vertex = "V main(float4 place) { V v = { place, place.xy / place.w * push.tint.x }; return v; }"
    fragment = """float4 main(V v) : SV_Target {
        if (v.p.x < 2) return float4(ddx(v.uv.x), ddy_fine(v.uv.y), fwidth(v.uv));
        if (v.p.x < 4) return t.SampleBias(v.uv, 1);
        if (v.p.x < 6) return t.Sample(v.uv, int2(0), 2.0);
        float4 colour = t.Sample(v.uv) * push.tint;
        if (int(v.p.y) % 3 == 0) discard;
        return colour;
    }"""
    first, *mips = (abs(random("f32", n, n, 4)) / 3 for n in (8, 4, 2))
    resources = {"t": texture(first, "rgba8unorm", mips=mips)}
    arguments = {"samplers": {"t": Sampling(address="repeat")}}
    agree(
        webgpu, shared, vertex, fragment, resources, constants={"tint": [0.5, 1, 2, 3]}, **arguments
    )


def test_instances_buffers_and_depth(webgpu):
    shared = """
        struct V { float4 p : SV_Position; nointerpolation float4 colour; };
        RWStructuredBuffer<float4> colours;
        struct Result { float4 colour : SV_Target; float depth : SV_Depth; };
    """
    vertex = (
        "V main(float4 place, uint n : SV_InstanceID) { V v = { place, colours[n] }; return v; }"
    )
    fragment = "Result main(V v) { Result r = { v.colour, frac(v.p.x * v.colour.x) }; return r; }"
    resources = {"colours": random("f32", 3, 4), "z": texture(np.ones((8, 8, 1)), "depth16unorm")}
    agree(webgpu, shared, vertex, fragment, resources, instances=3, depth="z")
