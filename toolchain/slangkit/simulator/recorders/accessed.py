"""The elements that a load, a store or an atomic in a journal touched in one lane."""

from __future__ import annotations

from slangkit.simulator.access import LOW
from slangkit.simulator.memory import Memory
from slangkit.simulator.recorders import wording
from slangkit.simulator.recorders.journal import Journal, JournalEntry
from slangkit.simulator.recorders.wording import Element
from slangkit.simulator.values import plain
from slangkit.spirv.types import Type

_SIGNS = {"": "=", "Store": "=", "Exchange": "=", "CompareExchange": "=", "ISub": "-="}
_SIGNS |= {"IAdd": "+=", "FAddEXT": "+=", "And": "&=", "Or": "|=", "Xor": "^="}


def sign_of(atomic: str) -> str:
    """How a write changes memory by its operand, such as `+=` or `max=`."""
    bounds = (f"{bound.lower()}=" for bound in ("Min", "Max") if bound in atomic)
    return _SIGNS.get(atomic) or next(bounds, f"{atomic} by")


def is_through_pointer(journal: Journal, entry: JournalEntry) -> bool:
    """Whether it reaches a buffer, the constants or shared memory through its first operand."""
    instruction, builder = entry.source.instruction, journal.kernel.builder
    if instruction.op not in ("Load", "Store") and not instruction.op.startswith("Atomic"):
        return False
    is_local = entry.source.ids[instruction.args[0]] in builder.places
    return not is_local and builder.type_of[instruction.args[0]].storage not in (
        "UniformConstant",
        "Image",
    )


def operand_of(entry: JournalEntry) -> int | None:
    """The id of the value that it puts into memory."""
    op, args = entry.source.instruction.op, entry.source.instruction.args
    if op in ("Store", "CooperativeMatrixStoreKHR"):
        return args[1]
    if op == "ImageWrite":
        return args[2]
    if op.startswith("Atomic") and len(args) > 3:
        return args[4] if "CompareExchange" in op else args[3]
    return None


def pointee_of(journal: Journal, entry: JournalEntry) -> Type:
    return journal.kernel.builder.pointee(entry.source.instruction.args[0])


def start_of(journal: Journal, entry: JournalEntry, lane: int) -> tuple[Memory | None, int]:
    """The memory that its pointer points into, if there is any, and the byte offset."""
    pointer = entry.source.ids[entry.source.instruction.args[0]]
    space, offset, _ = map(plain, journal.value(pointer, lane, entry.time))
    return journal.spaces.get(int(space)), int(offset)


def offsets_of(journal: Journal, entry: JournalEntry, lane: int) -> list[int]:
    """Of each of its scalars."""
    builder, pointer = journal.kernel.builder, entry.source.instruction.args[0]
    layout = builder.layout_at(entry.source.ids[pointer], builder.pointee(pointer))
    start = start_of(journal, entry, lane)[1]
    return [start + offset for offset, _ in layout.scalars]


def elements_of(journal: Journal, entry: JournalEntry, lane: int, scalar: int) -> list[Element]:
    """What one scalar of its value is in memory."""
    builder, operand = journal.kernel.builder, operand_of(entry)
    memory, whole = start_of(journal, entry, lane)[0], pointee_of(journal, entry)
    if operand is not None:
        value = journal.value(entry.source.ids[operand], lane, entry.time)
    else:
        value = journal.pick(entry.value, lane)
    if memory is None or value is None:
        return []
    path = wording.path_to(builder, whole, scalar)
    for index in path:
        value = value[index]
    of, offset = wording.follow(builder, whole, path)[1], offsets_of(journal, entry, lane)[scalar]
    if of.kind == "Pointer":
        return [Element(memory, offset, 8, wording.value_text(value, of))]
    return wording.elements_in(memory, offset, value, of, wording.narrow_bits(journal, entry, lane))


def name_of(journal: Journal, element: Element) -> str:
    """Constants have no names in their memory, and are known by their variable's layout."""
    if element.memory.role != "constant":
        is_outside = not 0 <= element.offset < element.memory.limit
        return element.name + " (out of bounds)" * is_outside
    space = next(space for space, memory in journal.spaces.items() if memory is element.memory)
    path = journal.kernel.variables[space >> 32 & LOW].layout.path(element.offset)
    return path.removeprefix(".") or element.name
