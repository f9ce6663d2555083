"""The compiler as the rest of slangkit sees it: cached, parallel, and safe from crashes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from slangkit.compiler.forecast import Forecast
from slangkit.compiler.marks import STAGE_MARK
from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.request import CompileRequest, compile_here, settle
from slangkit.compiler.shared_store import SharedStore
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import Inputs, Tree
from slangkit.compiler.startup import ALLOCATOR, WORKER
from slangkit.compiler.store import Store
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import Validators
from slangkit.core.cache import Cache
from slangkit.core.disk import Disk
from slangkit.core.findings import Location, Warn, errors, warn_in_python
from slangkit.core.remote_cache import RemoteCache
from slangkit.core.targets import has_stage
from slangkit.core.text import decode
from slangkit.core.workers import Executor, Worker, WorkerLost

if TYPE_CHECKING:
    from concurrent.futures import Future

TIME_LIMIT = 300.0
#: Targets that come from the same output of Slang's. The second of each is written from the first.
_FAMILIES = [("spirv", "wgsl"), ("cuda", "ptx"), ("metal",), ("hlsl",), ("glsl",)]


class Compiler:
    """Use it as a context manager. No worker starts until the cache misses."""

    def __init__(
        self,
        tree: Tree,
        disk: Disk,
        validators: Validators | None = None,
        jobs: int | None = None,
        cache: Cache | None = None,
        executor: Executor | None = None,
        warn: Warn = warn_in_python,
    ) -> None:
        self._tree, self._disk = tree, disk
        self.validators = validators or Validators()
        cache, executor = cache or Cache(), executor or Executor()
        self.store = Store(cache, tree, disk)
        remote = RemoteCache.from_environment(warn)
        self._shared = SharedStore(self.store, cache, remote) if remote else None
        #: The units that this run had to compile.
        self.compiled: set[Unit] = set()
        #: Every unit that this run has asked for.
        self.known: dict[Unit, Compiled] = {}
        #: Work of the caller's, for the time in which it would only wait for Slang.
        self.meanwhile: Callable[[], object] | None = None
        self._pool = executor.pool(WORKER, executor.width(jobs), ALLOCATOR)
        self._forecast = None if executor.is_local else Forecast(tree, disk)

    def compile(self, wanted: Mapping[Unit, tuple[str, ...]]) -> Iterator[tuple[Unit, Compiled]]:
        """Each unit with at least these targets built and validated, as soon as it is ready."""
        pending: dict[Future[Compiled], Unit] = {}
        for unit, targets, known in self._look_up(wanted):
            if known and not known.lacks(targets) and not self.validators.pending(known, targets):
                self.known[unit] = known
                yield unit, known
            else:
                self.validators.prepare(targets)
                pending[self._pool.run(partial(self._complete, unit, targets, known))] = unit
        if pending:
            self.validators.load_ahead()
            if self.meanwhile:
                self.meanwhile()
        for future in as_completed(pending):
            unit = pending[future]
            self.known[unit] = future.result()
            yield unit, self.known[unit]
        if self._shared:
            self._shared.share({unit: self.known[unit] for unit in wanted})

    def _look_up(
        self, wanted: Mapping[Unit, tuple[str, ...]]
    ) -> Iterator[tuple[Unit, tuple[str, ...], Compiled | None]]:
        """Each unit, the targets that it can have, and what the caches hold of it."""
        missed = {}
        # The latest edit comes first, so that it compiles while the rest are read from the cache.
        for unit in sorted(wanted, key=self._edited, reverse=True):
            targets = tuple(t for t in wanted[unit] if t == "wgsl" or not unit.is_wgsl)
            known = self.known.get(unit) or self.store.load(unit)
            if self._shared and (known is None or known.lacks(targets)):
                missed[unit] = targets, known
            else:
                yield unit, targets, known
        fetched = self._shared.fetch(missed) if self._shared else {}
        for unit, (targets, known) in missed.items():
            if unit in fetched and (known is None or not fetched[unit].lacks(targets)):
                known = fetched[unit]
                self.store.save(unit, known)
            yield unit, targets, known

    def _edited(self, unit: Unit) -> tuple[int, ...]:
        self._disk.watch(unit.source)
        return self._disk.seen[unit.source] or ()

    def _complete(
        self, unit: Unit, targets: tuple[str, ...], known: Compiled | None, worker: Worker
    ) -> Compiled:
        compiled = known
        if compiled is None or compiled.lacks(targets):
            self.compiled.add(unit)
            attempts = _Attempts(unit, self._tree, self._disk, worker, self._forecast)
            compiled = attempts.build(targets, known)
        self.validators.check(unit, compiled, targets, worker)
        self.store.save(unit, compiled)
        return compiled

    def close(self) -> None:
        self._pool.close()
        self.validators.close()
        if self._shared:
            self._shared.close()

    def __enter__(self) -> Compiler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Attempts:
    """Tries a unit whole, and on failure by entry and by target, so one fault costs one product."""

    def __init__(
        self, unit: Unit, tree: Tree, disk: Disk, worker: Worker, forecast: Forecast | None
    ) -> None:
        """There is a `forecast` if the worker cannot see the disk."""
        self._unit, self._tree, self._disk, self._worker = unit, tree, disk, worker
        self._forecast = forecast
        #: What earlier compiles of the unit have read. Each later request carries it.
        self._inputs: Inputs = {}

    def build(self, targets: tuple[str, ...], known: Compiled | None) -> Compiled:
        if self._unit.is_wgsl or self._unit.function:
            return self._try()
        self._inputs = dict(known.inputs) if known else {}
        had = [target for entry in known.entries for target in entry.products] if known else []
        # Every target's interface draws on the SPIR-V, so that is always tried.
        targets = tuple(dict.fromkeys(["spirv", *targets, *had]))
        tries_whole = self._may_be_one_kernel(targets)
        compiled = self._try(targets) if tries_whole else Compiled()
        if not compiled.entries:
            compiled = self._try()
            was_tried = tries_whole and len(compiled.entries) == 1 and not errors(compiled.findings)
            for entry in compiled.entries:
                self._build_entry(entry, entry.possible(targets), was_tried)
            compiled.inputs = compiled.inputs and self._inputs
        for entry in compiled.entries:
            if "spirv" in entry.products and entry.products["spirv"].sha256:
                entry.interface_data = None
        return compiled

    def _may_be_one_kernel(self, targets: tuple[str, ...]) -> bool:
        """Whether the source looks like one entry point, of a stage that every target has.

        This only picks the cheaper way to start. A wrong guess costs a compile, or a worker.
        """
        stages = STAGE_MARK.findall(decode(self._disk.read(self._unit.source) or b""))
        return len(stages) < 2 and all(has_stage(t, s) for t in targets for s in stages)

    def _build_entry(self, entry: Entry, targets: tuple[str, ...], was_tried: bool) -> None:
        if not was_tried and (whole := self._try(targets, entry)).entries:
            entry.products = whole.entries[0].products
            return
        for family in _FAMILIES:
            if part := tuple(target for target in family if target in targets):
                self._build_family(entry, part)

    def _build_family(self, entry: Entry, targets: tuple[str, ...]) -> None:
        made = self._try(targets, entry)
        if made.entries:
            entry.products |= made.entries[0].products
            return
        failures = tuple(errors(made.findings))
        entry.products |= {target: Product(findings=failures) for target in targets}
        # A writer that hangs or takes its process down must not cost the code that it reads.
        if len(targets) > 1 and any(failure.kind != "compile" for failure in failures):
            self._build_family(entry, targets[:1])

    def _try(self, targets: tuple[str, ...] = (), entry: Entry | None = None) -> Compiled:
        inputs, forecast = self._inputs, self._forecast
        if forecast and not inputs:
            inputs = forecast.inputs(self._unit)
        snapshot = Snapshot.take(self._unit, entry.name if entry else "", inputs, self._disk)
        request = CompileRequest(snapshot, targets, tree=None if forecast else self._tree)
        if entry:
            request = replace(request, stage=entry.stage, spirv=entry.products.get("spirv"))
        send = partial(self._worker.call, compile_here, timeout=TIME_LIMIT)
        try:
            compiled = settle(request, send, self._tree, self._disk)
        except WorkerLost as lost:
            place = entry.location() if entry else Location(self._unit.name_of(self._unit.source))
            return Compiled(findings=(replace(lost.findings[0], location=place),))
        self._inputs |= compiled.inputs
        if forecast:
            forecast.learn(self._unit, compiled.inputs)
        return compiled
