"""What atomics order: a release, matched by address to the acquires that read from it.

An atomic write releases what fences have covered for its thread. The release stays at its address
through later read-modify-writes, and ends at a store. An atomic read whose result is used
acquires the releases that it finds there, and the next fence and atomic write can pass them on.

Most atomics are never asked about, so they are only written down, in the `journal`. They are
replayed lane by lane when two accesses conflict and neither a barrier nor a handshake of one step
orders them. A search then leads back from the later thread, through acquires and the releases that
they read, to the earlier access.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from slangkit.simulator.checkers.journal import AtomicEntry, AtomicJournal, Past, Releases
from slangkit.simulator.checkers.ordering import (
    BUFFERS,
    EXECUTION,
    SHARED,
    TIME,
    Meetings,
    Ordering,
    waited_for,
)
from slangkit.simulator.events import DEVICE, SUBGROUP, WORKGROUP, Access, Barrier, Update
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Value, plain, unsigned


class _Release(NamedTuple):
    thread: int
    time: int
    #: The thread's latest fence, and the latest among those it waited for too, by kind of memory.
    own: list[int]
    relayed: list[int]
    meetings: Meetings

    def covers(self, past: Past) -> bool:
        """`past` must be of the same workgroup."""
        thread, time, kind, about = past
        if thread == self.thread and (time <= self.own[kind] or time == self.time):
            return True
        if time > self.relayed[kind] or not self.meetings.any():
            return False
        return bool(self.meetings.order(thread, time, self.thread, about))


@dataclass(eq=False)
class _Channel:
    """The releases at one address that one subgroup, one workgroup or all threads can acquire."""

    scope: int
    releases: list[_Release] = field(default_factory=list)


class _Acquire(NamedTuple):
    thread: int
    time: int
    channel: _Channel
    #: How many of the channel's releases it read.
    seen: int


class _Search(NamedTuple):
    #: How many of each channel's releases are known to come before the thread.
    reached: dict[_Channel, int]
    #: Goes further back, and gives each channel of which it has reached more.
    steps: Iterator[_Channel]


class Handshakes:
    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        #: The kinds of memory on which the result of an atomic has been used.
        self.polled: set[int] = set()
        self._crosses_workgroups = False
        self._forget()

    def _forget(self) -> None:
        self.journal = AtomicJournal(self._ordering)
        self._flag_memories: set[Hashable] = set()
        self._channels: dict[tuple[Hashable, int], dict[tuple[int, int], _Channel]] = {}
        #: By workgroup: where its releases stand in each channel.
        self._released: dict[int, dict[_Channel, list[int]]] = defaultdict(dict)
        #: By workgroup and thread, oldest first.
        self._acquired: dict[int, dict[int, list[_Acquire]]] = defaultdict(dict)
        self._searches: dict[tuple[int, int], _Search] = {}

    def begin(self) -> None:
        """A batch begins."""
        #: The scopes at which an atomic might order more than barriers have.
        self._scopes: set[int] = set()
        self._searches.clear()
        self.journal.begin()
        if not self._crosses_workgroups:
            self._forget()

    def barrier(self, barrier: Barrier) -> None:
        self._searches.clear()
        if barrier.shared or barrier.buffers:
            self._scopes |= _scopes_opened_by(barrier)

    def store(self, access: Access) -> None:
        """A plain store ends the releases at its address."""
        if self._flag_memories and self._key(access.memory) in self._flag_memories:
            entry = replace(self._entry(access, slice(None)), overwrites=True)
            self.journal.add(entry, access.memory.bytes.size)

    def atomic(self, access: Access, update: Update) -> None:
        if update.result_used:
            self.polled.add(SHARED if access.memory.shared else BUFFERS)
        scope = min(update.scope, WORKGROUP) if access.memory.shared else update.scope
        scopes = self._scopes
        if update.release:
            self._ordering.epoch += 1
            scopes = scopes | _scopes_opened_by(update.release)
        scopes = {opened for opened in scopes if opened <= scope}
        key, overwrites = self._key(access.memory), update.op == "Store"
        matters = key in self._flag_memories and (update.result_used or overwrites)
        if not scopes and not matters:
            return
        turns = _turns(access, update)
        releases = tuple(self._releases(access, update, turns, scopes))
        if releases or matters:
            self._flag_memories.add(key)
            entry = self._entry(access, turns)
            entry.scope, entry.releases = scope, releases
            entry.overwrites, entry.acquires = overwrites, update.result_used
            self.journal.add(entry, access.memory.bytes.size)

    def _key(self, memory: Memory) -> Hashable:
        """Names a memory without keeping a finished batch's shared memory alive."""
        return (id(memory), self._ordering.batch.first_thread) if memory.shared else memory

    def _entry(self, access: Access, turns: Value) -> AtomicEntry:
        ordering, (indices, lanes) = self._ordering, access.flat()
        words = (indices[turns] * access.width // 4).astype(np.uint32)
        threads = (lanes[turns] + ordering.batch.first_thread).astype(np.uint32)
        return AtomicEntry(
            self._key(access.memory), ordering.now, ordering.meetings, words, threads
        )

    def _releases(
        self, access: Access, update: Update, turns: Value, scopes: set[int]
    ) -> Iterator[Releases]:
        ordering = self._ordering
        writers = np.flatnonzero(_signals(access, update)[turns])
        rows, columns = np.divmod(access.flat()[1][turns][writers], ordering.batch.grid.threads)
        fenced = ordering.fenced_after(update.release) if update.release else ordering.fenced
        flag = SHARED if access.memory.shared else BUFFERS
        for scope in scopes:
            own, relayed = (
                np.broadcast_to(times[scope], (2, *ordering.batch.shape))[:, rows, columns]
                for times in (fenced, ordering.relayed)
            )
            relayed = np.maximum(own, relayed)
            # A fence must cover the atomic's memory as well as that of the data.
            own, relayed = np.minimum(own, own[flag]), np.minimum(relayed, relayed[flag])
            if (chosen := relayed[flag] > 0).any():
                self._crosses_workgroups |= scope == DEVICE
                positions = writers[chosen].astype(np.uint32)
                yield Releases(scope, positions, own.T[chosen], relayed.T[chosen])

    def _replay(self) -> None:
        if self.journal.unread:
            self._searches.clear()
        for entry in self.journal.unread:
            releases = defaultdict(list)
            for scope, *columns in entry.releases:
                for position, own, relayed in zip(*(c.tolist() for c in columns), strict=True):
                    releases[position].append((scope, own, relayed))
            lanes = zip(entry.words.tolist(), entry.threads.tolist(), strict=True)
            for position, (word, thread) in enumerate(lanes):
                address = entry.memory, word
                if entry.overwrites:
                    self._channels.pop(address, None)
                if entry.acquires and address in self._channels:
                    self._acquire(self._channels[address], thread, entry)
                for scope, own, relayed in releases.get(position, ()):
                    release = _Release(thread, entry.time, own, relayed, entry.meetings)
                    self._release(self._channels.setdefault(address, {}), scope, release)
        self.journal.unread.clear()

    def _team(self, scope: int, thread: int) -> tuple[int, int]:
        """A scope, and the first of the threads that share it with a thread."""
        grid = self._ordering.batch.grid
        if scope == DEVICE:
            return scope, 0
        index = thread % grid.threads
        return scope, thread - (index if scope == WORKGROUP else index % grid.subgroup_size)

    def _group(self, thread: int) -> int:
        return thread // self._ordering.batch.grid.threads

    def _release(
        self, channels: dict[tuple[int, int], _Channel], scope: int, release: _Release
    ) -> None:
        channel = channels.setdefault(self._team(scope, release.thread), _Channel(scope))
        positions = self._released[self._group(release.thread)].setdefault(channel, [])
        positions.append(len(channel.releases))
        channel.releases.append(release)

    def _acquire(
        self, channels: dict[tuple[int, int], _Channel], thread: int, entry: AtomicEntry
    ) -> None:
        for scope in range(entry.scope + 1):
            if channel := channels.get(self._team(scope, thread)):
                acquires = self._acquired[self._group(thread)].setdefault(thread, [])
                seen = len(channel.releases)
                # A thread that spins reads the same releases again and again.
                if not any(old.channel is channel and old.seen == seen for old in acquires[-3:]):
                    acquires.append(_Acquire(thread, entry.time, channel, seen))

    def any_released(self) -> bool:
        return bool(self._flag_memories)

    def released(self, past: Past, scope: int) -> bool:
        """Whether a release of at least a scope covers an access, whoever may have acquired it."""
        self._replay()
        channels = self._released.get(self._group(past.thread), {})
        wide = (channel for channel in channels if channel.scope >= scope)
        return any(self._holds(channel, len(channel.releases), past) for channel in wide)

    def order(self, past: Past, thread: int) -> bool:
        """Whether releases and acquires lead from an access to a thread's present."""
        self._replay()
        channels = self._released.get(self._group(past.thread))
        if not channels:
            return False
        if (thread, past.kind) not in self._searches:
            found: dict[_Channel, int] = {}
            steps = self._explore(thread, past.kind, found)
            self._searches[thread, past.kind] = _Search(found, steps)
        reached, steps = self._searches[thread, past.kind]
        for candidates in (reached.keys() & channels.keys(), steps):
            for channel in candidates:
                if channel in channels and self._holds(channel, reached[channel], past):
                    return True
        return False

    def _holds(self, channel: _Channel, count: int, past: Past) -> bool:
        """Whether one of a channel's first `count` releases covers an access."""
        positions = self._released[self._group(past.thread)][channel]
        return any(p < count and channel.releases[p].covers(past) for p in reversed(positions))

    def _explore(self, thread: int, kind: int, reached: dict[_Channel, int]) -> Iterator[_Channel]:
        """Breadth first and newest first, since what a thread reads was usually just released."""
        present = _Release(thread, 0, [TIME, TIME], [TIME, TIME], self._ordering.meetings)
        queue: deque[Iterable[_Release]] = deque([[present]])
        while queue:
            for release in queue.popleft():
                for _, _, channel, seen in self._acquires_before(release, kind):
                    known = reached.get(channel, 0)
                    if seen > known:
                        reached[channel] = seen
                        newest_first = reversed(range(known, seen))
                        queue.append(map(channel.releases.__getitem__, newest_first))
                        yield channel

    def _acquires_before(self, release: _Release, kind: int) -> Iterator[_Acquire]:
        """The acquires that a release passes on, as it would pass on any other read."""
        by_thread = self._acquired.get(self._group(release.thread), {})
        yield from _covered(release, kind, by_thread.get(release.thread, []))
        if release.meetings.any():
            for thread, acquires in by_thread.items():
                if thread != release.thread:
                    yield from _covered(release, kind, acquires)


def _covered(release: _Release, kind: int, acquires: list[_Acquire]) -> Iterator[_Acquire]:
    for acquire in reversed(acquires):
        if release.covers(Past(acquire.thread, acquire.time, kind, EXECUTION)):
            yield acquire


def _scopes_opened_by(barrier: Barrier) -> set[int]:
    """The scopes that a barrier fences for, without also waiting for their threads."""
    scopes = set(range(waited_for(barrier) + 1, barrier.scope + 1))
    if WORKGROUP in scopes:
        scopes.discard(SUBGROUP)
    return scopes


def _signals(access: Access, update: Update) -> Value:
    """The lanes that write, less those that only poll by writing back what they find."""
    operand = access.pick(unsigned(plain(update.operand)))
    if update.op in ("IAdd", "Or", "Xor"):
        return operand != 0
    if update.op == "CompareExchange":
        return update.wrote & (operand != unsigned(update.before))
    return update.wrote


def _turns(access: Access, update: Update) -> Value:
    """Sorts an atomic's lanes as they were served."""
    if update.op != "CompareExchange":
        return slice(None)
    # A lane that fails comes after the one that swaps if it saw what that one left.
    final = access.memory.units[access.width][access.flat()[0]]
    rank = np.where(update.wrote, 1, np.where(unsigned(update.before) == final, 2, 0))
    return np.argsort(rank, kind="stable")
