"""`slangkit cache`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import click

from slangkit.core.cache import Cache, CacheFile
from slangkit.core.text import counted
from slangkit.report.console import Console


@click.group("cache")
def command() -> None:
    """Look at the build cache, or shrink it. SLANGKIT_CACHE_DIR moves it.

    \b
    Examples:
      slangkit cache info
      slangkit cache prune --max-size 500M
    """


def _describe(entries: Sequence[CacheFile]) -> str:
    megabytes = sum(entry.size for entry in entries) / 1e6
    return f"{counted(len(entries), 'entry', 'entries')}, {megabytes:,.1f} MB"


@command.command()
@click.pass_obj
def info(console: Console) -> None:
    """Show where the cache is, and how large."""
    cache = Cache()
    console.say(f"{cache.folder}: {_describe(cache.entries())}")


def _bytes(context: click.Context, option: click.Parameter, text: str | None) -> float:
    if text is None:
        return math.inf
    if not (match := re.fullmatch(r"(\d+\.?\d*) *([KMGT]?)I?B?", text.upper())):
        raise click.BadParameter("write a size such as 500M or 2G")
    return float(match[1]) * 1000.0 ** " KMGT".index(match[2] or " ")


@command.command()
@click.option(
    "--max-age",
    type=click.FloatRange(0),
    default=30.0,
    metavar="DAYS",
    help="Remove what was unused for longer. Default: 30.",
)
@click.option(
    "--max-size",
    callback=_bytes,
    metavar="SIZE",
    help="Then remove the least recently used until the rest fit.",
)
@click.option("--all", "everything", is_flag=True, help="Remove every entry.")
@click.pass_obj
def prune(console: Console, max_age: float, max_size: float, everything: bool) -> None:
    """Remove old entries. A build that needs one again compiles it again."""
    cache = Cache()
    removed = cache.prune(-1 if everything else max_size, max_age)
    console.say(f"removed {_describe(removed)}; kept {_describe(cache.entries())}")
