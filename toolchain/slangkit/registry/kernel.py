"""A kernel: one entry point of one recipe, with its identity checked."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slangkit.compiler.products import Entry
from slangkit.compiler.unit import Unit
from slangkit.core import dtypes
from slangkit.core.findings import Location, compile_error, suggest
from slangkit.core.records import from_data
from slangkit.core.targets import DEFAULT_TARGETS, RAY_STAGES, has_stage
from slangkit.manifest.model import IDENTITY, STATUSES, Values
from slangkit.registry.needs import Needs
from slangkit.registry.recipes import Recipe, id_part, spelled

if TYPE_CHECKING:
    from slangkit.interface.model import Interface
    from slangkit.interface.stage_parameters import StageParameters
    from slangkit.spirv.module import Module

DEFAULTS = {"domain": "default", "variant": "generic", "dtype": "f32", "status": "experimental"}
#: The attribute of a kernel that tuning made: the id of the one whose parameters it changes.
TUNED_FROM = "tuned_from"
_SAFE_PART = re.compile(r"\w[\w+-]*")
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
LONGEST_ID = 240
_NO_NEEDS = Needs()


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    domain: str
    variant: str
    dtype: str
    status: str
    #: Every attribute other than the five above.
    attributes: Mapping[str, Any] = field(repr=False)
    recipe: Recipe = field(repr=False)
    unit: Unit = field(repr=False)
    scanned: Entry = field(repr=False)
    needs: Needs = field(repr=False)

    @cached_property
    def id(self) -> str:
        return f"{self.domain}.{self.name}.{self.variant}.{self.dtype}"

    @property
    def has_default_id(self) -> bool:
        """Neither its source nor its manifest gives it a name or a domain."""
        given = {*self.scanned.attributes, *self.recipe.row.attributes}
        return given.isdisjoint(("kernel_name", "name", "domain"))

    @property
    def source(self) -> str:
        return self.unit.source

    @property
    def entry(self) -> str:
        return self.scanned.name

    @property
    def stage(self) -> str:
        return self.scanned.stage

    @property
    def parameters(self) -> Values:
        return self.recipe.parameters

    @property
    def location(self) -> Location:
        return _absolute(self.scanned.location(), self.unit)

    @property
    def interface_data(self) -> dict[str, Any]:
        """The interface as the author wrote it: the SPIR-V's, where there is one."""
        own = "wgsl" if self.unit.is_wgsl else "spirv"
        return self.scanned.interface_data or self.scanned.products[own].interface_data or {}

    @cached_property
    def interface(self) -> Interface:
        from slangkit.interface.model import Interface

        return from_data(Interface, self.interface_data)

    @property
    def has_code(self) -> bool:
        """Whether it has SPIR-V, or is WGSL."""
        return bool(self.scanned.products["wgsl" if self.unit.is_wgsl else "spirv"].sha256)

    @cached_property
    def module(self) -> Module | None:
        """Its SPIR-V, if it has any."""
        from slangkit.spirv.module import Module

        has_spirv = self.has_code and not self.unit.is_wgsl
        return Module(self.scanned.products["spirv"].code) if has_spirv else None

    @cached_property
    def stage_parameters(self) -> StageParameters:
        """A vertex or a fragment shader's inputs and outputs. Every target has the same."""
        from slangkit.interface import stage_parameters

        if self.unit.is_wgsl:
            text = self.scanned.products["wgsl"].code.decode()
            return stage_parameters.read_wgsl(text, self.entry)
        if self.module is None:
            return stage_parameters.StageParameters()
        return stage_parameters.read_spirv(self.module, self.stage)

    @property
    def targets(self) -> tuple[str, ...]:
        """What is built when the command names no target."""
        targets = default_targets(self.recipe)
        if targets is DEFAULT_TARGETS and self.stage in RAY_STAGES:
            targets = ("spirv",)  # Its CUDA needs OptiX's headers, so it is built only on request.
        return tuple(target for target in targets if not self.why_not(target))

    def identity(self) -> dict[str, Any]:
        """The keys that every stored and printed record of a kernel starts with."""
        record = {key: getattr(self, key) for key in ("id", *IDENTITY, "entry", "stage")}
        return record | {"attributes": dict(self.attributes), "parameters": dict(self.parameters)}

    def why_not(self, target: str) -> str:
        """Why it is never built for `target`; empty if it can be."""
        if self.unit.is_wgsl and target != "wgsl":
            return "its source is WGSL"
        if not has_stage(target, self.stage):
            return f"{target} has no {self.stage} stage"
        if (only := self.recipe.row.settings.targets) is not None and target not in only:
            return f"its manifest limits it to {', '.join(only) or 'no target'}"
        if self.needs.targets and target not in self.needs.targets:
            return f"it requires {self.needs.targets[0]}"
        return ""


def default_targets(recipe: Recipe) -> tuple[str, ...]:
    chosen = (recipe.row.settings.targets, recipe.manifest.settings.targets, DEFAULT_TARGETS)
    return next(targets for targets in chosen if targets is not None)


def stem_of(source: str) -> str:
    return id_part(os.path.splitext(os.path.basename(source))[0])


def is_safe_part(text: str) -> bool:
    """Whether it can stand between the dots of an id, which is also a file's name."""
    return bool(_SAFE_PART.fullmatch(text)) and not _WINDOWS_DEVICES.fullmatch(text)


def _absolute(location: Location, unit: Unit) -> Location:
    return Location(unit.path_of(location.file), location.line, location.column)


def make_kernel(recipe: Recipe, unit: Unit, entry: Entry) -> Kernel:
    """Raises a located `compile` error for an attribute that cannot be part of an id."""
    if recipe.row.stage not in ("", entry.stage):
        message = f"the source marks '{entry.name}' as {entry.stage}, not {recipe.row.stage}"
        raise compile_error(message, recipe.row.location, "drop the row's `stage`, or add `entry`")
    from_row = recipe.attributes()
    declared = {("name" if k == "kernel_name" else k): v for k, v in entry.attributes.items()}
    name = stem_of(unit.source) if entry.name == "main" else entry.name
    attributes = {"name": name, **DEFAULTS, **declared, **from_row}

    def place(key: str) -> Location:
        if key in from_row and recipe.row.location:
            return recipe.row.location
        return _absolute(entry.location("kernel_name" if key == "name" else key), unit)

    parts = {key: str(attributes.pop(key)) for key in IDENTITY}
    if "variant" not in from_row:
        parts["variant"] += "".join(
            f"-{k}{id_part(spelled(v))}" for k, v in recipe.parameters.items()
        )
    parts["dtype"] = dtypes.canonical(parts["dtype"]) or parts["dtype"]
    for key, known in (("dtype", dtypes.NAMES), ("status", STATUSES)):
        if parts[key] not in known:
            hint = (
                f"choose from {', '.join(known)}" if key == "dtype" else suggest(parts[key], known)
            )
            raise compile_error(f"unknown {key} '{parts[key]}'", place(key), hint)
    for key in ("name", "domain", "variant"):
        if not is_safe_part(parts[key]):
            hint = "use letters, digits, _, + and -, and no name that Windows reserves"
            message = f"the {key} {parts[key]!r} is not safe as part of a file's name"
            raise compile_error(message, place(key), hint)
    needs = _NO_NEEDS
    if requires := attributes.get("requires"):
        needs = Needs.parse(requires, place("requires"))
    kernel = Kernel(
        **parts, attributes=attributes, recipe=recipe, unit=unit, scanned=entry, needs=needs
    )
    if len(kernel.id.encode()) > LONGEST_ID:
        message = f"the id '{kernel.id[:40]}...' is too long for a file's name"
        raise compile_error(message, place("name"), f"keep it within {LONGEST_ID} bytes")
    return kernel
