"""How a call's names and dtypes fit a kernel's Interface.

That is worked out once for each way of calling a kernel, so that a call itself only moves values.
The rules for names and slots are those of tests, in `verify.cases.naming`.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from slangkit.core import dtypes
from slangkit.core.findings import SlangkitError, suggest, unsupported, usage_error
from slangkit.devices import images
from slangkit.interface.model import Binding
from slangkit.interface.packing import Packing
from slangkit.runtime.arrays import IMAGE, Resident
from slangkit.runtime.constants import BlockPacker
from slangkit.runtime.shipped import Shipped
from slangkit.verify.cases import naming
from slangkit.verify.cases.naming import spellings

#: An array, by the name that the call gives it and its place in a list, if it is in one.
Given = Mapping[str, Sequence[Resident]]


@dataclass
class CallSignature:
    #: For each variable, the names whose arrays fill its slots, in order.
    variables: dict[str, Sequence[str]] = field(default_factory=dict)
    #: For a name whose arrays hold elements of several numbers: the bytes of one element.
    strides: dict[str, int] = field(default_factory=dict)
    #: For each name: the multiple of bytes at which its arrays must start.
    alignments: dict[str, int] = field(default_factory=dict)
    #: The constants that are a heap's slots, and that the call leaves out.
    slots: dict[str, int] = field(default_factory=dict)
    #: The slot of each array that lies in the heap under a name of its own.
    in_heap: dict[str, int] = field(default_factory=dict)
    #: By a field's own name, which `requires` uses, the longer one that the call gives it.
    spelled_out: dict[str, str] = field(default_factory=dict)
    blocks: list[BlockPacker] = field(default_factory=list)


def signature_of(kernel: Shipped, given: Given, constants: Collection[str]) -> CallSignature:
    signature = CallSignature()
    _place_arrays(kernel, given, signature)
    bindings = kernel.program.interface.bindings
    is_one_heap = sum(binding.used and binding.kind == "heap" for binding in bindings) == 1
    for binding in bindings:
        for name in signature.variables.get(binding.name, ()):
            signature.alignments[name] = max(signature.alignments.get(name, 1), binding.alignment)
            # Several heaps may be views of one, and then nothing tells which view reads an array.
            for array in given[name] if is_one_heap or name not in signature.in_heap else ():
                _check_kind(kernel, binding, name, array)
                if binding.stride and not binding.implicit and array.kind != IMAGE:
                    signature.strides[name] = binding.stride
    _check_kernel_dtype(kernel, given)
    _place_constants(kernel, constants, signature)
    return signature


def _refusal(kernel: Shipped, message: str, hint: str = "") -> SlangkitError:
    return usage_error(message, kernel.location, hint)


def _place_arrays(kernel: Shipped, given: Given, signature: CallSignature) -> None:
    """Arrays go by a variable's name. Those that name none take the heap's slots, in order."""
    bindings = [b for b in kernel.program.interface.bindings if b.kind != "sampler"]
    known = {word for binding in bindings for word in spellings(binding.name)}
    named = {binding.name: naming.names_for(binding.name, given) for binding in bindings}
    used = [binding for binding in bindings if binding.used]
    taken = [named[one.name] for one in bindings if one.used or one.kind in ("heap", "texture")]
    others = naming.left_for_heap(given, kernel.program.interface, taken)
    heaps = [one.name for one in used if one.kind == "heap" and not named[one.name]]
    for binding in used:
        names = others if binding.name in heaps else named[binding.name]
        if not names:
            hint = suggest(binding.name, others)
            hint = hint if hint.startswith("did you mean") else "add it to the call's arrays"
            raise _refusal(kernel, f"{kernel.id} needs an array for '{binding.name}'", hint)
        count, room = sum(len(given[name]) for name in names), binding.count
        if count != 1 if room is None else not 0 < count <= (room or count):
            takes = "one array" if room is None else f"1 to {room}" if room else "at least one"
            raise _refusal(kernel, f"'{binding.name}' takes {takes}, but is given {count}")
        signature.variables[binding.name] = names
    if heaps:
        slots = [name for name in others for _ in given[name]]
        signature.in_heap = naming.slot_numbers([slots])
        return
    for name in (name for name in others if name not in known):
        raise _refusal(kernel, f"{kernel.id} has no variable '{name}'", suggest(name, known))


def _check_kind(kernel: Shipped, binding: Binding, name: str, array: Resident) -> None:
    if binding.kind == "other" and binding.descriptor != "uniform-buffer":
        raise unsupported(f"'{binding.name}' is no buffer or image", kernel.location)
    if (array.kind == IMAGE) != (binding.kind == "texture"):
        if binding.kind == "texture":
            raise _refusal(kernel, f"'{name}' must be an image", "make it with `device.image`")
        raise _refusal(kernel, f"'{name}' is an image, but the kernel takes a buffer")
    if not binding.element or not binding.stride:
        return
    hint = f"make it with `kernel.array('{binding.name}', values)`"
    if isinstance(array.kind, Packing):
        if (array.kind.stride, array.kind.fields) != (binding.stride, binding.element):
            raise _refusal(kernel, f"'{name}' has the layout of other records", hint)
        return
    held = {one.dtype for one in binding.element}
    if len(held) == 1:
        check_dtype(kernel, name, held.pop(), array.kind)
    numbers = binding.element[0].shape if len(binding.element) == 1 else ()
    if numbers and array.row == numbers[-1] == 3 and binding.stride % (3 * dtypes.size(array.kind)):
        message = f"an element of '{name}' takes {binding.stride} bytes here, with its padding"
        raise _refusal(kernel, message, hint)


def check_images(kernel: Shipped, signature: CallSignature, given: Given) -> None:
    """Arrays at one binding are views of one heap, and an image need fit only one of them."""
    declared = [one for one in kernel.program.interface.bindings if one.used and one.image]
    for binding in declared:
        views = [
            one for one in declared if (one.set, one.binding) == (binding.set, binding.binding)
        ]
        for array in (one for name in signature.variables[binding.name] for one in given[name]):
            if array.texture and not any(images.fits(view, array.texture) for view in views):
                images.require_fit(binding, array.texture)
                images.require_declared_format(binding, array.texture)


def check_dtype(kernel: Shipped, name: str, declared: str, given: str) -> None:
    if given != declared and not _is_alike(declared, given):
        message = f"'{name}' is {given}, but the kernel declares it as {declared}"
        raise _refusal(kernel, message, f"convert it to {dtypes.to_numpy(declared).name}")


def _is_alike(declared: str, given: str) -> bool:
    """Integers may differ in sign, since PyTorch can do little with unsigned ones."""
    if dtypes.is_float(declared) or dtypes.is_float(given):
        return declared == given
    return dtypes.size(declared) == dtypes.size(given)


def _check_kernel_dtype(kernel: Shipped, given: Given) -> None:
    """A byte-address buffer declares no type, so only the kernel's `dtype` can tell."""
    bindings = kernel.program.interface.bindings
    if not any(b.used and b.kind in ("buffer", "heap") and not b.stride for b in bindings):
        return
    floats = {
        array.kind: name
        for name, arrays in given.items()
        for array in arrays
        if array.kind in dtypes.NAMES and dtypes.is_float(str(array.kind))
    }
    takes_doubles = kernel.dtype == "f64" or "f64" in kernel.program.interface.features
    for dtype, name in floats.items():
        is_stranger = dtypes.is_float(kernel.dtype) and kernel.dtype not in floats
        # A kernel that states no dtype is listed as f32, whatever it reads.
        if (dtype == "f64" and not takes_doubles) or (is_stranger and kernel.dtype != "f32"):
            hint = f"convert it to {dtypes.to_numpy(kernel.dtype).name}, or load another dtype"
            raise _refusal(
                kernel, f"'{name}' is {dtype}, but {kernel.id} is for {kernel.dtype}", hint
            )


def _place_constants(kernel: Shipped, given: Collection[str], signature: CallSignature) -> None:
    known = {name for condition in kernel.needs.conditions for name in condition.names}
    missing, taken = [], set[str]()
    for block in kernel.program.interface.constants:
        names = {}
        for one in block.fields:
            whole, is_read = f"{block.name}.{one.name}", block.name in kernel.read_blocks
            known.update(spellings(whole))
            own = spellings(whole)[-1]
            if found := naming.names_for(whole, given):
                names[one.name] = found[0]
                taken.update(found)
            elif (numbers := naming.default_of(whole, is_read, signature.in_heap.get)) is None:
                missing.append(own)
            elif numbers:
                names[one.name], signature.slots[own] = own, numbers[0]
        signature.blocks.append(BlockPacker(block, names, kernel.location))
    short = {spellings(name)[-1]: name for name in sorted(taken)}
    signature.spelled_out = {own: name for own, name in short.items() if own not in taken}
    for name in (name for name in given if name not in known):
        hint = suggest(name, (word for word in known if "." not in word))
        raise _refusal(kernel, f"{kernel.id} has no constant '{name}'", hint)
    if missing:
        listed = ", ".join(f"'{name}'" for name in missing)
        raise _refusal(kernel, f"{kernel.id} needs a value for {listed}", "add it to `constants`")
