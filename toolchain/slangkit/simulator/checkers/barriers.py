"""`divergent-barrier`: some threads miss a barrier, or a cooperative matrix, that others reach.

The machine reunites lanes wherever SPIR-V promises to, so an absent lane really went another way.
"""

from __future__ import annotations

from slangkit.core.findings import Finding
from slangkit.simulator.checkers.log import Checker, line_of
from slangkit.simulator.events import Barrier, Site
from slangkit.simulator.values import Mask, Value, spread


class Barriers(Checker):
    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        if mask is not None and barrier.waits == "workgroup":
            here = spread(mask, self.batch.shape)
            hint = "every thread of the workgroup must reach it: move it out of the branch or loop"
            hint += ", and guard the work instead of returning early"
            self._check(site, here.reshape(len(here), 1, -1), "workgroup", "barrier", hint)

    def collective(self, site: Site, mask: Mask) -> None:
        here = self.batch.by_subgroup(spread(mask, self.batch.shape))
        hint = "every thread of the subgroup must reach it; does the kernel assume a subgroup size?"
        self._check(site, here, "subgroup", "cooperative matrix operation", hint)

    def _check(self, site: Site, here: Value, team: str, what: str, hint: str) -> None:
        """`here` has each team along its last axis."""
        teams = here.reshape(-1, here.shape[-1])
        split = teams.any(axis=1) & ~teams.all(axis=1)
        if not split.any():
            return
        first, size = int(split.argmax()), teams.shape[1]
        absent = self.batch.first_thread + first * size + int(teams[first].argmin())
        message = (
            f"only {teams[first].sum()} of the {size} threads of a {team} reach this {what};"
            f" {self.batch.grid.name(absent)} does not"
        )
        finding = Finding("divergent-barrier", message, site.location, hint, site.notes)
        self.log.add(("divergent-barrier", line_of(site)), int(split.sum()), lambda: finding)
