"""A standalone request's result from the content-addressed cache, or else from the compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from slangkit.compiler.products import Compiled
from slangkit.compiler.request import CompileRequest, settle
from slangkit.compiler.sources import Tree
from slangkit.compiler.store import Store
from slangkit.compiler.unit import Unit
from slangkit.core.cache import Cache
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding

if TYPE_CHECKING:
    from slangkit.compiler.standalone.child import Child
    from slangkit.compiler.validators import Validators


class CachedCompiler:
    """No process starts until the cache misses."""

    def __init__(self, timeout: float, validators: Callable[[Disk], Validators]) -> None:
        """`validators` is called for WGSL alone, since making them costs imports."""
        self._timeout, self._validators = timeout, validators
        self._child: Child | None = None

    def compile(self, request: CompileRequest, disk: Disk) -> tuple[Compiled, Sequence[Finding]]:
        """The request's outcome, and what WGSL's validator says of it."""
        store, key = Store(Cache(), Tree(), disk), _keyed(request)
        known = store.load(key)
        if "wgsl" in request.targets:
            return self._validated(request, disk, store, known)
        if known is None:
            known = self._run(request, disk)
            store.save(key, known)
        return known, ()

    def _validated(
        self, request: CompileRequest, disk: Disk, store: Store, known: Compiled | None
    ) -> tuple[Compiled, Sequence[Finding]]:
        from slangkit.core.workers import Worker

        validators, worker = self._validators(disk), Worker("validator")
        try:
            if known is None or validators.pending(known, ["wgsl"]):
                validators.prepare(["wgsl"])
                known = known or self._run(request, disk)
                validators.check(request.snapshot.unit, known, ["wgsl"], worker)
                store.save(_keyed(request), known)
        finally:
            validators.close()
            worker.close()
        judged = [p.checks.get(validators.judge("wgsl", p) or "", ()) for p in known.products()]
        return known, judged[0] if judged else ()

    def _run(self, request: CompileRequest, disk: Disk) -> Compiled:
        from slangkit.compiler.standalone.child import Child

        self._child = self._child or Child(self._timeout)
        return settle(request, self._child.compile, Tree(), disk)

    def close(self) -> None:
        if self._child:
            self._child.close()


def _keyed(request: CompileRequest) -> Unit:
    """A unit whose key covers all of the request, and is never one of a build's."""
    unit = request.snapshot.unit
    asked = repr((request.targets, request.snapshot.entry, request.stage, request.standalone))
    if "ptx" in request.targets:
        from slangkit.compiler import nvrtc

        asked += str(nvrtc.version())  # Its refusals are kept too, and they are of one version.
    return replace(unit, flags=(*unit.flags, asked))
