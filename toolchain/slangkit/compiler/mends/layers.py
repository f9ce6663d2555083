"""A layer or a viewport index, for which Slang declares a capability of SPIR-V 1.5 in any version.

An earlier version has the same built-ins under other capabilities, which depend on the stage.
"""

from __future__ import annotations

import struct

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.spirv import names
from slangkit.spirv.module import Module

#: What stands for each capability before 1.5, in a geometry or a fragment shader.
_EARLIER = {"ShaderLayer": "Geometry", "ShaderViewportIndex": "MultiViewport"}
#: These stages need an extension instead. A mesh shader needs nothing.
_BEFORE_GEOMETRY = ("Vertex", "TessellationEvaluation")
_EXTENSION = b"SPV_EXT_shader_viewport_index_layer\0"


def mend(code: bytes, declared: Module) -> bytes:
    too_new = [name for name in _EARLIER if name in declared.capabilities]
    if not too_new or (code[6], code[5]) >= (1, 5):
        return code
    editor = Editor(code)
    numbered = {one.args[0] for one in editor.statements if one.op == "EntryPoint"}
    models = {name for name, one in names.numbers("ExecutionModel").items() if one in numbered}
    needs_extension = not models.isdisjoint(_BEFORE_GEOMETRY)
    wanted = ["ShaderViewportIndexLayerEXT"] if needs_extension else []
    if not models.isdisjoint(("Geometry", "Fragment")):
        wanted += (_EARLIER[name] for name in too_new)
    numbers = names.numbers("Capability")
    had = [one.args[0] for one in editor.statements if one.op == "Capability"]
    kept = [number for number in had if number not in (numbers[name] for name in too_new)]
    capabilities = dict.fromkeys([*kept, *(numbers[name] for name in wanted)])
    head = [Statement("Capability", 0, 0, (number,)) for number in capabilities]
    if needs_extension and _EXTENSION not in code:
        head.append(Statement("Extension", 0, 0, struct.unpack("<9I", _EXTENSION)))
    editor.statements[: len(had)] = head
    return editor.encode()
