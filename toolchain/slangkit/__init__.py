"""Register, build and test Slang shaders.

The names in `__all__` are the public API. Every submodule is private, and may change.
They load on first use, since the command line and each worker pass through this file.
"""

TYPE_CHECKING = False  # type checkers read it as true, and importing `typing` takes time
if TYPE_CHECKING:
    from slangkit.api.built import Built, BuiltKernel, load_built
    from slangkit.api.records import (
        Artifact,
        Error,
        Finding,
        Image,
        In,
        InOut,
        Note,
        Out,
        Sampler,
        address,
    )
    from slangkit.api.registry import Kernel, Registry, load
    from slangkit.api.runtime import Device, DeviceArray, LoadedKernel, open_device
    from slangkit.core.version import __version__
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'slangkit' has no attribute {name!r}")
        from importlib import import_module

        # In the order of their cost, and no further than is needed.
        homes = ("core.version", "api.records", "api.built", "api.registry", "api.runtime")
        modules = (import_module(f"slangkit.{home}") for home in homes)
        return next(vars(module)[name] for module in modules if name in vars(module))

    def __dir__():
        return __all__


__all__ = [
    "Artifact",
    "Built",
    "BuiltKernel",
    "Device",
    "DeviceArray",
    "Error",
    "Finding",
    "Image",
    "In",
    "InOut",
    "Kernel",
    "LoadedKernel",
    "Note",
    "Out",
    "Registry",
    "Sampler",
    "__version__",
    "address",
    "load",
    "load_built",
    "open_device",
]
