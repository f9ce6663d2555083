version: 1
targets: [spirv, wgsl]
sources: [scene.slang, fill.wgsl]
kernels:
  - {source: picture.slang, targets: [spirv]}
  - source: double.slang
    variant: plain
    parameters: {THREADS: 1}
    tune: {THREADS: [1, 64]}
tests:
  - kernel: default.twice.plain.f32
    cases: [{len: 77}]
    buffers:
      x: {shape: [len]}
      y: {shape: [len], role: out}
    threads: [len]
    reference: references.py:twice
    bench:
      cases: [{len: 50000}]
      bytes: 8 * len
