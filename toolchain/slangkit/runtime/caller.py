"""A loaded kernel, and the path of one call. A wrong call never reaches the device."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import suggest, unsupported, usage_error
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.devices import images
from slangkit.devices.image_uses import ImageUse, ImageUses
from slangkit.devices.protocol import Dispatch, Sampling
from slangkit.interface.model import WIDEST_ACCESS, Binding
from slangkit.interface.packing import Packing, pointers_in
from slangkit.interface.types import Pointer, Sampler, fields_of
from slangkit.runtime import dlpack
from slangkit.runtime.arrays import IMAGE, Resident
from slangkit.runtime.session import DeviceSession, StoredArray
from slangkit.runtime.shipped import Shipped
from slangkit.runtime.signature import CallSignature, check_dtype, check_images, signature_of
from slangkit.spirv.module import Module
from slangkit.verify.cases.naming import names_for, spellings

Size = int | Sequence[int] | None

_LISTS = (list, tuple)
_NUMPY = (np.generic, np.ndarray)


def _dtype_behind(pointer: Pointer) -> str:
    """Empty unless all that it points at has one dtype."""
    held = {field.dtype for field in fields_of(pointer.target)} if pointer.target else set()
    return held.pop() if len(held) == 1 else ""


def _check_start(name: str, array: Resident, alignment: int) -> None:
    if array.start % alignment:
        message = f"'{name}' does not start at a multiple of {alignment} bytes"
        raise usage_error(message, hint="it is a slice of another tensor; pass a copy")


class KernelCaller:
    def __init__(
        self, session: DeviceSession, kernel: Shipped, specialize: Mapping[str, float]
    ) -> None:
        self.session, self.kernel = session, kernel
        self._pipeline, self.group_size = session.load(kernel, specialize)
        interface = kernel.program.interface
        self._most_groups = session.device.info.limits.groups
        self._most_threads = self._most_groups[0] * self.group_size[0]
        self._conditions = kernel.needs.conditions
        self._signatures: dict[tuple[Any, ...], CallSignature] = {}
        self._pointers = {
            word: _dtype_behind(pointer)
            for block in interface.constants
            for name, pointer in pointers_in(block.type, block.name)
            for word in spellings(name)
        }
        self._sampled = [
            binding
            for binding in interface.bindings
            if binding.used and binding.descriptor in ("sampler", "combined-image-sampler")
        ]
        self._image_uses: list[tuple[Binding, ImageUse]] = []
        if self._sampled and DEVICE_TARGETS[session.name] == "spirv":
            uses = ImageUses(Module(kernel.program.code))
            self._image_uses = [(b, uses.of(b)) for b in interface.bindings if b.used and b.image]
        sizes = {f"workgroup_{axis}": n for axis, n in zip("xyz", self.group_size, strict=True)}
        self._known = {"dtype": kernel.dtype, **sizes, **kernel.parameters}

    def packing_of(self, name: str) -> Packing:
        """How the elements of a structured buffer lie."""
        structured = [b for b in self.kernel.program.interface.bindings if b.element]
        for binding in (one for one in structured if name in spellings(one.name)):
            return Packing(binding.type, binding.stride)  # type: ignore[arg-type]
        hint = suggest(name, (binding.name for binding in structured))
        message = f"{self.kernel.id} has no structured buffer '{name}'"
        raise usage_error(message, self.kernel.location, hint)

    def call(
        self,
        arrays: Mapping[str, Any],
        threads: Size,
        groups: Size,
        constants: Mapping[str, Any],
        samplers: Mapping[str, Sequence[Sampling]],
        stream: Any,
    ) -> None:
        session = self.session
        session.require_open()
        streams, handle = session.streams, None
        if streams or stream is not None:
            handle = self._stream(stream, arrays, constants)
        residents = [self._resident(name, value, handle) for name, value in arrays.items()]
        key = (self, *arrays, *residents, *constants)
        signature, bindings = session.remembered.get(key) or session.remember(
            key, self._bind(dict(zip(arrays, residents, strict=True)), constants)
        )
        if type(threads) is int and groups is None and 0 <= threads <= self._most_threads:
            counts = -(-threads // self.group_size[0]), 1, 1
        else:
            counts = self._groups(threads, groups)
        if self._conditions:
            self._check_conditions(constants, signature)
        if signature.slots:
            constants = {**signature.slots, **constants}
        if self._pointers:
            constants = {**constants, **self._addresses(constants, handle)}
        blocks = {}
        for block in signature.blocks:
            blocks[block.key] = block.pack(constants)
        if samplers or self._sampled:
            samplers = self._samplings(samplers)
        if 0 not in counts:
            if streams:
                streams.use_stream(handle)
            session.device.dispatch(Dispatch(self._pipeline, counts, bindings, blocks, samplers))

    def _bind(
        self, residents: Mapping[str, Any], constants: Mapping[str, Any]
    ) -> tuple[CallSignature, dict[str, list[Any]]]:
        """The allocations for each variable, once the arrays are seen to fit."""
        given = {name: of if type(of) is tuple else (of,) for name, of in residents.items()}
        kinds = ((name, *[(one.kind, one.row == 3) for one in of]) for name, of in given.items())
        signature = self._signatures.get(key := (*kinds, *constants))
        if signature is None:
            signature = self._signatures[key] = signature_of(self.kernel, given, constants)
        for name, stride in signature.strides.items():
            for one in (one for one in given[name] if one.size % stride):
                message = f"'{name}' has {one.size:,} bytes, and each element takes {stride}"
                raise usage_error(message, self.kernel.location)
        for name, alignment in signature.alignments.items():
            for one in given[name]:
                _check_start(name, one, alignment)
        # Other targets guess at an image's type, and their devices know what each guess allows.
        if DEVICE_TARGETS[self.session.name] == "spirv":
            check_images(self.kernel, signature, given)
        return signature, {
            variable: [one.allocation for name in names for one in given[name]]
            for variable, names in signature.variables.items()
        }

    def _stream(
        self, stream: Any, arrays: Mapping[str, Any], constants: Mapping[str, Any]
    ) -> int | None:
        """The one that is named, or the tensors' library's current one. None is the device's."""
        if not self.session.streams:
            raise usage_error(f"{self.session.name} has no streams", hint="use the device nvrtc")
        if stream is not None:
            return dlpack.handle_of(stream)
        for value in (*arrays.values(), *constants.values()) if self._pointers else arrays.values():
            if library := dlpack.LIBRARIES[type(value)]:
                return dlpack.current_stream(library)
            for one in value if type(value) in _LISTS else ():
                if library := dlpack.LIBRARIES[type(one)]:
                    return dlpack.current_stream(library)
        return None

    def _resident(self, name: str, value: Any, stream: int | None) -> Any:
        """A `Resident`, or a tuple of them for a list."""
        session, library = self.session, dlpack.LIBRARIES[type(value)]
        if library == "torch" and session.streams:
            key = value.data_ptr(), value.dtype, value.shape, value.is_contiguous()
            return session.remembered.get(key) or session.remember(
                key, self._borrowed(dlpack.describe_torch(name, value))
            )
        if isinstance(stored := getattr(value, "_stored", None), StoredArray):
            if stored.session is not session:
                raise usage_error(f"'{name}' belongs to another opened device")
            return stored.resident
        if type(value) in _LISTS and not any(type(one) in _LISTS for one in value):
            return tuple([self._resident(name, one, stream) for one in value])
        if not (session.streams and hasattr(value, "__dlpack__")):
            message = f"'{name}' is a {type(value).__name__}, and not an array on {session.name}"
            raise usage_error(message, hint="copy it there with `device.array`")
        # The device's own stream waits for the default one.
        tensor, capsule = dlpack.describe(name, value, stream or 0)
        if not library:
            session.keep_borrowed(capsule)
        return session.remembered.get(tensor) or session.remember(tensor, self._borrowed(tensor))

    def _borrowed(self, tensor: dlpack.Tensor) -> Resident:
        assert self.session.streams
        allocation = self.session.streams.borrow(tensor.address, tensor.size)
        return Resident(allocation, tensor.dtype, tensor.size, tensor.row, tensor.address)

    def _groups(self, threads: Size, groups: Size) -> tuple[int, int, int]:
        size: Any = groups if threads is None else threads
        try:
            if threads is not None and groups is not None:
                raise TypeError
            if type(size) is int or isinstance(size, np.integer):
                x, y, z = int(size), 1, 1
            elif 1 <= len(size) <= 3:
                x, y, z = (*map(operator.index, size), 1, 1)[:3]
            else:
                raise TypeError
        except TypeError:
            message = "give exactly one of `threads` and `groups`, as one to three whole numbers"
            raise usage_error(message) from None
        if x < 0 or y < 0 or z < 0:
            raise usage_error(f"the dispatch {size} is negative")
        if threads is not None:
            wide, high, deep = self.group_size
            x, y, z = -(-x // wide), -(-y // high), -(-z // deep)
        most = self._most_groups
        if x > most[0] or y > most[1] or z > most[2]:
            message = f"it has {[x, y, z]} groups, and {self.session.name} allows {list(most)}"
            raise unsupported(message, self.kernel.location)
        return x, y, z

    def _check_conditions(self, constants: Mapping[str, Any], signature: CallSignature) -> None:
        """Those of `requires` that the constants can answer."""
        values = dict(self._known)
        for name, of in constants.items():
            values[name] = of.item() if isinstance(of, _NUMPY) and of.size == 1 else of
        for short, name in signature.spelled_out.items():
            values[short] = values[name]
        for condition in self._conditions:
            if condition.names <= values.keys() and not condition.evaluate(values):
                message = f"{self.kernel.id} requires {condition.text}"
                raise usage_error(message, self.kernel.location)

    def _addresses(self, constants: Mapping[str, Any], stream: int | None) -> dict[str, int]:
        addresses = {}
        for name in self._pointers.keys() & constants.keys():
            if not isinstance(constants[name], (int, list, tuple, np.integer)):
                target = self._resident(name, constants[name], stream)
                if target.kind == IMAGE:
                    raise usage_error(f"the pointer '{name}' is given an image")
                if (declared := self._pointers[name]) and isinstance(target.kind, str):
                    check_dtype(self.kernel, name, declared, target.kind)
                _check_start(name, target, WIDEST_ACCESS)
                addresses[name] = self.session.device.address(target.allocation)
        return addresses

    def _samplings(self, given: Mapping[str, Sequence[Sampling]]) -> dict[str, Sequence[Sampling]]:
        """By variable. The sampler that WGSL splits off a combined one goes by its image's name."""
        bindings = self.kernel.program.interface.bindings
        known = {word for binding in bindings for word in spellings(binding.name)}
        for name in (name for name in given if name not in known):
            message = f"{self.kernel.id} has no sampler '{name}'"
            raise usage_error(message, self.kernel.location, suggest(name, known))
        found = {}
        for binding in self._sampled:
            name = binding.name.removesuffix(".sampler") if binding.implicit else binding.name
            if not (words := names_for(name, given)) or not given[words[0]]:
                message = f"{self.kernel.id} needs a sampler for '{name}'"
                raise usage_error(message, self.kernel.location, "add it to `samplers`")
            found[name] = given[words[0]]
            # Handles to samplers of both kinds share one heap.
            if isinstance(binding.type, Sampler) and not binding.implicit:
                compares = binding.type.comparison
                if all(bool(one.compare) != compares for one in found[name]):
                    raise images.wrong_sampler(name, compares)
        if self._image_uses:
            self._check_samplings(found)
        return found

    def _check_samplings(self, found: Mapping[str, Sequence[Sampling]]) -> None:
        """Against what the code does with each image. A driver need not object to these."""
        states = {(b.set or 0, b.binding or 0): images.samplers_of(b, found) for b in self._sampled}
        for binding, use in self._image_uses:
            use.plain_samplings(binding.name, states)
            is_linear = any(all(one.filter == "linear" for one in states[at]) for at in use.filters)
            if is_linear and binding.image and not dtypes.is_float(binding.image.dtype):
                message = f"'{binding.name}' holds integers, which have no linear filtering"
                raise usage_error(message, self.kernel.location, "use a `nearest` sampler")
