"""Compile a kernel and run it on the simulator, in this process."""

import numpy as np

from slangkit.core import dtypes
from slangkit.devices.catalog import open_device
from slangkit.verify.cases.launch import Launch
from slangkit.verify.running.job import Job
from slangkit.verify.running.second_look import run_with_exact_calls
from snippets import buffer as buffer
from snippets import compiled
from snippets import kernel as kernel

LEVELS = {"default": (), "O0": ("-O0",)}


def program(source, flags=()):
    return compiled(source, "spirv", flags)


def launch(built, names, groups=1, constants=None, specialize=None):
    """Buffers bind by name, a heap holds them all in order, and constants go by field."""
    interface = built.interface
    bindings = {b.name: tuple(names) if b.kind == "heap" else (b.name,) for b in interface.bindings}
    values = {
        block.name: {
            field.name: np.asarray(constants[field.name], dtypes.to_numpy(field.dtype))
            for field in block.fields
        }
        for block in interface.constants
    }
    axes = groups if isinstance(groups, tuple) else (groups, 1, 1)
    used = {b.name: bindings[b.name] for b in interface.bindings if b.used}
    return Launch(built, axes, used, values, specialize or {})


def job(sources, arrays, *, roles=None, flags=(), timeout=60, subgroup_size=32, **options):
    """One dispatch of each source, in order."""
    buffers = {
        name: buffer(name, a, (roles or {}).get(name, "inout")) for name, a in arrays.items()
    }
    sources = [sources] if isinstance(sources, str) else sources
    launches = tuple(launch(program(source, flags), arrays, **options) for source in sources)
    return Job(buffers, launches, timeout, subgroup_size)


def arrays_of(outcome, like):
    return {
        name: outcome.buffers[name][: array.nbytes].view(array.dtype).reshape(array.shape)
        for name, array in like.items()
    }


def simulate(given):
    return run_with_exact_calls(open_device("sim"), given)


def findings(sources, arrays, **options):
    return simulate(job(sources, arrays, **options)).findings


def run(sources, arrays, **options):
    """Every buffer after a run that must be clean."""
    outcome = simulate(job(sources, arrays, **options))
    assert outcome.findings == (), outcome.findings
    return arrays_of(outcome, arrays)
