"""The optional abilities that an artifact can ask of a device, by slangkit's names for them."""

from __future__ import annotations

from collections.abc import Collection

#: slangkit's name for each optional ability, and the capabilities that call for it.
FEATURES = {
    "f16": ("Float16",),
    "bf16": ("BFloat16TypeKHR",),
    "f64": ("Float64",),
    "i8": ("Int8",),
    "i16": ("Int16",),
    "i64": ("Int64",),
    "i64-atomics": ("Int64Atomics",),
    "float-atomics": ("AtomicFloat32AddEXT", "AtomicFloat64AddEXT", "AtomicFloat16AddEXT"),
    "subgroups": ("GroupNonUniform",),
    "cooperative-matrix": ("CooperativeMatrixKHR",),
    "pointers": ("PhysicalStorageBufferAddresses",),
}


def features_for(capabilities: Collection[str]) -> tuple[str, ...]:
    # Each subgroup capability implies the basic one, which then need not be declared.
    declared = {c[:15] if c.startswith("GroupNonUniform") else c for c in capabilities}
    return tuple(name for name, needs in FEATURES.items() if declared.intersection(needs))
