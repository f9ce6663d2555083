version: 1
sources: [../shaders/simulation]

tests:
  - kernel: motes
    cases: [{count: [1, 100], dt: 0.02, lifetime: 8}]
    buffers:
      motes:
        shape: [count]
        dtype: record
        role: inout
        fill:
          position: {uniform: [-1, 10]}
          age: {integers: [0, lifetime]}
    threads: [count]
    reference: references.py:motes
