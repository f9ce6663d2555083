"""Buffers that a kernel needs and a test does not declare: counters, and single blocks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from slangkit.core.findings import usage_error
from slangkit.interface.model import Binding, Interface
from slangkit.manifest.expressions import Expression
from slangkit.manifest.model import RECORD, BufferSpec, Fill, Test, Values
from slangkit.verify.cases.launch import Launch
from slangkit.verify.cases.plans import BufferPlan

COUNTER = ".counter"


def is_block_array(binding: Binding) -> bool:
    """Whether it is an array of constant buffers."""
    return binding.descriptor == "uniform-buffer" and binding.count is not None


def check_counters(test: Test, interfaces: Sequence[Interface]) -> None:
    """Refuse a `counter` where no kernel has any."""
    if interfaces and not any(b.implicit == "counter" for i in interfaces for b in i.bindings):
        for spec in (spec for spec in test.buffers if spec.counter):
            hint = "only Append, Consume, IncrementCounter and DecrementCounter use one"
            raise usage_error(f"'{spec.name}' has no counter in this kernel", spec.location, hint)


def add_counters(plans: dict[str, BufferPlan], launches: Sequence[Launch], values: Values) -> None:
    """Each buffer has one counter, whichever variables of whichever steps it is bound to."""
    for launch in launches:
        bindings = {binding.name: binding for binding in launch.program.interface.bindings}
        for variable, names in launch.bindings.items():
            if bindings[variable].implicit != "counter":
                continue
            counted = bindings.get(variable.removesuffix(COUNTER))
            for name in (name for name in names if name not in plans):
                owner = plans[name.removesuffix(COUNTER)]
                plans[owner.spec.name] = owner = replace(owner, counter=name)
                plans[name] = _counter(owner, counted.stride if counted else None, values)


def _counter(owner: BufferPlan, stride: int | None, values: Values) -> BufferPlan:
    spec = owner.spec
    rows = owner.shape[0] if owner.shape else 0
    is_by_element = bool(owner.shape) and (stride is None or rows * stride == owner.size)
    if owner.is_list and not is_by_element:
        raise usage_error(
            f"'{spec.name}' has a counter, so its first axis must count elements of {stride} bytes",
            spec.location,
            f"give it one axis and `dtype: {RECORD}`",
        )
    if spec.counter:
        start = spec.counter.count(values)
    else:
        start = owner.size // (stride or 1) if spec.role == "in" else 0
    if spec.role == "out" and owner.is_list and start:
        message = f"'{spec.name}' starts as poison, so its counter cannot start at {start}"
        raise usage_error(message, spec.location, "give it `role: inout` to append to elements")
    fill = Fill("constant", (Expression.parse(start, spec.location),))
    own = BufferSpec(owner.counter, spec.location, (), "i32", "inout", fill)
    return BufferPlan(own, "i32", (), is_hidden=True)


def with_single_blocks(plans: dict[str, BufferPlan], launch: Launch) -> Launch:
    """Bind an array of constant buffers that is given as one buffer of records, one to a slot."""
    bindings = dict(launch.bindings)
    for binding in filter(is_block_array, launch.program.interface.bindings):
        if binding.name in bindings and not binding.implicit:
            blocks = [one for name in bindings[binding.name] for one in _blocks(plans[name])]
            _require_blocks(binding, blocks, plans, bindings[binding.name])
            plans |= {plan.spec.name: plan for plan in blocks}
            bindings[binding.name] = tuple(plan.spec.name for plan in blocks)
    return replace(launch, bindings=bindings)


def _blocks(plan: BufferPlan) -> list[BufferPlan]:
    if plan.packing is None:
        return [replace(plan, guarded=False)]
    name = plan.spec.name
    single = BufferPlan(plan.spec, plan.dtype, (), False, packing=plan.packing, is_hidden=True)
    return [
        replace(single, spec=replace(plan.spec, name=f"{name}[{index}]"), copy_of=(name, index))
        for index in range(min(math.prod(plan.shape), _MOST_BLOCKS + 1))
    ]


#: More than any device binds at once. It keeps a wrong shape from costing time.
_MOST_BLOCKS = 1 << 12


def _require_blocks(
    binding: Binding,
    blocks: list[BufferPlan],
    plans: Mapping[str, BufferPlan],
    given: Sequence[str],
) -> None:
    place = plans[given[0]].spec.location
    hint = f"give it `shape: [{binding.count or 'N'}]` and `dtype: {RECORD}`"
    if len(blocks) != (binding.count or len(blocks)) or not 0 < len(blocks) <= _MOST_BLOCKS:
        wanted = binding.count or f"1 to {_MOST_BLOCKS:,}"
        count = sum(math.prod(plans[n].shape) if plans[n].packing else 1 for n in given)
        message = f"'{binding.name}' is an array of {wanted} constant buffers, and gets {count:,}"
        raise usage_error(message, place, hint)
    for plan in blocks:
        if plan.spec.role != "in":
            message = f"'{binding.name}' is an array of constant buffers, which only takes inputs"
            raise usage_error(message, place, "give the buffer `role: in`")
        if plan.size < (binding.stride or 0):
            message = f"'{plan.spec.name}' has {plan.size} bytes, and a block has {binding.stride}"
            raise usage_error(message, place, hint)
