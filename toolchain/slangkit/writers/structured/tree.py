"""A kernel as one structured function, the form that every pass of a writer works on.

Values keep their SPIR-V ids. Nodes never change once made, so each knows which jumps leave it
and whether control can pass it; a pass builds new nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from slangkit.core.findings import Location
from slangkit.spirv import names
from slangkit.spirv.module import Module
from slangkit.spirv.types import Type, read_types, scalar_value

#: SPIR-V's ids lie below this. Inlined and invented values take ids above it.
ID_LIMIT = 1 << 22
VOID = Type(-1, "Void")
BOOL = Type(-2, "Bool", "bool")
U32 = Type(-3, "Int", "u32")
BARRIERS = ("ControlBarrier", "MemoryBarrier")
PRINTF_SET = "NonSemantic.DebugPrintf"
DISCARD = "DemoteToHelperInvocation"


class Op(NamedTuple):
    """One instruction. An extended instruction goes by its own name, such as `Sqrt`."""

    name: str
    type: Type
    id: int
    args: tuple[int, ...]
    literals: tuple[int, ...] = ()
    location: Location | None = None


class Jump(NamedTuple):
    """Leave, or start again, the construct with this label."""

    kind: Literal["break", "continue", "return"]
    label: int = 0


RETURN = Jump("return")


class Construct:
    """What holds other nodes, in `arms`."""

    def __init__(self, label: int, arms: Sequence[Body], location: Location | None) -> None:
        self.label, self.arms, self.location = label, tuple(arms), location
        inner: set[Jump] = set()
        self.has_barrier = False
        #: How many constructs deep it is, counting itself.
        self.height = 1
        for arm in arms:
            for node in arm:
                if isinstance(node, Op):
                    self.has_barrier |= node.name in BARRIERS
                elif isinstance(node, Jump):
                    inner.add(node)
                else:
                    inner |= node.escapes
                    self.has_barrier |= node.has_barrier
                    self.height = max(self.height, node.height + 1)
        #: The jumps within it whose targets lie outside.
        self.escapes: frozenset[Jump] = frozenset(j for j in inner if j.label != label)
        self.is_left = Jump("break", label) in inner
        falls_out = not isinstance(self, Loop) and any(map(completes, arms))
        self.completes = self.is_left or falls_out

    def with_arms(self, arms: Sequence[Body]) -> Construct:
        return type(self)(self.label, arms, self.location)


class Region(Construct):
    """Runs its one arm once. It exists to be left by a `break`."""


class Loop(Construct):
    """Runs its one arm again and again."""


class If(Construct):
    def __init__(self, on: int, arms: Sequence[Body], location: Location | None = None) -> None:
        super().__init__(-1, arms, location)
        self.on = on

    def with_arms(self, arms: Sequence[Body]) -> If:
        return If(self.on, arms, self.location)


class Switch(Construct):
    """`cases` has the values for each arm but the last, which is the default."""

    def __init__(
        self,
        label: int,
        on: int,
        cases: Sequence[Sequence[int]],
        arms: Sequence[Body],
        location: Location | None,
    ) -> None:
        super().__init__(label, arms, location)
        self.on, self.cases = on, cases

    def with_arms(self, arms: Sequence[Body]) -> Switch:
        return Switch(self.label, self.on, self.cases, arms, self.location)


Node = Op | Jump | Construct
Body = list[Node]


def completes(body: Body) -> bool:
    """Whether control can reach the end. Nothing ever follows a node that it cannot pass."""
    if not body or isinstance(body[-1], Op):
        return True
    return isinstance(body[-1], Construct) and body[-1].completes


def operations(body: Body) -> list[Op]:
    """Every `Op`, each after those that define its operands."""
    found = []
    for node in body:
        if isinstance(node, Op):
            found.append(node)
        elif isinstance(node, Construct):
            for arm in node.arms:
                found += operations(arm)
    return found


def rewrite(body: Body, change: Callable[[Node], Body]) -> Body:
    """Replace each node by what `change` gives for it, outermost first."""
    return [
        new.with_arms([rewrite(arm, change) for arm in new.arms])
        if isinstance(new, Construct)
        else new
        for node in body
        for new in change(node)
    ]


@dataclass
class Symbols:
    """The tables that a body's ids refer to."""

    module: Module
    #: The name of the language that is being written, for messages.
    language: str
    #: Whether it has `printf`.
    prints: bool = False
    types: dict[int, Type] = field(init=False)
    #: What each variable of the function holds.
    variables: dict[int, Type] = field(default_factory=dict)
    #: Constants that a pass made up.
    literals: dict[int, tuple[Type, int]] = field(default_factory=dict)
    #: By label, the loops that the source wants unrolled (True) or kept (False).
    unrolls: dict[int, bool] = field(default_factory=dict)
    _names: dict[int, str] = field(default_factory=dict)
    #: The source of the latest instruction that was read.
    location: Location | None = None
    #: How many instructions were read, counting a function's again for each call.
    instructions: int = 0
    _last_id: int = 0

    def __post_init__(self) -> None:
        self.types = read_types(self.module)

    def new_id(self) -> int:
        """A multiple of `ID_LIMIT`, so that it can also be added to a callee's own ids."""
        self._last_id += ID_LIMIT
        return self._last_id

    def name(self, value: int) -> str:
        return self._names.get(value) or self.module.names.get(value % ID_LIMIT, "")

    def variable(self, name: str, of: Type) -> int:
        variable = self.new_id()
        self.variables[variable], self._names[variable] = of, name
        return variable

    def literal(self, of: Type, value: int) -> int:
        constant = self.new_id()
        self.literals[constant] = of, value
        return constant

    def known(self, value: int) -> int | None:
        """An integer constant's value. None for all else, specialization constants too."""
        declared = self.module.globals.get(value)
        if declared is None or declared.op != "Constant":
            return 0 if declared and declared.op == "ConstantNull" else None
        return int(scalar_value(self.module, self.types, value) or 0)

    def known_lanes(self, value: int) -> list[int] | None:
        """As `known`, for each lane of a vector or for one scalar."""
        declared = self.module.globals.get(value)
        parts = declared.args if declared and declared.op == "ConstantComposite" else (value,)
        if declared and declared.op == "ConstantNull":
            parts *= self.types[declared.type].count or 1
        lanes = [lane for lane in map(self.known, parts) if lane is not None]
        return lanes if len(lanes) == len(parts) else None

    def slot(self, variable: int) -> tuple[int, int] | None:
        """A resource's set and binding."""
        marks = self.module.decorations.get(variable, {})
        if "Binding" not in marks:
            return None
        return marks.get("DescriptorSet", (0,))[0], marks["Binding"][0]

    def built_in(self, variable: int) -> str:
        number = self.module.decorations.get(variable, {}).get("BuiltIn", (-1,))[0]
        return names.BUILT_INS.get(number, "")

    def compute(self, body: Body, name: str, of: Type, *args: int) -> int:
        """Append an operation to `body`, and give its result."""
        result = self.new_id()
        body.append(Op(name, of, result, args))
        return result


def store(variable: int, value: int, location: Location | None = None) -> Op:
    return Op("Store", VOID, 0, (variable, value), (), location)
