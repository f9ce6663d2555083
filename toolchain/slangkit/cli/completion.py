"""`slangkit completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that gives a shell tab completion.

    \b
    Examples:
      eval "$(slangkit completion bash)"    in ~/.bashrc
      slangkit completion fish > ~/.config/fish/completions/slangkit.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(
        completer(context.find_root().command, {}, "slangkit", "_SLANGKIT_COMPLETE").source()
    )
