"""A kernel's search space: its row's `tune` values, under its row's `where`."""

from __future__ import annotations

import itertools
from dataclasses import replace

from slangkit.manifest.model import Values
from slangkit.registry.kernel import TUNED_FROM, Kernel
from slangkit.registry.recipes import Recipe, id_part, spelled


def operation_of(kernel: Kernel) -> str:
    """Kernels with the same operation can stand in for each other, and so compete."""
    family = kernel.attributes.get("tune_family") or f"{kernel.domain}.{kernel.name}"
    return ".".join(map(str, filter(None, [family, kernel.dtype, kernel.attributes.get("layout")])))


def changes_of(kernel: Kernel) -> list[Values]:
    """Every allowed way to change the kernel's parameters, as the values that differ."""
    recipe, given = kernel.recipe, kernel.parameters
    axes = {name: dict.fromkeys([given[name], *more]) for name, more in recipe.row.tune.items()}
    every = (
        {name: value for name, value in zip(axes, chosen, strict=True) if value != given[name]}
        for chosen in itertools.product(*axes.values())
    )
    return [c for c in every if c and replace(recipe, parameters={**given, **c}).allowed]


def varied(recipe: Recipe, kernel_id: str, entry: str, changes: Values) -> Recipe:
    """The recipe of one kernel with other parameters. Its id says what was changed."""
    attributes = {**recipe.row.attributes, TUNED_FROM: kernel_id}
    if variant := attributes.get("variant"):
        unnamed = ((k, v) for k, v in changes.items() if f"{{{k}}}" not in variant)
        attributes["variant"] += "".join(f"-{k}{id_part(spelled(v))}" for k, v in unnamed)
    row = replace(recipe.row, entry=entry, attributes=attributes)
    return replace(recipe, row=row, parameters={**recipe.parameters, **changes})


def distance(one: Values, other: Values) -> int:
    """How many parameters two sets of changes disagree on."""
    return sum(one.get(name) != other.get(name) for name in {*one, *other})
