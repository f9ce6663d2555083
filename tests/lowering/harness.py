"""Run one kernel on one device, with arrays in and arrays out."""

import atexit
import dataclasses
import functools
import os
import pathlib

import numpy as np
import pytest

from slangkit.compiler import tint
from slangkit.core import dtypes
from slangkit.core.findings import Finding, SlangkitError
from slangkit.core.targets import DEVICE_TARGETS
from slangkit.core.workers import Worker
from slangkit.devices import catalog
from slangkit.devices.protocol import Sampling, Texture, VertexInput
from slangkit.interface import texels
from slangkit.interface.features import FEATURES
from slangkit.interface.formats import FORMATS
from slangkit.verify.cases.launch import Drawing, Launch
from slangkit.verify.running import job as jobs
from slangkit.verify.running.job import Job
from snippets import buffer, compiled
from snippets import kernel as kernel

EMULATOR = "emulator"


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


def python_path(emulates_cuda=False):
    """For a process that runs tests' code. In it, the CUDA emulator can stand for `nvrtc`."""
    tests, root = pathlib.Path(__file__).parents[1:3]
    emulator = tests / "cuda_writer" / "emulator" if emulates_cuda else None
    return os.pathsep.join(map(str, filter(None, [emulator, tests, root, os.getenv("PYTHONPATH")])))


@functools.cache
def _open(name, emulates_cuda):
    path = python_path(emulates_cuda)
    worker = Worker(f"{name} device", {"PYTHONPATH": path})
    atexit.register(worker.close)
    return worker, catalog.probe(name, worker)


def _with_device(name, function, *arguments):
    return function(catalog.open_device(name), *arguments)


def texture(values, format, dimension="2d", role="inout", mips=()):
    """An image from values by [layer or z,] [y,] x and channel. `mips` holds the later levels."""
    axes = {"buffer": 1, "1d": 1, "2d": 2, "3d": 3}[dimension]
    lengths = np.shape(values)[:-1]
    size = (*lengths[::-1][:axes], 1, 1)[:3]
    layers = lengths[0] if len(lengths) > axes else 1
    levels = [texels.encode(FORMATS[format], np.asarray(one)).ravel() for one in (values, *mips)]
    data = np.concatenate(levels)
    return Texture("", FORMATS[format], dimension, size, role, data, layers, len(levels))


def level_zero(image, data):
    """The inverse of `texture`."""
    (width, height, depth), place = next(image.levels())
    lengths = {"2d": (height, width), "3d": (depth, height, width)}.get(image.dimension, (width,))
    layers = (image.layers,) if image.layers > 1 else ()
    return texels.decode(image.format, data[place]).reshape(*layers, *lengths, -1)


def launch(
    built,
    resources=(),
    *,
    groups=1,
    heaps=None,
    bind=None,
    constants=None,
    specialize=None,
    samplers=None,
):
    """Resources bind by name unless `bind` or `heaps` says otherwise. Constants go by field.

    `heaps` gives the slots of any array. `samplers` has a `Sampling` by name, or a list of them.
    """
    interface, bindings = built.interface, {}
    for binding in interface.bindings:
        if not binding.used or binding.kind == "sampler":
            continue
        if binding.count is None:
            bindings[binding.name] = ((bind or {}).get(binding.name, binding.name),)
        else:
            bindings[binding.name] = tuple((heaps or {}).get(binding.name, resources))
    fields = {
        field.name: np.asarray(constants[field.name], dtypes.to_numpy(field.dtype))
        for block in interface.constants
        for field in block.fields
    }
    values = {block.name: fields for block in interface.constants}
    states = {
        name: (given,) if isinstance(given, Sampling) else tuple(given)
        for name, given in (samplers or {}).items()
    }
    axes = groups if isinstance(groups, tuple) else (groups, 1, 1)
    return Launch(built, axes, bindings, values, specialize or {}, states)


def job_of(resources, *launches):
    """`resources` has an array for each buffer, and a `texture(...)` for each image."""
    buffers, textures = {}, {}
    for name, given in resources.items():
        if isinstance(given, Texture):
            textures[name] = dataclasses.replace(given, name=name)
        else:
            buffers[name] = buffer(name, given)
    return Job(buffers, launches, textures=textures)


def job(built, resources, **arguments):
    return job_of(resources, launch(built, resources, **arguments))


class Device:
    """A test skips where an adapter lacks a feature. A refusal for any other reason fails it."""

    def __init__(self, name):
        """`name` is a device's, or EMULATOR for shipped CUDA without a GPU."""
        self.is_emulated = name == EMULATOR
        self.name = "nvrtc" if self.is_emulated else name
        self.target = DEVICE_TARGETS[self.name]
        self._worker, self.info = _open(self.name, self.is_emulated)
        assert not isinstance(self.info, Finding), f"ask `need` for {name}: {self.info.message}"

    def use(self, function, *arguments):
        """Call a module's function in the worker, with the open device as its first argument."""
        return self._worker.call(_with_device, self.name, function, *arguments, timeout=120)

    def call(self, method, *arguments):
        """`run` or `time` a job."""
        return self.use(getattr(jobs, method), *arguments)

    def program(self, source, flags=(), suffix=".slang"):
        """Built for this device. WGSL must also please Tint."""
        built = program(source, self.target, flags, suffix)
        if missing := set(FEATURES).intersection(built.interface.features) - set(
            self.info.features
        ):
            assert not catalog.TRAITS[self.name].is_simulated, f"the simulator lacks {missing}"
            pytest.skip(f"{self.name} lacks {', '.join(sorted(missing))}")
        if self.name == "webgpu" and "f64" not in built.interface.features:
            assert tint_findings(built.code.decode(), built.interface) == []
        return built

    def run(self, source, resources, flags=(), suffix=".slang", **arguments):
        """Every buffer, and level 0 of every image, after one dispatch."""
        built = self.program(source, flags, suffix)
        return self.results(resources, launch(built, resources, **arguments))

    def run_if_able(self, *arguments, **keywords):
        """As `run`, but None where the adapter says that it lacks a format or a feature."""
        try:
            return self.run(*arguments, **keywords)
        except pytest.skip.Exception:
            return None

    def draw(self, vertex, fragment, resources, *, count, targets, inputs=(), **arguments):
        """As `run`, for two sources. `inputs` names a buffer for each location, from 0.

        It takes the other fields of `Drawing`, and `per_instance`, which names some of `inputs`.
        """
        per_instance, layouts = arguments.pop("per_instance", ()), {}
        for location, name in inputs.items() if isinstance(inputs, dict) else enumerate(inputs):
            array = resources[name]
            dtype = dtypes.canonical(array.dtype.name)
            layouts[location] = (name, VertexInput(dtype, array[0].size, name in per_instance))
        fields = {field.name for field in dataclasses.fields(Drawing)}
        state = {name: arguments.pop(name) for name in fields.intersection(arguments)}
        first, second = (
            launch(self.program(source), resources, **arguments) for source in (vertex, fragment)
        )
        drawing = Drawing(first, layouts, tuple(targets), count, **state)
        return self.results(resources, dataclasses.replace(second, draw=drawing))

    def results(self, resources, *launches):
        try:
            outcome = self.call("run", job_of(resources, *launches))
        except SlangkitError as error:
            (first, *_) = error.findings
            is_lacking = first.message.endswith(f"which {self.name} lacks")
            may_lack = not os.environ.get("CI") and not catalog.TRAITS[self.name].is_simulated
            if first.kind == "unsupported" and is_lacking and may_lack:
                pytest.skip(first.message)
            raise
        assert outcome.findings == ()
        after = {}
        for name, given in resources.items():
            data = outcome.buffers[name]
            if isinstance(given, Texture):
                after[name] = level_zero(given, data)
            else:
                after[name] = data[: given.nbytes].view(given.dtype).reshape(given.shape)
        return after


def random(dtype, *shape, seed=0):
    """Floats near 1, or integers over their whole range."""
    rng, dtype = np.random.default_rng(seed), dtypes.to_numpy(dtype)
    if dtype.kind not in "ui":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def zeros(dtype, *shape):
    return np.zeros(shape, dtypes.to_numpy(dtype))
