"""What many tests share: compile a snippet, and run the command line on a small project."""

import os
import subprocess
import sys
import textwrap

from slangkit.compiler import translate
from slangkit.compiler.sources import files_in
from slangkit.compiler.unit import Unit
from slangkit.core.findings import SlangkitError, errors
from slangkit.devices.protocol import Program


def write(folder, files):
    """Write `{relative path: text}` under `folder`, less the text's indentation."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


def program(path, target="spirv", flags=(), defines=()):
    """Compile a file with one entry point in this process, as a device is given it."""
    unit = Unit(str(path), defines=tuple(dict(defines).items()), flags=tuple(flags))
    if unit.is_wgsl:
        compiled = translate.describe(unit)
    else:
        compiled = translate.translate(unit, ["spirv", target])
    if not compiled.entries:
        raise SlangkitError(*errors(compiled.findings))
    entry = compiled.entries[0]
    product = entry.products[target]
    if not product.sha256:
        raise SlangkitError(*product.findings)
    code = product.lines if target == "spirv" else product.code
    files = files_in(compiled.inputs)
    return Program(code, product.interface, unit, entry.name, files, entry.attributes)


def slangkit(*arguments, cwd, env=None):
    """Run the command line in a process of its own."""
    return subprocess.run(
        [sys.executable, "-m", "slangkit", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        check=False,
    )
