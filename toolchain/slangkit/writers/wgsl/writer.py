"""The statements of `main`.

A value is not given a `let` while it can be folded into its one user, or is a mere name. Such a
value remembers the variables that it reads, and gets its `let` just before any of them changes.
"""

from __future__ import annotations

from slangkit.core.findings import Location
from slangkit.spirv.types import Type
from slangkit.writers.structured.pointers import Pointee, Pointers
from slangkit.writers.structured.tree import (
    BARRIERS,
    DISCARD,
    RETURN,
    Body,
    Construct,
    If,
    Jump,
    Loop,
    Op,
    Switch,
)
from slangkit.writers.structured.usage import Usage, variable_of
from slangkit.writers.structured.walk import Walker
from slangkit.writers.wgsl import capacity, floats, subgroups
from slangkit.writers.wgsl.constants import WgslConstants
from slangkit.writers.wgsl.conversions import to_bits
from slangkit.writers.wgsl.draft import WgslDraft
from slangkit.writers.wgsl.expressions import (
    CONSTANT,
    FIXED,
    WIDE,
    Expr,
    binary,
    literal,
    shape,
    u32,
    unary,
    wrap,
)
from slangkit.writers.wgsl.images import WgslImages
from slangkit.writers.wgsl.integers import compare
from slangkit.writers.wgsl.memory import FlatMemory
from slangkit.writers.wgsl.operations import assign_part, compute, element
from slangkit.writers.wgsl.resources import WgslResources
from slangkit.writers.wgsl.stages import Stage
from slangkit.writers.wgsl.texel_buffers import TexelBuffers

_LONGEST_FOLD = 70
_BUFFER_MEMORY, _SHARED_MEMORY, _IMAGE_MEMORY = 0x40, 0x100, 0x800
#: Operations whose results depend on where they stand.
_PINNED = ("Atomic", subgroups.PREFIX, "Agree", "Vote", DISCARD, *floats.DERIVATIVES)
_PINNED += ("ImageRead", "ImageSampleImplicit", "ImageSampleDrefImplicit")
_NOTHING: frozenset[int] = frozenset()


class WgslWriter(Walker[Expr]):
    _out: WgslDraft

    def __init__(
        self,
        out: WgslDraft,
        constants: WgslConstants,
        pointers: Pointers,
        resources: WgslResources,
        stage: Stage,
    ) -> None:
        super().__init__(_PINNED)
        self._out, self._symbols = out, out.symbols
        self._constants, self._pointers, self._resources = constants, pointers, resources
        self._memory = FlatMemory(out, resources, self._value)
        self._images = WgslImages(out, resources.textures, pointers, self._value)
        self._texel_buffers = TexelBuffers(out, resources, self._memory, self._value)
        self._stage = stage
        self._variables: dict[int, Expr] = dict(resources.named)
        #: How deep the current statement lies, as Tint counts. `main`'s own block is the first.
        self._levels = 1
        #: The size of each variable, and where it is first used.
        self._sizes: list[tuple[int, Location | None]] = []

    def write(self, body: Body) -> None:
        self._usage = Usage(self._pointers, body)
        self._body(body)
        if self._stage.result and body[-1:] != [RETURN]:
            self._jump(RETURN)
        total = sum(size for size, _ in self._sizes)
        if total > capacity.GUARANTEED_VARIABLE_BYTES:
            _, largest = max(self._sizes, key=lambda variable: variable[0])
            self._out.warnings.append(capacity.beyond_guarantee(total, largest))

    def _value(self, value: int) -> Expr:
        if value in self._values:
            return self._values[value]
        if place := self._pointers.get(value):
            return self._memory.row(place)
        self._values[value] = self._constants.value(value)
        return self._values[value]

    def _type_of(self, value: int) -> Type:
        place = self._pointers.places.get(value)
        return (
            place.type if place else self._usage.types.get(value) or self._constants.type_of(value)
        )

    def _jump(self, jump: Jump) -> None:
        result = self._stage.result if jump == RETURN else ""
        self._out.line(f"{jump.kind} {result};" if result else f"{jump.kind};")

    def _construct(self, node: Construct) -> None:
        levels = 2 if isinstance(node, (If, Loop)) else 3
        self._levels += levels
        # An operation may be written as an `if` of its own, which takes two more.
        if self._levels + 2 > capacity.MOST_LEVELS:
            raise self._out.refuse(
                "loops and switches nest deeper here than WGSL allows", "merge some of the loops"
            )
        if isinstance(node, If):
            self._if(node)
        elif isinstance(node, Switch):
            self._switch(node)
        elif not isinstance(node, Loop):
            self._block("switch 0 { default", node.arms[0], "} }")
        elif node.is_left or node.escapes:
            self._block("loop", node.arms[0])
        else:  # WGSL refuses a loop with no way out
            self._out.line("loop { if false { break; }")
            self._block("", node.arms[0])
        self._levels -= levels

    def _if(self, node: If) -> None:
        condition, (then, otherwise) = self._value(node.on), node.arms
        if condition.dtype != "bool":
            condition = binary(condition, "!=", u32(0))
        if not then:
            condition, then, otherwise = unary("!", condition), otherwise, then
        if then:
            self._block(f"if {condition.text}", then, "} else {" if otherwise else "}")
        if otherwise:
            self._block("", otherwise)

    def _switch(self, node: Switch) -> None:
        out, on = self._out, self._value(node.on)
        labels = [[literal(on.dtype, value) for value in values] for values in node.cases]
        if sum(map(len, labels)) > capacity.MOST_CASES:
            message = f"a switch may have at most {capacity.MOST_CASES:,} cases in WGSL"
            raise out.refuse(message, "look the value up in a buffer")
        if on.dtype in WIDE:
            wide, on = out.reusable(on), out.bind(u32(0), "case", "var")
            for number, values in enumerate(labels, 1):
                for value in values:
                    out.line(
                        f"if {compare(out, wide, '==', value).text} {{ {on.text} = {number}u; }}"
                    )
            labels = [[u32(number + 1)] for number in range(len(labels))]
        out.line(f"switch {on.text} {{")
        out.depth += 1
        headers = [f"case {', '.join(value.text for value in values)}" for values in labels]
        for header, arm in zip([*headers, "default"], node.arms, strict=True):
            self._block(header, arm)
        out.depth -= 1
        out.line("}")

    def _keep(self, op: Op, result: Expr, must_stay: bool) -> None:
        out, usage = self._out, self._usage
        name, uses = self._symbols.name(op.id), usage.count[op.id]
        if not uses:
            out.line(f"_ = {result.text};")
        elif op.id in usage.outliving:
            if op.id not in self._values:
                self._values[op.id] = self._declare(name, op.type)
            out.line(f"{self._values[op.id].text} = {result.text};")
        elif must_stay or not self._may_wait(op, result, name):
            self._values[op.id] = out.bind(result, name)
        else:
            self._values[op.id] = result
            reads = variable_of(self._pointers[op.args[0]]) if op.name == "Load" else _NOTHING
            if result.phase == FIXED:
                return
            if reads := reads.union(*(self._read(v) for v in self._pointers.operands(op))):
                self._reads[op.id] = reads

    def _insert(self, op: Op, in_place: bool) -> Expr:
        value, whole = map(self._value, op.args)
        variable = whole if in_place else self._out.bind(whole, keyword="var")
        return assign_part(self._out, op, value, variable)

    def _read(self, value: int) -> frozenset[int]:
        return self._reads.get(value, _NOTHING)

    def _may_wait(self, op: Op, result: Expr, name: str) -> bool:
        if result.simple or result.phase == FIXED:
            return True
        if len(result.text) > _LONGEST_FOLD or name:
            return False
        is_used_once = self._usage.count[op.id] == 1 and op.id not in self._usage.deeper
        return is_used_once or result.phase == CONSTANT

    def _evaluate(self, op: Op) -> Expr | None:
        out, name = self._out, op.name
        places = [place for place, _ in self._pointers.accesses(op)]
        if name == "Load":
            return self._load(places[0])
        if name == "ArrayLength":
            return wrap(self._memory.length(places[0], op.literals[0]), op.type.dtype)
        if name.startswith("Atomic"):
            if places[0].root not in self._resources.homes:
                raise out.refuse("WGSL has atomics only on buffers and shared memory")
            if places[0].root in self._resources.textures.texel_buffers:
                return self._texel_buffers.atomic(op, places[0])
            return self._memory.atomic(op, places[0])
        if name.startswith("Image"):
            root = self._pointers.handle(op.args[0])[0].root
            if root in self._resources.textures.texel_buffers:
                return self._texel_buffers.evaluate(op, root)
            return self._images.evaluate(op)
        if name in ("Modf", "Frexp"):
            both = floats.split(out, name.lower(), self._value(op.args[0]), places[0].type.dtype)
            self._store(places[0], both[1])
            return both[0]
        if name in ("Agree", "Vote"):
            value, thread = self._value(op.args[0]), out.built_in("local_invocation_index")
            return self._ask_workgroup(name, value, thread)
        if name in BARRIERS:
            self._barrier(op)
        elif name == DISCARD:
            out.line("discard;")
        elif places:
            value = self._value(op.args[1]) if name == "Store" else self._load(places[0])
            self._store(places[-1], value)
        else:
            operands = [self._value(arg) for arg in op.args]
            return compute(out, op, operands, [self._type_of(arg) for arg in op.args])
        return None

    def _ask_workgroup(self, name: str, value: Expr, thread: Expr) -> Expr:
        out = self._out
        if name == "Vote":
            return out.helper("vote", "bool", 1, value, thread)
        if value.dtype in WIDE:
            raise out.refuse("a barrier under a switch on 64 bits cannot be lowered", "use `if`")
        agreed = out.helper("agree", "u32", 1, to_bits(out, value), thread)
        return agreed if value.dtype == "bool" else wrap(agreed, value.dtype)

    def _barrier(self, op: Op) -> None:
        """WGSL has only barriers for a whole workgroup, so a weaker one is strengthened."""
        semantics = self._symbols.known(op.args[-1]) or 0
        if self._out.stage != "compute":
            raise self._out.refuse("WGSL has barriers only in compute kernels")
        textures = self._resources.textures
        if semantics & _IMAGE_MEMORY and textures.texel_buffers:
            semantics |= _BUFFER_MEMORY
        images = (texture.image for texture in textures.variables.values() if texture.names)
        if semantics & _IMAGE_MEMORY and any(image.access == "read-write" for image in images):
            self._out.line("textureBarrier();")
        if semantics & _BUFFER_MEMORY:
            self._out.line("storageBarrier();")
        if semantics & _SHARED_MEMORY or not semantics & _BUFFER_MEMORY:
            self._out.line("workgroupBarrier();")

    def _load(self, place: Pointee) -> Expr:
        lines = len(self._out.lines)
        home = self._resources.homes.get(place.root)
        value = self._memory.load(place) if home else self._reference(place)
        is_fixed = place.storage in ("PushConstant", "Uniform") and not (
            home and home.memory.writable
        )
        if is_fixed and value.lanes and len(self._out.lines) == lines and place.slot is None:
            indices = [self._value(index).value for index in place.indices()]
            if None not in indices:
                return value._replace(phase=FIXED)
        return value

    def _store(self, place: Pointee, value: Expr) -> None:
        if place.root in self._resources.homes:
            self._memory.store(place, value)
        else:
            self._out.line(f"{self._reference(place).text} = {value.text};")

    def _reference(self, place: Pointee) -> Expr:
        if place.root not in self._variables:
            self._variables[place.root] = self._variable(place.root, place.storage)
        reference = self._variables[place.root]
        for of, index in place.path:
            reference = element(self._out, reference, of, self._value(index))
        return reference

    def _variable(self, root: int, storage: str) -> Expr:
        symbols = self._symbols
        if storage in ("Input", "Output"):
            return self._stage.variable(root)
        if storage not in ("Function", "Private"):
            raise self._out.refuse(f"WGSL has no {storage} variables")
        initial = symbols.module.globals[root].args[1:] if storage == "Private" else ()
        start = "".join(f" = {self._value(value).text}" for value in initial)
        return self._declare(symbols.name(root), self._pointers[root].type, start)

    def _declare(self, wish: str, of: Type, start: str = "") -> Expr:
        self._sizes.append((capacity.check_value(of, self._out.location), self._out.location))
        name = self._out.names.new(wish)
        self._out.prologue.append(f"var {name}: {self._out.type_name(of)}{start};")
        return Expr(name, *shape(of), simple=True)
