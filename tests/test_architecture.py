"""Imports point down the list of packages, and start-up stays light."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import slangkit

ROOT = Path(slangkit.__file__).parent
LAYERS = [
    *("__main__", "pytest_plugin", "cli", "cluster", "__init__", "api", "report", "runtime"),
    *(
        "tuning",
        "scanning",
        "verify",
        "devices",
        "simulator",
        "build",
        "registry",
        "compiler",
        "writers",
        "interface",
    ),
    *("manifest", "spirv", "core", "template", "template_graphics"),
]


def upward_imports(layer, source):
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for package, _, rest in (name.partition(".") for name in names):
            if (
                package == "slangkit"
                and rest.partition(".")[0] not in LAYERS[LAYERS.index(layer) :]
            ):
                yield rest


def test_imports_point_down():
    found = {
        f"{path.relative_to(ROOT)} imports {name}"
        for path in ROOT.rglob("*.py")
        for name in upward_imports(Path(path.relative_to(ROOT).parts[0]).stem, path.read_text())
    }
    assert found == set()


def test_the_rooms_of_verify_import_one_way():
    later = {"cases": "judging|running", "judging": "running"}
    for room, rooms in later.items():
        for path in (ROOT / "verify" / room).glob("*.py"):
            assert not re.search(rf"slangkit\.verify\.({rooms})", path.read_text()), path


def test_an_upward_import_would_be_seen():
    source = "def late():\n    from slangkit.cli import main\nimport slangkit.core.disk"
    assert list(upward_imports("build", source)) == ["cli.main"]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("cli.entry", {"click", "dataclasses", "json"}),
        ("cli.listing", {"yaml", "subprocess", "numpy"}),
        ("cli.build", {"fsspec", "numpy", "ray", "rich", "slangpy", "wgpu"}),
    ],
)
def test_heavy_libraries_are_imported_late(module, unwanted):
    if sys.version_info < (3, 11):  # There `uuid`, which click needs, imports it.
        unwanted = unwanted - {"subprocess"}
    script = f"import sys, slangkit.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unwanted.intersection(loaded) == set()
