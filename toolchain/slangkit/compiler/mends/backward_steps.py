"""Arithmetic on a device pointer that may step backward, as in `p[-1]` or `p - n`.

SPIR-V says that the step is signed, but NVIDIA's driver misses the address for a negative one that
is narrower than 64 bits. So the address is worked out here, in two 32-bit halves, which needs no
capability that the module lacks. Readers that want the step itself get it back from `as_steps`.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

from slangkit.compiler.mends.editor import Editor, Statement
from slangkit.core import dtypes
from slangkit.spirv.module import Instruction, Module
from slangkit.spirv.types import Type, read_types

_CAPABILITY = "PhysicalStorageBufferAddresses"
_STEPS = ("PtrAccessChain", "InBoundsPtrAccessChain")
#: `p - n` negates `n` even if it is unsigned, and the optimizer may fold that into `n`'s own sum.
_NEGATIONS = ("SNegate", "ISub", "SpecConstantOp")
_KEEP_A_SIGN = ("IAdd", "IMul", "CopyObject")
#: What `_spelt_out` writes for a step, from the product to the moved pointer.
_SPELLING = [
    *("SMulExtended", "CompositeExtract", "CompositeExtract", "Bitcast", "Bitcast"),
    *("Bitcast", "CompositeExtract", "CompositeExtract"),
    *("IAddCarry", "CompositeExtract", "CompositeExtract", "IAdd", "IAdd"),
    *("CompositeConstruct", "Bitcast"),
]
#: Which of those takes the pointer apart.
_BASE = 5


def mend(code: bytes, declared: Module) -> bytes:
    if _CAPABILITY not in declared.capabilities:
        return code
    module = Module(code)
    types = read_types(module)
    parameters = (one for function in module.functions.values() for one in function.parameters)
    values = module.globals | {one.id: one for one in (*parameters, *module.instructions())}
    # For each step that needs the mend, the types of its pointer and of its count.
    backward: dict[int, tuple[Type, Type]] = {}
    for step in (one for one in module.instructions() if one.op in _STEPS):
        pointer, count = (types[values[operand].type] for operand in step.args[:2])
        is_narrow = pointer.storage == "PhysicalStorageBuffer" and dtypes.size(count.dtype) < 8
        if is_narrow and pointer.stride and _may_be_negative(step.args[1], values, types):
            backward[step.id] = pointer, count
    if not backward:
        return code
    editor = Editor(code)
    steps = [one for one in editor.statements if one.id in backward]
    spelt_out = {step: _spelt_out(editor, step, *backward[step.id]) for step in steps}
    editor.statements = [new for old in editor.statements for new in spelt_out.get(old, [old])]
    return editor.encode()


def as_steps(module: Module) -> Module:
    """The module with each mended step as one instruction again."""
    if _CAPABILITY not in module.capabilities:
        return module
    plain = copy.copy(module)
    plain.functions = {
        number: replace(function, blocks={n: _folded(one) for n, one in function.blocks.items()})
        for number, function in module.functions.items()
    }
    return plain


def _starts(block: list[Instruction]) -> list[int]:
    ops = [one.op for one in block]
    products = (at for at, op in enumerate(ops) if op == _SPELLING[0])
    return [at for at in products if ops[at : at + len(_SPELLING)] == _SPELLING]


def _folded(block: list[Instruction]) -> list[Instruction]:
    folded = list(block)
    for start in reversed(_starts(block)):
        end = start + len(_SPELLING)
        args = block[start + _BASE].args[0], block[start].args[0]
        folded[start:end] = [block[end - 1]._replace(op="PtrAccessChain", args=args)]
    return folded


def _may_be_negative(
    count: int, values: Mapping[int, Instruction], types: Mapping[int, Type]
) -> bool:
    pending, seen = [count], {count}
    while pending:
        value = values[pending.pop()]
        if value.op == "Constant":
            if value.args[0] >> 31:
                return True
        elif value.op in _NEGATIONS or types[value.type].dtype.startswith("i"):
            return True
        elif value.op in _KEEP_A_SIGN:
            pending += set(value.args) - seen
            seen.update(value.args)
    return False


def _spelt_out(editor: Editor, step: Statement, pointer: Type, of_count: Type) -> list[Statement]:
    (base, count, *indices), add = step.args, editor.add
    word, signed = (editor.declare("TypeInt", 0, 32, is_signed) for is_signed in (0, 1))
    halves = editor.declare("TypeVector", 0, word, 2)
    words, signed_words = (editor.declare("TypeStruct", 0, part, part) for part in (word, signed))
    out: list[Statement] = []

    def split(whole: int, part: int) -> list[int]:
        return [add(out, "CompositeExtract", part, whole, index) for index in (0, 1)]

    if of_count.dtype != "i32":
        count = add(out, "Bitcast" if of_count.dtype == "u32" else "SConvert", signed, count)
    stride = editor.declare("Constant", signed, pointer.stride or 0)
    product = split(add(out, "SMulExtended", signed_words, count, stride), signed)
    low_bytes, high_bytes = (add(out, "Bitcast", word, half) for half in product)
    low, high = split(add(out, "Bitcast", halves, base), word)
    low, carry = split(add(out, "IAddCarry", words, low, low_bytes), word)
    high = add(out, "IAdd", word, add(out, "IAdd", word, high, high_bytes), carry)
    address = add(out, "CompositeConstruct", halves, low, high)
    moved = add(out, "Bitcast", pointer.id if indices else step.type, address)
    if indices:
        add(out, "AccessChain", step.type, moved, *indices)
    out[-1].id = step.id
    return out
