"""Where a thread is. A warp is 32 consecutive threads of a block, as a subgroup is."""

from __future__ import annotations

import math

from slangkit.spirv.types import Type
from slangkit.writers.cuda.draft import WARP, CudaDraft
from slangkit.writers.cuda.values import Value, binary, convert, named, scalar, uint

_AXES = {"LocalInvocationId": "threadIdx", "WorkgroupId": "blockIdx", "NumWorkgroups": "gridDim"}
_MASKS = {
    "SubgroupEqMask": "1u << {}",
    "SubgroupLtMask": "(1u << {}) - 1u",
    "SubgroupLeMask": "(2u << {}) - 1u",
    "SubgroupGeMask": "~0u << {}",
    "SubgroupGtMask": "~1u << {}",
}


def read(out: CudaDraft, name: str, of: Type) -> Value:
    lanes = [convert(lane, of.dtype) for lane in _lanes(out, name)]
    value = out.build(of, lanes)
    return value if value.is_simple and not value.parts else out.at_start(name, value)


def thread(out: CudaDraft) -> Value:
    steps = (1, out.size[0], out.size[0] * out.size[1])
    terms = [
        f"threadIdx.{axis}" + (f" * {step}u" if step > 1 else "")
        for axis, step, size in zip("xyz", steps, out.size, strict=True)
        if size > 1
    ]
    return out.at_start("thread", _word(" + ".join(terms) or "0u"))


def lane(out: CudaDraft) -> Value:
    return out.at_start("lane", binary(thread(out), "%", uint(WARP)))


def whole_warp(out: CudaDraft) -> Value:
    """The mask of the threads that this warp has. The last warp of a block may have fewer."""
    full, rest = divmod(math.prod(out.size), WARP)
    if not rest or not full:
        return uint((1 << (rest or WARP)) - 1)
    text = f"{thread(out).text} < {full * WARP}u ? ~0u : {(1 << rest) - 1:#x}u"
    return out.at_start("warp", _word(text))


def _word(text: str) -> Value:
    return Value(text, scalar("u32"), is_tight=False)


def _lanes(out: CudaDraft, name: str) -> list[Value]:
    if name in _AXES:
        return [named(f"{_AXES[name]}.{axis}", scalar("u32")) for axis in "xyz"]
    if name == "GlobalInvocationId":
        return [
            _word(f"blockIdx.{axis}" + (f" * blockDim.{axis} + threadIdx.{axis}" * (size > 1)))
            for axis, size in zip("xyz", out.size, strict=True)
        ]
    if name in _MASKS:
        return [_word(_MASKS[name].format(lane(out).text)), *[uint(0)] * 3]
    if name == "LocalInvocationIndex":
        return [thread(out)]
    if name == "SubgroupLocalInvocationId":
        return [lane(out)]
    if name == "SubgroupId":
        return [binary(thread(out), "/", uint(WARP))]
    if name in ("SubgroupSize", "NumSubgroups"):
        return [uint(WARP if name == "SubgroupSize" else -(-math.prod(out.size) // WARP))]
    raise out.refuse(f"the built-in value {name}")
