"""Register, build and test Slang compute kernels.

The names in `__all__` are the public API. Every submodule is private, and may change.
They load on first use, since the command line and each worker pass through this file.
"""

TYPE_CHECKING = False  # type checkers read it as true, and importing `typing` takes time
if TYPE_CHECKING:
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
    from slangkit.core.version import __version__
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'slangkit' has no attribute {name!r}")
        from slangkit.api import records, registry
        from slangkit.core import version

        return next(vars(m)[name] for m in (version, records, registry) if name in vars(m))

    def __dir__():
        return __all__


__all__ = [
    "Artifact",
    "Error",
    "Finding",
    "Image",
    "In",
    "InOut",
    "Kernel",
    "Note",
    "Out",
    "Registry",
    "Sampler",
    "__version__",
    "address",
    "load",
]
