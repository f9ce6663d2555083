"""The commands. Each lives in its own module, which is imported when it is called."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

import click

from slangkit.core.findings import SlangkitError, UsageError, suggest, usage_error
from slangkit.core.version import __version__
from slangkit.report.console import Console

_MODULES = {
    "init": "init",
    "list": "listing",
    "show": "show",
    "build": "build",
    "scan": "scan",
    "test": "test",
    "check": "check",
    "trace": "trace",
    "profile": "profile",
    "lock": "lock",
    "bench": "bench",
    "tune": "tune",
    "devices": "devices",
    "cache": "cache",
    "cmake-dir": "cmake_dir",
    "schema": "schema",
    "completion": "completion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            raise usage_error(f"there is no command '{args[0]}'", hint=suggest(args[0], _MODULES))
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = importlib.import_module(
            f"slangkit.cli.{_MODULES[cmd_name]}"
        ).command
        # Click would cut the summary short; it wraps one that is given.
        command.short_help = (command.help or "").partition("\n")[0]
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="slangkit")
def slangkit() -> None:
    """Register, build and test Slang shaders for Vulkan, WebGPU and CUDA.

    \b
    Examples:
      slangkit init              write a small project here
      slangkit check             build it and test it, with or without a GPU
      slangkit list --dtype f16  query the registry
    """


def run(arguments: Sequence[str]) -> None:
    """Exit 0 if all held, 1 if a kernel failed or nothing ran, and 2 on bad usage."""
    console = Console()
    try:
        code = slangkit.main(list(arguments), "slangkit", standalone_mode=False, obj=console)
    except SlangkitError as error:
        console.report(error.findings)
        code = 2 if isinstance(error, UsageError) else 1
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except click.Abort:
        code = 130
    finally:
        console.end_progress()
    sys.exit(code or 0)
