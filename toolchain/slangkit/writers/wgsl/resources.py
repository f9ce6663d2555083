"""Where each of a kernel's variables lives in WGSL, and the interface that results.

Heaps, arrays of constant buffers, buffers that are chosen at run time and those beyond WebGPU's
limit share one arena. The rest are bindings of their own. docs/portability.md has the rules.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from slangkit.core.findings import Location
from slangkit.interface.model import Arena, Binding, ConstantBlock, Interface
from slangkit.interface.types import Array, Image, Sampler
from slangkit.spirv.types import Type, natural_layout, round_up
from slangkit.writers.structured.handoffs import coherent_roots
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
from slangkit.writers.wgsl.constants import WgslConstants
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import WIDE, Expr, as_index, binary, shape, u32
from slangkit.writers.wgsl.places import Places, SlangRules, Slot, laid_out_as, slot_of
from slangkit.writers.wgsl.storage import FlatArray, StorageUse
from slangkit.writers.wgsl.textures import Textures, split_sampler

ARENA_VERSION = 1
#: WebGPU's baseline: storage buffers in one stage, and 16-byte rows in one uniform buffer.
MOST_BUFFERS, MOST_ROWS = 8, 4096
UNBOUNDED_ROWS = 1024


class Home(NamedTuple):
    memory: FlatArray
    #: In the arena: the table's row, to which a heap's index is added.
    row: int | None = None
    #: The buffer's type, if it is not laid out as the SPIR-V says.
    layout: Type | None = None


class WgslResources:
    """Declares the variables. Those in flat memory get a `Home`; the rest a plain name."""

    def __init__(
        self,
        out: WgslDraft,
        constants: WgslConstants,
        pointers: Pointers,
        body: Body,
        source: Interface,
        rules: SlangRules | None,
    ) -> None:
        self._out, self._symbols, self._constants = out, out.symbols, constants
        self._places = Places(source, rules)
        self.textures = Textures(out, self._places, pointers, body)
        self.homes: dict[int, Home] = {}
        self.named: dict[int, Expr] = {}
        self.table = ""
        self.coherent = coherent_roots(out.symbols, body, pointers)
        self.shared_bytes = 0
        self._accesses: dict[int, list[StorageUse]] = defaultdict(list)
        self._first_use: dict[int, Location | None] = {}
        for op in operations(body):
            for place, mode in pointers.accesses(op):
                self._accesses[place.root].append(StorageUse(place, mode, op.name, op.location))
                self._first_use[place.root] = self._first_use.get(place.root) or op.location
        #: The variables of buffers and of uniform blocks, by their places in the SPIR-V.
        self._bound: dict[Slot, list[int]] = defaultdict(list)
        self._uniform: dict[Slot, list[int]] = defaultdict(list)
        self._push: list[int] = []
        for root, place in pointers.places.items():
            if root == place.root and root not in self._symbols.variables:
                self._sort(root, place.storage, place.type)
        pushed = self._pushed([block for block in source.constants if block.kind == "push"])
        blocks = tuple(self._block(block, pushed) for block in source.constants)
        buffers, arena = self._buffers(source.bindings, pointers.passed_around)
        bindings = self._listed(source.bindings, buffers | self._images(source.bindings))
        self.interface = replace(source, constants=blocks, bindings=bindings, arena=arena)
        groups = (*self._bound.values(), *self._uniform.values(), self._push)
        for root in (root for roots in groups for root in roots):
            if root not in self.homes and root not in self.named and root in self._accesses:
                out.location = self._first_use[root]
                raise out.refuse("WGSL has no equivalent of this resource", "use plain buffers")

    def surroundings(self) -> Surroundings:
        """How alike the threads' loads from each buffer are, for the analysis of barriers."""
        levels = dict.fromkeys(self.coherent, VARYING)
        for root, home in self.homes.items():
            if home.memory.coherent:
                levels[root] = VARYING
            elif home.memory.writable:
                levels[root] = SAME
        return Surroundings(self.interface.workgroup_size, levels)

    def _sort(self, root: int, storage: str, held: Type) -> None:
        self._out.location = self._first_use.get(root)
        slot = self._symbols.slot(root)
        if storage == "Workgroup":
            self._shared(root, held)
        elif storage == "PushConstant":
            self._push.append(root)
        elif slot and storage != "UniformConstant":
            is_block = storage == "Uniform" and held.kind not in ARRAYS and not is_buffer(held)
            (self._uniform if is_block else self._bound)[slot].append(root)

    def _listed(
        self, bindings: tuple[Binding, ...], changed: dict[str, list[Binding]]
    ) -> tuple[Binding, ...]:
        listed = []
        for binding in bindings:
            parts = [binding]
            if binding.descriptor == "combined-image-sampler":
                parts = [replace(binding, descriptor="sampled-image"), split_sampler(binding)]
            declared = changed.get(binding.name, [])
            listed += [*declared, *map(self._places.unclaimed, parts[len(declared) :])]
        return tuple(listed)

    def _images(self, bindings: tuple[Binding, ...]) -> dict[str, list[Binding]]:
        changed = self.textures.declare(bindings)
        for root, name in self.textures.texel_buffers.items():
            (binding,) = changed[name]
            group, number = self._places.claim(name)
            if self._out.stage == "vertex" and binding.descriptor == "storage-texel-buffer":
                group, number = self._places.spare(group)  # Other stages may write to it.
            memory = FlatArray(self._out.names.new(name), binding.writable)
            memory.coherent = root in self.coherent
            memory.atomic = any(touch.mode == "atomic" for touch in self._accesses[root])
            memory.atomic |= memory.coherent and memory.writable
            self._declare_storage((group, number), memory)
            self.homes[root] = Home(memory)
            changed[name] = [replace(binding, set=group, binding=number)]
        return changed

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
        out = self._out
        roots = pushed.pop(0) if block.kind == "push" else self._uniform.get(slot_of(block), [])
        slot, layout = self._places.claim(block.name), None
        held = self._held(roots[0]) if len(roots) == 1 else VOID
        ruled = self._places.blocks.get(block.name)
        if ruled and ruled.fields != block.fields:
            layout = laid_out_as(held, ruled.type)
            block = ruled if layout else block
        size = round_up(block.size, 16)
        name = out.names.new(block.name)
        out.location = self._first_use.get(roots[0]) if roots else None
        if size // 16 > capacity.MOST_ELEMENTS:
            hint = "use a StructuredBuffer"
            raise capacity.too_long(f"'{block.name}'", size // 16, out.location, hint)
        if _is_uniform_layout(Spot(layout or held)):
            self.named[roots[0]] = Expr(name, simple=True)
            out.declare(slot, "uniform", name, out.type_name(held))
        else:
            memory = FlatArray(name, writable=False, lanes=4, count=size // 16)
            self.homes.update(dict.fromkeys(roots, Home(memory, layout=layout)))
            out.declare(slot, "uniform", name, f"array<vec4<u32>, {memory.count}>")
        return replace(block, kind="uniform", size=size, set=slot[0], binding=slot[1])

    def _held(self, root: int) -> Type:
        return self._symbols.types[self._symbols.module.globals[root].type].element or VOID

    def _buffers(
        self, bindings: tuple[Binding, ...], passed_around: set[int]
    ) -> tuple[dict[str, list[Binding]], Arena | None]:
        # Several declarations may view one binding.
        views: dict[Slot, list[Binding]] = defaultdict(list)
        for binding in bindings:
            if binding.used and binding.descriptor in ("storage-buffer", "uniform-buffer"):
                views[slot_of(binding)].append(binding)
        packed = [
            slot
            for slot, alike in views.items()
            if any(b.count is not None for b in alike)
            or passed_around.intersection(self._bound[slot])
        ]
        plain = [slot for slot in views if slot not in packed]
        texel_buffers = sum(b.used and "texel" in (b.descriptor or "") for b in bindings)
        room = max(1, MOST_BUFFERS - texel_buffers)
        if len(plain) + bool(packed) > room:
            # The arena is writable if any of it is, so read-only buffers gain most by staying out.
            plain.sort(key=lambda slot: any(b.writable for b in views[slot]))
            plain, packed = plain[: room - 1], packed + plain[room - 1 :]
        changed = {b.name: [b] for slot in plain for b in self._plain(views[slot])}
        if not packed:
            return changed, None
        arena, rows = self._arena({slot: views[slot] for slot in packed})
        for slot in packed:
            for b in views[slot]:
                writable = b.writable and self._out.stage != "vertex"
                unbound = replace(b, set=None, binding=None, writable=writable)
                first, slots = rows[slot].start, len(rows[slot])
                changed[b.name] = [replace(unbound, arena_row=first, arena_slots=slots)]
        return changed, arena

    def _plain(self, views: list[Binding]) -> list[Binding]:
        """Declare a buffer that is a binding of its own, and give its views as they are listed."""
        first, roots, layout = views[0], self._bound[slot_of(views[0])], None
        ruled = self._places.bindings.get(first.name, first)
        is_alone = len(views) == len(roots) == 1
        if is_alone and (ruled.stride, ruled.element) != (first.stride, first.element):
            layout = _elements_as(self._held(roots[0]), ruled)
            views = [replace(first, stride=ruled.stride, type=ruled.type)] if layout else views
        memory = self._storage(first.name, views, roots, layout)
        slot = self._places.claim(first.name)
        if memory.writable != any(view.writable for view in views):
            slot = self._places.spare(slot[0])  # The fragment stage has it as writable.
        self._declare_storage(slot, memory)
        self.homes.update(dict.fromkeys(roots, Home(memory, layout=layout)))
        return [replace(b, writable=memory.writable, set=slot[0], binding=slot[1]) for b in views]

    def _storage(
        self, wish: str, views: list[Binding], roots: list[int], layout: Type | None = None
    ) -> FlatArray:
        touches = [t._replace(layout=layout) for root in roots for t in self._accesses[root]]
        memory = FlatArray(self._out.names.new(wish), any(view.writable for view in views))
        if self._out.stage == "vertex":
            memory.writable = False
            for touch in touches:
                if touch.mode in ("store", "atomic"):
                    raise self._out.refuse_write(touch.location)
        memory.coherent = not self.coherent.isdisjoint(roots)
        memory.suit(self._symbols, touches)
        return memory

    def _declare_storage(self, slot: Slot, memory: FlatArray) -> None:
        space = f"storage, {'read_write' if memory.writable else 'read'}"
        self._out.declare(slot, space, memory.name, f"array<{memory.element}>")

    def _arena(self, views: dict[Slot, list[Binding]]) -> tuple[Arena, dict[Slot, range]]:
        members = [binding for alike in views.values() for binding in alike]
        if self._out.stage == "compute":
            slot = self._places.claim(members[0].name)
        else:  # Each stage has an arena of its own.
            slot = self._places.spare(members[0].set or 0)
        roots = [ANY_BUFFER, *(root for each in views for root in self._bound[each])]
        memory = self._storage("arena", members, roots)
        self._declare_storage(slot, memory)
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
        arena = Arena(ARENA_VERSION, *slot, self._places.spare(slot[0])[1], total)
        table = f"array<vec4<u32>, {total}>"
        self._out.declare((arena.set, arena.table_binding), "uniform", self.table, table)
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
            touch.mode == "atomic" or (touch.mode == "store" and _is_lane(touch.place.path))
            for touch in accesses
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


def _elements_as(buffer: Type, wanted: Binding) -> Type | None:
    """A structured buffer's type, with the layout of `wanted`."""
    if wanted.stride is None or wanted.type is None or isinstance(wanted.type, (Image, Sampler)):
        return None
    return laid_out_as(buffer, Array(wanted.type, 0, wanted.stride))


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
