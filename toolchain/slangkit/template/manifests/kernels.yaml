version: 1
sources: [../shaders]

tests:
  - kernel: saxpy
    # Lists multiply, so this row is three cases. A value fills the constant of its name.
    cases:
      - {count: [1, 64, 1000], scale: 2.5}
    # Buffers go to the shader's variables of their names. Inputs are random, and seeded.
    buffers:
      x: {shape: [count]}
      y: {shape: [count]}
      result: {shape: [count], role: out}
    threads: [count]
    reference: references.py:saxpy
