"""A kernel in the form that slangpy can run.

slangpy compiles from source, and cannot take these kernels as written: a push constant aborts
it on Vulkan, an unbounded heap gives no result, CUDA has no entry named `main`, it has no way to
set a specialization constant, and it checks the file's other stages too. It also packs structured
buffers tightly on Vulkan, where the shipped SPIR-V has std430's padding. It cannot bind a
combined sampler, and the null one that it writes for an unused one crashes NVIDIA's driver. So it
gets rewritten copies of the build's snapshot, in a scratch folder.
"""

from __future__ import annotations

import json
import math
import os
import posixpath
import shutil
import tempfile
from collections.abc import Mapping, Sized
from itertools import pairwise
from typing import Any

import slangpy

from slangkit.compiler import namesakes, specializing
from slangkit.compiler.lexer import words
from slangkit.compiler.overlay import Overlay
from slangkit.compiler.snapshot import Snapshot
from slangkit.compiler.sources import PRECOMPILED, Sources, files_named
from slangkit.core import dtypes
from slangkit.core.text import decode
from slangkit.devices.protocol import Program
from slangkit.devices.slangpy import flags
from slangkit.devices.slangpy.faults import refusal, unused_combined_samplers
from slangkit.interface.model import Binding, Specialization
from slangkit.spirv.types import round_up

_MAIN = "slangkit_main"
#: Heaps grow in steps, so that tests with different numbers of buffers share a pipeline.
_HEAP_STEP = 4


def heap_length(slots: Sized) -> int:
    """The length that is compiled in for an unbounded array with these slots."""
    return round_up(max(1, len(slots)), _HEAP_STEP)


def overlay_for(
    program: Program, specialize: Mapping[str, int | float], lengths: Mapping[str, int]
) -> Overlay:
    interface, source = program.interface, program.source
    # A default that is written as another constant must not follow that one's specialization.
    frozen = {
        constant.name: _literal(constant, specialize.get(constant.name, constant.default))
        for constant in interface.specialization
    }
    renames = {"main": _MAIN} if source.entry == "main" else {}
    is_default = not any(map(flags.LAYOUT.fullmatch, source.unit.flags))
    std430 = is_default and any(b.set is not None and _is_padded(b) for b in interface.bindings)
    handles = tuple(unused_combined_samplers(interface))
    return Overlay(True, lengths, frozen, renames, std430, compute_only=True, handles=handles)


def _is_padded(binding: Binding) -> bool:
    """Without padding, std430 and slangpy's scalar layout are the same."""
    sizes = (math.prod(field.shape) * dtypes.size(field.dtype) for field in binding.element or ())
    return binding.used and sum(sizes) != (binding.stride or 0)


def _literal(constant: Specialization, value: float | None) -> str:
    if value is None:
        return ""
    if constant.boolean:
        return "true" if value else "false"
    if constant.dtype[0] in "iu":
        return str(int(value)) + {"u32": "u", "i64": "ll", "u64": "ull"}.get(constant.dtype, "")
    special = {"inf": "1.0 / 0.0", "-inf": "-1.0 / 0.0", "nan": "0.0 / 0.0"}
    return special.get(str(value), repr(float(value)) + "l" * (constant.dtype == "f64"))


def refuse_other_imports(source: Snapshot) -> None:
    """slangpy searches all the copies' folders in turn, and takes any precompiled module."""
    if any(b"glsl" in data and _imports_glsl(data) for data in source.contents.values()):
        raise refusal("slangpy's compiler has no `glsl` module")
    sources = Sources(source)
    stems = [posixpath.splitext(posixpath.basename(name))[0] for name in source.contents]
    for name, stem in zip(source.contents, stems, strict=True):
        if stems.count(stem) == 1 or os.path.isabs(name):
            continue
        if name.endswith(PRECOMPILED):
            raise refusal(f"slangpy would take {name}, even if it is stale, and not its source")
        if len(set(files_named(source.inputs, name)).intersection(source.contents)) > 1:
            raise refusal(f"slangpy cannot give each importer its nearest '{stem}'")
    if len(set(stems)) < len(stems):
        for name in source.contents:
            sources.read(name)
        if namesakes.tell_apart(sources):
            raise refusal("slangpy cannot tell two modules of one name apart")


def _imports_glsl(data: bytes) -> bool:
    return ("import", "glsl") in pairwise(words(decode(data)))


def link(device: Any, source: Snapshot, overlay: Overlay) -> Any:
    """slangpy's linked program. Raises what slangpy raises."""
    options, include = flags.options_for(source.unit), flags.include_folders(source.unit)
    with tempfile.TemporaryDirectory(prefix="slangkit-") as scratch:
        # Names may climb out of the source's folder, so it lies as deep as they climb.
        depth = max(name.split("/").count("..") for name in [*source.contents, *include])
        home = os.path.join(scratch, *["_"] * depth)
        # An absolute name is of one of Slang's own modules, which slangpy finds where it lies.
        names = [name for name in source.contents if not os.path.isabs(name)]
        for name in names:
            os.makedirs(os.path.dirname(path := os.path.join(home, name)), exist_ok=True)
            with open(path, "wb") as file:
                file.write(_rewritten(source, name, overlay))
        # Only the files that the real compile read are here, so all their folders can be searched.
        folders = [posixpath.dirname(name) for name in names]
        folders += [above for folder in folders for above in _ancestors(folder)]
        search = dict.fromkeys(["", *include, *folders])
        options["include_paths"] = [os.path.normpath(os.path.join(home, one)) for one in search]
        main = os.path.join(home, os.path.basename(source.unit.source))
        if not main.endswith(".slang"):  # slangpy loads no other kind of file
            main = shutil.copy(main, main + ".slang")
        session = device.create_slang_session(options, add_default_include_paths=False)
        module = session.load_module(main)
        name = overlay.renames.get(source.entry, source.entry)
        return _specialized(session, module, name, source)


def _specialized(session: Any, module: Any, name: str, source: Snapshot) -> Any:
    unit, modules = source.unit, [module]
    main = os.path.basename(unit.source)
    names = [main, *(n for n in source.contents if n != main and not n.endswith(".slang-module"))]
    texts = {file: unit.text_of(file, source.contents[file]) for file in names}
    conformances = [slangpy.TypeConformance(*conformance) for conformance in unit.conformances]
    entry = module.entry_point(name, conformances)
    if unit.generics and (given := specializing.generic_arguments(unit, source.entry, texts)):
        entry = entry.specialize([slangpy.SpecializationArg.from_expr(one) for one in given])
    if unit.externs:
        exports = specializing.exports(unit, texts, module.name)
        modules.append(session.load_module_from_source("slangkit_exports", exports))
    return session.link_program(modules, [entry])


def _rewritten(source: Snapshot, name: str, overlay: Overlay) -> bytes:
    if name.endswith(".slang-module"):
        return source.contents[name]
    text = source.unit.text_of(name, source.contents[name])
    marker = f"#line 1 {json.dumps(name, ensure_ascii=False)}\n"
    return (flags.macros(source.unit) + marker + overlay(text)).encode(errors="replace")


def _ancestors(folder: str) -> list[str]:
    parts = folder.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]
