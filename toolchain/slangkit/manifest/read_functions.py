"""A test of a plain function.

Its buffers follow from the function's signature, which only the compiler knows. So it is kept as
it was written, and `as_kernel_test` then gives the ordinary test of the kernel that calls it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from slangkit.core.findings import suggest
from slangkit.manifest import limits, values
from slangkit.manifest.document import Node
from slangkit.manifest.model import FunctionTest, Role, Test
from slangkit.manifest.read_tests import TEST_KEYS, read_test
from slangkit.manifest.values import ABSENT

OWN_KEYS = ("function", "source", "count", "arguments", "generics")
#: The caller is the one kernel that runs, and its dispatch follows from `count`.
_DISPATCH_KEYS = ("kernel", "steps", "threads", "groups", "exclude", "draw", "gradient_of")
FUNCTION_KEYS = (*OWN_KEYS, *(key for key in TEST_KEYS if key not in _DISPATCH_KEYS))
ARGUMENT_KEYS = ("fill", "tolerance", "reference")
DEFAULT_COUNT = 256


class ArgumentBuffer(NamedTuple):
    """What the signature says of the buffer that holds one argument for every call."""

    #: The caller's variable.
    variable: str
    dtype: str
    role: Role
    is_boolean: bool


def read_function_test(node: Node) -> FunctionTest:
    keys = node.mapping(FUNCTION_KEYS, required=["function", "source"])
    for argument in keys.get("arguments", ABSENT).mapping().values():
        argument.mapping(ARGUMENT_KEYS)
    generics = values.alternatives(
        keys.get("generics", ABSENT), limits.PERMUTATIONS_PER_ROW, "permutations"
    )
    name = " ".join(keys["function"].text().split())
    return FunctionTest(name, values.pattern(keys["source"]), generics, node)


def as_kernel_test(
    test: FunctionTest,
    kernel: str,
    arguments: Mapping[str, ArgumentBuffer],
    count_constant: str,
    parameters: Collection[str],
) -> Test:
    """`kernel` is the caller's id, and `count_constant` its field for the number of calls."""
    node = test.written
    keys = {key: value for key, value in node.mapping().items() if key not in OWN_KEYS}
    given = node.mapping().get("arguments", ABSENT).mapping()
    for name in given.keys() - arguments.keys():
        raise given[name].error(
            f"{test.function} has no argument '{name}'", suggest(name, arguments)
        )
    # The number of calls is a value of each case, so that exploring varies it.
    count_name = "calls" if "count" in arguments else "count"
    count, keys["cases"] = _counted_cases(node, count_name)
    buffers = dict(keys.get("buffers", ABSENT).mapping())
    for name, argument in arguments.items():
        if name in buffers:
            raise buffers[name].error(f"'{name}' is an argument", "move it to `arguments`")
        buffers[name] = _buffer(given.get(name, _made(node, {})), argument, count)
    bindings = {one.variable: name for name, one in arguments.items() if one.variable != name}
    keys |= {
        "kernel": _made(node, kernel),
        "buffers": _made(node, buffers),
        "threads": _made(node, [count]),
        "bindings": _made(node, keys.get("bindings", ABSENT).mapping() | bindings),
        "constants": _made(node, keys.get("constants", ABSENT).mapping() | {count_constant: count}),
    }
    return read_test(replace(node, value=keys), parameters)


def _counted_cases(node: Node, name: str) -> tuple[Node, Node]:
    """The expression for the number of calls, and the cases with that number among their values."""
    keys = node.mapping()
    rows = keys.get("cases", ABSENT).items() or [_made(node, {})]
    count = keys.get("count", _made(node, DEFAULT_COUNT))
    if isinstance(count.value, str):
        return count, _made(node, rows)
    for number in count.items():
        number.integer()
    for row in rows if "count" in keys else ():
        if name in row.mapping():
            raise row.error(f"this case gives '{name}', and so does the test's `count`")
    counted = [replace(row, value={name: count} | row.mapping()) for row in rows]
    return _made(count, name), _made(node, counted)


def _buffer(given: Node, argument: ArgumentBuffer, count: Node) -> Node:
    keys: dict[str, Any] = {"shape": [count], "dtype": argument.dtype, "role": argument.role}
    if argument.is_boolean and argument.role != "out":
        keys["fill"] = {"integers": [0, 2]}
    return _made(given, keys | given.mapping())


def _made(at: Node, value: Any) -> Node:
    """A node as if it were written at another's place."""
    if isinstance(value, Node):
        return value
    if isinstance(value, dict):
        return replace(at, value={key: _made(at, item) for key, item in value.items()}, typed="")
    if isinstance(value, list):
        return replace(at, value=[_made(at, item) for item in value], typed="")
    return replace(at, value=value, typed=str(value))
