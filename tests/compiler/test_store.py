"""The cache is never stale: each part of its key, changed alone, compiles again."""

import shutil
from dataclasses import replace

import pytest

from slangkit.compiler import installation, nvrtc, service
from slangkit.compiler.products import Product
from slangkit.compiler.service import Compiler
from slangkit.compiler.sources import Tree
from slangkit.compiler.store import Store
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import Naga, Validators
from slangkit.core.cache import Cache
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, Location, UsageError
from slangkit.core.workers import WorkerLost
from support import kernel_source, write

TARGETS = ("spirv", "wgsl", "cuda")
#: Slang's CUDA has a prelude, which the cache keeps in a file of its own.
FILES = {
    "src/k.slang": kernel_source('[cuda_writer("slang")]', "result[0] = outer();", "import outer;"),
    "lib/outer.slang": '#include "inner.h"\npublic float outer() { return INNER; }',
    "lib/inner.h": "#define INNER 2.0",
    "other/unrelated.slang": "",
}


def tree(folder):
    return Tree(map(str, folder.rglob("*.slang")))


def compile_in(folder, cache, naga=None):
    unit = Unit(str(folder / "src/k.slang"))
    validators = Validators(naga, skip=("tint", "nvrtc"))
    with Compiler(tree(folder), Disk(), validators, 1, Cache(str(cache))) as compiler:
        return dict(compiler.compile({unit: TARGETS}))[unit], bool(compiler.compiled)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return cache, compile_in(write(tmp_path_factory.mktemp("first"), FILES), cache)[0]


@pytest.fixture
def load(filled, tmp_path):
    """Look the unit up from another checkout."""
    write(tmp_path, FILES)
    shutil.copytree(filled[0], tmp_path / "cache")

    def look(**changes):
        store = Store(Cache(str(tmp_path / "cache")), tree(tmp_path), Disk())
        return store.load(replace(Unit(str(tmp_path / "src/k.slang")), **changes))

    return look


def test_another_checkout_finds_the_entry_whole(filled, load, tmp_path):
    write(tmp_path, {"other/unrelated.slang": "// edited"})
    assert load().entries[0].products == filled[1].entries[0].products


@pytest.mark.parametrize(
    "edit",
    [
        {"src/k.slang": FILES["src/k.slang"] + "// edited"},
        {"lib/outer.slang": FILES["lib/outer.slang"] + "// edited"},
        {"lib/inner.h": "#define INNER 3.0"},
        {"src/outer.slang": FILES["lib/outer.slang"]},
        {"other/outer.slang": ""},
        {"other/attributes.slang": ""},
    ],
    ids=["source", "import", "nested", "shadowed", "ambiguous", "shipped-module-replaced"],
)
def test_a_change_on_disk_is_a_miss(load, tmp_path, edit):
    assert load()
    write(tmp_path, edit)
    assert load() is None


def test_a_change_of_settings_or_compiler_is_a_miss(load, tmp_path, monkeypatch):
    for change in (
        {"defines": (("A", ""),)},
        {"flags": ("-O2",)},
        {"include": (str(tmp_path / "lib"),)},
        {"replace": (("a", "b"),)},
    ):
        assert load(**change) is None
    write(tmp_path, {"release/lib/libslang-compiler.so": "another build"})
    monkeypatch.setenv(installation.PIN_VARIABLE, str(tmp_path / "release"))
    assert load() is None


def test_the_loss_of_any_one_file_of_the_cache_is_a_miss(load, tmp_path):
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len(entries) == 3
    for path in entries:
        whole = path.read_bytes()
        path.write_bytes(whole[:-1])
        assert load() is None
        path.write_bytes(whole)


def test_a_new_validator_checks_again_and_compiles_nothing(load, tmp_path):
    def objects(worker, text):
        line = next(n for n, words in enumerate(text.split("\n"), 1) if "result[" in words)
        return [Finding("compile", "no", Location("", line))]

    compiled, did_compile = compile_in(tmp_path, tmp_path / "cache", Naga("9", objects))
    assert not did_compile
    (finding,) = compiled.entries[0].products["wgsl"].checks["naga 9"]
    assert (finding.location.file, finding.location.line) == ("k.slang", 5)


def test_a_crash_on_one_target_costs_that_target_and_is_not_kept(tmp_path, monkeypatch):
    real = service.Worker.call

    def dies_on_cuda(worker, function, *arguments, timeout):
        if "cuda" in arguments[0].targets:
            raise WorkerLost(Finding("crash", "the compiler was ended by SIGSEGV"))
        return real(worker, function, *arguments, timeout=timeout)

    monkeypatch.setattr(service.Worker, "call", dies_on_cuda)
    products = compile_in(write(tmp_path, FILES), tmp_path / "cache")[0].entries[0].products
    assert [bool(products[target].sha256) for target in TARGETS] == [True, True, False]
    assert products["cuda"].findings[0].kind == "crash"
    assert Cache(str(tmp_path / "cache")).entries() == []


def test_a_pin_with_no_compiler_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv(installation.PIN_VARIABLE, str(tmp_path))
    with pytest.raises(UsageError, match="holds no Slang compiler library"):
        installation.find()


@pytest.mark.parametrize(("made_by", "kept"), [("13.0", True), ("12.9", False), (None, False)])
def test_ptx_counts_only_from_the_nvrtc_that_is_here(load, tmp_path, monkeypatch, made_by, kept):
    compiled = load()
    ptx = Product(checks={f"nvrtc {made_by}": ()} if made_by else {})
    compiled.entries[0].products["ptx"] = ptx
    store = Store(Cache(str(tmp_path / "cache")), tree(tmp_path), Disk())
    store.save(Unit(str(tmp_path / "src/k.slang")), compiled)
    monkeypatch.setattr(nvrtc, "version", lambda: "13.0")
    monkeypatch.setattr(nvrtc, "_include_folders", lambda: ["include"])
    assert load().lacks(("ptx",)) != kept
