"""Values that are compiled into a kernel. A case can choose among builds, but cannot change one."""

from __future__ import annotations

import contextlib
import re

from slangkit.core import dtypes
from slangkit.core.findings import Location, UsageError
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import Value, Values
from slangkit.registry.kernel import Kernel

#: The ending that gives a literal its type, as in `8u` and `0.5f`.
_SUFFIX = re.compile(r"\b(0[xX][\da-fA-F]+|[\d.]+(?:[eE][-+]?\d+)?)[uUlLfFhH]*(?![\w.])")


def built_values(kernel: Kernel) -> Values:
    """Its macros, placeholders and parameters, and its dtype if `dtypes` compiled that in."""
    dtype = {"dtype": kernel.dtype} if kernel.recipe.dtype else {}
    return {**dict(kernel.unit.replace), **dict(kernel.unit.defines), **kernel.parameters, **dtype}


def disagreements(kernel: Kernel, case: Values) -> dict[str, Value]:
    """What the kernel is built with, for each name to which the case gives another value."""
    built = built_values(kernel)
    return {
        name: built[name]
        for name, value in case.items()
        if name in built and value != built[name] and _meaning(value) != _meaning(built[name])
    }


def _meaning(value: Value) -> Value:
    """One value for all spellings: `8` for `(2 * 4u)`, and `f16` for `half`."""
    if not isinstance(value, str):
        return value
    if not value:  # a macro that is defined without a value
        return 1
    with contextlib.suppress(UsageError):
        number: Value = Expression.parse(_SUFFIX.sub(r"\1", value), Location("")).evaluate({})
        return number
    return dtypes.canonical(value) or value
