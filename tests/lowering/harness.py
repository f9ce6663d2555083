"""Run one kernel on one device, with arrays in and arrays out."""

import atexit
import functools
import os
import pathlib

import numpy as np
import pytest

from slangkit.compiler import tint
from slangkit.core import dtypes
from slangkit.core.findings import Finding
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.core.workers import Worker
from slangkit.devices import catalog
from slangkit.interface.features import FEATURES
from slangkit.verify.cases.launch import Launch
from slangkit.verify.running import job as jobs
from slangkit.verify.running.job import Job
from snippets import buffer, compiled
from snippets import kernel as kernel


def program(source, target="wgsl", flags=(), suffix=".slang"):
    return compiled(source, target, flags, suffix)


def wgsl(source, flags=()):
    return program(source, "wgsl", flags).code.decode()


@functools.cache
def _tint():
    checker = tint.Tint()
    atexit.register(checker.close)
    return checker


def tint_findings(text, interface=None):
    """Errors and warnings alike; none where Tint is not installed."""
    return _tint().check(text, interface) if tint.find() else []


@functools.cache
def _open(name):
    tests, root = map(str, pathlib.Path(__file__).parents[1:3])
    path = os.pathsep.join(filter(None, [tests, root, os.environ.get("PYTHONPATH")]))
    worker = Worker(f"{name} device", {"PYTHONPATH": path})
    atexit.register(worker.close)
    return worker, catalog.probe(name, worker)


def _with_device(name, function, *arguments):
    return function(catalog.open_device(name), *arguments)


def job(built, buffers, *, groups=1, heaps=None, bind=None, constants=None, specialize=None):
    """Buffers bind by name unless `bind` or `heaps` says otherwise. Constants go by field."""
    interface, bindings = built.interface, {}
    for binding in interface.bindings:
        if binding.used and binding.kind == "heap":
            bindings[binding.name] = tuple((heaps or {}).get(binding.name, buffers))
        elif binding.used:
            bindings[binding.name] = ((bind or {}).get(binding.name, binding.name),)
    fields = {
        field.name: np.asarray(constants[field.name], dtypes.to_numpy(field.dtype))
        for block in interface.constants
        for field in block.fields
    }
    values = {block.name: fields for block in interface.constants}
    given = {name: buffer(name, array) for name, array in buffers.items()}
    axes = groups if isinstance(groups, tuple) else (groups, 1, 1)
    return Job(given, (Launch(built, axes, bindings, values, specialize or {}),))


class Device:
    """A test skips where an adapter lacks a feature. A refusal for any other reason fails it."""

    def __init__(self, name):
        self.name, self.target = name, DEVICE_TARGETS[name]
        self._worker, self.info = _open(name)
        assert not isinstance(self.info, Finding), f"ask `need` for {name}: {self.info.message}"

    def use(self, function, *arguments):
        """Call a module's function in the worker, with the open device as its first argument."""
        return self._worker.call(_with_device, self.name, function, *arguments, timeout=120)

    def call(self, method, *arguments):
        """`run` or `time` a job."""
        return self.use(getattr(jobs, method), *arguments)

    def run(self, source, buffers, flags=(), suffix=".slang", **launch):
        """Every buffer after one dispatch. WGSL must also please Tint."""
        built = program(source, self.target, flags, suffix)
        if missing := set(FEATURES).intersection(built.interface.features) - set(
            self.info.features
        ):
            assert not catalog.TRAITS[self.name].is_simulated, f"the simulator lacks {missing}"
            pytest.skip(f"{self.name} lacks {', '.join(sorted(missing))}")
        if self.name == "webgpu" and "f64" not in built.interface.features:
            assert tint_findings(built.code.decode(), built.interface) == []
        outcome = self.call("run", job(built, buffers, **launch))
        assert outcome.findings == ()
        return {
            name: outcome.buffers[name][: array.nbytes].view(array.dtype).reshape(array.shape)
            for name, array in buffers.items()
        }


def random(dtype, *shape, seed=0):
    """Floats near 1, or integers over their whole range."""
    rng, dtype = np.random.default_rng(seed), dtypes.to_numpy(dtype)
    if dtype.kind not in "ui":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def zeros(dtype, *shape):
    return np.zeros(shape, dtypes.to_numpy(dtype))
