"""The forward kernel of a test with `gradient_of`: whose test it is, and which case it runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from slangkit.core import dtypes
from slangkit.core.findings import suggest, usage_error
from slangkit.manifest.model import GradientOf, Test, Values
from slangkit.registry import query
from slangkit.verify.cases.binding import Bound

if TYPE_CHECKING:
    from slangkit.verify.cases.subjects import Subject


def forward_subjects(
    backward: Subject, gradient: GradientOf, subjects: Sequence[Subject]
) -> tuple[Subject, ...]:
    """The tests that could run the forward kernel, with the most suitable build first."""
    tested = [one for one in subjects if one is not backward]
    named = query.matching(gradient.kernel, list({one.kernel: None for one in tested}))
    if not named:
        hint = suggest(gradient.kernel, (one.kernel.name for one in tested))
        if not hint.startswith("did you mean"):
            hint = "give it a test, which says how its buffers are bound"
        raise usage_error(f"no test runs '{gradient.kernel}'", gradient.location, hint)
    own = [one for one in tested if one.kernel in named]
    fitting = [one for one in own if _missing(one.test, gradient) is None]
    if not fitting:
        what, name, choices = _missing(own[0].test, gradient) or ("", "", [])
        message = f"the test of '{gradient.kernel}' has no {what} buffer of floats named '{name}'"
        raise usage_error(message, gradient.location, suggest(name, choices))

    def merit(one: Subject) -> tuple[int, bool, bool, int]:
        ours, theirs = backward.kernel, one.kernel
        differing = sum(ours.parameters.get(k, v) != v for k, v in theirs.parameters.items())
        is_alike = theirs.variant == ours.variant
        return -differing, _width(theirs.dtype) >= 4, is_alike, _width(theirs.dtype)

    return tuple(sorted(fitting, key=merit, reverse=True))


def _missing(test: Test, gradient: GradientOf) -> tuple[str, str, list[str]] | None:
    """The first name that the forward kernel's test lacks, and those that it has instead."""
    for what, role, names in (
        ("input", "in", gradient.inputs),
        ("output", "out", gradient.outputs),
    ):
        choices = [b.name for b in test.buffers if b.role in (role, "inout") and not b.image]
        for name in (name for name in names if name not in choices):
            return what, name, choices
    return None


def _width(dtype: object) -> int:
    name = dtypes.canonical(str(dtype))
    return dtypes.size(name) if name and dtypes.is_float(name) else 0


def forward_case(forward: Test, values: Values) -> Values:
    """The backward test's values, over the forward test's first case in its widest dtype.

    Narrow floats are often packed by integer arithmetic, which loses a small step.
    """
    own = max(forward.cases, key=lambda case: _width(case.get("dtype")))
    shared = {name: of for name, of in values.items() if name not in ("dtype", *forward.let)}
    return {**own, **shared}


def check_pairs(gradient: GradientOf, backward: Bound, forward: Bound) -> None:
    """Refuse a gradient that has not one float for each of its buffer's."""
    ours, theirs = ({plan.spec.name: plan for plan in b.buffers} for b in (backward, forward))
    for name, holder in (*gradient.inputs.items(), *gradient.outputs.items()):
        for plan in (theirs[name], ours[holder]):
            if not dtypes.is_float(plan.dtype):
                message = f"'{plan.spec.name}' does not hold plain floats, so it has no gradient"
                raise usage_error(message, gradient.location)
        if math.prod(theirs[name].shape) != math.prod(ours[holder].shape):
            shapes = list(theirs[name].shape), list(ours[holder].shape)
            message = f"'{name}' has the shape {shapes[0]}, but its gradient '{holder}' {shapes[1]}"
            hint = "the forward kernel's test takes this test's values by name"
            raise usage_error(message, gradient.location, hint)
