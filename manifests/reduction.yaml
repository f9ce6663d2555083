version: 1
kernels:
  - source: ../shaders/reduction/reduce.slang
    variant: generic
    dtypes: [f32, f16, bf16]
    parameters: {THREADS: 256, UNROLL: 4}
    tune: {THREADS: [128, 256, 512], UNROLL: [2, 4, 8]}
  - source: ../shaders/reduction/dot.slang
    variant: generic
    dtypes: [f32, f16, bf16]
    parameters: {THREADS: 256, UNROLL: 2}
    tune: {THREADS: [128, 256, 512], UNROLL: [1, 2, 4]}

tests:
  # op: 0 sum, 1 min, 2 max, 3 sum of squares
  - kernel: reduce
    cases:
      - {len: 20011, op: [0, 1, 2, 3], shares: 2}
      - {len: [0, 1, 1300], op: 2, shares: 3}
    buffers:
      input: {shape: [len]}
      partials: {dtype: f32, shape: [shares], role: scratch}
      output: {dtype: f32, shape: [1], role: out}
    steps:
      - {bindings: {output: partials}, groups: [shares]}
      - kernel: reduction.reduce.generic.f32
        bindings: {input: partials}
        constants: {len: shares, op: op % 3}
        groups: [1]
    reference: references.py:reduce
    tolerance: {rtol: 1e-5, atol: 1e-3}
    ranges: {len: [0, 40000], op: [0, 3], shares: [1, 6]}
    bench:
      cases:
        - {len: 268435456, op: 3, shares: 4096}
      bytes: len * dtype_bytes

  - kernel: reduce
    cases:
      - {op: [0, 1, 2]}
    buffers:
      input: {shape: [5], fill: {values: [1, -.inf, .nan, .inf, 2]}}
      output: {dtype: f32, shape: [1], role: out}
    constants: {len: 5}
    groups: [1]
    reference: references.py:reduce

  - kernel: dot
    cases:
      - {len: [1, 1300, 20011], shares: 3}
    buffers:
      left: {shape: [len]}
      right: {shape: [len]}
      partials: {dtype: f32, shape: [shares], role: scratch}
      output: {dtype: f32, shape: [1], role: out}
    steps:
      - {bindings: {output: partials}, groups: [shares]}
      - kernel: reduction.reduce.generic.f32
        bindings: {input: partials}
        constants: {len: shares, op: 0}
        groups: [1]
    reference: references.py:dot
    tolerance: {rtol: 1e-5, atol: 1e-3}
    ranges: {len: [0, 40000], shares: [1, 6]}
    bench:
      cases:
        - {len: 268435456, shares: 4096}
      bytes: 2 * len * dtype_bytes
      flops: 2 * len
