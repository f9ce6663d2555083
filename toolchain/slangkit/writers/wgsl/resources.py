"""Where each of a kernel's variables lives in WGSL, and the interface that results.

Buffers and uniform blocks keep their set and binding. Heaps, buffers that are chosen at run time
and those beyond WebGPU's limit share one arena. docs/portability.md has the rules.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from slangkit.core.findings import Location
from slangkit.interface.model import Arena, Binding, ConstantBlock, Interface
from slangkit.spirv.types import Type, natural_layout, round_up
from slangkit.writers.wgsl.constants import Constants
from slangkit.writers.wgsl.expressions import NARROW, WIDE, Expr, as_index, binary, shape, u32
from slangkit.writers.wgsl.output import Output
from slangkit.writers.wgsl.pointers import (
    ANY_BUFFER,
    ARRAYS,
    Pointers,
    Spot,
    is_buffer,
    natural_offsets,
)
from slangkit.writers.wgsl.storage import Access, Memory
from slangkit.writers.wgsl.tree import VOID, Body, operations

ARENA_VERSION = 1
#: WebGPU's baseline: storage buffers in one stage, and 16-byte rows in one uniform buffer.
MOST_BUFFERS, MOST_ROWS = 8, 4096
UNBOUNDED_ROWS = 1024

#: A descriptor set and a binding.
Slot = tuple[int, int]


class Home(NamedTuple):
    memory: Memory
    #: In the arena: the table's row, to which a heap's index is added.
    row: int | None = None


class Resources:
    """Declares the variables. Those in flat memory get a `Home`; the rest a plain name."""

    def __init__(
        self, out: Output, constants: Constants, pointers: Pointers, body: Body, source: Interface
    ) -> None:
        self._out, self._program, self._constants = out, out.program, constants
        self.homes: dict[int, Home] = {}
        self.named: dict[int, Expr] = {}
        self.table = ""
        self.shared_bytes = 0
        self.bound_names: list[str] = []
        self._accesses: dict[int, list[Access]] = defaultdict(list)
        self._first_use: dict[int, Location | None] = {}
        for op in operations(body):
            for place, mode in pointers.accesses(op):
                self._accesses[place.root].append(Access(place, mode, op.name))
                self._first_use[place.root] = self._first_use.get(place.root) or op.location
        self._bound: dict[Slot, list[int]] = defaultdict(list)
        self._push: dict[str, int] = {}
        for root, place in pointers.places.items():
            if root == place.root and root not in self._program.variables:
                self._sort(root, place.storage, place.type)
        self._taken = {_slot(b) for b in source.bindings}
        self._taken.update(_slot(b) for b in source.constants if b.kind != "push")
        blocks = tuple(map(self._block, source.constants))
        bindings, arena = self._buffers(source.bindings, pointers.passed_around)
        self.interface = replace(source, constants=blocks, bindings=bindings, arena=arena)
        for root in (r for roots in (*self._bound.values(), self._push.values()) for r in roots):
            if root not in self.homes and root not in self.named and root in self._accesses:
                out.location = self._first_use[root]
                raise out.refuse(
                    "WGSL has no equivalent of this resource",
                    "use plain buffers, and keep any counter in a buffer of its own",
                )

    def _sort(self, root: int, storage: str, held: Type) -> None:
        self._out.location = self._first_use.get(root)
        marks = self._program.module.decorations.get(root, {})
        if storage == "Uniform" and held.kind in ARRAYS and not is_buffer(held.element):
            raise self._out.refuse(
                "WebGPU has no arrays of constant buffers", "use a StructuredBuffer"
            )
        if storage == "Workgroup":
            self._shared(root, held)
        elif storage == "PushConstant":
            self._push[self._program.name(root)] = root
        elif "Binding" in marks:
            self._bound[marks.get("DescriptorSet", (0,))[0], marks["Binding"][0]].append(root)

    def _free(self, group: int) -> int:
        binding = next(n for n in count() if (group, n) not in self._taken)
        self._taken.add((group, binding))
        return binding

    def _declare(self, slot: Slot, space: str, name: str, of: str) -> None:
        where = f"@group({slot[0]}) @binding({slot[1]})"
        self._out.declarations.append(f"{where} var<{space}> {name}: {of};")
        self.bound_names.append(name)

    def _block(self, block: ConstantBlock) -> ConstantBlock:
        if block.kind == "push":
            roots = [self._push[block.name]] if block.name in self._push else []
            block = replace(block, kind="uniform", set=0, binding=self._free(0))
        else:
            roots = self._bound.get(_slot(block), [])
        block = replace(block, size=round_up(block.size, 16))
        name = self._out.names.new(block.name)
        held = self._held(roots[0]) if len(roots) == 1 else VOID
        if _is_uniform_layout(Spot(held)):
            self.named[roots[0]] = Expr(name, simple=True)
            self._declare(_slot(block), "uniform", name, self._out.type_name(held))
        else:
            memory = Memory(name, writable=False, lanes=4, count=block.size // 16)
            self.homes.update(dict.fromkeys(roots, Home(memory)))
            self._declare(_slot(block), "uniform", name, f"array<vec4<u32>, {memory.count}>")
        return block

    def _held(self, root: int) -> Type:
        return self._program.types[self._program.module.globals[root].type].element or VOID

    def _buffers(
        self, bindings: tuple[Binding, ...], passed_around: set[int]
    ) -> tuple[tuple[Binding, ...], Arena | None]:
        # Several declarations may view one binding.
        views: dict[Slot, list[Binding]] = defaultdict(list)
        for binding in bindings:
            if binding.used and binding.kind in ("buffer", "heap"):
                views[_slot(binding)].append(binding)
        packed = [
            slot
            for slot, alike in views.items()
            if any(b.kind == "heap" for b in alike) or passed_around.intersection(self._bound[slot])
        ]
        plain = [slot for slot in views if slot not in packed]
        if len(plain) + bool(packed) > MOST_BUFFERS:
            # The arena is writable if any of it is, so read-only buffers gain most by staying out.
            plain.sort(key=lambda slot: any(b.writable for b in views[slot]))
            plain, packed = plain[: MOST_BUFFERS - 1], packed + plain[MOST_BUFFERS - 1 :]
        changed = {}
        for slot in plain:
            memory = self._storage(slot, views[slot][0].name, views[slot], self._bound[slot])
            self.homes.update(dict.fromkeys(self._bound[slot], Home(memory)))
            changed.update({b.name: replace(b, writable=memory.writable) for b in views[slot]})
        arena = None
        if packed:
            arena, rows = self._arena({slot: views[slot] for slot in packed})
            for slot in packed:
                for b in views[slot]:
                    unbound = replace(b, set=None, binding=None)
                    first, slots = rows[slot].start, len(rows[slot])
                    changed[b.name] = replace(unbound, arena_row=first, arena_slots=slots)
        return tuple(changed.get(b.name, b) for b in bindings), arena

    def _storage(self, slot: Slot, wish: str, views: list[Binding], roots: list[int]) -> Memory:
        memory = Memory(self._out.names.new(wish), any(view.writable for view in views))
        marks = (self._program.module.decorations.get(root, {}) for root in roots)
        memory.coherent = any("Coherent" in mark or "Volatile" in mark for mark in marks)
        memory.suit(self._program, [a for root in roots for a in self._accesses.get(root, ())])
        space = f"storage, {'read_write' if memory.writable else 'read'}"
        self._declare(slot, space, memory.name, f"array<{memory.element}>")
        return memory

    def _arena(self, views: dict[Slot, list[Binding]]) -> tuple[Arena, dict[Slot, range]]:
        slot = next(iter(views))
        roots = [ANY_BUFFER, *(root for each in views for root in self._bound[each])]
        memory = self._storage(slot, "arena", [b for alike in views.values() for b in alike], roots)
        counts = {
            each: [1 if b.count is None else b.count for b in alike]
            for each, alike in views.items()
        }
        fixed = {each: max(sizes) for each, sizes in counts.items() if all(sizes)}
        spare = MOST_ROWS - sum(fixed.values())
        unbounded = max(16, min(UNBOUNDED_ROWS, spare // max(1, len(views) - len(fixed))))
        rows, total = {}, 0
        for each in views:
            rows[each] = range(total, total + fixed.get(each, unbounded))
            self.homes.update(dict.fromkeys(self._bound[each], Home(memory, total)))
            total = rows[each].stop
        self.homes[ANY_BUFFER] = Home(memory, 0)
        self.table = self._out.names.new("arena_table")
        arena = Arena(ARENA_VERSION, *slot, self._free(slot[0]), total)
        table = f"array<vec4<u32>, {total}>"
        self._declare((arena.set, arena.table_binding), "uniform", self.table, table)
        return arena, rows

    def _shared(self, root: int, held: Type) -> None:
        out, accesses = self._out, self._accesses.get(root, [])
        if not accesses:
            return
        name = out.names.new(self._program.name(root) or "shared")
        element, length, default = held, None, 1
        if held.kind == "Array":
            element = held.element or VOID
            length = as_index(self._constants.size(held.args[1]))
            default = self._constants.default(held.args[1])
        # WGSL's atomics are types, and its store to one lane of a vector may rewrite the others.
        if any(
            mode == "atomic" or (mode == "store" and _is_lane(p.path)) for p, mode, _ in accesses
        ):
            memory = Memory(name, writable=True)
            memory.suit(self._program, accesses)
            self.homes[root] = Home(memory)
            stride = round_up(*natural_layout(element))
            size = round_up(stride * default, memory.element_bytes)
            if length is None or length.value is not None:
                memory.count = size // memory.element_bytes
                length = u32(memory.count)
            else:
                length = binary(length, "*", u32(-(-stride // memory.element_bytes)))
            of = f"array<{memory.element}, {_count(length)}>"
        else:
            self.named[root] = Expr(name, *shape(held))
            of, size = out.type_name(element), round_up(*_carried_layout(element)) * default
            of = of if length is None else f"array<{of}, {_count(length)}>"
        out.declarations.append(f"var<workgroup> {name}: {of};")
        self.shared_bytes += round_up(size, 16)


def _slot(resource: Binding | ConstantBlock) -> Slot:
    return resource.set or 0, resource.binding or 0


def _count(length: Expr) -> str:
    return length.within(0) if length.value is None else str(length.value)


def _is_lane(path: tuple[tuple[Type, int], ...]) -> bool:
    return bool(path) and path[-1][0].kind == "Vector" and path[-1][0].dtype not in WIDE


def _is_uniform_layout(spot: Spot) -> bool:
    """Whether a plain WGSL declaration has this layout, and is allowed in a uniform buffer."""
    of = spot.type
    if of.kind == "Struct":
        nested = [m for m in of.members if m.type.kind in ("Struct", "Array")]
        return (
            bool(of.members)
            and [member.offset for member in of.members] == natural_offsets(of)
            and not any(((m.offset or 0) | natural_layout(m.type)[0]) % 16 for m in nested)
            and all(map(_is_uniform_layout, spot.parts()))
        )
    if of.kind in ("Array", "Matrix"):
        natural = round_up(*natural_layout(of.element or VOID))
        is_natural = spot.stride() == natural and natural % 16 == 0
        return is_natural and of.count > 0 and _is_uniform_layout(spot.part(0))
    return of.dtype in ("f32", "u32", "i32") and (of.kind != "Vector" or spot.stride() == 4)


def _carried_layout(of: Type) -> tuple[int, int]:
    """The size and alignment of a value in WGSL, where narrow numbers take 32 bits."""

    def widened(each: Type) -> Type:
        return replace(
            each,
            kind="Array" if each.kind == "Vector" and each.dtype in WIDE else each.kind,
            dtype="u32" if each.dtype in (*NARROW, "bf16") else each.dtype,
            element=each.element and widened(each.element),
            members=tuple(replace(m, type=widened(m.type)) for m in each.members),
        )

    return natural_layout(widened(of))
