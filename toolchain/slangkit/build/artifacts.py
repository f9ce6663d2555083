"""Kernels to artifacts. Built means valid: an artifact that its validator refuses has failed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from slangkit.compiler.products import Compiled, Product
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import files_in
from slangkit.compiler.unit import Unit
from slangkit.compiler.validators import HOW_TO_GET
from slangkit.core.disk import Disk
from slangkit.core.findings import Finding, errors
from slangkit.registry.kernel import Kernel, default_targets
from slangkit.registry.project import Project
from slangkit.registry.recipes import Recipe

if TYPE_CHECKING:
    from slangkit.interface.model import Interface


@dataclass(frozen=True)
class Artifact:
    kernel: Kernel
    target: str
    product: Product
    #: The whole unit, for the files that it read.
    compiled: Compiled
    #: Why it could not be made, or what its validator said, with absolute file names.
    findings: tuple[Finding, ...]
    #: The name and version of the validator that checked it; None if none could.
    validator: str | None
    #: The project's view of its files, as they were when it was built.
    disk: Disk

    @property
    def exists(self) -> bool:
        """There is code, though it may be invalid."""
        return bool(self.product.sha256)

    @property
    def ok(self) -> bool:
        return self.exists and not errors(self.findings)

    @property
    def interface(self) -> Interface:
        return self.product.interface

    @property
    def files(self) -> tuple[str, ...]:
        return files_in(self.compiled.inputs)

    @cached_property
    def source(self) -> Snapshot:
        return Snapshot.take(self.kernel.unit, self.kernel.entry, self.compiled.inputs, self.disk)


def foreseen_targets(recipe: Recipe, targets: Sequence[str] = ()) -> list[str]:
    """What a build will want of a recipe, as far as is known before it is compiled."""
    only = recipe.row.settings.targets
    return [t for t in targets or default_targets(recipe) if only is None or t in only]


def build(
    project: Project,
    kernels: Sequence[Kernel],
    targets: Sequence[str] = (),
    strict: bool = False,
) -> list[Artifact]:
    """Each kernel on those of `targets` that it allows, or else on its own."""
    pairs = [(k, t) for k in kernels for t in targets or k.targets if not k.why_not(t)]
    return build_pairs(project, pairs, strict)


def build_pairs(
    project: Project, pairs: Sequence[tuple[Kernel, str]], strict: bool = False
) -> list[Artifact]:
    wanted: dict[Unit, tuple[str, ...]] = {}
    for kernel, target in pairs:
        wanted[kernel.unit] = (*wanted.get(kernel.unit, ()), target)
    compiled = project.compile(wanted, "building")
    return [_artifact(project, k, target, compiled[k.unit], strict) for k, target in pairs]


def _artifact(
    project: Project, kernel: Kernel, target: str, compiled: Compiled, strict: bool
) -> Artifact:
    entry = next((entry for entry in compiled.entries if entry.name == kernel.entry), None)
    product = entry.products[target] if entry else Product(findings=compiled.findings)
    judge = project.compiler.validators.judge(target, product) if product.sha256 else None
    validator = judge if judge in product.checks else None
    findings = [
        finding.relocated(kernel.unit.path_of)
        for finding in (*product.findings, *product.checks.get(validator or "", ()))
    ]
    if strict and product.sha256 and not validator:
        hint = HOW_TO_GET.get(target, "")
        findings.append(Finding("compile", f"no validator checked the {target}", hint=hint))
    located = tuple(f if f.location else replace(f, location=kernel.location) for f in findings)
    return Artifact(kernel, target, product, compiled, located, validator, project.disk)
