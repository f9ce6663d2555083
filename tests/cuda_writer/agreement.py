"""Shipped CUDA against the simulator's run of the SPIR-V."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from lowering.harness import Device
from slangkit.compiler import nvrtc
from support import compile_unit


def origin(program):
    """Which writer made a program, and why."""
    return compile_unit(program.source.unit, "spirv", "cuda").entries[0].products["cuda"].origin


def both(cuda, source, resources, flags=(), **launch):
    """What each leaves. The CUDA must be our writer's, and NVRTC must accept it too."""
    program = cuda.program(source, flags)
    assert b"SLANG_CUDA_PRELUDE_H" not in program.code, origin(program)
    if cuda.is_emulated and nvrtc.version():
        nvrtc.compile_cuda(program.code.decode(), options=["--Ofast-compile=max"])
    return [one.run(source, resources, flags, **launch) for one in (cuda, Device("sim"))]


def agree(cuda, source, resources, rows=None, tolerance=0, flags=(), **launch):
    """Every buffer must agree. `rows` names the rows of `y`, for a failure's message."""
    got, expected = both(cuda, source, resources, flags, **launch)
    failures = []
    for name in resources:
        labels = rows if rows and name == "y" else [name]
        pairs = (np.reshape(one[name], (len(labels), -1)) for one in (got, expected))
        for label, found, wanted in zip(labels, *pairs, strict=True):
            try:
                if tolerance:
                    assert_allclose(found, wanted, tolerance, tolerance, err_msg=label)
                else:
                    assert_array_equal(found, wanted, label)
            except AssertionError as failure:
                failures.append((label, failure))
    assert not failures, f"these differ: {[label for label, _ in failures]}{failures[0][1]}"
    return got


def stores(expressions, threads, form="{}"):
    """Statements that fill a row of `y` with each expression."""
    return "\n".join(
        f"y[{row * threads} + i] = {form.format(text)};" for row, text in enumerate(expressions)
    )
