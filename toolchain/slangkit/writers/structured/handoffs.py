"""Where a kernel relies on ordered memory to hand data from one thread to another.

A language whose atomics are all relaxed, and whose fences reach one workgroup, cannot keep such an
order. Many kernels ask for one and hand nothing over, so this looks for the whole pattern: data is
written before a release, and is read after an atomic that could have seen the release.
"""

from __future__ import annotations

from typing import NamedTuple

from slangkit.writers.structured.pointers import Pointers, image_operands
from slangkit.writers.structured.tree import (
    BARRIERS,
    Body,
    Construct,
    If,
    Op,
    Switch,
    Symbols,
    operations,
)

#: Memory scopes: the workgroup and the subgroup and the thread.
_WITHIN_WORKGROUP = (2, 3, 4)
#: Bits of memory semantics.
_ORDERED, _BUFFERS_OR_IMAGES = 0x1E, 0x840
#: The memory operands by which the Vulkan memory model spells `Coherent` and `Volatile`.
_COHERENT_ACCESS = 0x19
_COHERENT_TEXEL = {"MakeTexelAvailable", "MakeTexelVisible", "VolatileTexel"}


class _Access(NamedTuple):
    position: int
    #: A buffer's binding, which all its views share; or else the variable.
    memory: tuple[int, int] | int
    storage: str
    is_atomic: bool


def coherent_roots(symbols: Symbols, body: Body, pointers: Pointers) -> set[int]:
    """The buffers and images that are to show what other workgroups store."""
    marked = symbols.module.decorations.items()
    roots = {root for root, marks in marked if "Coherent" in marks or "Volatile" in marks}
    for op in operations(body) if "VulkanMemoryModel" in symbols.module.capabilities else ():
        if op.name in ("Load", "Store") and op.literals and op.literals[0] & _COHERENT_ACCESS:
            place = pointers[op.args[0]]
            roots.update([place.root] if place.storage == "StorageBuffer" else [])
        elif op.name in ("ImageRead", "ImageWrite") and _COHERENT_TEXEL & set(image_operands(op)):
            roots.add(pointers.handle(op.args[0])[0].root)
    return roots


def first_release(
    symbols: Symbols, body: Body, pointers: Pointers, coherent: set[int]
) -> Op | None:
    """The first fence or ordered atomic that a handoff depends on."""
    ops = operations(body)
    releases = [(at, op) for at, op in enumerate(ops) if _orders(symbols, op)]
    if not releases:
        return None
    fences = [op for _, op in releases if op.name in BARRIERS]
    if fences and not coherent.isdisjoint(pointers.places):
        return fences[0]
    writes, reads = _shared_accesses(symbols, body, pointers, coherent)
    acquired = min((read.position for read in reads if read.is_atomic), default=len(ops))
    received = [read for read in reads if read.position > acquired]
    barriers = [at for at, op in enumerate(ops) if op.name == "ControlBarrier"]
    for at, release in releases:
        if not any(write.is_atomic and write.position >= at for write in writes):
            continue
        for write in (write for write in writes if write.position < at):
            # A barrier orders shared memory, and a fence is written as one.
            has_barrier = any(write.position < each < at for each in barriers)
            if write.storage == "Workgroup" and (has_barrier or release.name in BARRIERS):
                continue
            if any(r.memory == write.memory and r.position != write.position for r in received):
                return release
    return None


def _shared_accesses(
    symbols: Symbols, body: Body, pointers: Pointers, coherent: set[int]
) -> tuple[list[_Access], list[_Access]]:
    """The writes that another thread can see, and the reads whose results are used."""
    needed = {value for op in operations(body) for value in op.args}.union(_conditions(body))
    writes, reads = [], []
    for at, op in enumerate(operations(body)):
        for place, mode in pointers.accesses(op):
            if mode != "atomic" and place.root not in coherent and place.storage != "Workgroup":
                continue
            access = _Access(
                at, symbols.slot(place.root) or place.root, place.storage, mode == "atomic"
            )
            if mode != "load" and op.name != "AtomicLoad":
                writes.append(access)
            if op.id in needed:
                reads.append(access)
    return writes, reads


def _orders(symbols: Symbols, op: Op) -> bool:
    if op.name in BARRIERS:
        scope, semantics = (symbols.known(arg) or 0 for arg in op.args[-2:])
        return scope not in _WITHIN_WORKGROUP and bool(semantics & _BUFFERS_OR_IMAGES)
    return op.name.startswith("Atomic") and bool((symbols.known(op.args[2]) or 0) & _ORDERED)


def _conditions(body: Body) -> list[int]:
    constructs = [node for node in body if isinstance(node, Construct)]
    own = [node.on for node in constructs if isinstance(node, (If, Switch))]
    return own + [on for node in constructs for arm in node.arms for on in _conditions(arm)]
