"""Compiled units in the remote cache, under the same keys as in the local `Store`.

A request takes long, so each step is taken for all units at once: the lists of questions, then
the entries that the answers lead to, then the preludes of those.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from slangkit.compiler.products import Compiled, deserialize, serialize
from slangkit.compiler.store import Store, drop_outdated_ptx, is_worth_keeping, with_questions_of
from slangkit.compiler.unit import Unit
from slangkit.core.cache import Cache, key_of
from slangkit.core.disk import digest
from slangkit.core.findings import SlangkitError
from slangkit.core.remote_cache import RemoteCache

#: What reading raises if an entry has the right checksum, and is still not one of ours.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, SlangkitError)


class SharedStore:
    def __init__(self, store: Store, cache: Cache, remote: RemoteCache) -> None:
        self._store, self._cache, self._remote = store, cache, remote
        #: The sound lists of questions that the remote cache has given, by key.
        self._lists: dict[str, bytes] = {}
        self._preludes: dict[str, bytes] = {}

    def fetch(self, units: Iterable[Unit]) -> dict[Unit, Compiled]:
        """What the remote cache holds of these units, for their files as they are now."""
        places = self._entry_keys(units)
        entries = self._remote.get(key for keys in places.values() for key in keys)
        found = {}
        for unit, keys in places.items():
            if key := next((key for key in keys if key in entries), None):
                with self._damage_noted():
                    found[unit] = self._read(unit, key, entries[key])
        preludes = {p.prelude_key for compiled in found.values() for p in compiled.products()}
        self._preludes |= self._remote.get(sorted(preludes - {"", *self._preludes}))
        whole = {
            unit: compiled
            for unit, compiled in found.items()
            if self._completed(compiled) and self._store.confirm(unit, compiled)
        }
        for unit, compiled in whole.items() if self._remote.is_writable else ():
            self._cache.put(self._receipt(unit, compiled), b"")
        return whole

    def _entry_keys(self, units: Iterable[Unit]) -> dict[Unit, list[str]]:
        keys = {unit: self._store.key(unit) for unit in units}
        lists, places = self._remote.get(keys.values()), {}
        for unit, key in keys.items():
            if key in lists:
                with self._damage_noted():
                    places[unit] = list(self._store.entry_keys(unit, key, lists[key]))
                    self._lists[key] = lists[key]
        return places

    def _read(self, unit: Unit, key: str, data: bytes) -> Compiled:
        compiled = deserialize(data)
        if key_of(self._store.key(unit), compiled.inputs) != key:
            raise ValueError("the entry is of other sources")
        drop_outdated_ptx(compiled)
        return compiled

    def _completed(self, compiled: Compiled) -> bool:
        """Give each product its prelude. True if its code then has the hash that it states."""
        for product in compiled.products():
            product.prelude = self._preludes.get(product.prelude_key, b"")
            if product.prelude_key and not product.prelude:
                return False
            if product.sha256 and digest(product.code) != product.sha256:
                self._remote.report_damage()
                return False
        return True

    @contextlib.contextmanager
    def _damage_noted(self) -> Iterator[None]:
        try:
            yield
        except _MALFORMED:
            self._remote.report_damage()

    def share(self, results: Mapping[Unit, Compiled]) -> None:
        """If this run may write, send what the remote cache lacks, whichever run compiled it."""
        if not self._remote.is_writable:
            return
        receipts = {u: self._receipt(u, c) for u, c in results.items() if is_worth_keeping(c)}
        due = [unit for unit, receipt in receipts.items() if self._cache.get(receipt) is None]
        theirs = self.fetch(due)
        entries: dict[str, bytes] = {}
        lists: dict[str, bytes] = {}
        for unit in due:
            compiled, key = results[unit], self._store.key(unit)
            if unit in theirs and _contents(compiled) <= _contents(theirs[unit]):
                continue
            entries |= {p.prelude_key: p.prelude for p in compiled.products() if p.prelude_key}
            entries[key_of(key, compiled.inputs)] = serialize(compiled)
            if longer := with_questions_of(compiled, self._lists.get(key)):
                lists[key] = self._lists[key] = longer
        if self._remote.put(entries) and self._remote.put(lists):
            for unit in due:
                self._cache.put(receipts[unit], b"")

    def _receipt(self, unit: Unit, compiled: Compiled) -> str:
        """The key of a local entry which says that the remote cache has all of this."""
        contents = sorted(_contents(compiled))
        return key_of("shared", self._remote.url, self._store.key(unit), compiled.inputs, contents)

    def close(self) -> None:
        self._remote.close()


def _contents(compiled: Compiled) -> set[tuple[str, str, str]]:
    """Each entry point's targets, and the validators that have judged each."""
    return {
        (entry.name, target, validator)
        for entry in compiled.entries
        for target, product in entry.products.items()
        for validator in ("", *product.checks)
    }
