"""A kernel's flags as slangpy's compiler options. Any other is refused by name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from slangkit.compiler.unit import Unit
from slangkit.devices.slangpy.faults import refusal

#: The option, and the name of its value in the enumeration that `_ENUMERATIONS` gives.
_CHOICES = {
    "-matrix-layout-row-major": ("matrix_layout", "row_major"),
    "-matrix-layout-column-major": ("matrix_layout", "column_major"),
    "-O0": ("optimization", "none"),
    "-O": ("optimization", "default"),
    "-O1": ("optimization", "default"),
    "-O2": ("optimization", "high"),
    "-O3": ("optimization", "maximal"),
    "-fp-mode precise": ("floating_point_mode", "precise"),
    "-fp-mode fast": ("floating_point_mode", "fast"),
    "-floating-point-mode precise": ("floating_point_mode", "precise"),
    "-floating-point-mode fast": ("floating_point_mode", "fast"),
}
_ENUMERATIONS = {
    "matrix_layout": "SlangMatrixLayout",
    "optimization": "SlangOptimizationLevel",
    "floating_point_mode": "SlangFloatingPointMode",
    "debug_info": "SlangDebugInfoLevel",
}
_TAKES_A_VALUE = re.compile(
    r"-[DIU]|-fp-mode|-floating-point-mode|-warnings-(disable|as-errors)|-line-directive-mode"
    r"|-profile|-capability|-denorm-mode-fp\d+|-X\w+"
)
_PREPROCESSOR = re.compile(r"-[DI].*", re.DOTALL)
#: Layouts are checked buffer by buffer as they are bound.
LAYOUT = re.compile(r"-fvk-use-(scalar|dx|c|gl)-layout|-force-glsl-scalar-layout")
#: These choose diagnostics, names and debug records, and change nothing that a kernel computes.
_WITHOUT_EFFECT = re.compile(
    r"-W.*|-warnings-\S+ .*|-g\d?|-obfuscate|-line-directive-mode .*|-fvk-use-entrypoint-name"
    r"|-emit-spirv-directly|-skip-spirv-validation|-verbose-paths"
)


def options_for(unit: Unit) -> dict[str, Any]:
    """slangpy's options for the flags, but for those that `macros` and `include_folders` give."""
    import slangpy

    # Our own builds have these too. Without lines, Slang's CUDA can move a read past a store.
    chosen = {"matrix_layout": "column_major", "debug_info": "minimal"}
    for flag in _whole_flags(unit.flags):
        if flag in _CHOICES:
            chosen.update([_CHOICES[flag]])
        elif not any(form.fullmatch(flag) for form in (_PREPROCESSOR, LAYOUT, _WITHOUT_EFFECT)):
            raise refusal(f"slangpy cannot be given the flag {flag}")
    return {
        option: getattr(getattr(slangpy, _ENUMERATIONS[option]), value)
        for option, value in chosen.items()
    }


def macros(unit: Unit) -> str:
    """Text that defines the unit's macros once, wherever it stands first.

    slangpy's own option would hand them to NVRTC too, where an `N` breaks Slang's prelude.
    """
    defines = dict(unit.defines)
    for flag in _whole_flags(unit.flags):
        if flag.startswith("-D"):
            name, _, value = flag[2:].lstrip().partition("=")
            defines[name] = value
    lines = ["#ifndef SLANGKIT_MACROS", "#define SLANGKIT_MACROS"]
    lines += [f"#define {name} {' '.join(value.splitlines())}" for name, value in defines.items()]
    return "\n".join([*lines, "#endif", ""])


def include_folders(unit: Unit) -> list[str]:
    """The search path, by the compiler's names for the folders."""
    flagged = [flag[2:].lstrip() for flag in _whole_flags(unit.flags) if flag.startswith("-I")]
    return [unit.name_of(folder) for folder in (*unit.include, *map(unit.path_of, flagged))]


def _whole_flags(words: Sequence[str]) -> list[str]:
    """Each flag joined with its value."""
    flags: list[str] = []
    for word in words:
        if flags and _TAKES_A_VALUE.fullmatch(flags[-1]):
            flags[-1] += " " + word
        else:
            flags.append(word)
    return flags
