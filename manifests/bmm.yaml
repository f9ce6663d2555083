version: 1
kernels:
  - source: ../shaders/linalg/bmm_naive.slang
  - source: ../shaders/linalg/bmm_tiled.slang
  - source: ../shaders/linalg/bmm_register.slang
    variant: register
    parameters: {BM: 128, BN: 128, BK: 8, TM: 16, TN: 8, ACROSS: 8}
    tune:
      BM: [64, 128]
      BN: [64, 128, 256]
      BK: [8, 16]
      TM: [4, 8, 16]
      TN: [4, 8, 16]
      ACROSS: [4, 8]
    where:
      - TM * TN <= 128
      # Whole warps tile the block, and every thread copies whole packs of both slices.
      - BM % (32 // ACROSS * TM) == 0 and BN % (ACROSS * TN) == 0
      - BK * TM * TN % (4 * max(BM, BN)) == 0 and 4 * BM % (TM * TN) == 0

x-bmm: &bmm
  cases:
    - {batch: 2, rows: 33, inner: 47, columns: 29, scale: 0.5}
    - {batch: 1, rows: 1, inner: 1, columns: 17, scale: 1}
    - {batch: 1, rows: 130, inner: 28, columns: 132, scale: 1}
  buffers:
    left: {shape: [batch, rows, inner]}
    right: {shape: [batch, inner, columns]}
    output: {shape: [batch, rows, columns], role: out}
  reference: references.py:bmm
  tolerance: {rtol: 1e-4, atol: 2e-3}
  ranges: {batch: [1, 3], rows: [1, 150], inner: [1, 70], columns: [1, 150]}
  bench:
    cases:
      - {batch: 1, rows: 4096, inner: 4096, columns: 4096, scale: 1}
    bytes: 4 * batch * (rows * inner + inner * columns + rows * columns)
    flops: 2 * batch * rows * inner * columns

tests:
  - {<<: *bmm, kernel: linalg.bmm.naive.*, threads: [columns, rows, batch]}
  - {<<: *bmm, kernel: linalg.bmm.tiled.*, threads: [columns, rows, batch]}
  - <<: *bmm
    kernel: linalg.bmm.register*
    groups: ["ceil_div(columns, BN)", "ceil_div(rows, BM)", batch]
