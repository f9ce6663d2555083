"""naga as the validator, where Tint is missing."""

from slangkit.core.disk import Disk
from slangkit.core.workers import Worker
from slangkit.devices import catalog

SOURCE = """
override divisor = DIVISOR;
override quotient = 12u / divisor;
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(2, 2) fn main(@builtin(VALUE) i: u32) { y[i] = quotient; }
"""


def test_naga_makes_the_pipeline_and_passes_over_what_wgpu_lacks(need):
    need("webgpu")
    naga, worker = catalog.naga(Disk()), Worker("naga")

    def check(divisor, value="local_invocation_index"):
        return naga.check(worker, SOURCE.replace("DIVISOR", divisor).replace("VALUE", value))

    try:
        assert check("3u") == []
        (finding,) = check("0u")
        assert "Division by zero" in finding.message
        assert check("3u", "subgroup_id") is None
    finally:
        worker.close()
