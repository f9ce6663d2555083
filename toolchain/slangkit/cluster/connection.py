"""Join a Ray cluster, or start one that stays on this machine."""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from slangkit.core.findings import usage_error

LOCAL = "local"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
#: Despite its name, this is what makes Ray keep 127.0.0.1 as a node's address, on any system.
#: Otherwise it takes the address that leads outward, and listens there.
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_QUIET = {"configure_logging": True, "logging_level": logging.ERROR, "log_to_driver": False}
#: Only a task's bytes pass through Ray's object store. Its default is a third of the memory.
_OBJECT_STORE_BYTES = 100 << 20
_KNOCK_SECONDS = 10.0
_FORMS = f"give the head's HOST:PORT, `auto` for the cluster that this machine is in, or `{LOCAL}`"


@contextlib.contextmanager
def connected(address: str, cpus: int) -> Iterator[None]:
    """`cpus` is the size of a cluster that is started here. That one ends with the context."""
    if os.name == "nt":
        raise usage_error("--ray does not work on Windows", hint="use -j, or run it under WSL")
    if find_spec("ray") is None:
        raise usage_error("--ray needs Ray", hint="install the extra `slangkit[ray]`")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # A thread that called Ray after the end would otherwise start a cluster of its own.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    if address == LOCAL:
        start_here(cpus)
    else:
        _join(address)
    import ray

    try:
        yield
    finally:
        ray.shutdown()


def start_here(cpus: int) -> str:
    """Start a head that listens on loopback alone and tells nobody of it. Gives its address."""
    os.environ.update(_ON_LOOPBACK)
    # The token keeps this machine's other users out. Given none, Ray would leave one in `~/.ray`.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Ray would give its workers a low priority, and time limits would run out on a busy machine.
    os.environ.setdefault("RAY_worker_niceness", "0")
    import ray

    # With the dashboard and usage statistics both off, Ray still starts the dashboard's process,
    # which asks three clouds' metadata addresses where it is. No setting prevents that.
    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        context = _init(
            LOCAL,
            num_cpus=cpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            _node_ip_address=_LOOPBACK[0],
        )
    return str(context.address_info["gcs_address"])


def _join(address: str) -> None:
    if address != "auto":
        host, port = _host_and_port(address)
        # Ray itself would go on trying for many minutes.
        try:
            socket.create_connection((host, port), _KNOCK_SECONDS).close()
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise usage_error(f"no Ray cluster answers at {address}: {why}", hint=_FORMS) from None
        if host in _LOOPBACK:
            os.environ.update(_ON_LOOPBACK)
    _init(address)


def _host_and_port(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port and parts.scheme in ("", "ray"):
            return parts.hostname, parts.port
    raise usage_error(f"'{address}' after --ray is not an address", hint=_FORMS)


def _init(address: str, **settings: Any) -> Any:
    import ray

    try:
        return ray.init(address, **_QUIET, **settings)
    except Exception as error:  # Ray raises built-in errors of many kinds.
        why = " ".join(str(error).split())
        hint = "" if address == LOCAL else "run this on one of its nodes, with its Ray and Python"
        raise usage_error(f"cannot use Ray at {address}: {why}", hint=hint) from None
