"""The inputs and outputs of a vertex or a fragment shader.

Each is held as a thread's own variable. A first step fills the inputs from the batch, and a last
one hands it the outputs. Both go scalar by scalar, since two stages may group them differently.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from slangkit.core.findings import usage_error
from slangkit.simulator.builder import SCALARS, Builder, LocalPointer, handles
from slangkit.simulator.causes import Cause
from slangkit.simulator.events import Site
from slangkit.simulator.grid import BUILT_INS
from slangkit.simulator.memory import lay_out
from slangkit.simulator.program import DecodedKernel, Registers
from slangkit.simulator.values import Unset, Value, dtype_of, either, leaves, within
from slangkit.spirv import names
from slangkit.spirv.module import Decorations, Instruction
from slangkit.spirv.types import Type

if TYPE_CHECKING:
    from slangkit.simulator.machine import Machine

#: A location and a component, or a built-in's name and a scalar's position in it.
Key = tuple[int | str, int]

#: No instruction of SPIR-V. It stands for the steps that fill inputs and take outputs.
PASS_ON = "PassOn"
#: The built-in inputs that a draw can give, beside those of subgroups.
_GIVEN = {
    *("VertexIndex", "InstanceIndex", "BaseVertex", "BaseInstance", "DrawIndex", "ViewIndex"),
    *("FragCoord", "FrontFacing", "PrimitiveId", "HelperInvocation", "Layer", "ViewportIndex"),
    *("SampleId", "SamplePosition", "SampleMask", "ClipDistance", "CullDistance"),
    *("BaryCoordKHR", "BaryCoordNoPerspKHR"),
}
#: The built-in outputs that a draw heeds, or that have no effect on triangles.
_HEEDED = {"Position", "PointSize", "ClipDistance", "CullDistance", "FragDepth", "SampleMask"}


@dataclass(frozen=True)
class Port:
    """One scalar of an input or an output."""

    key: Key
    dtype: np.dtype[Any]
    name: str
    interpolation: Literal["perspective", "linear", "flat"]


@dataclass(frozen=True)
class Ports:
    inputs: list[Port]
    outputs: list[Port]
    #: The shader's first and last line, where findings about inputs and about outputs stand.
    start: Site
    end: Site
    #: Whether the depth test comes before the shader.
    tests_early: bool
    #: The register that holds each output, and which of its scalars that is.
    holders: dict[Key, tuple[int, int]]


def ports_of(kernel: DecodedKernel) -> Ports:
    if kernel.ports is None:
        raise usage_error("a draw needs a vertex and a fragment shader, and no compute kernel")
    return kernel.ports


def take_over(builder: Builder) -> dict[int, str]:
    """Make the stage's inputs and outputs private variables. Gives what each of them was."""
    taken = {}
    for variable in builder.module.entry_points[0].interface:
        of = builder.type_of[variable]
        built_in = _built_in(builder.module.decorations[variable])
        if of.storage in ("Input", "Output") and built_in not in BUILT_INS:
            taken[variable] = of.storage
            builder.type_of[variable] = replace(of, storage="Private")
    return taken


def _built_in(marks: Decorations) -> str | None:
    return names.BUILT_INS.get(marks["BuiltIn"][0], "?") if "BuiltIn" in marks else None


def _ports_of(builder: Builder, variable: int) -> list[Port]:
    marks, name = builder.module.decorations[variable], builder.module.names.get(variable, "")
    if "PerVertexKHR" in marks:
        raise builder.lacks("inputs that are read vertex by vertex")
    walk = _Walk(builder)
    return list(walk.ports(builder.pointee(variable), marks, name.rpartition(".")[2]))


class _Walk:
    """Goes through a variable's type, and gives out locations in turn."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._location = 0

    def ports(self, of: Type, marks: Decorations, name: str) -> Iterator[Port]:
        if "Location" in marks:
            self._location = marks["Location"][0]
        inherited = {mark: words for mark, words in marks.items() if mark != "Location"}
        if built_in := _built_in(marks):
            for position, (_, dtype) in enumerate(lay_out(of, self._builder.count).scalars):
                yield Port((built_in, position), dtype, name or built_in, _interpolation(marks))
        elif of.kind in (*SCALARS, "Vector"):
            yield from self._components(of, marks, name)
        elif of.element:
            for _ in range(self._builder.count(of)):
                yield from self.ports(of.element, inherited, name)
        else:
            for index, member in enumerate(of.members):
                own = self._builder.module.member_decorations[of.id, index]
                yield from self.ports(member.type, inherited | own, member.name)

    def _components(self, of: Type, marks: Decorations, name: str) -> Iterator[Port]:
        dtype, first = dtype_of(of), marks.get("Component", (0,))[0]
        step = 2 if dtype.itemsize == 8 else 1
        name = name or f"location {self._location}"
        for position in range(first, first + step * max(of.count, 1), step):
            key = self._location + position // 4, position % 4
            yield Port(key, dtype, name, _interpolation(marks))
        self._location += position // 4 + 1


def _interpolation(marks: Decorations) -> Literal["perspective", "linear", "flat"]:
    if "Flat" in marks:
        return "flat"
    return "linear" if "NoPerspective" in marks else "perspective"


def _variables(
    builder: Builder, taken: dict[int, str], storage: str
) -> Iterator[tuple[int, LocalPointer, list[Port]]]:
    for variable in (variable for variable, was in taken.items() if was == storage):
        ports = _ports_of(builder, variable)
        known = _GIVEN if storage == "Input" else _HEEDED
        for port in ports:
            if isinstance(port.key[0], str) and port.key[0] not in known:
                raise builder.lacks(f"the built-in {port.key[0]}")
        yield variable, builder.places[builder.register(variable)], ports


def receive(builder: Builder, taken: dict[int, str]) -> list[Port]:
    """Emit the step that fills the inputs."""
    variables = [
        (builder.write(place.register), lay_out(builder.pointee(variable), builder.count), ports)
        for variable, place, ports in _variables(builder, taken, "Input")
    ]

    def step(machine: Any, r: Registers) -> None:
        for register, layout, ports in variables:
            r[register] = layout.assemble(machine.batch.input(machine, port) for port in ports)

    builder.instruction = Instruction(PASS_ON, 0, 0, (), None)
    builder.emit(step)
    return [port for _, _, ports in variables for port in ports]


def hand_over(builder: Builder, taken: dict[int, str], inputs: list[Port]) -> Ports:
    """Emit the step that gives the batch the outputs of the lanes that come to the end."""
    entry = builder.module.functions[builder.module.entry_points[0].function]
    places = (i.location for block in entry.blocks.values() for i in block if i.location)
    last, builder.location = builder.location, entry.header.location or next(places, None)
    start = builder.site("reads")
    builder.location = last or builder.location
    variables = []
    for _, place, ports in _variables(builder, taken, "Output"):
        cause = _never_set(builder, ports[0].name)
        variables.append((builder.read(place.register), place.unread, cause.origin(), ports))

    def step(machine: Any, r: Registers) -> None:
        outputs = {}
        for register, unread, never_set, ports in variables:
            for port, scalar in zip(ports, leaves(r[register]), strict=True):
                outputs[port.key] = _blamed(scalar, unread, never_set)
        machine.batch.finish(machine, outputs)

    builder.instruction = Instruction(PASS_ON, 0, 0, (), None)
    builder.emit(step)
    modes = {names.EXECUTION_MODES.get(mode.args[1]) for mode in builder.module.execution_modes}
    outputs = [port for *_, ports in variables for port in ports]
    holders = {
        port.key: (register, scalar)
        for register, *_, ports in variables
        for scalar, port in enumerate(ports)
    }
    end = builder.site("writes")
    return Ports(inputs, outputs, start, end, "EarlyFragmentTests" in modes, holders)


def _never_set(builder: Builder, name: str) -> Cause:
    message = f"the shader ends without setting its output '{name}'"
    return builder.undefined(lambda _: message, "set it on every path through the shader", name)


def _blamed(scalar: Value, unread: Value, never_set: Value) -> Value:
    if type(scalar) is not Unset:
        return scalar
    return Unset(
        scalar.data, scalar.bits, either(scalar.origin == unread, never_set, scalar.origin)
    )


@handles("DemoteToHelperInvocation")
def _demote(builder: Builder, instruction: Instruction) -> None:
    def step(machine: Machine, _: Registers) -> None:
        machine.batch.helpers = machine.batch.helpers | within(machine.mask, np.True_)

    builder.emit(step)


@handles("IsHelperInvocationEXT")
def _is_helper(builder: Builder, instruction: Instruction) -> None:
    target = builder.define(instruction)

    def step(machine: Machine, r: Registers) -> None:
        r[target] = machine.batch.helpers

    builder.emit(step)
