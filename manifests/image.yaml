version: 1
kernels:
  - source: ../shaders/image/resize.slang

tests:
  - kernel: resize
    cases:
      - {from_width: 20, from_height: 13, width: [1, 37], height: 19}
    images:
      source: {size: [from_width, from_height], format: rgba8unorm}
      target: {size: [width, height], format: rgba16float, role: out}
    samplers:
      smooth: {filter: linear, address: clamp}
    threads: [width, height]
    reference: references.py:resize
    bench:
      cases:
        - {from_width: 4096, from_height: 4096, width: 2048, height: 2048}
      bytes: 4 * from_width * from_height + 8 * width * height
