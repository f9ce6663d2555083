"""A kernel in the form that slangpy can run.

slangpy compiles from source, and cannot take these kernels as written: a push constant aborts
it on Vulkan, an unbounded heap gives no result, CUDA has no entry named `main`, and it has no
way to set a specialization constant. It also packs structured buffers tightly on Vulkan, where the
shipped SPIR-V has std430's padding. So it gets rewritten copies, in a scratch folder.
"""

from __future__ import annotations

import json
import math
import os
import posixpath
import re
import shutil
import tempfile
from typing import Any, NamedTuple

from slangkit.compiler import diagnostics
from slangkit.compiler.overlay import Overlay
from slangkit.compiler.sources import Sources
from slangkit.core import dtypes
from slangkit.core.disk import Disk, digest
from slangkit.core.findings import SlangkitError, compile_error, errors
from slangkit.devices.protocol import Launch
from slangkit.interface.model import Binding, Specialization

_MAIN = "slangkit_main"
#: Heaps grow in steps, so that tests with different numbers of buffers share a pipeline.
_HEAP_STEP = 4
_LAYOUT_FLAG = re.compile(r"-fvk-use-(scalar|dx|c)-layout|-force-glsl-scalar-layout")


class Pipeline(NamedTuple):
    pipeline: Any
    layout: Any
    #: Of the text that it was made from.
    hash: str


def overlay_for(launch: Launch) -> Overlay:
    interface = launch.program.interface
    lengths = {
        heap.name: -(-max(1, len(launch.bindings.get(heap.name, ()))) // _HEAP_STEP) * _HEAP_STEP
        for heap in interface.bindings
        if heap.count == 0
    }
    frozen = {c.name: _literal(c, launch.specialize.get(c.name)) for c in interface.specialization}
    renames = {"main": _MAIN} if launch.program.entry == "main" else {}
    is_default = not any(map(_LAYOUT_FLAG.fullmatch, launch.program.unit.flags))
    std430 = is_default and any(b.set is not None and _is_padded(b) for b in interface.bindings)
    return Overlay(True, lengths, frozen, renames, std430)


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


def make_pipeline(device: Any, launch: Launch, overlay: Overlay) -> Pipeline:
    import slangpy

    unit = launch.program.unit
    sources = Sources(unit, {}, Disk(), overlay)
    texts = {name: sources.read(name) or b"" for name in launch.program.files}
    with tempfile.TemporaryDirectory(prefix="slangkit-") as scratch:
        # Names may climb out of the source's folder, so it lies as deep as they climb.
        depth = max(
            name.split("/").count("..") for name in [*texts, *map(unit.name_of, unit.include)]
        )
        home = os.path.join(scratch, *["_"] * depth)
        for name, text in texts.items():
            os.makedirs(os.path.dirname(path := os.path.join(home, name)), exist_ok=True)
            with open(path, "wb") as file:
                marked = not name.endswith(".slang-module")
                file.write(
                    f"#line 1 {json.dumps(name, ensure_ascii=False)}\n".encode() * marked + text
                )
        # Only the files that the real compile read are here, so all their folders can be searched.
        folders = [posixpath.dirname(name) for name in texts]
        folders += [above for folder in folders for above in _ancestors(folder)]
        search = dict.fromkeys(["", *map(unit.name_of, unit.include), *folders])
        paths = [os.path.normpath(os.path.join(home, folder)) for folder in search]
        main = os.path.join(home, sources.main)
        if not main.endswith(".slang"):  # slangpy loads no other kind of file
            main = shutil.copy(main, main + ".slang")
        try:
            program = _link(device, launch, overlay, paths, main)
            pipeline = device.create_compute_pipeline(program)
        except (RuntimeError, slangpy.SlangCompileError) as error:
            if found := errors(diagnostics.parse(str(error))):
                raise SlangkitError(*(f.relocated(unit.path_of) for f in found)) from None
            reason = str(error).strip().partition("\n")[0]
            raise compile_error(f"slangpy could not make a pipeline: {reason}") from None
    text = b"\0".join([repr(unit.defines).encode(), *texts.values()])
    return Pipeline(pipeline, program.layout, digest(text))


def _ancestors(folder: str) -> list[str]:
    parts = folder.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def _link(device: Any, launch: Launch, overlay: Overlay, paths: list[str], main: str) -> Any:
    import slangpy

    unit, entry = launch.program.unit, launch.program.entry
    layouts = slangpy.SlangMatrixLayout
    by_row = "-matrix-layout-row-major" in unit.flags
    flags = "\0".join(unit.flags).replace("-D\0", "-D").split("\0")
    macros = dict(flag[2:].partition("=")[::2] for flag in flags if flag.startswith("-D"))
    options = {
        "include_paths": paths,
        "defines": dict(unit.defines) | macros,
        # As in our own builds. Without it, Slang's CUDA can read a value after a later store to it.
        "debug_info": slangpy.SlangDebugInfoLevel.minimal,
        "matrix_layout": layouts.row_major if by_row else layouts.column_major,
    }
    session = device.create_slang_session(options, add_default_include_paths=False)
    module = session.load_module(main)
    return session.link_program([module], [module.entry_point(overlay.renames.get(entry, entry))])
