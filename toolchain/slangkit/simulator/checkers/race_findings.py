"""Words a race: who touched what, and which part of the order between them is missing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from slangkit.core.findings import Finding, Note
from slangkit.simulator.checkers.handshakes import Handshakes
from slangkit.simulator.checkers.journal import Past
from slangkit.simulator.checkers.ordering import BUFFERS, SHARED, Ordering, at, waited_for
from slangkit.simulator.events import DEVICE, SUBGROUP, THREAD, WORKGROUP, Barrier, Site
from slangkit.simulator.memory import Memory

_UNORDERED = "with nothing to order the two"
_NOT_ACQUIRED = "the later thread has read no atomic that the earlier one wrote after its fence"
_ACQUIRE = "wait, with an atomic read, on the very address that the other thread signals on"


@dataclass(frozen=True)
class Race:
    memory: Memory
    offset: int
    site: Site
    thread: int
    other_site: Site
    other: Past
    #: Whether a value has to pass between workgroups through an access that is not coherent.
    incoherent: bool


class _Cause(NamedTuple):
    #: Ends the message. It is empty if there is nothing at all between the two accesses.
    missing: str
    hint: str


def describe(race: Race, ordering: Ordering, handshakes: Handshakes) -> Finding:
    grid, site, other = ordering.batch.grid, race.site, race.other_site
    other_name = grid.name(race.other.thread)
    does = "writes another value to" if site.verb == other.verb == "writes" else other.verb
    verdict = _UNORDERED
    if not grid.has_barriers:
        missing, hint = "", "a draw's threads run in any order: use atomics, or separate elements"
    elif race.thread // grid.threads == race.other.thread // grid.threads:
        missing, hint = _within_workgroup(race, ordering, handshakes)
    elif race.incoherent and handshakes.order(race.other, race.thread):
        verdict = f"but '{race.memory.name}' is not globallycoherent"
        missing = "a fence carries only coherent accesses from one workgroup to another"
        hint = f"declare '{race.memory.name}' globallycoherent, or use atomics on both sides"
    else:
        missing, hint = _between_workgroups(race, ordering, handshakes)
    message = (
        f"{grid.name(race.thread)} {site.verb} {race.memory.element(race.offset)}, and"
        f" {other_name} {does} it, {verdict}"
    )
    if missing:
        message += f": {missing}"
    side = Note(f"{other_name} {other.verb} it here", other.location)
    return Finding("race", message, site.location, hint, (*site.notes, side, *other.notes))


def _barriers_since(past: Past, ordering: Ordering) -> list[Barrier]:
    """The forms of barrier that a thread has passed since its access, if it is in this batch."""
    lane = past.thread - ordering.batch.first_thread
    if lane < 0:
        return []
    place = divmod(lane, ordering.batch.grid.threads)
    return [barrier for barrier, time in ordering.passed.items() if at(time, *place) >= past.time]


def _covers(barrier: Barrier, kind: int) -> bool:
    return barrier.shared if kind == SHARED else barrier.buffers


def _within_workgroup(race: Race, ordering: Ordering, handshakes: Handshakes) -> _Cause:
    kind, grid = race.other.kind, ordering.batch.grid
    memory = "shared memory" if kind == SHARED else "buffers"
    sync = f"{'Group' if kind == SHARED else 'All'}MemoryBarrierWithGroupSync()"
    barriers = _barriers_since(race.other, ordering)
    fences = [barrier for barrier in barriers if _covers(barrier, kind)]
    waits = max(map(waited_for, barriers), default=THREAD)
    subgroups = {t % grid.threads // grid.subgroup_size for t in (race.thread, race.other.thread)}
    if waits == SUBGROUP and len(subgroups) > 1:
        return _Cause("the barrier between them waits only for one subgroup", f"use {sync}")
    if barriers and not fences:
        what = "fence" if waits == THREAD else "barrier"
        return _Cause(f"the {what} between them does not cover {memory}", f"use {sync}")
    if fences and len(subgroups) > 1 and all(fence.scope < WORKGROUP for fence in fences):
        return _Cause(f"the fence on {memory} reaches only one subgroup", f"use {sync}")
    if fences and handshakes.polled:
        if handshakes.released(race.other, SUBGROUP):
            return _Cause(_NOT_ACQUIRED, f"{_ACQUIRE}, or put {sync} between them")
        if not any(_covers(b, flag) for b in barriers for flag in handshakes.polled):
            missing = "the fence does not cover the memory that holds the atomic"
            return _Cause(missing, "use AllMemoryBarrier() before the atomic")
    if fences and waits == THREAD:
        return _Cause("the fence between them makes no thread wait", f"use {sync}")
    if race.site is race.other_site and race.site.verb == "writes":
        return _Cause("", "let one thread write, give each its own element, or use an atomic")
    hint = f"put {sync} between them"
    if kind == BUFFERS:
        hint += "; GroupMemoryBarrierWithGroupSync() covers only shared memory"
    return _Cause("", hint)


def _between_workgroups(race: Race, ordering: Ordering, handshakes: Handshakes) -> _Cause:
    apart = "use atomics, separate elements or a second dispatch"
    barriers = _barriers_since(race.other, ordering)
    if not handshakes.polled:
        return _Cause("", f"no barrier orders workgroups: {apart}")
    if BUFFERS not in handshakes.polled:
        missing = "an atomic on groupshared memory cannot order two workgroups"
        return _Cause(missing, f"signal through an atomic on a buffer, or {apart}")
    hint = "let each thread call DeviceMemoryBarrier() after its access, before the atomic signal"
    fences = [barrier for barrier in barriers if barrier.buffers]
    if handshakes.released(race.other, DEVICE):
        missing, hint = _NOT_ACQUIRED, _ACQUIRE
    elif barriers and not fences and race.other.about == BUFFERS:
        missing = "the fence after the earlier access does not cover buffers"
    elif fences and all(fence.scope < DEVICE for fence in fences):
        missing = "the fence after the earlier access does not reach other workgroups"
    else:
        missing = "the earlier access is not followed by a device fence and then an atomic write"
    if race.incoherent:
        hint += f", and declare '{race.memory.name}' globallycoherent"
    return _Cause(missing, f"{hint}; or {apart}")
