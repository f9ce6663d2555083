version: 1
sources: [../shaders]

tests:
  # The fragment shader alone. Each pixel takes its varyings from the buffers of their names.
  - kernel: shade
    cases: [{w: 16, h: 9}]
    draw: {targets: [image]}
    constants:
      light: [0, 0.6, 0.8]
    buffers:
      normal: {shape: [h, w, 3], fill: {uniform: [0.1, 1]}}
    images:
      image: {size: [w, h], format: rgba32float}
    reference: references.py:shade

  # Both shaders, on a square of two triangles. A vertex input takes the buffer of its name.
  - kernel: shade
    cases: [{w: 64, h: 48, scale: [0.5, 0.8]}]
    draw: {vertex: place, indices: corners, targets: [image]}
    constants:
      transform: [[scale, 0, 0, 0], [0, scale, 0, 0], [0, 0, 1, 0.5], [0, 0, 0, 1]]
      light: [0, 0.6, 0.8]
    buffers:
      position: {shape: [4, 3], fill: {values: [[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]}}
      normal: {shape: [4, 3], fill: {values: [[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]}}
      corners: {shape: [6], dtype: u16, fill: {values: [0, 1, 2, 0, 2, 3]}}
    images:
      image: {size: [w, h], format: rgba8unorm, clear: [0, 0, 0, 1]}
    # A picture would do too, as in `reference: square.png`.
    reference: references.py:square
