"""A standalone request's result from the content-addressed cache, or else from the compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from slangkit.compiler.installation import validator_program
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

    def __init__(self, timeout: float, validators: Callable[[Disk, str], Validators]) -> None:
        """`validators` is called only for a target that may have one, since it costs imports."""
        self._timeout, self._validators = timeout, validators
        self._child: Child | None = None

    def compile(self, request: CompileRequest, disk: Disk) -> tuple[Compiled, Sequence[Finding]]:
        """The request's outcome, and what its target's validator says of it."""
        store, key = Store(Cache(), Tree(), disk), _keyed(request)
        known = store.load(key)
        if _may_have_validator(request, disk):
            return self._validated(request, disk, store, known)
        if known is None:
            known = self._run(request, disk)
            store.save(key, known)
        return known, ()

    def _validated(
        self, request: CompileRequest, disk: Disk, store: Store, known: Compiled | None
    ) -> tuple[Compiled, Sequence[Finding]]:
        from slangkit.core.workers import Worker

        target = request.targets[-1]
        validators, worker = self._validators(disk, target), Worker("validator")
        try:
            if known is None or validators.pending(known, [target]):
                validators.prepare([target])
                known = known or self._run(request, disk)
                validators.check(request.snapshot.unit, known, [target], worker)
                store.save(_keyed(request), known)
        finally:
            validators.close()
            worker.close()
        judged = [p.checks.get(validators.judge(target, p) or "", ()) for p in known.products()]
        return known, judged[0] if judged else ()

    def _run(self, request: CompileRequest, disk: Disk) -> Compiled:
        from slangkit.compiler.standalone.child import Child

        self._child = self._child or Child(self._timeout)
        return settle(request, self._child.compile, Tree(), disk)

    def close(self) -> None:
        if self._child:
            self._child.close()


def _may_have_validator(request: CompileRequest, disk: Disk) -> bool:
    """Whether the output is code that a validator other than Slang's own could judge."""
    if not request.targets or (request.standalone and request.standalone.mode):
        return False
    target = request.targets[-1]
    if target == "spirv" and "-skip-spirv-validation" in request.snapshot.unit.flags:
        return False
    return target == "wgsl" or validator_program(target, disk) is not None


def _keyed(request: CompileRequest) -> Unit:
    """A unit whose key covers all of the request, and is never one of a build's."""
    unit = request.snapshot.unit
    asked = repr((request.targets, request.snapshot.entry, request.stage, request.standalone))
    if "ptx" in request.targets:
        from slangkit.compiler import nvrtc

        asked += str(nvrtc.version())  # Its refusals are kept too, and they are of one version.
    return replace(unit, flags=(*unit.flags, asked))
