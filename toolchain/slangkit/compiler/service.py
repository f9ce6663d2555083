"""The compiler as the rest of slangkit sees it: cached, parallel, and safe from crashes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from slangkit.compiler.products import Compiled, Entry, Product
from slangkit.compiler.sources import Tree
from slangkit.compiler.store import Store
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import Validators
from slangkit.core.cache import Cache
from slangkit.core.disk import Disk
from slangkit.core.findings import Location, errors
from slangkit.core.workers import Pool, Worker, WorkerLost, cores

if TYPE_CHECKING:
    from concurrent.futures import Future

TIME_LIMIT = 300.0
#: Slang makes and frees small objects by the million. With these settings glibc keeps them at
#: hand, which saves a tenth of a compile. Other C libraries ignore the variable.
_TUNABLES = {"tcache_count": 4096, "trim_threshold": 1 << 28, "top_pad": 1 << 24, "hugetlb": 1}
_ALLOCATOR = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in _TUNABLES.items())}
#: Targets that come from the same output of Slang's.
_FAMILIES = [["spirv", "wgsl"], ["cuda", "ptx"], ["metal"], ["hlsl"], ["glsl"]]


def _task(name: str, *arguments: Any) -> Any:
    """Runs in a worker, which alone pays for importing the compiler's modules."""
    from slangkit.compiler import translate

    return getattr(translate, name)(*arguments)


class Compiler:
    """Use it as a context manager. No worker starts until the cache misses."""

    def __init__(
        self,
        tree: Tree,
        disk: Disk,
        validators: Validators | None = None,
        jobs: int | None = None,
        cache: Cache | None = None,
    ) -> None:
        self._disk = disk
        self.validators = validators or Validators()
        self.store = Store(cache or Cache(), tree, disk)
        #: The units that this run had to compile.
        self.compiled: set[Unit] = set()
        self._known: dict[Unit, Compiled] = {}
        self._pool = Pool("compiler", jobs or cores(), _ALLOCATOR, setup=(_task, "set_tree", tree))

    def compile(self, wanted: Mapping[Unit, tuple[str, ...]]) -> Iterator[tuple[Unit, Compiled]]:
        """Each unit with at least these targets built and validated, as soon as it is ready."""
        pending: dict[Future[Compiled], Unit] = {}
        # The latest edit comes first, so that it compiles while the rest are read from the cache.
        for unit in sorted(wanted, key=self._edited, reverse=True):
            targets = wanted[unit]
            targets = tuple(t for t in targets if t == "wgsl" or not unit.is_wgsl)
            known = self._known.get(unit) or self.store.load(unit)
            if known and not known.lacks(targets) and not self.validators.pending(known, targets):
                self._known[unit] = known
                yield unit, known
            else:
                self.validators.prepare(targets)
                pending[self._pool.run(partial(self._complete, unit, targets, known))] = unit
        for future in as_completed(pending):
            unit = pending[future]
            self._known[unit] = future.result()
            yield unit, self._known[unit]

    def _edited(self, unit: Unit) -> tuple[int, ...]:
        self._disk.watch(unit.source)
        return self._disk.seen[unit.source] or ()

    def _complete(
        self, unit: Unit, targets: tuple[str, ...], known: Compiled | None, worker: Worker
    ) -> Compiled:
        compiled = known
        if compiled is None or compiled.lacks(targets):
            self.compiled.add(unit)
            compiled = _Job(unit, partial(worker.call, _task, timeout=TIME_LIMIT)).run(
                targets, known
            )
        self.validators.check(unit, compiled, targets, worker)
        self.store.save(unit, compiled)
        return compiled

    def close(self) -> None:
        self._pool.close()
        self.validators.close()

    def __enter__(self) -> Compiler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Job:
    """Tries a unit whole, and on failure by entry and by target, so one fault costs one product."""

    def __init__(self, unit: Unit, call: Callable[..., Any]) -> None:
        self._unit, self._call = unit, call

    def _try(self, task: str, *arguments: Any) -> Compiled:
        try:
            compiled: Compiled = self._call(task, self._unit, *arguments)
        except WorkerLost as lost:
            place = Location(self._unit.name_of(self._unit.source))
            return Compiled(findings=(replace(lost.findings[0], location=place),))
        return compiled

    def run(self, targets: tuple[str, ...], known: Compiled | None) -> Compiled:
        if self._unit.is_wgsl:
            return self._try("describe")
        had = [target for entry in known.entries for target in entry.products] if known else []
        # Every target's interface draws on the SPIR-V, so that is always tried.
        targets = tuple(dict.fromkeys(["spirv", *targets, *had]))
        compiled = self._try("translate", targets)
        if not compiled.entries:
            compiled = self._try("describe")
            for entry in [] if errors(compiled.findings) else compiled.entries:
                self._build_entry(compiled, entry, targets)
        for entry in compiled.entries:
            if "spirv" in entry.products and entry.products["spirv"].sha256:
                entry.interface_data = None
        return compiled

    def _build_entry(self, compiled: Compiled, entry: Entry, targets: tuple[str, ...]) -> None:
        if len(compiled.entries) > 1 and (whole := self._try("translate", targets, entry)).entries:
            entry.products = whole.entries[0].products
            return
        for family in _FAMILIES:
            if part := [target for target in family if target in targets]:
                made = self._try("translate", part, entry, entry.products.get("spirv"))
                failed = {t: Product(findings=tuple(errors(made.findings))) for t in part}
                entry.products |= made.entries[0].products if made.entries else failed
