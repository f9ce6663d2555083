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
from slangkit.writers.structured.pointers import (
    ANY_BUFFER,
    ARRAYS,
    Pointers,
    Spot,
    is_buffer,
    natural_offsets,
)
from slangkit.writers.structured.tree import VOID, Body, operations
from slangkit.writers.structured.uniformity import SAME, VARYING, Surroundings
from slangkit.writers.wgsl import capacity
from slangkit.writers.wgsl.constants import Constants
from slangkit.writers.wgsl.draft import Draft
from slangkit.writers.wgsl.expressions import WIDE, Expr, as_index, binary, shape, u32
from slangkit.writers.wgsl.storage import FlatArray, Touch

ARENA_VERSION = 1
#: WebGPU's baseline: storage buffers in one stage, and 16-byte rows in one uniform buffer.
MOST_BUFFERS, MOST_ROWS = 8, 4096
UNBOUNDED_ROWS = 1024

#: A descriptor set and a binding.
Slot = tuple[int, int]


class Home(NamedTuple):
    memory: FlatArray
    #: In the arena: the table's row, to which a heap's index is added.
    row: int | None = None


class Resources:
    """Declares the variables. Those in flat memory get a `Home`; the rest a plain name."""

    def __init__(
        self, out: Draft, constants: Constants, pointers: Pointers, body: Body, source: Interface
    ) -> None:
        self._out, self._symbols, self._constants = out, out.symbols, constants
        self.homes: dict[int, Home] = {}
        self.named: dict[int, Expr] = {}
        self.table = ""
        self.shared_bytes = 0
        self.bound_names: list[str] = []
        self._accesses: dict[int, list[Touch]] = defaultdict(list)
        self._first_use: dict[int, Location | None] = {}
        for op in operations(body):
            for place, mode in pointers.accesses(op):
                self._accesses[place.root].append(Touch(place, mode, op.name))
                self._first_use[place.root] = self._first_use.get(place.root) or op.location
        self._bound: dict[Slot, list[int]] = defaultdict(list)
        self._push: list[int] = []
        for root, place in pointers.places.items():
            if root == place.root and root not in self._symbols.variables:
                self._sort(root, place.storage, place.type)
        self._taken = {_slot(b) for b in source.bindings}
        self._taken.update(_slot(b) for b in source.constants if b.kind != "push")
        pushed = self._pushed([block for block in source.constants if block.kind == "push"])
        blocks = tuple(self._block(block, pushed) for block in source.constants)
        bindings, arena = self._buffers(source.bindings, pointers.passed_around)
        self.interface = replace(source, constants=blocks, bindings=bindings, arena=arena)
        for root in (r for roots in (*self._bound.values(), self._push) for r in roots):
            if root not in self.homes and root not in self.named and root in self._accesses:
                out.location = self._first_use[root]
                raise out.refuse(
                    "WGSL has no equivalent of this resource",
                    "use plain buffers, and keep any counter in a buffer of its own",
                )

    def surroundings(self) -> Surroundings:
        """How alike the threads' loads from each buffer are, for the analysis of barriers."""
        levels = {}
        for root, home in self.homes.items():
            if home.memory.coherent:
                levels[root] = VARYING
            elif home.memory.writable:
                levels[root] = SAME
        return Surroundings(self.interface.workgroup_size, levels)

    def _sort(self, root: int, storage: str, held: Type) -> None:
        self._out.location = self._first_use.get(root)
        marks = self._symbols.module.decorations.get(root, {})
        if storage == "Uniform" and held.kind in ARRAYS and not is_buffer(held.element):
            raise self._out.refuse(
                "WebGPU has no arrays of constant buffers", "use a StructuredBuffer"
            )
        if storage == "Workgroup":
            self._shared(root, held)
        elif storage == "PushConstant":
            self._push.append(root)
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

    def _pushed(self, blocks: list[ConstantBlock]) -> list[list[int]]:
        """Each push block's variable, in order, if the code uses it.

        A kernel has one place for push constants. Only if Slang gives it several blocks, which
        all start at that place, is there nothing but their names to tell them apart.
        """
        if len(blocks) == 1 and len(self._push) == 1:
            return [self._push]
        left = {root: self._symbols.name(root) for root in sorted(self._push)}
        found = []
        for block in blocks:
            roots = [root for root, name in left.items() if name == block.name][:1]
            found.append(roots)
            for root in roots:
                del left[root]
        return found

    def _block(self, block: ConstantBlock, pushed: list[list[int]]) -> ConstantBlock:
        if block.kind == "push":
            roots = pushed.pop(0)
            block = replace(block, kind="uniform", set=0, binding=self._free(0))
        else:
            roots = self._bound.get(_slot(block), [])
        block = replace(block, size=round_up(block.size, 16))
        name = self._out.names.new(block.name)
        held = self._held(roots[0]) if len(roots) == 1 else VOID
        self._out.location = self._first_use.get(roots[0]) if roots else None
        if block.size // 16 > capacity.MOST_ELEMENTS:
            hint = "use a StructuredBuffer"
            raise capacity.too_long(f"'{block.name}'", block.size // 16, self._out.location, hint)
        if _is_uniform_layout(Spot(held)):
            self.named[roots[0]] = Expr(name, simple=True)
            self._declare(_slot(block), "uniform", name, self._out.type_name(held))
        else:
            memory = FlatArray(name, writable=False, lanes=4, count=block.size // 16)
            self.homes.update(dict.fromkeys(roots, Home(memory)))
            self._declare(_slot(block), "uniform", name, f"array<vec4<u32>, {memory.count}>")
        return block

    def _held(self, root: int) -> Type:
        return self._symbols.types[self._symbols.module.globals[root].type].element or VOID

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
        # Bindings may share a name, so each is known by its identity.
        changed: dict[int, Binding] = {}
        for slot in plain:
            memory = self._storage(slot, views[slot][0].name, views[slot], self._bound[slot])
            self.homes.update(dict.fromkeys(self._bound[slot], Home(memory)))
            changed.update({id(b): replace(b, writable=memory.writable) for b in views[slot]})
        arena = None
        if packed:
            arena, rows = self._arena({slot: views[slot] for slot in packed})
            for slot in packed:
                for b in views[slot]:
                    unbound = replace(b, set=None, binding=None)
                    first, slots = rows[slot].start, len(rows[slot])
                    changed[id(b)] = replace(unbound, arena_row=first, arena_slots=slots)
        return tuple(changed.get(id(b), b) for b in bindings), arena

    def _storage(self, slot: Slot, wish: str, views: list[Binding], roots: list[int]) -> FlatArray:
        memory = FlatArray(self._out.names.new(wish), any(view.writable for view in views))
        marks = (self._symbols.module.decorations.get(root, {}) for root in roots)
        memory.coherent = any("Coherent" in mark or "Volatile" in mark for mark in marks)
        memory.suit(self._symbols, [a for root in roots for a in self._accesses.get(root, ())])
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
        if total > capacity.MOST_ELEMENTS:
            where = next(filter(None, map(self._first_use.get, roots)), None)
            raise capacity.too_long("the table of heap slots", total, where, "use smaller heaps")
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
        name = out.names.new(self._symbols.name(root) or "shared")
        capacity.check_type(held, out.location)
        element, length, default = held, None, 1
        if held.kind == "Array":
            element = held.element or VOID
            length = as_index(self._constants.size(held.args[1]))
            default = held.count
        # WGSL's atomics are types, and its store to one lane of a vector may rewrite the others.
        if any(
            mode == "atomic" or (mode == "store" and _is_lane(p.path)) for p, mode, _ in accesses
        ):
            memory = FlatArray(name, writable=True)
            memory.suit(self._symbols, accesses)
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
            of, size = out.type_name(element), round_up(*capacity.carried_layout(element)) * default
            of = of if length is None else f"array<{of}, {_count(length)}>"
        longest = max(_longest_axis(held), int(length.value or 0) if length else 0)
        if longest > capacity.MOST_ELEMENTS:
            raise capacity.too_long("this shared array", longest, out.location, "use a buffer")
        out.declarations.append(f"var<workgroup> {name}: {of};")
        self.shared_bytes += round_up(size, 16)


def _slot(resource: Binding | ConstantBlock) -> Slot:
    return resource.set or 0, resource.binding or 0


def _count(length: Expr) -> str:
    return length.within(0) if length.value is None else str(length.value)


def _longest_axis(of: Type) -> int:
    inner = [of.element] if of.element else [member.type for member in of.members]
    return max([of.count, *map(_longest_axis, inner)])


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
