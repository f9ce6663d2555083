"""`--ray`, which gives a command's request a cluster for its executor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from slangkit.cli.options import Request


def ray_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """It goes just below `reads_sources`."""

    @click.option(
        "--ray",
        "address",
        metavar="ADDRESS",
        help="Work on this Ray cluster: HOST:PORT, auto, or local to start one here.",
    )
    @functools.wraps(command)
    def wrapper(request: Request, address: str | None, **given: Any) -> Any:
        if address is None:
            return command(request, **given)
        from slangkit.cluster.connection import connected
        from slangkit.core.workers import cores

        with connected(address, request.jobs or cores()):
            from slangkit.cluster.executor import opened

            with opened(request.jobs, request.warn) as request.executor:
                return command(request, **given)

    return wrapper
