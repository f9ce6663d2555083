"""`divergent-barrier`: some threads miss a barrier, or a cooperative matrix, that others reach.

The machine reunites lanes wherever SPIR-V promises to, so an absent lane really went another way.
"""

from __future__ import annotations

from slangkit.core.findings import Finding
from slangkit.simulator.checkers.log import Checker, line_of
from slangkit.simulator.events import Barrier, Site
from slangkit.simulator.values import Mask, spread


class Barriers(Checker):
    def barrier(self, site: Site, barrier: Barrier, mask: Mask) -> None:
        if mask is not None and barrier.waits == "workgroup":
            hint = (
                "move it out of the branch or loop, and guard the work instead of returning early"
            )
            self._check(site, self.batch.grid.threads, mask, "barrier", hint)

    def collective(self, site: Site, team: int, mask: Mask) -> None:
        hint = "all of them must; does the kernel assume a subgroup size?"
        self._check(site, team, mask, "cooperative matrix operation", hint)

    def _check(self, site: Site, size: int, mask: Mask, what: str, hint: str) -> None:
        teams = spread(mask, self.batch.shape).reshape(-1, size)
        team = "workgroup" if size == self.batch.grid.threads else "subgroup"
        split = teams.any(axis=1) & ~teams.all(axis=1)
        if not split.any():
            return
        first = int(split.argmax())
        absent = self.batch.first_thread + first * size + int(teams[first].argmin())
        message = (
            f"only {teams[first].sum()} of the {size} threads of a {team} reach this {what};"
            f" {self.batch.grid.name(absent)} does not"
        )
        finding = Finding("divergent-barrier", message, site.location, hint, site.notes)
        self.log.add(("divergent-barrier", line_of(site)), int(split.sum()), lambda: finding)
