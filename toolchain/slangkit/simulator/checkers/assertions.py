"""A kernel's own assertions."""

from __future__ import annotations

from slangkit.core.findings import Finding
from slangkit.simulator.checkers.log import Checker, line_of
from slangkit.simulator.events import IN_MODULE, Site
from slangkit.simulator.messages import Message
from slangkit.simulator.values import Value


class Assertions(Checker):
    def fails(self, site: Site, message: Message, lanes: Value) -> None:
        count, thread = self.sample(lanes)

        def describe() -> Finding:
            words = message.text(thread - self.batch.first_thread)
            text = f"an assertion fails in {self.batch.grid.name(thread)}"
            text += f": {words}" if words else ""
            calls = tuple(note for note in site.notes if note.message != IN_MODULE)
            return Finding("assertion", text, site.location, notes=calls)

        self.log.add(("assertion", line_of(site)), count, describe)
