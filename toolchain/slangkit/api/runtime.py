"""Devices that are opened in the caller's process, as the public API shows them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slangkit.api.built import BuiltKernel
from slangkit.api.images import sampling_of
from slangkit.api.records import Sampler, public_errors
from slangkit.api.registry import Kernel
from slangkit.core.findings import Finding, SlangkitError, suggest, usage_error
from slangkit.core.targets import DEVICES
from slangkit.devices.protocol import Texture
from slangkit.runtime import arrays
from slangkit.runtime.caller import KernelCaller
from slangkit.runtime.session import DeviceSession, StoredArray

_NOTHING: Mapping[str, Any] = {}


def open_device(name: str, *, timeout: float = 60.0) -> Device:
    """Open a device in this process. `timeout` is for `sim`, which stops a longer wait."""
    with _errors():
        if name not in DEVICES:
            raise usage_error(f"unknown device '{name}'", hint=suggest(str(name), DEVICES))
        if not isinstance(timeout, Real) or not float(timeout) > 0:
            raise usage_error(f"`timeout` needs a number of seconds above 0, but is {timeout!r}")
        return Device(DeviceSession(name, timeout))


@contextmanager
def _errors() -> Iterator[None]:
    """A device that is lost asks its process to end, which only a worker should do."""
    with public_errors():
        try:
            yield
        except SystemExit as lost:
            hint = "the device cannot be used again in this process"
            raise SlangkitError(Finding("crash", str(lost), hint=hint)) from None


class DeviceArray:
    """A buffer or an image that stays on its device."""

    def __init__(self, stored: StoredArray) -> None:
        self._stored = stored
        self.shape: tuple[int, ...] = stored.shape

    def __repr__(self) -> str:
        kind = self._stored.resident.kind
        return f"<DeviceArray {kind if isinstance(kind, str) else 'record'}{list(self.shape)}>"

    def numpy(self) -> NDArray[Any]:
        """Wait for all calls so far, and give a copy of the values."""
        with _errors():
            return self._stored.session.read(self._stored)

    def write(self, values: ArrayLike) -> None:
        """Replace a buffer's values, after all calls so far."""
        with _errors():
            about, given = self._stored.about, _as_array(values)
            if isinstance(about, Texture):
                raise usage_error("an image cannot be written", hint="make another")
            if about.packing:
                contents = arrays.record_buffer(about.name, given, about.packing)
            else:
                contents = arrays.plain_buffer(about.name, given)
            if (contents.dtype, contents.shape) != (about.dtype, about.shape):
                raise usage_error(f"{self!r} cannot take {given.dtype}{list(given.shape)}")
            self._stored.session.write(self._stored, contents)

    @property
    def address(self) -> int:
        """What a pointer to its start holds. It is good while this array is alive."""
        session = self._stored.session
        with _errors():
            session.require_open()
            if isinstance(self._stored.about, Texture):
                raise usage_error("an image has no address")
            return session.device.address(self._stored.resident.allocation)


class LoadedKernel:
    """A kernel that is ready on one device. Call it to queue a dispatch."""

    def __init__(self, caller: KernelCaller) -> None:
        self._caller = caller
        self.id: str = caller.kernel.id
        self.workgroup_size: tuple[int, ...] = caller.group_size

    def __repr__(self) -> str:
        return f"<LoadedKernel {self.id} on {self._caller.session.name}>"

    def __call__(
        self,
        buffers: Mapping[str, Any],
        *,
        threads: int | Sequence[int] | None = None,
        groups: int | Sequence[int] | None = None,
        constants: Mapping[str, Any] | None = None,
        samplers: Mapping[str, Sampler | Sequence[Sampler]] | None = None,
        stream: Any = None,
    ) -> None:
        """Queue one dispatch, and return without waiting for it."""
        try:
            states = _samplings(samplers) if samplers else _NOTHING
            self._caller.call(buffers, threads, groups, constants or _NOTHING, states, stream)
        except (SlangkitError, SystemExit):
            # Entering the context only now keeps its cost off every good call.
            with _errors():
                raise
        except (AttributeError, TypeError, ValueError):
            with _errors():
                _demand_names(buffers=buffers)
                _demand_names_if_given(constants=constants, samplers=samplers)
            raise

    def array(self, name: str, values: ArrayLike) -> DeviceArray:
        """Copy records, vectors or matrices to the device, in the layout of that variable."""
        with _errors():
            buffer = arrays.record_buffer(
                name, _as_array(values), self._caller.packing_of(str(name))
            )
            return DeviceArray(self._caller.session.store(buffer, buffer.shape))


def _demand_names(**arguments: Any) -> None:
    for what, given in arguments.items():
        if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            raise usage_error(f"`{what}` must be a dict whose keys are the shader's names")


def _demand_names_if_given(**arguments: Any) -> None:
    _demand_names(**{what: given for what, given in arguments.items() if given is not None})


def _as_array(values: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise usage_error(f"these values make no array: {error}") from None


def _samplings(samplers: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [sampling_of(name, one) for one in (of if isinstance(of, (list, tuple)) else [of])]
        for name, of in samplers.items()
    }


class Device:
    """What `open_device` gives. It is for one thread at a time."""

    def __init__(self, session: DeviceSession) -> None:
        self._session, self._arrays = session, 0
        self.name: str = session.name
        self.adapter: str = session.device.info.adapter
        self.features: tuple[str, ...] = session.device.info.features

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.adapter}>"

    def load(
        self, kernel: Kernel | BuiltKernel, *, specialize: Mapping[str, float] | None = None
    ) -> LoadedKernel:
        with _errors():
            if not isinstance(kernel, (Kernel, BuiltKernel)):
                hint = "get one from `registry.kernel(name)`"
                raise usage_error(f"{kernel!r} is no kernel", hint=hint)
            _demand_names_if_given(specialize=specialize)
            return LoadedKernel(
                KernelCaller(self._session, kernel._shipped(self.name), specialize or {})
            )

    def array(self, values: ArrayLike, *, name: str = "") -> DeviceArray:
        """Copy a plain array to the device. The simulator's findings call it by `name`."""
        with _errors():
            buffer = arrays.plain_buffer(self._named(name), _as_array(values))
            return DeviceArray(self._session.store(buffer, buffer.shape))

    def image(
        self,
        values: ArrayLike,
        format: str,
        *,
        dimension: Literal["1d", "2d", "3d", "buffer"] = "2d",
        mips: Sequence[ArrayLike] = (),
        name: str = "",
    ) -> DeviceArray:
        """Copy an image to the device. `mips` are its levels after the first."""
        with _errors():
            if not isinstance(mips, Iterable):
                raise usage_error(f"`mips` must be a list of levels, but is {mips!r}")
            levels = [_as_array(level) for level in (values, *mips)]
            texture = arrays.texture(self._named(name), levels, format, dimension)
            return DeviceArray(self._session.store(texture, levels[0].shape))

    def _named(self, name: str) -> str:
        self._arrays += 1
        return str(name or f"array{self._arrays}")

    def wait(self) -> None:
        """Return when all calls so far are done. On `sim`, any finding raises `Error`."""
        with _errors():
            self._session.wait()

    def close(self) -> None:
        """Wait, then free its arrays and kernels."""
        with _errors():
            self._session.close()

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
