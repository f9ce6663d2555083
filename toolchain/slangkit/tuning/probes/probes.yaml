# The kernels that measure a device's ceilings. The timed cases grow until one is long enough.
version: 1
sources: [copy.slang, multiply_add.slang]
kernels:
  - {source: matrices.slang, dtype: f16, targets: [spirv, cuda]}
tests:
  - kernel: copy
    cases: [{groups: 2}]
    buffers:
      input: {dtype: u32, shape: [groups, 1024], fill: {integers: [0, 4294967296]}}
      output: {dtype: u32, shape: [groups, 1024], role: out}
    groups: ["min(groups, 1024)", "ceil_div(groups, 1024)"]
    reference: references.py:copy
    bench:
      cases: [{groups: [8192, 262144]}]
      bytes: 2 * groups * 4096

  - kernel: multiply_add
    cases: [{groups: 1, rounds: 2}]
    buffers:
      input: {shape: [groups, 1024]}
      output: {shape: [groups, 1024], role: out}
    constants: {factor: 2 ** -20}
    groups: [groups]
    reference: references.py:multiply_add
    bench:
      cases: [{groups: 64, rounds: 16}, {groups: 1024, rounds: 64}, {groups: 8192, rounds: 256}]
      flops: groups * 256 * rounds * 512

  - kernel: matrices
    cases: [{groups: 1, rounds: 2}]
    buffers:
      input: {shape: [2, 16, 16]}
      output: {dtype: f32, shape: [groups * 4, 8, 16, 16], role: out}
    groups: [groups]
    reference: references.py:matrices
    tolerance: {atol: 1e-3}
    bench:
      cases: [{groups: 16, rounds: 8}, {groups: 512, rounds: 128}, {groups: 4096, rounds: 512}]
      flops: groups * 32 * rounds * 2 * 16 ** 3
