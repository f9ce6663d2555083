"""`--watch`: run a command again whenever a file that it looked at has moved.

Slang, Tint and the devices stay running from one run to the next. File events only wake the
loop. What has moved is always told by `Stamps`, so an event that is lost, as on a network drive,
costs a moment and never a stale result.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from slangkit.cli.options import Request
from slangkit.compiler import installation, tint
from slangkit.compiler.startup import with_compiler_started
from slangkit.core.disk import Disk, shown
from slangkit.core.findings import Finding, SlangkitError
from slangkit.core.package import PACKAGE_FOLDER
from slangkit.manifest.stamps import Stamps

#: A save may be several writes and renames. It counts as done after this long without an event.
_QUIET_MS = 2
#: A file that is empty or gone is most often in the middle of a save, and gets this much longer.
_PATIENCE_MS = 200
#: Files are also looked at this often, and no later than this while events keep coming.
_POLL_MS = 500
_OWN_FOLDER = os.path.join(PACKAGE_FOLDER, "")
#: The workers read the other files in these folders only once too, such as `helpers.wgsl`.
_FOLDERS_WITH_DATA = tuple(_OWN_FOLDER + name + os.sep for name in ("compiler", "writers", "spirv"))


def watch(request: Request, run: Callable[[Request], object]) -> int:
    """Only Ctrl-C ends it, or a change to the tools that it keeps running."""
    with contextlib.ExitStack() as stack:
        if request.executor is None:
            request.executor = stack.enter_context(contextlib.closing(with_compiler_started()))
        if "tint" not in request.skipped and tint.find():
            request.tint = stack.enter_context(contextlib.closing(tint.Tint()))
        tools = Stamps({}, {})
        while True:
            this = replace(request, console=type(request.console)(), disk=Disk())
            # The run keeps this view of the tools, so their old output never gets their new key.
            if moved := tools.moved(this.disk):
                tool = shown(min(moved))
                message = f"{tool} has changed, and this watch still runs the earlier one"
                raise SlangkitError(Finding("usage", message, hint="start the command again"))
            try:
                run(this)
            except SlangkitError as error:
                this.console.report(error.findings)
            stamps = Stamps.of(this.disk, may_wait=True)
            tools = stamps.among(filter(_is_tool, stamps.signatures))
            this.console.note("watching for changes; Ctrl-C stops")
            _wait(stamps)


def _is_tool(path: str) -> bool:
    is_code = path.startswith(_OWN_FOLDER) and path.endswith(".py")
    is_tint = path.endswith(os.path.join("webgpu", "package.json"))
    return is_code or path.startswith(_FOLDERS_WITH_DATA) or is_tint or path in installation.find()


def _wait(stamps: Stamps) -> set[str]:
    """Some paths that have moved, as soon as there are any."""
    import watchfiles

    events = watchfiles.watch(
        *_folders_of(stamps),
        watch_filter=None,
        debounce=_POLL_MS,
        step=_QUIET_MS,
        rust_timeout=_POLL_MS,
        yield_on_timeout=True,
        recursive=False,
        ignore_permission_denied=True,
    )
    named: list[str] = []
    with contextlib.closing(events):
        while not (moved := stamps.among(named).moved(Disk()) or stamps.moved(Disk())):
            try:
                named = [path for _, path in next(events)]
            except (OSError, RuntimeError, StopIteration):
                # A folder has gone, or the system has no watches left. Looking still works.
                time.sleep(_POLL_MS / 1000)
    for _ in range(_PATIENCE_MS // _QUIET_MS):
        if not any(_is_half_saved(path, stamps) for path in moved):
            break
        time.sleep(_QUIET_MS / 1000)
    return moved


def _is_half_saved(path: str, stamps: Stamps) -> bool:
    if path in stamps.outlines or not stamps.signatures[path]:
        return False
    try:
        return not os.path.getsize(path)
    except OSError:
        return True


def _folders_of(stamps: Stamps) -> Iterable[str]:
    """Folders are watched and not files, because a save by rename makes a new file."""
    files = (path for path, stamp in stamps.signatures.items() if stamp)
    return filter(os.path.isdir, {*stamps.outlines, *map(os.path.dirname, files)})
