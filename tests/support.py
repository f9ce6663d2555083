"""What many tests share: compile a snippet, and run the command line on a small project."""

import contextlib
import json
import os
import pathlib
import re
import subprocess
import sys
import textwrap
import time

from slangkit.compiler.request import CompileRequest, compile_here
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Tree
from slangkit.compiler.unit import Unit
from slangkit.core.disk import Disk
from slangkit.core.findings import SlangkitError, errors
from slangkit.devices.protocol import Program


def write(folder, files):
    """Write `{relative path: text}` under `folder`, less the text's indentation."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


def compile_unit(unit, *targets, tree=()):
    """What the driver gives in this process. `tree` lists the files to be found by name."""
    return compile_here(CompileRequest(Snapshot(unit), targets, tree=Tree(tree)))


def program(path, target="spirv", flags=(), defines=()):
    """Compile a file with one entry point in this process, as a device is given it."""
    unit = Unit(str(path), defines=tuple(dict(defines).items()), flags=tuple(flags))
    compiled = compile_unit(unit, "spirv", target)
    if not compiled.entries:
        raise SlangkitError(*errors(compiled.findings))
    entry = compiled.entries[0]
    product = entry.products[target]
    if not product.sha256:
        raise SlangkitError(*product.findings)
    source = Snapshot.take(unit, entry.name, compiled.inputs, Disk())
    lines = product.lines if target == "spirv" else b""
    return Program(product.code, product.interface, source, lines)


def slangkit(*arguments, cwd, env=None):
    """Run the command line in a process of its own. Progress, which a slow machine adds, is cut."""
    done = subprocess.run(
        [sys.executable, "-m", "slangkit", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    done.stderr = re.sub(r"(?m)^[a-z]+ing[^:\n]*: [\d,]+ of [\d,]+\n", "", done.stderr)
    return done


def kernel_source(attributes="", body="result[id.x] = 1.0;", head="", entry="main", threads=64):
    """A small compute kernel. Its attributes stand on line 4, its entry point on line 5."""
    return (
        "import attributes;\n"
        f"RWStructuredBuffer<float> result; {head}\n"
        f'[shader("compute")] [numthreads({threads}, 1, 1)]\n'
        f"{attributes}\n"
        f"void {entry}(uint3 id : SV_DispatchThreadID) {{ {body} }}\n"
    )


def results_of(folder, *arguments, env=None):
    """Run `slangkit test` there: the finished process, and the results that it wrote."""
    done = slangkit("test", *arguments, "--json", "-", cwd=folder, env=env)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)["results"]


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def wait_for(condition, seconds=60):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def children_of(pid):
    """The ids of a process's own children. Linux only."""
    found = []
    for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def is_running(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
