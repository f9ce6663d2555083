"""A `switch` on 64 bits is refused at its line. These fail once Slang writes it correctly."""

import numpy as np
import pytest

from lowering.harness import Device
from slangkit.core.findings import SlangkitError
from support import program, write

SOURCE = """
    StructuredBuffer<TYPE> x; RWStructuredBuffer<int> y;
    [shader("compute")] [numthreads(1, 1, 1)] void main()
    {
        switch (SELECTOR) { case 1: y[0] = 10; break; case 2: y[1] = 20; break; default: y[2] = 1; }
    }
"""


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-O2",)])
@pytest.mark.parametrize("scalar", ["int64_t", "uint64_t"])
def test_it_is_refused_at_its_line(tmp_path, scalar, flags):
    source = write(tmp_path, {"k.slang": SOURCE}) / "k.slang"
    with pytest.raises(SlangkitError, match="`switch` on a 64-bit") as refused:
        program(source, flags=flags, defines={"TYPE": scalar, "SELECTOR": "x[0]"})
    assert refused.value.findings[0].location.line == 4


def test_one_on_32_bits_of_such_a_value_runs():
    source = SOURCE.replace("TYPE", "int64_t").replace("SELECTOR", "int(x[0])")
    after = Device("sim").run(source, {"x": np.int64([2**32 + 2]), "y": np.zeros(3, "i4")})
    assert after["y"].tolist() == [0, 20, 0]
