import os

import pytest

from slangkit.compiler.validators import Validators
from slangkit.core.findings import Location, UsageError
from slangkit.registry.needs import Needs
from slangkit.registry.project import Project
from slangkit.registry.query import Selection, require
from support import kernel_source, write

SECOND = '[shader("compute")] [numthreads(1, 1, 1)] void other() { result[0] = 2; }\n'


def scan(folder, files):
    with Project([str(write(folder, files))], jobs=1) as project:
        return project.scan()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    full = (
        '[kernel_name("add")] [domain("ml")] [variant("v")] [dtype("Float16")] [status("stable")]'
    )
    return scan(
        tmp_path_factory.mktemp("project"),
        {
            "full.slang": kernel_source(full + '[layout("rows")]'),
            "bare.v2.slang": kernel_source(),
            "pair.slang": kernel_source(entry="first") + SECOND,
            "module.slang": "module module; public int one() { return 1; }",
            "hidden.slang": f"/*{kernel_source()}*/\n#if 0\n{kernel_source()}#endif\n",
            "vertex.slang": '[shader("vertex")] float4 main() : SV_Position { return 0; }',
            "bad/dtype.slang": kernel_source('[dtype("f33")]'),
            "bad/status.slang": kernel_source('[status("stabel")]'),
            "bad/name.slang": kernel_source('[kernel_name("../up")]'),
            "bad/reserved.slang": kernel_source('[domain("aux")]'),
            "bad/misspelt.slang": kernel_source('[kernal_name("x")]'),
            "bad/unimported.slang": kernel_source('[dtype("f16")]').replace(
                "import attributes;", ""
            ),
            "bad/twin_a.slang": kernel_source('[kernel_name("twin")]'),
            "bad/twin_b.slang": kernel_source('[kernel_name("twin")]'),
            "bad/torn.slang": kernel_source(head="import maths;"),
            "x/maths.slang": "",
            "y/maths.slang": "",
        },
    )


def test_ids_come_from_attributes_or_their_defaults(project):
    assert [(kernel.id, kernel.stage) for kernel in project.kernels] == [
        ("default.bare_v2.generic.f32", "compute"),
        ("default.first.generic.f32", "compute"),
        ("default.other.generic.f32", "compute"),
        ("default.vertex.generic.f32", "vertex"),
        ("ml.add.v.f16", "compute"),
    ]
    assert [k.interface.workgroup_size[0] for k in project.kernels[1:3]] == [64, 1]


def test_each_bad_source_has_a_located_error(project):
    found = {
        os.path.basename(f.location.file): (f.location.line, f.message, f.hint)
        for problem in project.problems
        for f in problem.findings
    }
    unsafe = "is not safe as part of a file's name"
    assert {name: facts[:2] for name, facts in found.items()} == {
        "dtype.slang": (4, "unknown dtype 'f33'"),
        "status.slang": (4, "unknown status 'stabel'"),
        "name.slang": (4, f"the name '../up' {unsafe}"),
        "reserved.slang": (4, f"the domain 'aux' {unsafe}"),
        "misspelt.slang": (4, "unknown attribute 'kernal_name'"),
        "unimported.slang": (3, "unknown attribute 'dtype'"),
        "twin_a.slang": (5, "2 kernels have the id 'default.twin.generic.f32'"),
        "twin_b.slang": (5, "2 kernels have the id 'default.twin.generic.f32'"),
        "torn.slang": (2, "'maths.slang' is ambiguous: 2 equally near files bear that name"),
    }
    assert found["misspelt.slang"][2] == "did you mean 'kernel_name'?"
    assert found["unimported.slang"][2] == "add `import attributes;`"
    twin = next(p.findings[0] for p in project.problems if "twin_a" in p.findings[0].location.file)
    assert twin.notes[0].location.file.endswith("twin_b.slang")


@pytest.mark.parametrize(
    ("globs", "names"),
    [
        ({"name": ["f*", "oth?r"]}, ["first", "other"]),
        ({"name": ["*"], "dtype": ["half"]}, ["add"]),
        ({"name": ["first"], "status": ["stable"]}, []),
        ({"layout": ["*"]}, ["add"]),
    ],
)
def test_selection_takes_any_glob_of_every_key(project, globs, names):
    assert [kernel.name for kernel in Selection(globs).of(project.kernels)] == names


def test_a_misspelt_name_gets_a_suggestion(project):
    with pytest.raises(UsageError, match="did you mean 'first'"):
        require("frist", project.kernels)


def test_rows_layer_and_permute(tmp_path):
    manifest = """
        version: 1
        sources: [src]
        exclude: [src/old.slang]
        defines: {WIDTH: 8}
        kernels:
          - {source: "src/**/*.slang", domain: "{folder}"}
          - source: src/ops/tiled.slang
            dtypes: [f16, u8]
            parameters: {WIDTH: [16, 32]}
            where: WIDTH * dtype_bytes <= 32
          - source: src/ops/tiled.slang
            variant: "w{WIDTH}"
            parameters: {WIDTH: 4}
            targets: [cuda]
          - {source: src/pair.slang, entry: other, name: renamed}
    """
    project = scan(
        tmp_path,
        {
            "m.yaml": manifest,
            "src/ops/tiled.slang": kernel_source('[variant("t")]', threads="WIDTH"),
            "src/pair.slang": kernel_source(entry="first", threads="WIDTH") + SECOND,
            "src/old.slang": "does not compile",
        },
    )
    assert not project.problems
    assert {k.id: k.interface.workgroup_size[0] for k in project.kernels} == {
        "ops.tiled.t-WIDTH16.f16": 16,
        "ops.tiled.t-WIDTH16.u8": 16,
        "ops.tiled.t-WIDTH32.u8": 32,
        "ops.tiled.w4.f32": 4,
        "src.first.generic.f32": 8,
        "src.renamed.generic.f32": 1,
    }
    limited = require("*.w4.*", project.kernels)[0]
    assert (limited.targets, limited.why_not("wgsl")) == (
        ("cuda",),
        "its manifest limits it to cuda",
    )


def test_an_included_fragment_need_not_compile_alone(tmp_path):
    head = '\n#define SCALE 2\n#include "part.slang"'
    fragment = "float scaled(float x) { return SCALE * x; }"
    files = {"k.slang": kernel_source(head=head), "part.slang": fragment, "stray.slang": fragment}
    assert [problem.id for problem in scan(tmp_path, files).problems] == [
        "default.stray.generic.f32"
    ]


def test_a_kernel_for_cuda_alone_has_one_interface_whatever_was_built(tmp_path):
    ptx = 'void f() { __target_switch { case cuda: __intrinsic_asm "__nanosleep(1)"; } }'
    write(tmp_path, {"k.slang": kernel_source('[requires("cuda")]', "f();", ptx)})
    seen = []
    for targets in ((), ("cuda",)):
        with Project([str(tmp_path)], validators=Validators(skip=["nvrtc"]), jobs=1) as project:
            (kernel,) = project.scan(lambda recipe, targets=targets: targets).kernels
            seen.append(kernel.interface)
    assert seen[0] == seen[1]
    assert (kernel.targets, bool(kernel.scanned.products["cuda"].sha256)) == (("cuda",), True)


def test_two_manifests_may_list_one_source(tmp_path):
    listing = "version: 1\nsources: [k.slang]"
    project = scan(tmp_path, {"a.yaml": listing, "b.yaml": listing, "k.slang": kernel_source()})
    assert (len(project.kernels), project.problems) == (1, [])


def test_requires_is_sorted_into_its_kinds():
    needs = Needs.parse("f16, sm_90a, nvrtc, min(m, n) % 8 == 0, our-own-word", Location("f"))
    assert (needs.features, needs.devices) == (("f16", "our-own-word"), ("nvrtc",))
    assert (needs.capability, needs.exactly, needs.targets) == (90, True, ("cuda", "ptx"))
    assert [condition.evaluate({"m": 16, "n": 9}) for condition in needs.conditions] == [False]
