"""`slangkit cmake-dir`."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("cmake-dir")
def command() -> None:
    """Print the folder in which CMake finds slangkit's package.

    \b
    Examples:
      cmake -B build -Dslangkit_DIR="$(slangkit cmake-dir)"
    """
    click.echo((Path(__file__).resolve().parents[1] / "cmake").as_posix())
