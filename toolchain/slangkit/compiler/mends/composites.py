"""A vector or array of specialization constants, which Slang may declare as a plain constant.

That is invalid, though the validator that comes with Slang lets it pass, and a driver may keep
the defaults in it whatever the host specializes.
"""

from __future__ import annotations

from slangkit.compiler.mends.editor import Editor
from slangkit.spirv.module import Module

_PLAIN = ("ConstantComposite", "ConstantCompositeReplicateEXT")


def mend(code: bytes, declared: Module) -> bytes:
    specialized: set[int] = set()
    wrong: set[int] = set()
    for constant in declared.globals.values():
        if constant.op in _PLAIN and not specialized.isdisjoint(constant.args):
            wrong.add(constant.id)
        if constant.op.startswith("SpecConstant") or constant.id in wrong:
            specialized.add(constant.id)
    if not wrong:
        return code
    editor = Editor(code)
    for statement in editor.statements:
        if statement.id in wrong:
            statement.op = "Spec" + statement.op
    return editor.encode()
