"""The atomics that might order something, written down as arrays, and the handshakes of one step.

Nearly every handshake has one step: the sender's workgroup releases soon after the access, and one
of the latest atomics of the receiver's workgroup reads that. `Journal.direct` finds those for all
lanes at once. What it does not find may be ordered all the same, which `handshakes` decides.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slangkit.simulator.checkers.ordering import EXECUTION, Meetings, Ordering
from slangkit.simulator.events import DEVICE, THREAD, WORKGROUP
from slangkit.simulator.values import Value

#: How many instructions on each side of a handshake are tried.
_TRIED = 4
_KEPT_SENDERS = 64
_NEVER = np.iinfo(np.int64).max


class Past(NamedTuple):
    """An earlier access: its thread and time, its kind of memory, and the horizon that it needs."""

    thread: int
    time: int
    kind: int
    about: int


class Releases(NamedTuple):
    """The lanes of one instruction that release to one scope."""

    scope: int
    positions: Value
    #: For each of them, by kind of memory: its own latest fence, and the latest that it relays.
    own: Value
    relayed: Value


@dataclass(eq=False)
class AtomicEntry:
    """An atomic, or a store to a memory of flags. The arrays have its lanes in the order served."""

    memory: Hashable
    time: int
    meetings: Meetings
    words: Value
    threads: Value
    #: The widest scope of its releases and acquires.
    scope: int = THREAD
    overwrites: bool = False
    acquires: bool = False
    releases: tuple[Releases, ...] = ()
    #: For each lane that acquires: the turn of the latest store to its word, if there are any.
    stored: Value = None

    def turns(self, positions: Value) -> Value:
        """Numbers that sort the lanes of all entries as they were served."""
        return positions.astype(np.int64) + (self.time << 32)


class _Senders(NamedTuple):
    """For each lane of a batch: the word and the turn of a release that covers its access."""

    words: Value
    turns: Value


class _Receivers(NamedTuple):
    """For each lane of a batch: the word of an acquire before it, and the turns that it read."""

    words: Value
    first: Value
    end: Value


class AtomicJournal:
    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        #: The entries that `handshakes` has yet to replay.
        self.unread: list[AtomicEntry] = []
        self._releasing: list[AtomicEntry] = []
        self._acquiring: deque[AtomicEntry] = deque(maxlen=_TRIED)
        #: By memory and word: the turn of the latest store, which ends the releases before it.
        self._stored: dict[Hashable, Value] = {}
        self._senders: dict[Hashable, _Senders] = {}
        self._receivers: dict[AtomicEntry, _Receivers] = {}
        self._receivers_meetings: Meetings | None = None

    def begin(self) -> None:
        """A batch begins."""
        self._acquiring.clear()

    def add(self, entry: AtomicEntry, memory_bytes: int) -> None:
        self.unread.append(entry)
        if entry.overwrites:
            if entry.memory not in self._stored:
                self._stored[entry.memory] = np.zeros(memory_bytes // 4, np.int64)
            self._stored[entry.memory][entry.words] = entry.turns(np.arange(len(entry.words)))
        if entry.acquires:
            if entry.memory in self._stored:
                entry.stored = self._stored[entry.memory][entry.words]
            self._acquiring.append(entry)
            self._receivers.clear()
        if entry.releases:
            self._releasing.append(entry)

    def direct(self, past: Past, theirs: Value, ours: Value) -> Value:
        """Where one step leads from the threads `theirs`, at `past`'s time, to the threads `ours`.

        One time lies within one batch, so the thread of `past` serves only to tell which.
        """
        batch = self._ordering.batch
        found, lanes = np.zeros(len(ours), bool), ours - batch.first_thread
        for released, releases, acquired in self._pairs(past):
            senders, receivers = self._sent(released, releases, past), self._received(acquired)
            sending = theirs - released.meetings.first_thread
            turns = senders.turns.take(sending, mode="clip")
            read = senders.words.take(sending, mode="clip") == receivers.words[lanes]
            read &= (receivers.first[lanes] <= turns) & (turns < receivers.end[lanes])
            if releases.scope != DEVICE:
                read &= theirs // batch.grid.threads == ours // batch.grid.threads
            found |= read
            if found.all():
                break
        return found

    def _pairs(self, past: Past) -> Iterator[tuple[AtomicEntry, Releases, AtomicEntry]]:
        """The first releases after an access, each with the latest acquires from their memory."""
        start = bisect_left(self._releasing, past.time, key=lambda entry: entry.time)
        for acquired in reversed(self._acquiring):
            for released in self._releasing[start : start + _TRIED]:
                if released.memory != acquired.memory or released.time > acquired.time:
                    continue
                if released.meetings.first_thread > past.thread:
                    break
                for releases in released.releases:
                    if WORKGROUP <= releases.scope <= acquired.scope:
                        yield released, releases, acquired

    def _sent(self, entry: AtomicEntry, releases: Releases, past: Past) -> _Senders:
        key = entry, releases.scope, past.time, past.kind, past.about
        if key not in self._senders:
            if len(self._senders) == _KEPT_SENDERS:
                self._senders.clear()
            self._senders[key] = _senders(entry, releases, past)
        return self._senders[key]

    def _received(self, entry: AtomicEntry) -> _Receivers:
        meetings = self._ordering.meetings
        if meetings is not self._receivers_meetings:
            self._receivers.clear()
            self._receivers_meetings = meetings
        if entry not in self._receivers:
            self._receivers[entry] = _receivers(entry, meetings, self._ordering.batch.shape[0])
        return self._receivers[entry]


def _spokesmen(
    threads: Value, time: int, meetings: Meetings, groups: int, about: int, is_first: bool
) -> Value:
    """For each lane of a batch, a position in `threads` that a barrier links it with, or -1.

    That is its workgroup's first position, if the lane's access at `time` came before the barrier.
    Or it is its workgroup's last position, if that thread's access at `time` came before it.
    """
    size = meetings.grid.threads
    if not meetings.any():
        return np.full(groups * size, -1)
    positions = np.arange(len(threads))[:: -1 if is_first else 1]
    by_group = np.full((groups, 1), -1)
    by_group[(threads[positions] - meetings.first_thread) // size, 0] = positions
    everyone = meetings.first_thread + np.arange(groups * size).reshape(groups, size)
    spokesman = np.where(by_group >= 0, threads[by_group], everyone[:, :1])
    earlier, later = (everyone, spokesman) if is_first else (spokesman, everyone)
    linked = np.broadcast_to(meetings.order(earlier, time, later, about), everyone.shape)
    return np.where(linked, by_group, -1).ravel()


def _senders(entry: AtomicEntry, releases: Releases, past: Past) -> _Senders:
    meetings, threads = entry.meetings, entry.threads[releases.positions].astype(np.int64)
    lanes = threads - meetings.first_thread
    groups = int(lanes.max()) // meetings.grid.threads + 1
    chosen = _spokesmen(threads, past.time, meetings, groups, past.about, is_first=True)
    chosen[releases.relayed[chosen, past.kind] < past.time] = -1
    fenced = np.flatnonzero((past.time <= releases.own[:, past.kind]) | (past.time == entry.time))
    unspoken = fenced[chosen[lanes[fenced]] < 0]
    chosen[lanes[unspoken]] = unspoken
    # One more place stands for the lanes beyond the last workgroup that releases.
    chosen = np.append(chosen, -1)
    positions = releases.positions[chosen]
    return _Senders(entry.words[positions], np.where(chosen < 0, _NEVER, entry.turns(positions)))


def _receivers(entry: AtomicEntry, meetings: Meetings, groups: int) -> _Receivers:
    threads = entry.threads.astype(np.int64)
    chosen = _spokesmen(threads, entry.time, meetings, groups, EXECUTION, is_first=False)
    lanes = threads - meetings.first_thread
    unspoken = np.flatnonzero(chosen[lanes] < 0)
    chosen[lanes[unspoken]] = unspoken
    first = np.zeros(len(chosen), np.int64) if entry.stored is None else entry.stored[chosen]
    return _Receivers(entry.words[chosen], first, np.where(chosen < 0, 0, entry.turns(chosen)))
