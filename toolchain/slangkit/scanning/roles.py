"""What each constant is taken for, and the values that are worth trying for it.

The code decides where it can. A name only tells apart what the code uses alike, such as a stride
and an offset that both just go into an index.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from slangkit.core import dtypes
from slangkit.manifest.model import Value
from slangkit.scanning.code.facts import Facts, Use
from slangkit.scanning.code.names import Constant, words_of

Role = Literal["size", "stride", "offset", "mode", "number", "float"]

_STRIDES = {"stride", "strides", "pitch", "ld", "lda", "ldb", "ldc"}
_STEPS = {"stride", "strides", "dilation", "hop", "groups"}
_OFFSETS = {"offset", "offsets", "off", "start", "first", "begin", "base", "origin"}
_OFFSETS |= {"pad", "padding", "left", "top"}
_AXES = {"x", "y", "z"}
#: The words by which a value counts something.
COUNTS = {"n", "count", "num", "size", "length", "len", "total", "elements", "numel"}
_SIZES = COUNTS | {"width", "height", "depth", "dim", "dims", "extent", "resolution", "shape"}
_SMALL_FLOATS = {"eps", "epsilon", "tolerance"}
_LOW_FLOATS = {"min", "low", "lo", "lower", "near", "floor", "minimum"}
_HIGH_FLOATS = {"max", "high", "hi", "upper", "far", "ceiling", "maximum"}
_MOST_CHOICES = 48


@dataclass(frozen=True)
class Guess:
    role: Role
    #: The usual value first. Sizes and strides have only those that the code names.
    choices: tuple[Value, ...]
    use: Use


def guesses_for(facts: Facts) -> dict[str, Guess]:
    """For each value of a case. A slot or an address is none, nor is what is never read."""
    resources = facts.resources.values()
    reaching = {resource.address for resource in resources} | {r.slot for r in resources}
    guarded = {guard.limit for guard in facts.guards}
    found = {}
    for name, constant in facts.constants.items():
        is_reaching = constant.pointer or (name in reaching and name not in guarded)
        if name in facts.read and not is_reaching:
            guess = _guess(constant, facts.uses.get(name, Use()))
            choices = tuple(one for one in dict.fromkeys(guess.choices) if holds(constant, one))
            if not constant.is_specialization or len(choices) > 1:
                found[name] = Guess(guess.role, choices[:_MOST_CHOICES], guess.use)
    for name in facts.extents.values():
        found[name] = Guess("size", (), facts.uses.get(name, Use()))
    return found


def is_about_layout(name: str) -> bool:
    return not (_STRIDES | _OFFSETS).isdisjoint(words_of(name))


def holds(constant: Constant, value: Value) -> bool:
    if constant.is_float or isinstance(value, str):
        return True
    bits = 8 * dtypes.size(constant.dtype)
    least = -(1 << bits - 1) if constant.dtype[0] == "i" else 0
    return least <= value < least + (1 << bits)


def _guess(constant: Constant, use: Use) -> Guess:
    words = words_of(constant.key.rpartition(".")[2])
    named = _named_values(use)
    if constant.is_specialization:
        default = constant.default or 0
        others = [int(not default)] if constant.is_boolean else sorted(use.equals)
        return Guess("mode", (default + 0, *(() if constant.is_float else others)), use)
    if constant.is_float:
        return Guess("float", _floats(set(words), use), use)
    if constant.is_boolean:
        return Guess("mode", (1, 0), use)
    is_measure = use.limits or use.divides or use.addresses
    if named and not is_measure and (use.equals or _SIZES.isdisjoint(words)):
        # A flag that is only tested for zero is set, since that mostly makes a kernel do more.
        usual = 1 if use.equals == {0} else 0
        return Guess("mode", (usual, *named, 0, max(named) + 1), use)
    if not is_measure and not use.shifts and _SIZES.isdisjoint(words):
        return Guess("number", (3, 0, 1000, *named), use)
    is_position = words[-1:] and words[-1] in _AXES and len(words) > 1
    if _SIZES.isdisjoint(words) and not use.divides and (_OFFSETS & set(words) or is_position):
        return Guess("offset", (0, 4, *([1] if use.limits else []), *named), use)
    if _STEPS.intersection(words) and (use.limits or use.divides):
        return Guess("number", (1, 2, *named), use)
    if _STRIDES.intersection(words) and not use.limits:
        return Guess("stride", named, use)
    return Guess("size", tuple(value for value in named if 0 <= value <= 1 << 12), use)


def _named_values(use: Use) -> tuple[int, ...]:
    """Those that take each side of the comparisons with fixed numbers."""
    near = {int(threshold) + step for threshold in use.thresholds for step in (0, 1, -1)}
    return (*sorted(use.equals), *sorted(near - use.equals))


def _floats(words: set[str], use: Use) -> tuple[float, ...]:
    usual = 0.5
    if words & _SMALL_FLOATS:
        usual = 0.001
    elif words & _LOW_FLOATS:
        usual = 0.125
    elif words & _HIGH_FLOATS:
        usual = 2.0
    elif words & _SIZES:
        usual = 16.0
    finite = (float(one) for one in sorted(use.thresholds) if abs(one) < 1e6)
    sides = (round(one + step, 6) for one in finite for step in (0.0, 0.25, -0.25))
    return (usual, *sides, 1.0, usual * 8, usual / 8)
