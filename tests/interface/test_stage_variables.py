"""A graphics stage's inputs and outputs, in the registry, the lock file and the bindings."""

import json
import subprocess

import pytest

from support import slangkit, write

SPRITE = """
    struct Camera { float4x4 view; };
    ConstantBuffer<Camera> camera;
    Sampler2D<float4> picture;
    Texture2D<float4> mask;
    struct Vertex { float3 place : POSITION; float2x2 turn; uint tag : TEXCOORD5; };
    struct Varyings { float4 position : SV_Position; float2 uv[2]; nointerpolation int tag; };
    struct Targets { uint2 tags : SV_Target3; float4 colour : SV_Target1; };
    [shader("vertex")] Varyings vs(Vertex v, [[vk::location(7)]] float size) {
        return { mul(camera.view, float4(v.place, size)), { v.turn[0], v.turn[1] }, int(v.tag) };
    }
    [shader("fragment")] Targets fs(Varyings given) {
        return { given.tag, picture.Sample(given.uv[1]) * mask.Load(0) };
    }
    [shader("fragment")] float3 grey() : SV_Target { return 0.5; }
    [shader("geometry")] [maxvertexcount(1)]
    void gs(triangle Varyings corners[3], inout PointStream<Varyings> points) {
        points.Append(corners[2]);
    }
    """
OWN_WGSL = """
    struct Blended { @location(0) @blend_src(0) a: vec4f, @location(0) @blend_src(1) b: vec4f }
    @fragment fn own(@builtin(position) p: vec4f, @location(2) uv: vec2f) -> Blended {
        return Blended(p, uv.xyxy);
    }
    """
TARGETS = ("spirv", "wgsl", "glsl", "hlsl", "metal")
QUICKLY = ("-j1", *(f"--skip-validator={name}" for name in ("tint", "naga")))
VARYINGS = [(0, "f32", 2), (1, "f32", 2), (2, "i32", 1)]
# A host of the first release: it fills a block through the stage that does not read it, and
# takes bindings by their positions.
C_MAIN = r"""
    #include <stdio.h>
    #include "build/kernels.h"
    int main(void) {
        const slangkit_artifact *fs =
            slangkit_artifact_for(slangkit_find("default.fs.generic.f32"), "wgsl");
        printf("%zu %s %s\n", sizeof(slangkit_default_fs_generic_f32_wgsl_camera),
               fs->blocks[0].name, fs->bindings[1].name);
        const slangkit_stage_variable *v = fs->outputs;
        for (; v < fs->outputs + fs->output_count; v++)
            printf("%s %u %s %u\n", v->name, v->location, v->dtype, v->components);
    }
    """


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {"sprite.slang": SPRITE, "own.wgsl": "enable dual_source_blending;" + OWN_WGSL}
    folder = write(tmp_path_factory.mktemp("stages"), files | {"main.c": C_MAIN})
    targets = [word for target in TARGETS for word in ("-t", target)]
    slangkit("build", *files, *targets, "--emit=c", "--emit=typescript", *QUICKLY, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def artifacts(project):
    kernels = json.loads((project / "build/registry.json").read_text())["kernels"]
    return {kernel["entry"]: kernel["artifacts"] for kernel in kernels}


def types(variables):
    return [(one["location"], one["dtype"], one["components"]) for one in variables]


def names(variables):
    return [one["name"] for one in variables]


@pytest.mark.parametrize("target", TARGETS)
def test_every_target_has_the_same_locations(artifacts, target):
    vertex, fragment = artifacts["vs"][target], artifacts["fs"][target]
    assert names(vertex["inputs"]) == ["v.place", "v.turn[0]", "v.turn[1]", "v.tag", "size"]
    assert types(vertex["inputs"]) == [
        *[(0, "f32", 3), (1, "f32", 2), (2, "f32", 2)],
        *[(3, "u32", 1), (7, "f32", 1)],
    ]
    assert types(vertex["outputs"]) == types(fragment["inputs"]) == VARYINGS
    assert names(vertex["outputs"]) == ["uv[0]", "uv[1]", "tag"]
    assert names(fragment["outputs"]) == ["colour", "tags"]
    assert types(fragment["outputs"]) == [(1, "f32", 4), (3, "u32", 2)]


def test_wgsl_lists_the_fourth_channel_that_it_adds(artifacts):
    grey = {"name": "return", "location": 0, "dtype": "f32"}
    assert artifacts["grey"]["spirv"]["outputs"] == [grey | {"components": 3}]
    assert artifacts["grey"]["wgsl"]["outputs"] == [grey | {"components": 4}]


def test_a_stage_that_takes_several_vertices_lists_one(artifacts):
    geometry = artifacts["gs"]["spirv"]
    assert types(geometry["inputs"]) == types(geometry["outputs"]) == VARYINGS


def test_a_wgsl_source_is_read_too(artifacts):
    own = artifacts["own"]["wgsl"]
    assert own["inputs"] == [{"name": "uv", "location": 2, "dtype": "f32", "components": 2}]
    assert [(one["name"], one.get("blend_source")) for one in own["outputs"]] == [
        ("a", None),
        ("b", 1),
    ]


def test_wgsl_still_lists_the_blocks_that_a_stage_does_not_read(artifacts, project):
    blocks = [artifacts[entry]["wgsl"]["constants"] for entry in ("vs", "fs", "grey")]
    assert [[block.get("used", True) for block in own] for own in blocks] == [
        [True],
        *[[False]] * 2,
    ]
    assert len({(own[0]["binding"], own[0]["size"]) for own in blocks}) == 1
    assert (project / "build/kernels.ts").read_text().count('constants: { "view"?: ') == 2


def test_a_c_host_sees_them(project, need):
    need("gcc")
    subprocess.run(["gcc", "main.c", "build/kernels.c", "-o", "main"], cwd=project, check=True)
    printed = subprocess.run(["./main"], cwd=project, capture_output=True, text=True).stdout
    assert printed.splitlines() == ["64 camera mask", "colour 1 f32 4", "tags 3 u32 2"]


def test_a_moved_input_or_a_retyped_target_is_drift(tmp_path):
    write(tmp_path, {"sprite.slang": SPRITE})
    slangkit("lock", "-j1", cwd=tmp_path)
    edited = SPRITE.replace("location(7)", "location(6)").replace("uint2 tags", "int2 tags")
    write(tmp_path, {"sprite.slang": edited})
    done = slangkit("check", "-d", "sim", *QUICKLY, cwd=tmp_path)
    said = done.stdout + done.stderr
    assert "input size was 'f32 at location 7', and is 'f32 at location 6'" in said
    assert "output tags was 'u32x2 at location 3', and is 'i32x2 at location 3'" in said
