"""The kernel library's own tests, on its shipped CUDA."""

import pathlib

from lowering.harness import python_path
from support import results_of

ROOT = pathlib.Path(__file__).parents[2]


def test_every_portable_kernel_passes(cuda):
    environment = {"PYTHONPATH": python_path(cuda.is_emulated)}
    done, results = results_of(ROOT, "manifests", "-d", "nvrtc", "-j2", env=environment)
    assert done.returncode == 0, done.stderr
    portable = [
        one for one in results if "mma" not in one["kernel"] and "draw" not in one["kernel"]
    ]
    assert len(portable) > 150
    assert {(one["verdict"], one["form"]) for one in portable} == {("pass", "shipped")}
