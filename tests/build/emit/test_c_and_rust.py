"""The C and Rust bindings: compiled with warnings as errors, run, and held against reflection."""

import hashlib
import json
import re
import struct
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from slangkit.build.emit import c, rust
from slangkit.build.emit.identifiers import distinct, plain
from slangkit.build.emit.model import Best, HostArtifact, HostKernel
from slangkit.build.emit.structs import Struct, structs_of
from slangkit.core import dtypes
from slangkit.interface.model import ConstantBlock, Field, Interface
from slangkit.interface.released import type_with
from support import slangkit, write

HOSTILE = '"*/ ??/ \\ \\u{41} @GENERATED@ %n\r\n\t\x017 \u202e é 😀'
SOURCES = {
    "light.slang": """
        struct Lamp { float3 color; float power; int2 cell; };
        struct Scene { float3x2 m; Lamp lamps[3]; float gains[2]; bool on; half h; uint64_t big; };
        ConstantBuffer<Scene> scene;
        [[vk::binding(4, 1)]] RWStructuredBuffer<float> result;
        [vk::constant_id(7)] const float SCALE = -1.5;
        [shader("compute")] [numthreads(8, 4, 2)]
        void main(uint i : SV_GroupIndex) {
            result[i] = scene.m[2][1] + scene.lamps[i].power + scene.gains[1] + SCALE;
        }
        """,
    "heap.slang": """
        struct Push { uint slot; };
        [[vk::push_constant]] Push push;
        RWByteAddressBuffer heap[];
        [shader("compute")] [numthreads(1, 1, 1)]
        void main(uniform float a, uniform uint b) { heap[push.slot].Store<float>(b, a); }
        """,
    "sky.slang": '[shader("fragment")] float4 main() : SV_Target { return 1; }',
}
AWKWARD = ["class", "class_", "type", "self", "_", "__LINE__", "a.b", "a_b", "größe", "NULL"]
AWKWARD += ["uint32_t", "_padding48", "linux", "INT8_MAX", "u32", "as_bytes"]
C_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]

# Both programs print the same lines.
C_MAIN = r"""
#include <stdio.h>
#include <string.h>
#include "kernels.h"

static void hex(const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char *)data)[i]);
    puts("");
}
static const char *best(const char *adapter, uint64_t n) {
    slangkit_dimension shape[] = {{"n", n}};
    const slangkit_kernel *found = slangkit_best("sum", NULL, adapter, shape, 1);
    return found ? found->id : "none";
}
int main(void) {
    const slangkit_kernel *light = slangkit_find("default.light.generic.f32");
    const slangkit_artifact *spirv = slangkit_artifact_for(light, "spirv");
    const slangkit_artifact *heap =
        slangkit_artifact_for(slangkit_find("default.heap.generic.f32"), "wgsl");
    slangkit_default_light_generic_f32_spirv_scene scene;
    slangkit_default_light_generic_f32_cuda_scene packed;
    const char *note = slangkit_find("d.a-b.v.f32")->attributes[0].value;
    for (size_t k = 0; k < slangkit_kernel_count; k++)
        for (size_t a = 0; a < slangkit_kernels[k].artifact_count; a++) {
            const slangkit_artifact *one = &slangkit_find(slangkit_kernels[k].id)->artifacts[a];
            hex(one->code, one->code_size);
        }
    printf("%s %u %u %u\n", spirv->entry, spirv->workgroup_size[0], spirv->workgroup_size[1],
           spirv->workgroup_size[2]);
    printf("%s %d %d\n", spirv->bindings[0].name, (int)spirv->bindings[0].set,
           (int)spirv->bindings[0].binding);
    printf("%d %x\n", (int)spirv->specializations[0].id,
           (unsigned)spirv->specializations[0].default_bits);
    printf("%d %d %d %d\n", !slangkit_find("nothing"), !slangkit_artifact_for(light, "metal"),
           !spirv->arena, heap->arena && heap->bindings[0].arena_row != SLANGKIT_NONE);
    printf("%s %s %s\n", best("gpu", 200), best(NULL, 50000), best("other", 1));
    hex(note, strlen(note));
    memset(&scene, 0, sizeof scene);
    memset(&packed, 0, sizeof packed);
    scene.m[1][2] = packed.m[1][2] = 1;
    scene.lamps[2].power = packed.lamps[2].power = 2;
    scene.gains[1][0] = packed.gains[1] = 3;
    scene.big = packed.big = 4;
    hex(&scene, sizeof scene);
    hex(&packed, sizeof packed);
    return 0;
}
"""
RUST_MAIN = r"""
mod kernels;
use kernels::default_light_generic_f32::{cuda, spirv, ID};

fn hex(data: &[u8]) {
    println!("{}", data.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
}
fn best(adapter: Option<&str>, n: u64) -> &'static str {
    kernels::best("sum", None, adapter, &[("n", n)]).map_or("none", |found| found.id)
}
fn main() {
    for kernel in kernels::KERNELS {
        kernels::find(kernel.id).unwrap().artifacts.iter().for_each(|a| hex(a.code.as_bytes()));
    }
    let light = kernels::find(ID).unwrap();
    let made = light.artifact("spirv").unwrap();
    let heap = kernels::find("default.heap.generic.f32").unwrap().artifact("wgsl").unwrap();
    let [x, y, z] = made.workgroup_size;
    let (first, scale) = (made.bindings[0], made.specializations[0]);
    assert_eq!(spirv::WORKGROUP_SIZE, [x, y, z]);
    println!("{} {x} {y} {z}", made.entry);
    println!("{} {} {}", first.name, first.set.unwrap(), first.binding.unwrap());
    println!("{} {:x}", scale.id.unwrap(), scale.default_bits);
    println!("{} {} {} {}", kernels::find("nothing").is_none() as u8,
        light.artifact("metal").is_none() as u8, made.arena.is_none() as u8,
        heap.arena.and(heap.bindings[0].arena_row).is_some() as u8);
    println!("{} {} {}", best(Some("gpu"), 200), best(None, 50000), best(Some("other"), 1));
    hex(kernels::find("d.a-b.v.f32").unwrap().attributes[0].value.as_bytes());
    let mut scene = spirv::Scene { big: 4, ..Default::default() };
    let mut packed = cuda::Scene { big: 4, ..Default::default() };
    (scene.m[1][2], scene.lamps[2].power, scene.gains[1][0]) = (1.0, 2.0, 3.0);
    (packed.m[1][2], packed.lamps[2].power, packed.gains[1]) = (1.0, 2.0, 3.0);
    hex(scene.as_bytes());
    hex(packed.as_bytes());
}
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def awkward_kernel(name, size):
    fields = tuple(Field(word, "u32", 8 * i) for i, word in enumerate(AWKWARD))
    blocks = [
        ConstantBlock(n, "push", 8 * len(fields), type_with(fields)) for n in ("self", "Self", "_1")
    ]
    code = HOSTILE.encode()
    artifact = HostArtifact(code, "", Interface(HOSTILE, "compute", constants=tuple(blocks)))
    best = (Best("sum", "vulkan", "gpu", {"n": size, "order": "rows"}),)
    identity = (f"d.{name}.v.f32", name, "d", "v", "f32", "stable")
    return HostKernel(*identity, {HOSTILE: HOSTILE}, {"x": 1.5}, {"wgsl": artifact}, best)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("bindings"), SOURCES)
    skip = [f"--skip-validator={name}" for name in ("tint", "naga", "nvrtc")]
    done = slangkit("build", "--emit=c", "--emit=rust", *skip, cwd=folder)
    assert {path.suffix for path in folder.glob("build/kernels.*")} == {".c", ".h", ".rs"}, done
    return folder / "build"


@pytest.fixture(scope="module")
def kernels(built):
    records = json.loads((built / "registry.json").read_text())["kernels"]
    real = [
        HostKernel.of(record, lambda one: (built / one["path"]).read_bytes()) for record in records
    ]
    made_up = map(awkward_kernel, ("a-b", "a_b", "a+b", "größe"), (100, 10**5, 10**8, 0))
    return [*real, *made_up]


def packed_scene(kernel, target):
    """What the programs put in their structs, placed by reflection's own offsets and strides."""
    block = next(b for b in kernel.artifacts[target].interface.constants if b.name == "scene")
    fields, data = {field.name: field for field in block.fields}, bytearray(block.size)
    values = [("m", (2, 1), "f", 1), ("lamps.power", (2,), "f", 2), ("gains", (1,), "f", 3)]
    for name, index, form, value in [*values, ("big", (), "Q", 4)]:
        place = fields[name].offset + int(np.dot(index, fields[name].strides))
        struct.pack_into(form, data, place, value)
    return data.hex()


def check_output(text, kernels):
    light = next(kernel for kernel in kernels if kernel.name == "light")
    codes = [a.code for k in sorted(kernels, key=lambda k: k.id) for a in k.artifacts.values()]
    lines = text.splitlines()
    digests = [hashlib.sha256(bytes.fromhex(line)).digest() for line in lines[: len(codes)]]
    assert digests == [hashlib.sha256(code).digest() for code in codes]
    assert lines[len(codes) :] == [
        "main 8 4 2",
        "result 1 4",
        "7 bfc00000",
        "1 1 1 1",
        "d.a-b.v.f32 d.a_b.v.f32 none",
        HOSTILE.encode().hex(),
        packed_scene(light, "spirv"),
        packed_scene(light, "cuda"),
    ]


def save(folder, *parts):
    for name, text in (item for part in parts for item in part.items()):
        assert text.isascii()
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    "compiler", [("gcc", "-std=c11"), ("gcc",), ("g++", "-std=c++11"), ("g++", "-std=c++20")]
)
def test_c_holds_what_was_built(compiler, kernels, tmp_path, need):
    need(compiler[0])
    save(tmp_path, c.emit(kernels), {"main.c": C_MAIN})
    run(*compiler, *C_FLAGS, "main.c", "kernels.c", "-o", "main", cwd=tmp_path)
    check_output(run("./main", cwd=tmp_path), kernels)


def test_rust_holds_what_was_built(kernels, tmp_path, need):
    need("rustc")
    save(tmp_path, rust.emit(kernels), {"main.rs": RUST_MAIN})
    run("rustc", "--edition=2021", "-Dwarnings", "main.rs", cwd=tmp_path)
    check_output(run("./main", cwd=tmp_path), kernels)


@pytest.mark.parametrize(
    ("root", "edition"),
    [("kernels.rs", "2015"), ("included.rs", "2024")],
)
def test_rust_serves_as_a_crate_and_by_include(root, edition, kernels, tmp_path, need):
    need("rustc")
    save(tmp_path, rust.emit(kernels), {"included.rs": '#![no_std]\ninclude!("kernels.rs");'})
    flags = [f"--edition={edition}", "--crate-type=lib", "--emit=metadata", "-Dwarnings"]
    run("rustc", *flags, root, cwd=tmp_path)


@pytest.mark.parametrize("compiler", [("gcc", "-std=c11"), ("g++", "-std=c++11")])
def test_members_survive_the_macros_of_other_headers(compiler, tmp_path, need):
    need(compiler[0])
    words = ["near", "far", "far_", "WM_SIZE", "defined", "offsetof"]
    fields = tuple(Field(word, "u32", 4 * i) for i, word in enumerate(words))
    block = ConstantBlock("p", "push", 4 * len(fields), type_with(fields))
    artifact = HostArtifact(b"", "", Interface("main", "compute", constants=(block,)))
    kernel = HostKernel("k", "k", "d", "v", "f32", "stable", {}, {}, {"wgsl": artifact}, ())
    check = "SLANGKIT_ASSERT(offsetof(slangkit_k_wgsl_p, {}) == {});\n".format
    plain_host = '#include "kernels.h"\n' + check("near", 0) + check("far", 4) + check("far_", 8)
    windows_host = '#define near\n#define far\n#define WM_SIZE 5\n#include "kernels.h"\n'
    windows_host += check("near_", 0) + check("far__", 4) + "SLANGKIT_ASSERT(near WM_SIZE == 5);\n"
    save(tmp_path, c.emit([kernel]), {"plain.c": plain_host, "windows.c": windows_host})
    run(*compiler, *C_FLAGS, "-fsyntax-only", "plain.c", "windows.c", cwd=tmp_path)


def test_no_kernels_still_compile(tmp_path, need):
    need("gcc", "rustc")
    save(tmp_path, c.emit([]), rust.emit([]))
    run("gcc", *C_FLAGS, "-O2", "-c", "kernels.c", cwd=tmp_path)
    run("rustc", "--crate-type=lib", "--emit=metadata", "-Dwarnings", "kernels.rs", cwd=tmp_path)


def test_layout_assertions_can_fail(kernels, tmp_path, need):
    need("gcc", "rustc")
    header, module = c.emit(kernels)["kernels.h"], rust.emit(kernels)["kernels.rs"]
    save(tmp_path, {"k.h": header.replace("float power;", "double power;")})
    save(tmp_path, {"k.rs": module.replace("power: f32", "power: f64")})
    with pytest.raises(AssertionError, match="static assertion failed"):
        run("gcc", "-fsyntax-only", "k.h", cwd=tmp_path)
    with pytest.raises(AssertionError, match="assertion failed"):
        run("rustc", "--crate-type=lib", "--emit=metadata", "k.rs", cwd=tmp_path)


def test_the_header_does_not_change_with_the_code(kernels):
    first = kernels[0]
    edited = {t: replace(a, code=a.code + b"    ") for t, a in first.artifacts.items()}
    before, after = c.emit([first]), c.emit([replace(first, artifacts=edited)])
    assert [before[name] == after[name] for name in ("kernels.h", "kernels.c")] == [True, False]


def test_a_name_spelt_as_written_keeps_its_identifier():
    assert distinct(["a-b"], plain) == {"a-b": "a_b"}
    both = distinct(["a-b", "a_b", "a+b"], plain)
    assert both["a_b"] == "a_b" and len(set(both.values())) == 3


ELEMENTS = """
    struct Lamp { float power; float3 colour; };
    struct Room { bool lit; Lamp lamps[2]; Lamp* spare; };
    struct Dimmer { float level; };
    RWStructuredBuffer<Room> rooms;
    StructuredBuffer<float3> points;
    ConstantBuffer<Dimmer> rooms_element;
    [shader("compute")] [numthreads(1, 1, 1)]
    void main() { rooms[0].spare->colour = points[0] * rooms_element.level; }
    """


def test_each_buffer_has_a_struct_for_its_element(tmp_path, need):
    """The block `rooms_element` keeps the identifier that the buffer `rooms` would have."""
    need("gcc", "rustc")
    write(tmp_path, {"k.slang": ELEMENTS})
    flags = ["-t", "spirv", "-t", "cuda", "--skip-validator=nvrtc", "--emit=c", "--emit=rust"]
    assert slangkit("build", "-j1", *flags, cwd=tmp_path).returncode == 0
    run("gcc", *C_FLAGS, "-c", "build/kernels.c", cwd=tmp_path)
    run("rustc", "--crate-type=lib", "--emit=metadata", "build/kernels.rs", cwd=tmp_path)
    header, module = ((tmp_path / f"build/kernels.{end}").read_text() for end in ("h", "rs"))
    sizes = dict(re.findall(r"sizeof\(\w+_f32_(\w+?)(?:_[0-9a-f]{8})?\) == (\d+)", header))
    assert (sizes["spirv_points_element"], sizes["cuda_points_element"]) == ("16", "12")
    assert (sizes["spirv_rooms_element"], sizes["cuda_rooms_element"]) == ("96", "48")
    assert sizes["spirv_rooms_element_lamps"] == "32"
    assert sizes["spirv_rooms_spare_target"] == "16"
    assert "_spirv_rooms_element, level) == 0" in header
    assert "constants!(RoomsElement, 16, {\n            0 => level: f32," in module


def scalars(of: Struct, start=0):
    """The offset and dtype of every number that a struct's named members hold."""
    for member in filter(lambda member: member.name, of.members):
        step = member.type.size if isinstance(member.type, Struct) else dtypes.size(member.type)
        for offset in range(start + member.offset, start + member.end, step):
            is_struct = isinstance(member.type, Struct)
            yield from scalars(member.type, offset) if is_struct else [(offset, member.type)]


@pytest.mark.parametrize(
    "fields",
    [
        # Direct3D's packing puts a field in an array's last padding.
        [Field("a", "f32", 0, (2,), (16,)), Field("b", "u32", 20)],
        [Field("m", "f32", 0, (3, 3), (4, 16)), Field("b", "u32", 44)],
        [Field("s.t.x", "f32", 0, (2, 2), (64, 16)), Field("s.t.y", "i32", 4, (2, 2), (64, 16))],
        [Field("s.x", "f32", 0, (2, 3), (20, 4)), Field("s.y", "u8", 12, (2, 2), (20, 3))],
        [Field("s.m", "f32", 0, (2, 2, 2), (40, 4, 16))],
        [Field("", "f64", 8), Field("tail", "f32", 16, (0,), (4,))],
    ],
)
def test_every_number_has_its_place_in_any_layout(fields):
    block = ConstantBlock("block", "uniform", 0, type_with(fields))
    whole = structs_of(Interface("main", "compute", constants=(block,)))[-1]
    wanted = {
        (field.offset + int(np.dot(index, field.strides)), field.dtype)
        for field in fields
        for index in np.ndindex(field.shape)
    }
    assert wanted <= set(scalars(whole))
    ends = [0, *(member.end for member in whole.members)]
    assert ends == [*(member.offset for member in whole.members), whole.size]
