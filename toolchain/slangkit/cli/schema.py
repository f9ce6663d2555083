"""`slangkit schema`."""

from __future__ import annotations

from importlib.resources import files

import click


@click.command("schema")
def command() -> None:
    """Print the manifests' JSON Schema, for editors.

    \b
    Examples:
      slangkit schema > manifests/schema.json
    """
    click.echo(files("slangkit.manifest").joinpath("schema.json").read_text("utf-8"), nl=False)
