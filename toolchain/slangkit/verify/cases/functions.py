"""A function's test, as the ordinary test of each kernel that calls it."""

from __future__ import annotations

from dataclasses import replace

from slangkit.compiler import callers
from slangkit.core.findings import Finding, Location
from slangkit.interface.types import Scalar
from slangkit.manifest.model import FunctionTest, Test
from slangkit.manifest.read_functions import ArgumentBuffer, as_kernel_test
from slangkit.registry.callers import Caller


def caller_test(test: FunctionTest, caller: Caller) -> Test:
    kernel = caller.kernel
    types = {binding.name.rpartition(".")[2]: binding.type for binding in kernel.interface.bindings}
    buffers = {}
    for argument in caller.signature.arguments:
        if not argument.is_resource:
            variable = callers.variable_of(argument)
            held = types.get(variable)
            dtype = held.dtype if isinstance(held, Scalar) else "record"
            buffers[argument.name] = ArgumentBuffer(
                variable, dtype, argument.direction, argument.is_boolean
            )
    return as_kernel_test(test, kernel.id, buffers, callers.COUNT, kernel.parameters)


def without_caller(finding: Finding, function: Location) -> Finding:
    """The caller's code counts as the function's first line. A note about it would only mislead."""

    def is_callers(place: Location | None) -> bool:
        return place is not None and (place.file, place.line) == (function.file, function.line)

    return replace(finding, notes=tuple(n for n in finding.notes if not is_callers(n.location)))
