"""Small kernels from text, and arrays as a device's buffers."""

import atexit
import functools
import hashlib
import pathlib
import tempfile
import textwrap

import numpy as np

import support
from slangkit.core import dtypes
from slangkit.devices.protocol import Buffer

_folder = tempfile.TemporaryDirectory()
atexit.register(_folder.cleanup)


def kernel(declarations, body, threads=64):
    """A source whose body has `i` (the dispatch's thread), `lane` (the group's) and `group`."""
    return (
        f"{textwrap.dedent(declarations)}\n"
        f'[shader("compute")] [numthreads({threads}, 1, 1)]\n'
        "void main(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex,"
        " uint3 group_id : SV_GroupID) {\n"
        f"uint i = id.x, group = group_id.x;\n{textwrap.dedent(body)}\n}}\n"
    )


@functools.cache
def compiled(source, target, flags=(), suffix=".slang"):
    path = pathlib.Path(_folder.name, hashlib.sha256(source.encode()).hexdigest()[:12] + suffix)
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return support.program(path, target, flags)


def buffer(name, array, role="inout"):
    data = np.frombuffer(array.tobytes() + bytes(-array.nbytes % 4), np.uint8).copy()
    return Buffer(name, dtypes.canonical(array.dtype.name), array.shape, role, data, array.nbytes)
