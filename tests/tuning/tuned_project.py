"""A project with one operation, whose parameter MODE makes a candidate right or faulty."""

from support import write

SHADER = """
    import attributes;

    StructuredBuffer<float> input;
    RWStructuredBuffer<float> output;

    [kernel_name("double")]
    [status("stable")]
    [shader("compute")]
    [numthreads(THREADS, 1, 1)]
    void twice(uint3 id: SV_DispatchThreadID, uniform uint len)
    {
    #if MODE == 1
        this does not compile;
    #endif
        if (id.x >= len)
            return;
        // Mode 2 is always wrong, and mode 3 only at the timed size.
        let is_wrong = MODE == 2 || (MODE == 3 && id.x > 1000);
        output[id.x] = input[id.x] * (is_wrong ? 3 : 2);
    }
"""
MANIFEST = """
    version: 1
    kernels:
      - source: double.slang
        variant: plain
        parameters: {THREADS: 32, MODE: %(mode)s}
        tune: {THREADS: [32, 64], MODE: %(modes)s}
        where: MODE == %(mode)s or THREADS == 32
    tests:
      - kernel: default.double.plain.f32
        cases: [{len: 77}]
        buffers:
          input: {shape: [len]}
          output: {shape: [len], role: out}
        threads: [len]
        reference: references.py:double
        bench:
          cases: [{len: 50000}]
          %(work)s
"""


def make(folder, mode=0, modes=(0,), work=""):
    files = {
        "double.slang": SHADER,
        "references.py": "def double(input):\n    return 2 * input\n",
        "kernels.yaml": MANIFEST % {"mode": mode, "modes": list(modes), "work": work},
    }
    return write(folder, files)
