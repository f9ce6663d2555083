"""`out-of-bounds`: accesses past a buffer's end, an array's end or a heap's last slot."""

from __future__ import annotations

from slangkit.core.findings import Finding
from slangkit.simulator.checkers.log import Checker, line_of
from slangkit.simulator.events import Site
from slangkit.simulator.memory import Memory
from slangkit.simulator.values import Value

_GUARD = "guard the access, or correct the index"
_WRAPPED = "an index this large is usually a negative one that wrapped around"
#: A byte address that went negative is divided by the element's size, so it ends up this large.
_HUGE = 1 << 31


class Bounds(Checker):
    def stray_offset(self, site: Site, memory: Memory, offsets: Value, lanes: Value) -> None:
        count, thread, offset = self.sample(lanes, offsets)
        what = f"{memory.element(offset)}, but '{memory.name}' has {memory.extent()}"
        self._report(site, memory.name, count, thread, what, _WRAPPED if offset >= _HUGE else "")

    def stray_index(self, site: Site, name: str, index: Value, count: Value, lanes: Value) -> None:
        repeats, thread, number, length = self.sample(lanes, index, count)
        number -= (_HUGE <= number < 1 << 32) << 32
        valid = f"only 0 to {length - 1} exist" if length else "nothing is bound"
        what = f"{name if ' ' in name else repr(name)} at index {number}, where {valid}"
        self._report(site, name, repeats, thread, what, "")

    def _report(self, site: Site, name: str, count: int, thread: int, what: str, hint: str) -> None:
        message = f"{self.batch.grid.name(thread)} {site.verb} {what}"
        finding = Finding("out-of-bounds", message, site.location, hint or _GUARD, site.notes)
        self.log.add(("out-of-bounds", line_of(site), name, site.verb), count, lambda: finding)
