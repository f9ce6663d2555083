"""The text of a `printf`, with the conversions that Vulkan's debug printf has."""

from __future__ import annotations

import re
from dataclasses import dataclass

from slangkit.simulator.values import Value, in_lane, leaves, plain, signed, unset_bits

#: Flags, width and precision; a vector's length; a size; and the conversion.
_CONVERSION = re.compile(
    r"%%|%([-+ #0]*\d{0,2}(?:\.\d{0,2})?)(?:v[234])?[hl]{0,2}(ul|[diuoxXpaAeEfFgG])"
)


@dataclass(frozen=True)
class Message:
    format: str
    #: Lane values, for a batch of this shape.
    arguments: tuple[Value, ...]
    shape: tuple[int, int]

    def text(self, lane: int) -> str:
        """Without its last line break. A conversion that lacks an argument stays as it is."""
        arguments = iter(self.arguments)

        def convert(match: re.Match[str]) -> str:
            if match[0] == "%%":
                return "%"
            if (argument := next(arguments, None)) is None:
                return match[0]
            scalars = leaves(in_lane(argument, lane, self.shape))
            return ", ".join(_converted(scalar, match[1], match[2]) for scalar in scalars)

        return _CONVERSION.sub(convert, self.format).removesuffix("\n")


def _converted(scalar: Value, style: str, conversion: str) -> str:
    """A value is shown as what it is, even where the conversion is meant for another type."""
    if unset_bits(scalar):
        return "<undefined>"
    data = plain(scalar)
    is_integer = data.dtype.kind in "bu"
    if conversion in "aA":
        return float(data).hex()
    if conversion in "eEfFgG":
        return f"%{style}{conversion}" % float(data)
    if not is_integer:
        return f"%{style}g" % float(data)
    if conversion == "p":
        return hex(int(data))
    return f"%{style}{conversion[0]}" % int(signed(data) if conversion in "di" else data)
