"""Finds the plain loads and stores through which workgroups can pass data to each other.

Other accesses may be served by a cache that only their own workgroup uses. SPIR-V marks the
difference in two ways. In the GLSL memory model, a variable or a struct's member is decorated
`Coherent` or `Volatile`. In the Vulkan memory model, the access has memory operands.
"""

from __future__ import annotations

from collections import defaultdict

from slangkit.spirv.module import Decorations, Instruction, Module
from slangkit.spirv.types import Type

#: The scopes that hold every workgroup: CrossDevice, Device and QueueFamily.
DEVICE_SCOPES = (0, 1, 5)
#: Bits of an instruction's memory semantics.
BUFFER_MEMORY, SHARED_MEMORY = 0x40, 0x100
_IMAGE_MEMORY = 0x800
_MAKE_AVAILABLE, _MAKE_VISIBLE = 0x2000, 0x4000
#: Bits of an access's memory operands.
_VOLATILE, _ALIGNED, _POINTER_AVAILABLE, _POINTER_VISIBLE, _NON_PRIVATE = 0x1, 0x2, 0x8, 0x10, 0x20
#: The position of each instruction's memory operands among its arguments.
_OPERANDS_AT = {
    "Load": 1,
    "Store": 2,
    "CopyMemory": 2,
    "CooperativeMatrixLoadKHR": 3,
    "CooperativeMatrixStoreKHR": 4,
}
#: The same for image operands, and those of their bits that stand for the above.
_IMAGE_OPERANDS_AT = {"ImageRead": 2, "ImageWrite": 3}
_VOLATILE_TEXEL, _SCOPED_TEXEL = 0x800, 0x100 | 0x200


class Coherence:
    def __init__(self, module: Module, type_of: dict[int, Type]) -> None:
        self._module, self._type_of = module, type_of
        self._pointers = self._decorated_pointers()
        #: The bits of a fence's semantics that make it cover what is bound: buffers and images.
        self.bound_memory = BUFFER_MEMORY
        if any(i.op in ("ImageWrite", "ImageTexelPointer") for i in module.instructions()):
            self.bound_memory |= _IMAGE_MEMORY
        #: The semantics of all the fences and atomics whose scope is the device, together.
        self._semantics = 0
        for op, _, _, args, _ in module.instructions():
            if op in ("MemoryBarrier", "ControlBarrier"):
                self._note_semantics(*args[-2:])
            elif op.startswith("Atomic"):
                self._note_semantics(*args[1:3])

    def covers(self, instruction: Instruction, writes: bool) -> bool:
        """Whether an instruction's write can reach other workgroups, or its read see theirs."""
        op, args = instruction.op, instruction.args
        if op in _IMAGE_OPERANDS_AT:
            return self._covers_texel(args[0], args[_IMAGE_OPERANDS_AT[op] :])
        if op not in _OPERANDS_AT:
            return op.startswith("Atomic")
        pointer = args[1] if op == "CopyMemory" and not writes else args[0]
        if pointer in self._pointers:
            return True
        flags, *extra = args[_OPERANDS_AT[op] :] or (0,)
        if flags & _VOLATILE:
            return True
        if flags & (_POINTER_AVAILABLE | _POINTER_VISIBLE):
            scope = extra[1] if flags & _ALIGNED else extra[0]
            if self._constant(scope) in DEVICE_SCOPES:
                return True
        # A fence can do for every access that is not private what these operands do for one.
        by_fence = self._semantics & (_MAKE_AVAILABLE if writes else _MAKE_VISIBLE)
        return bool(flags & _NON_PRIVATE and by_fence)

    def _covers_texel(self, image: int, operands: tuple[int, ...]) -> bool:
        flags = operands[0] if operands else 0
        if image in self._pointers or flags & _VOLATILE_TEXEL:
            return True
        # No other operand of a load or a store follows the scope.
        return bool(flags & _SCOPED_TEXEL) and self._constant(operands[-1]) in DEVICE_SCOPES

    def _note_semantics(self, scope: int, semantics: int) -> None:
        bits = self._constant(semantics) or 0
        if self._constant(scope) in DEVICE_SCOPES and bits & BUFFER_MEMORY:
            self._semantics |= bits

    def _constant(self, result: int) -> int | None:
        declared = self._module.globals.get(result)
        return declared.args[0] if declared and declared.op.endswith("Constant") else None

    def _decorated_pointers(self) -> set[int]:
        """Every pointer that may lead into a decorated variable or member, and their images."""
        module = self._module
        members = {key for key, marks in module.member_decorations.items() if _is_coherent(marks)}
        queue = [result for result, marks in module.decorations.items() if _is_coherent(marks)]
        derived: dict[int, list[int]] = defaultdict(list)
        for op, _, result, args, _ in module.instructions():
            if op.endswith("AccessChain") or op == "CopyObject":
                derived[args[0]].append(result)
                if members and "Ptr" not in op and self._enters(members, args[0], args[1:]):
                    queue.append(result)
            elif op == "Load" and self._type_of[result].kind == "Image":
                derived[args[0]].append(result)
            elif op in ("Phi", "Select"):
                for source in args:
                    derived[source].append(result)
            elif op == "FunctionCall":
                parameters = module.functions[args[0]].parameters
                for parameter, argument in zip(parameters, args[1:], strict=True):
                    derived[argument].append(parameter.id)
        found = set()
        while queue:
            if (pointer := queue.pop()) not in found:
                found.add(pointer)
                queue += derived.get(pointer, ())
        return found

    def _enters(self, members: set[tuple[int, int]], base: int, indices: tuple[int, ...]) -> bool:
        """Whether an access chain passes through one of `members`."""
        of = self._type_of[base].element
        for index in indices:
            if of and of.members:
                position = self._constant(index) or 0
                if (of.id, position) in members:
                    return True
                of = of.members[position].type
            elif of:
                of = of.element
        return False


def _is_coherent(marks: Decorations) -> bool:
    return "Coherent" in marks or "Volatile" in marks
