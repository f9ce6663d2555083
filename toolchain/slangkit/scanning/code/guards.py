"""The dispatch that a kernel expects, read from the comparisons that guard its threads.

`if (id.x >= count) return;` asks for `ceil_div(count, workgroup_x)` groups along x. So each
comparison between a thread's position and a formula of constants is solved for the group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from slangkit.scanning.code.flow import EXTENTS, Flow, ValueSource
from slangkit.spirv import names
from slangkit.spirv.module import Instruction

#: The built-ins that differ from one workgroup to the next.
POSITIONS = ("WorkgroupId", "GlobalInvocationId")
ORDERINGS = tuple(
    f"{sign}{relation}Than{equal}"
    for sign in "US"
    for relation in ("Less", "Greater")
    for equal in ("", "Equal")
)
_SAME = ("CopyObject", "UConvert", "SConvert", "Bitcast")
_OPERATORS = {
    "IAdd": "+",
    "ISub": "-",
    "IMul": "*",
    "UDiv": "//",
    "SDiv": "//",
    "UMod": "%",
    "SRem": "%",
    "ShiftLeftLogical": "<<",
    "BitwiseAnd": "&",
    "ShiftRightLogical": ">>",
    "ShiftRightArithmetic": ">>",
}
_DEEPEST = 24
#: One component of a value.
Scalar = tuple[int, int]


@dataclass(frozen=True)
class Guard:
    axis: int
    #: Expressions in a manifest's notation: what a position is held below, and the groups for it.
    limit: str
    groups: str
    #: How many positions one workgroup covers, if that is a fixed number.
    span: int | None
    #: The limit itself passes, as in `i <= count`.
    is_inclusive: bool
    #: It ends a loop that steps through the work, so fewer groups may be meant.
    step: int | None
    #: The other axes that the position is made from, as when a long dispatch is folded.
    folded: frozenset[int]
    #: No comparison holds the axis to this limit. It follows from how rows are laid out.
    is_implied: bool = False


@dataclass(frozen=True)
class _Solved:
    axis: int
    groups: str
    span: int | None
    step: int | None = None


class Guards:
    def __init__(self, flow: Flow, name_of: Callable[[ValueSource], str | None]) -> None:
        """`name_of` gives the value of a case that stands for a constant or an extent."""
        self._flow, self._name_of = flow, name_of

    def all(self) -> Iterator[Guard]:
        """In the order of the code."""
        for comparison in self._flow.body:
            if comparison.op in ORDERINGS:
                for component in range(self._flow.types[comparison.type].count or 1):
                    yield from self._guard(comparison, component)

    def _guard(self, comparison: Instruction, component: int) -> Iterator[Guard]:
        left, right = ((operand, component) for operand in comparison.args)
        for position, other in ((left, right), (right, left)):
            axes = self._axes(position)
            limit = self.formula(other) if axes else None
            if limit is None or limit.lstrip("-").isdigit():
                continue
            is_less = ("Less" in comparison.op) == (position is left)
            is_inclusive = is_less == comparison.op.endswith("Equal")
            if rows := list(self._rows(position, limit)):
                yield from rows
            elif solved := self._solve(position, f"{limit} + 1" if is_inclusive else limit, 1, 0):
                folded = frozenset(axes - {solved.axis})
                span, step = solved.span, solved.step
                yield Guard(solved.axis, limit, solved.groups, span, is_inclusive, step, folded)

    def _rows(self, position: Scalar, limit: str) -> Iterator[Guard]:
        """`y * width + x` asks for `width` along x, and for the rest along y."""
        made_by, component = self._traced(position)
        if made_by is None or made_by.op != "IAdd":
            return
        for row, column in (made_by.args, made_by.args[::-1]):
            scaled = self._traced((row, component))[0]
            if scaled is None or scaled.op != "IMul":
                continue
            width = next(filter(None, (self.formula((one, component)) for one in scaled.args)), "")
            across = self._solve((column, component), width, 1, 0) if width else None
            down = self._solve((row, component), limit, 1, 0)
            if across and down and across.axis != down.axis and not width.isdigit():
                for one in (across, down):
                    yield Guard(one.axis, limit, one.groups, None, False, None, frozenset(), True)

    def formula(self, scalar: Scalar, depth: int = 0) -> str | None:
        """The value as an expression of a case's values. None if it is made of anything else."""
        made_by, component = self._traced(scalar)
        if made_by is None or depth > _DEEPEST:
            return None
        if isinstance(literal := self._flow.literal(made_by.id), int):
            return str(literal - (1 << 32) if 1 << 31 <= literal < 1 << 32 else int(literal))
        if made_by.op.startswith(("Load", "CompositeExtract", "SpecConstant", *EXTENTS)):
            sources = [s for s in self._flow.of_component(made_by.id, component) if not s.is_bound]
            is_plain = len(sources) == 1 and made_by.op != "SpecConstantOp"
            return self._name_of(sources[0]) if is_plain else None
        function = self._extended(made_by)[1:].lower()
        if made_by.op not in _OPERATORS and function not in ("min", "max"):
            return None
        left, right = (self.formula((one, component), depth + 1) for one in made_by.args[-2:])
        if left is None or right is None or len(left + right) > 200:
            return None
        if function:
            return f"{function}({left}, {right})"
        if made_by.op == "IMul":
            return product(left, right)
        return f"{bracketed(left)} {_OPERATORS[made_by.op]} {bracketed(right)}"

    def _solve(self, position: Scalar, limit: str, span: int | None, depth: int) -> _Solved | None:
        """How many groups it takes for `position` to run up to `limit`."""
        made_by, component = self._traced(position)
        if made_by is None or depth > _DEEPEST:
            return None
        op, depth = made_by.op, depth + 1
        if op in ("Load", "CompositeExtract"):
            return self._at_built_in((made_by.id, component), limit, span)
        if op == "Phi":
            return self._at_loop(made_by, component, limit, span, depth)
        if op not in _OPERATORS and op != "BitwiseOr":
            return None
        moving, fixed = ((operand, component) for operand in made_by.args)
        if op in ("IAdd", "IMul", "BitwiseOr") and self._first_axis(fixed) < self._first_axis(
            moving
        ):
            moving, fixed = fixed, moving
        if op in ("IAdd", "ISub", "BitwiseOr"):
            return self._solve(moving, limit, span, depth)
        if (factor := self.formula(fixed)) is None:
            return None
        if op.startswith("Shift"):
            factor = str(1 << int(factor) % 32) if factor.isdigit() else f"1 << {bracketed(factor)}"
        if op in ("IMul", "ShiftLeftLogical") and factor != "0":
            wider = span * int(factor) if span and factor.isdigit() else None
            return self._solve(moving, f"ceil_div({limit}, {factor})", wider, depth)
        if op in ("UDiv", "SDiv") or op.startswith("ShiftRight"):
            return self._solve(moving, product(limit, factor), None, depth)
        return None

    def _at_built_in(self, scalar: Scalar, limit: str, span: int | None) -> _Solved | None:
        sources = list(self._flow.of_component(*scalar))
        if len(sources) != 1 or (source := sources[0]).name not in POSITIONS:
            return None
        axis = int(source.part)
        threads = self._flow.interface.workgroup_size[axis]
        if source.name == "WorkgroupId" or threads == 1:
            return _Solved(axis, limit, span)
        return _Solved(axis, f"ceil_div({limit}, workgroup_{'xyz'[axis]})", span and span * threads)

    def _at_loop(
        self, counter: Instruction, component: int, limit: str, span: int | None, depth: int
    ) -> _Solved | None:
        """A counter that starts at a thread's position."""
        choices = [(value, component) for value in self._flow.operands(counter)]
        steps = [step for one in choices if (step := self.step_of(counter, one)) is not None]
        starts = [one for one in choices if self.step_of(counter, one) is None and self._axes(one)]
        solved = self._solve(starts[0], limit, span, depth + 8) if starts else None
        if solved is None or not steps:
            return solved
        return _Solved(solved.axis, solved.groups, solved.span, steps[0])

    def step_of(self, counter: Instruction, next_value: Scalar) -> int | None:
        """What a loop adds to its counter: 0 if that is no fixed number, and None if nothing."""
        made_by, component = self._traced(next_value)
        if made_by is None or made_by.op != "IAdd":
            return None
        others = [one for one in made_by.args if self._traced((one, component))[0] is not counter]
        if len(others) != 1:
            return None
        step = self.formula((others[0], component))
        return int(step) if step and step.isdigit() else 0

    def _traced(self, scalar: Scalar) -> tuple[Instruction | None, int]:
        """The instruction that makes a component, past casts and the packing of vectors."""
        value, component = scalar
        flow = self._flow
        while made_by := flow.made_by.get(value):
            op, args = made_by.op, made_by.args
            if op in _SAME:
                value = args[0]
            elif op == "CompositeExtract" and flow.type_of(args[0]).kind == "Vector":
                value, component = args[:2]
            elif op in ("CompositeConstruct", "ConstantComposite", "VectorShuffle"):
                vectors = args[:2] if op == "VectorShuffle" else args
                flat = [(one, i) for one in vectors for i in range(flow.type_of(one).count or 1)]
                index = args[2 + component] if op == "VectorShuffle" else component
                if index >= len(flat):
                    return None, 0
                value, component = flat[index]
            else:
                break
        return made_by, component

    def _extended(self, instruction: Instruction) -> str:
        return (
            names.GLSL_STD_450.get(instruction.args[1], "") if instruction.op == "ExtInst" else ""
        )

    def _axes(self, scalar: Scalar) -> set[int]:
        sources = self._flow.of_component(*scalar)
        positions = (s for s in sources if s.kind == "built-in" and s.name in POSITIONS)
        return {int(source.part) for source in positions if not source.is_bound}

    def _first_axis(self, scalar: Scalar) -> int:
        return min(self._axes(scalar), default=3)


def bracketed(formula: str) -> str:
    is_call = formula.endswith(")") and formula.partition("(")[0].isidentifier()
    is_single = " " not in formula or (is_call and formula.count("(") == 1)
    return formula if is_single else f"({formula})"


def product(*factors: str) -> str:
    def is_product(formula: str) -> bool:
        return all(" " not in factor for factor in formula.split(" * "))

    kept = [one if is_product(one) else bracketed(one) for one in factors if one != "1"]
    return " * ".join(kept) or "1"
