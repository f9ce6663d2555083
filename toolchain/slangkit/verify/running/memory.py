"""Whether a case fits in this machine's memory. One that does not would get its worker killed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError, unsupported
from slangkit.devices.catalog import TRAITS
from slangkit.manifest.model import PythonFunction
from slangkit.verify.running.trial import Trial

#: A case whose buffers take more than this is worth some care about memory.
_LARGE = 16 << 20
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By controller, for cgroups v2 and v1: its folder, its limit, and its name for unswappable use.
_CONTROLLERS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def is_large(trial: Trial) -> bool:
    return _buffer_bytes(trial) > _LARGE


def require_room(trial: Trial) -> None:
    if is_large(trial) and _needed(trial) > (free := available()):
        raise refusal(trial, f"{_in_units(free)} is free")


def refusal(trial: Trial, how_much_is_free: str) -> SlangkitError:
    largest = max(trial.bound.buffers, key=lambda plan: plan.size)
    return unsupported(
        f"this case does not fit in memory: it needs about {_in_units(_needed(trial))}, "
        f"and {how_much_is_free}",
        largest.spec.location,
        f"its largest buffer is '{largest.spec.name}', of shape {list(largest.shape)}",
    )


def available() -> int:
    """The bytes that this process can still take, within the machine and its control groups."""
    import psutil

    return min([int(psutil.virtual_memory().available), *_room_in_control_groups()])


def _room_in_control_groups() -> Iterator[int]:
    """A container's limit, which psutil does not see. Each group above ours may have one."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CONTROLLERS:
            continue
        mount, limit_file, used_key = _CONTROLLERS[controller]
        own = Path(path.lstrip("/"))
        for folder in (_GROUPS / mount / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError, KeyError):  # It has no limit, or is not mounted.
                limit = int((folder / limit_file).read_text())
                used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield max(0, limit - int(used[used_key]))


def _buffer_bytes(trial: Trial) -> int:
    return sum(plan.size for plan in trial.bound.buffers)


def _needed(trial: Trial) -> int:
    """The peak while the device runs, or while the reference does, whichever is higher."""
    held = _buffer_bytes(trial)
    is_simulated = trial.simulated or TRAITS[trial.device].is_simulated
    running = held * (4 if is_simulated else 3)
    if not (isinstance(trial.test.reference, PythonFunction) or trial.test.check):
        return running
    asking = held
    for plan in (part for buffer in trial.bound.buffers for part in buffer.parts):
        widened = math.prod(plan.shape) * 8 if dtypes.is_float(plan.dtype) else plan.size
        if plan.spec.role == "inout":
            # It is kept as it started and as it ended, and is both an argument and a result.
            asking += plan.size + 2 * widened
        elif plan.spec.role != "scratch":
            asking += widened
    return max(running, asking)


def _in_units(size: int) -> str:
    return f"{size / (1 << 30):,.1f} GiB" if size >= 1 << 30 else f"{size >> 20} MiB"
