"""One opened device, with the arrays and the pipelines that the caller has put on it."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from slangkit.core.findings import SlangkitError, errors, suggest, unsupported, usage_error
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.devices import catalog, images
from slangkit.devices.protocol import Buffer, LoadOptions, Pipeline, Texture
from slangkit.devices.specialization import with_workgroup
from slangkit.devices.streams import StreamDevice
from slangkit.interface import texels
from slangkit.runtime.arrays import IMAGE, Resident
from slangkit.runtime.shipped import Shipped
from slangkit.verify.cases import inputs
from slangkit.verify.cases.constants import fitted
from slangkit.verify.running import fit

#: Arrays that nothing reaches are freed at the next wait. This many bytes of them force one.
_MOST_DROPPED_BYTES = 256 << 20
_MOST_BORROWED, _MOST_REMEMBERED = 1024, 4096

T = TypeVar("T")


class StoredArray:
    """An array on the device. Its memory is given back some time after it is dropped."""

    __slots__ = ("__weakref__", "about", "resident", "session", "shape")

    def __init__(
        self,
        session: DeviceSession,
        about: Buffer | Texture,
        shape: tuple[int, ...],
        held: Resident,
    ) -> None:
        self.session, self.about, self.shape, self.resident = session, about, shape, held


class DeviceSession:
    def __init__(self, name: str, timeout: float) -> None:
        try:
            self.device = catalog.open_device(name)
        except SlangkitError as error:
            why = error.findings[0]
            hint = why.hint or catalog.TRAITS[name].how_to_get
            raise unsupported(f"the device {name} is missing: {why.message}", hint=hint) from None
        self.name, self._timeout, self.is_open = name, timeout, True
        self.streams = self.device if isinstance(self.device, StreamDevice) else None
        #: What keeps other libraries' memory alive until the queued calls are done with it.
        self._borrowed: list[object] = []
        #: What calls have worked out about their arrays, for later calls with the same ones.
        self.remembered: dict[object, Any] = {}
        self._live: set[Resident] = set()
        self._dropped: list[Resident] = []
        self._pipelines: list[Pipeline] = []

    def require_open(self) -> None:
        if not self.is_open:
            raise usage_error("this device is closed", hint="open it again")

    def store(self, about: Buffer | Texture, shape: tuple[int, ...]) -> StoredArray:
        self.require_open()
        if sum(one.size for one in self._dropped) > _MOST_DROPPED_BYTES:
            self.wait()
        if isinstance(about, Texture):
            image = self.device.allocate_texture(about)
            held = Resident(image, IMAGE, len(about.data), texture=images.without_data(about))
        elif about.size > (limit := self.device.info.limits.buffer_bytes):
            raise unsupported(f"it takes {about.size:,} bytes, and {self.name} allows {limit:,}")
        else:
            row = shape[-1] if len(shape) > 1 else 0
            held = Resident(
                self.device.allocate(about), about.packing or about.dtype, about.size, row
            )
        stored = StoredArray(self, replace(about, data=np.empty(0, np.uint8)), shape, held)
        self._live.add(held)
        weakref.finalize(stored, self._drop, held).atexit = False
        return stored

    def _drop(self, held: Resident) -> None:
        if held in self._live:
            self._live.remove(held)
            self._dropped.append(held)

    def remember(self, key: object, value: T) -> T:
        if len(self.remembered) >= _MOST_REMEMBERED:
            self.remembered.clear()
        self.remembered[key] = value
        return value

    def keep_borrowed(self, capsule: object) -> None:
        if len(self._borrowed) >= _MOST_BORROWED:
            self.wait()
        self._borrowed.append(capsule)

    def write(self, stored: StoredArray, contents: Buffer) -> None:
        self.require_open()
        self.device.write(stored.resident.allocation, 0, contents.data)

    def read(self, stored: StoredArray) -> NDArray[Any]:
        self.wait()
        about, data = stored.about, self.device.read(stored.resident.allocation)
        if isinstance(about, Texture):
            _, first_level = next(about.levels())
            return texels.decode(about.format, data[first_level]).reshape(stored.shape)
        return np.array(inputs.elements(about, data))

    def load(
        self, kernel: Shipped, specialize: Mapping[str, float]
    ) -> tuple[Pipeline, tuple[int, ...]]:
        """The pipeline, and its workgroup's size."""
        self.require_open()
        interface, info = kernel.program.interface, self.device.info
        if interface.stage != "compute":
            message = (
                f"only compute kernels are called, and {kernel.id} is a {interface.stage} shader"
            )
            raise unsupported(message, kernel.location)
        known, chosen = {one.name: one for one in interface.specialization}, {}
        for name, value in specialize.items():
            if name not in known:
                message = f"{kernel.id} has no specialization constant '{name}'"
                raise usage_error(message, kernel.location, suggest(name, known))
            number = value.item() if isinstance(value, np.generic) else value
            chosen[name] = fitted(number, known[name].dtype, name, None, known[name].boolean)
        program = with_workgroup(kernel.program, DEVICE_TARGETS[self.name], chosen)
        unmet = fit.unmet_needs(kernel.needs, self.name, info)
        for why in (*unmet, *fit.unmet_limits(program.interface, self.name, info)):
            raise unsupported(f"{kernel.id} cannot run here: {why}", kernel.location)
        self._pipelines.append(self.device.load(program, LoadOptions(chosen, by_value=True)))
        return self._pipelines[-1], program.interface.workgroup_size

    def wait(self) -> None:
        """Raises what the device saw."""
        self.require_open()
        try:
            findings = errors(self.device.wait(self._timeout))
        finally:
            self._borrowed.clear()
            while self._dropped:
                self.remembered.clear()
                self.device.free(self._dropped.pop().allocation)
        if findings:
            raise SlangkitError(*findings)

    def close(self) -> None:
        if not self.is_open:
            return
        self._dropped += self._live
        self._live.clear()
        try:
            self.wait()
        finally:
            self.is_open = False
            while self._pipelines:
                self.device.unload(self._pipelines.pop())
