"""A request holds all that it needs, and one fault costs one product."""

import pickle
import shutil
from dataclasses import replace

import pytest

from slangkit.compiler import mends, service
from slangkit.compiler.request import CompileRequest, compile_here, settle
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Tree
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import Validators
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding
from slangkit.core.workers import WorkerLost
from slangkit.registry.project import Project
from support import compile_unit, kernel_source, write

FILES = {
    "src/k.slang": kernel_source(head="import far;", body="result[0] = far();"),
    "lib/far.slang": '#include "value.h"\npublic float far() { return VALUE; }',
    "lib/value.h": "#define VALUE 1234.5",
}
TARGETS = ("spirv", "wgsl", "cuda")


@pytest.fixture
def unit(tmp_path):
    return Unit(str(write(tmp_path, FILES) / "src/k.slang"))


@pytest.fixture
def paths(unit, tmp_path):
    return [str(path) for path in tmp_path.rglob("*.slang")]


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Scan the folder, with this process as the worker."""
    monkeypatch.setenv("SLANGKIT_CACHE_DIR", str(tmp_path / ".cache"))

    def scanned(worker=compile_here):
        def call(self, function, request, timeout):
            return worker(pickle.loads(pickle.dumps(request)))

        monkeypatch.setattr(service.Worker, "call", call)
        return Project([str(tmp_path)], validators=Validators(skip=("tint", "nvrtc"))).scan()

    return scanned


def products(project, targets=TARGETS):
    (kernel,) = project.kernels
    with project:
        (entry,) = project.compile({kernel.unit: targets}, "")[kernel.unit].entries
    return entry.products


def code(compiled):
    return compiled.entries[0].products["spirv"].code


def test_a_snapshot_compiles_with_no_disk(unit, paths, tmp_path):
    first = compile_unit(unit, "spirv", tree=paths)
    snapshot = Snapshot.take(unit, "main", first.inputs, Disk())
    shutil.rmtree(tmp_path)
    assert code(compile_here(CompileRequest(snapshot, ("spirv",)))) == code(first)


def test_a_worker_with_no_disk_is_sent_what_it_asks_for(unit, paths):
    request = CompileRequest(Snapshot(unit), ("spirv",))
    assert compile_here(request).entries == []
    settled = settle(request, compile_here, Tree(paths), Disk())
    assert code(settled) == code(compile_unit(unit, "spirv", tree=paths))


def test_a_request_leaves_nothing_behind_for_the_next(unit, paths):
    assert compile_unit(unit, "spirv", tree=paths).entries
    assert "far" in compile_unit(unit, "spirv").findings[0].message


def test_a_tree_finds_whole_names_only():
    tree = Tree(["/a/b/x.slang", "/a/ab/x.slang", "/a/xx.slang", "/a/x.slang/y.slang"])
    assert tree.bearers("x.slang") == ["/a/ab/x.slang", "/a/b/x.slang"]
    assert pickle.loads(pickle.dumps(tree)).bearers("b/x.slang") == ["/a/b/x.slang"]


@pytest.mark.parametrize("edit", ["#define VALUE 9876.5", "#error broken", None])
def test_a_scanned_project_does_not_follow_edits(unit, scan, tmp_path, edit):
    project = scan()
    (tmp_path / "lib/value.h").write_text(edit) if edit else shutil.rmtree(tmp_path / "lib")
    built = products(project)
    assert b"1234.5" in built["wgsl"].code and b"1234.5" in built["cuda"].code


def test_an_edit_during_a_compile_gives_no_mixed_versions(unit, paths, tmp_path):
    disk, rounds = Disk(), []

    def edits_meanwhile(request):
        rounds.append(compile_here(request))
        (tmp_path / "lib/value.h").write_text(f"#define VALUE {len(rounds)}000.5")
        return rounds[-1]

    request = CompileRequest(Snapshot(unit), ("spirv", "wgsl"), tree=Tree(paths))
    settled = settle(request, edits_meanwhile, Tree(paths), disk)
    assert b"1000.5" in settled.entries[0].products["wgsl"].code
    assert b"1000.5" in Snapshot.take(unit, "", settled.inputs, disk).contents["../lib/value.h"]


@pytest.mark.parametrize("fault", [KeyError(7), RecursionError(), MemoryError()])
@pytest.mark.parametrize(
    ("faulty", "lost"),
    [("slangkit.writers.wgsl.lower.lower", ["wgsl"]), (f"{mends.__name__}.mend", TARGETS[:2])],
)
def test_an_exception_of_ours_costs_what_depends_on_it(
    unit, paths, monkeypatch, fault, faulty, lost
):
    def fails(*arguments):
        raise fault

    monkeypatch.setattr(faulty, fails)
    built = compile_unit(unit, *TARGETS, tree=paths).entries[0].products
    assert [target for target in TARGETS if not built[target].sha256] == list(lost)
    (finding,) = built["wgsl"].findings
    assert (finding.location.file, finding.location.line) == ("k.slang", 5)
    assert type(fault).__name__ in finding.message


def test_a_writer_that_kills_its_worker_costs_its_target_alone(unit, scan):
    def dies_on_wgsl(request):
        if "wgsl" in request.targets:
            raise WorkerLost(Finding("crash", "the compiler was ended by SIGKILL"))
        return compile_here(request)

    built = products(scan(dies_on_wgsl))
    assert [bool(built[target].sha256) for target in TARGETS] == [True, False, True]
    assert built["wgsl"].findings[0].location.line == 5


@pytest.mark.parametrize(
    "sibling",
    [
        '[shader("geometry")] void other() {}',
        '[shader("fragment")] float4 other(float size : SV_PointSize) : SV_Target { return 1; }',
        "[numthreads(1, 1, 1)] void other() { discard; }",
    ],
)
def test_a_kernel_builds_though_its_sibling_does_not(tmp_path, scan, sibling):
    write(tmp_path, {"k.slang": kernel_source('[domain("d")]', head=sibling)})
    project = scan()
    others = [kernel for kernel in project.kernels if kernel.entry == "other"]
    failures = [finding for problem in project.problems for finding in problem.findings]
    failures += [finding for k in others for finding in k.scanned.products["spirv"].findings]
    assert {finding.location.line for finding in failures} == {2}
    (kernel,) = [kernel for kernel in project.kernels if kernel.entry == "main"]
    assert kernel.domain == "d" and kernel.scanned.products["spirv"].sha256
    project.close()


@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_invalid_spirv_is_refused_at_the_line_that_made_it(tmp_path, flags):
    body = "\nint3 product = cross(int3(id), int3(id.zxy));\nresult[0] = product.x + product.y;"
    unit = Unit(str(write(tmp_path, {"k.slang": kernel_source(body=body)}) / "k.slang"))
    product = compile_unit(replace(unit, flags=flags), "spirv").entries[0].products["spirv"]
    (finding,) = [*product.findings, *(f for found in product.checks.values() for f in found)]
    assert finding.message.startswith("invalid SPIR-V") and finding.location.line == 6
