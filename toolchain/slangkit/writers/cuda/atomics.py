"""Atomics, barriers and fences. CUDA's atomics are relaxed, so fences give them their order."""

from __future__ import annotations

from collections.abc import Sequence

from slangkit.writers.cuda import floats, integers
from slangkit.writers.cuda.draft import CudaDraft, is_composite
from slangkit.writers.cuda.operations import regroup
from slangkit.writers.cuda.references import CudaReference, as_object
from slangkit.writers.cuda.values import (
    Value,
    binary,
    bits_of,
    choose,
    convert,
    integer,
    named,
    reinterpret,
    scalar,
    spell,
)
from slangkit.writers.structured.tree import Op

_ACQUIRES, _RELEASES = 0x2 | 0x8 | 0x10, 0x4 | 0x8 | 0x10
_BUFFERS_OR_IMAGES = 0x40 | 0x800
_WORKGROUP, _SUBGROUP, _INVOCATION = 2, 3, 4
#: CUDA's function for each operation, and the kind of number that it takes.
_NATIVE = {
    "IAdd": ("atomicAdd", "u"),
    "And": ("atomicAnd", "u"),
    "Or": ("atomicOr", "u"),
    "Xor": ("atomicXor", "u"),
    "UMin": ("atomicMin", "u"),
    "UMax": ("atomicMax", "u"),
    "SMin": ("atomicMin", "i"),
    "SMax": ("atomicMax", "i"),
    "FAddEXT": ("atomicAdd", "f"),
    "Exchange": ("atomicExch", "u"),
    "CompareExchange": ("atomicCAS", "u"),
}
#: The new value from the old one and the operands, for what CUDA has no function.
_UPDATES: dict[str, integers.Rule] = {
    **{name: integers.RULES[name] for name in ("IAdd", "UMin", "UMax", "SMin", "SMax")},
    **{name: integers.RULES[f"Bitwise{name}"] for name in ("And", "Or", "Xor")},
    **{f"{name}EXT": floats.RULES[name] for name in ("FAdd", "FMin", "FMax")},
    "Exchange": lambda old, new: new,
    "CompareExchange": lambda old, expected, new: choose(binary(old, "==", expected), new, old),
}


def barrier(out: CudaDraft, op: Op, operands: Sequence[Value]) -> None:
    """A barrier of a subgroup has the mask of its lanes as a first operand."""
    scope, semantics = operands[-2].number, operands[-1].number or 0
    is_wider = scope not in (_WORKGROUP, _SUBGROUP, _INVOCATION)
    if op.name == "MemoryBarrier" or (is_wider and semantics & _BUFFERS_OR_IMAGES):
        _fence(out, scope)
    if op.name == "ControlBarrier":
        out.line(f"__syncwarp({operands[0].text});" if len(operands) == 4 else "__syncthreads();")


def _fence(out: CudaDraft, scope: int | None) -> None:
    is_local = scope in (_WORKGROUP, _SUBGROUP, _INVOCATION)
    out.line("__threadfence_block();" if is_local else "__threadfence();")


def atomic(out: CudaDraft, op: Op, place: CudaReference, operands: Sequence[Value]) -> Value | None:
    """`operands` are those after the pointer."""
    name = op.name.removeprefix("Atomic").removesuffix("Weak")
    scope, semantics, *values = operands
    order = semantics.number or 0
    if name == "CompareExchange":
        order, values = order | (values[0].number or 0), [values[2], values[1]]
    if order & _RELEASES:
        _fence(out, scope.number)
    result = _access(out, name, place, values)
    if result is not None and order & _ACQUIRES:
        result = out.bind(result)
        _fence(out, scope.number)
    return result


def _access(
    out: CudaDraft, name: str, place: CudaReference, values: Sequence[Value]
) -> Value | None:
    of = place.type
    if name == "Load":
        return Value(f"sk_load_volatile({as_object(place, of.dtype)})", of)
    if name == "Store":
        out.line(f"sk_store_volatile({as_object(place, of.dtype)}, {values[0].text});")
        return None
    if name in ("IIncrement", "IDecrement"):
        name, values = "IAdd", [integer(of.dtype, 1 if name == "IIncrement" else -1)]
    elif name == "ISub":
        name, values = "IAdd", [convert(integers.RULES["SNegate"](values[0]), of.dtype)]
    bits = bits_of(of.dtype)
    if name in _NATIVE and bits >= 32 and not is_composite(of):
        function, kind = _NATIVE[name]
        dtype = f"{kind}{bits}"
        arguments = [as_object(place, dtype), *(reinterpret(one, dtype).text for one in values)]
        return reinterpret(Value(f"{function}({', '.join(arguments)})", scalar(dtype)), of.dtype)
    bits *= of.count or 1
    if name not in _UPDATES or bits not in (16, 32, 64):
        raise out.refuse(f"the atomic {name} on {bits} bits")
    word, rule = scalar(f"u{bits}"), _UPDATES[name]
    values = [out.reusable(one) for one in values]
    old = regroup(out, named("sk_old", word), of)
    new = out.lanewise(of, lambda *lanes: convert(rule(*lanes), of.dtype), old, *values)
    update = f"[&]({spell(word.dtype)} sk_old) {{ return {regroup(out, new, word).text}; }}"
    was = out.bind(Value(f"sk_update({as_object(place, word.dtype)}, {update})", word))
    return regroup(out, was, of)
