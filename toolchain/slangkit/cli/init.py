"""`slangkit init`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from slangkit.core.disk import shown, write_if_changed
from slangkit.core.findings import Location, usage_error
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.manifest.paths import TEMPLATE
from slangkit.report.console import Console

_GRAPHICS_TEMPLATE = os.path.join(PACKAGE_FOLDER, "template_graphics")


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False))
@click.option("--graphics", is_flag=True, help="A vertex and a fragment shader, not a kernel.")
@click.pass_obj
def command(console: Console, folder: str, graphics: bool) -> None:
    """Write a small project: one kernel, its manifest and its reference.

    \b
    Examples:
      slangkit init my-kernels && cd my-kernels && slangkit check
      slangkit init --graphics my-shaders
    """
    template = _GRAPHICS_TEMPLATE if graphics else TEMPLATE
    files = {
        os.path.abspath(Path(folder, source.relative_to(template))): source.read_bytes()
        for source in sorted(Path(template).glob("*/*.*"))
    }
    for path in filter(os.path.lexists, files):
        hint = "nothing was written; run `slangkit init` in another folder"
        raise usage_error("this file exists already", Location(path), hint)
    for path, contents in files.items():
        write_if_changed(path, contents)
        console.say(f"wrote {shown(path)}")
    console.say("next: " + ("" if folder == "." else f"cd {folder} && ") + "slangkit check")
