"""A test's `gradient_of`."""

from __future__ import annotations

from collections.abc import Sequence

from slangkit.core.findings import suggest
from slangkit.manifest.document import Node
from slangkit.manifest.model import ADDRESS, RECORD, BufferSpec, GradientOf

GRADIENT_KEYS = ("kernel", "inputs", "outputs")


def read_gradient_of(node: Node, buffers: Sequence[BufferSpec]) -> GradientOf:
    keys = node.mapping(GRADIENT_KEYS, required=GRADIENT_KEYS)
    by_name = {spec.name: spec for spec in buffers}

    def holders(key: str, role: str, why: str) -> dict[str, str]:
        entries = keys[key].mapping()
        if not entries:
            raise keys[key].wrong("at least one buffer of the forward kernel", "as in {x: dx}")
        for entry in entries.values():
            name = entry.text()
            if name not in by_name:
                raise entry.error(f"this test has no buffer '{name}'", suggest(name, by_name))
            if by_name[name].image or by_name[name].dtype in (RECORD, ADDRESS):
                raise entry.error(f"'{name}' holds a gradient, so it must be a buffer of floats")
            if by_name[name].role not in (role, "inout"):
                raise entry.error(f"'{name}' {why}", f"give it `role: {role}`")
        return {name: entry.text() for name, entry in entries.items()}

    inputs = holders("inputs", "out", "gets an input's gradient, so the kernel writes it")
    outputs = holders("outputs", "in", "holds an output's gradient, so the kernel reads it")
    if len(set(inputs.values())) < len(inputs):
        raise keys["inputs"].error("two inputs have their gradients in one buffer")
    return GradientOf(keys["kernel"].text(), node.location, inputs, outputs)
