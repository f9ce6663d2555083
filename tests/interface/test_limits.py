"""The limits and the WGSL features that an artifact lists."""

import pytest

from slangkit.interface.limits import beyond_baseline
from slangkit.interface.model import Arena, Binding, Interface, kind_of
from slangkit.interface.wgsl.reflect import features_of


def binding(descriptor, count=None, number=0, group=0, **rest):
    kind = kind_of(descriptor, count)
    return Binding("b", kind, count=count, set=group, binding=number, descriptor=descriptor, **rest)


def several(descriptor, count):
    return tuple(binding(descriptor, number=number) for number in range(count))


CASES = [
    ("wgsl", {"bindings": several("storage-buffer", 8) + several("storage-buffer", 8)}, {}),
    ("wgsl", {"bindings": several("storage-image", 5)}, {"maxStorageTexturesPerShaderStage": 5}),
    ("wgsl", {"bindings": several("sampled-image", 17)}, {"maxSampledTexturesPerShaderStage": 17}),
    ("wgsl", {"bindings": (binding("sampler", number=1000),)}, {"maxBindingsPerBindGroup": 1001}),
    ("wgsl", {"bindings": (binding("sampler", group=9, used=False),)}, {}),
    (
        "wgsl",
        {"arena": Arena(1, 4, 0, 1, 5000)},
        {"maxBindGroups": 5, "maxUniformBufferBindingSize": 80000},
    ),
    (
        "wgsl",
        {"stage": "fragment", "bindings": several("storage-buffer", 9)},
        {"maxStorageBuffersPerShaderStage": 9, "maxStorageBuffersInFragmentStage": 9},
    ),
    (
        "spirv",
        {"bindings": (binding("combined-image-sampler", 17),)},
        {"maxPerStageDescriptorSampledImages": 17, "maxPerStageDescriptorSamplers": 17},
    ),
    (
        "spirv",
        {"bindings": (binding("storage-buffer", 2000), binding("sampler", 0, 1))},
        {
            "maxPerStageDescriptorStorageBuffers": 2000,
            "maxDescriptorSetStorageBuffers": 2000,
            "maxPerStageResources": 2000,
            "maxPerSetDescriptors": 2001,
        },
    ),
    (
        "spirv",
        {"bindings": (binding("uniform-buffer", 13),)},
        {"maxPerStageDescriptorUniformBuffers": 13},
    ),
    ("cuda", {"parameter_bytes": 70000}, {"totalConstMem": 70000}),
    ("cuda", {"shared_bytes": 8, "dynamic_shared_bytes": 49152}, {"sharedMemPerBlockOptin": 49160}),
]


@pytest.mark.parametrize(("target", "fields", "limits"), CASES)
def test_each_excess_goes_by_the_targets_own_name(target, fields, limits):
    interface = Interface(**{"entry": "main", "stage": "compute", **fields})
    assert beyond_baseline(target, interface) == limits


FEATURES = {
    "fn f() { let a = p.second_half + p.f64 + x1lu; } // f16 1.0lf": (),
    "struct S { i64: u32 } fn subgroupAdd() {} fn f() { subgroupAdd(); quadSwapRows(); }": (),
    "alias u64 = vec2<u32>; var<private> subgroups: u64;": (),
    "fn f() { let a = 1e-3lf; let b = 0xfflu; }": ("f64", "i64"),
    "enable f16, clip_distances;": ("clip-distances", "f16"),
    "fn f() { _ = subgroupAdd(1); }": ("subgroups",),
    "fn f(@builtin(subgroup_size) n: u32) {}": ("subgroups",),
    "var t: texture_storage_2d<r32float, read_write>;": (),
    "var t: texture_storage_2d<r8unorm, write>;": ("texture-formats-tier1",),
}


@pytest.mark.parametrize("text", FEATURES)
def test_wgsl_features_come_from_real_uses(text):
    assert features_of(text) == FEATURES[text]
