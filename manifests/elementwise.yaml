version: 1
kernels:
  - source: ../shaders/math/elementwise.slang
    variant: generic
    dtypes: [f32, f16, bf16]
    parameters: {THREADS: 256, UNROLL: 2}
    tune: {THREADS: [64, 128, 256, 512], UNROLL: [1, 2, 4]}

tests:
  # op: 0 add, 1 sub, 2 mul, 3 div, 4 sqrt, 5 exp, 6 sin, 7 cos
  - kernel: elementwise
    cases:
      - {len: 1003, op: [0, 1, 2, 3, 4, 5, 6, 7], most_groups: 65535}
      - {len: [1, 9001], op: 1, most_groups: 2}
    buffers:
      left: {shape: [len], fill: {uniform: [0.25, 3]}}
      right: {shape: [len], fill: {uniform: [0.25, 3]}}
      output: {shape: [len], role: out}
    groups: ["min(ceil_div(len * dtype_bytes, 16 * THREADS * UNROLL), most_groups)"]
    reference: references.py:elementwise
    # Vulkan and WebGPU promise sin and cos to 2^-11.
    tolerance:
      f32: {rtol: 1e-5, atol: 5e-4}
    ranges: {len: [1, 20000], op: [0, 7], most_groups: [1, 8]}
    bench:
      cases:
        - {len: 268435456, op: 0, most_groups: 65535}
      bytes: (3 if op < 4 else 2) * len * dtype_bytes
