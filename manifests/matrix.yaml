version: 1
kernels:
  - &transpose
    source: ../shaders/matrix/transpose.slang
    variant: generic
    dtypes: [f32]
    parameters: {THREADS: 512, TILE_ROWS: 64, TILE_COLUMNS: 64}
    tune: {THREADS: [128, 256, 512], TILE_ROWS: [32, 64, 128], TILE_COLUMNS: [32, 64, 128]}
    where:
      - 16 * THREADS <= TILE_ROWS * TILE_COLUMNS * dtype_bytes
      - TILE_ROWS * TILE_COLUMNS <= 8192
  - <<: *transpose
    dtypes: [f16, bf16]
    parameters: {THREADS: 256, TILE_ROWS: 64, TILE_COLUMNS: 64}
  - &tril
    source: ../shaders/matrix/tril.slang
    variant: generic
    dtypes: [f32]
    parameters: {THREADS: 256, UNROLL: 1}
    tune: {THREADS: [128, 256, 512], UNROLL: [1, 2, 4]}
  - {<<: *tril, dtypes: [f64, f16], parameters: {THREADS: 256, UNROLL: 2}}
  - &top_k
    source: ../shaders/matrix/top_k.slang
    variant: generic
    dtypes: [f32]
    parameters: {THREADS: 256, RUN: 4}
    tune: {THREADS: [128, 256, 512], RUN: [1, 2, 4, 8]}
  - {<<: *top_k, dtypes: [f16, bf16], parameters: {THREADS: 256, RUN: 1}}

tests:
  - kernel: transpose
    cases:
      - {batch: 2, rows: 67, columns: 131}
      - {batch: 1, rows: [1, 72], columns: [1, 64]}
      - {batch: 2, rows: [129, 130], columns: [129, 130]}
    buffers:
      input: {shape: [batch, rows, columns]}
      output: {shape: [batch, columns, rows], role: out}
    groups: ["ceil_div(rows, TILE_ROWS)", "ceil_div(columns, TILE_COLUMNS)", batch]
    reference: references.py:transpose
    tolerance: exact
    ranges: {batch: [1, 3], rows: [1, 200], columns: [1, 200]}
    hard: [extremes, nan]
    bench:
      cases:
        - {batch: 1, rows: 16384, columns: 16384}
      bytes: 2 * batch * rows * columns * dtype_bytes

  # In two chunks, which meet at element `cut`.
  - kernel: tril
    cases:
      - {planes: 3, rows: 7, columns: 19, diagonal: [-30, -2, 0, 3, 30], cut: 101}
      - {planes: 2, rows: [1, 64], columns: 40, diagonal: 1, cut: 16}
      # Columns that are longer than a group's share.
      - {planes: 2, rows: 9001, columns: 3, diagonal: [-9100, -3002, 1], cut: [0, 7]}
    let:
      total: planes * rows * columns
      per_group: 16 * THREADS * UNROLL // dtype_bytes
    buffers:
      input: {shape: [planes, columns, rows]}
      output: {shape: [planes, columns, rows], role: out}
    steps:
      - constants: {start: 0, len: cut}
        groups: ["min(ceil_div(cut, per_group), 65535)"]
      - constants: {start: cut, len: total - cut}
        groups: ["min(ceil_div(total - cut, per_group), 65535)"]
    reference: references.py:tril
    tolerance: exact
    ranges: {planes: [1, 3], rows: [1, 80], columns: [1, 80], diagonal: [-90, 90], cut: [0, 200]}
    where: cut <= total
    hard: [extremes, nan]
    bench:
      cases:
        - {planes: 1, rows: 16384, columns: 16384, diagonal: 0, cut: 0}
      # All is written, and the lower triangle is read.
      bytes: planes * (rows * columns + rows * (rows + 1) // 2) * dtype_bytes

  - kernel: top_k
    cases:
      - {rows: 2, row_width: 5, k: [1, 5]}
      - {rows: 2, row_width: 701, k: 64}
      - {rows: 1, row_width: 33000, k: 9}
      - {rows: 1, row_width: 2500, k: 1024}
    buffers: &top_k_buffers
      input: {shape: [rows, row_width]}
      values: {shape: [rows, k], role: out}
      indices: {dtype: u32, shape: [rows, k], role: out}
    groups: [rows]
    reference: references.py:top_k
    tolerance: exact
    ranges: {rows: [1, 3], row_width: [1, 40000], k: [1, 1024]}
    where: k <= row_width
    hard: [extremes, nan]
    bench:
      cases:
        - {rows: 4096, row_width: 32768, k: 64}
      bytes: rows * (row_width * dtype_bytes + k * (dtype_bytes + 4))

  - kernel: top_k
    cases:
      - {rows: 6, row_width: 1203, k: 40}
    buffers:
      <<: *top_k_buffers
      input: {shape: [rows, row_width], fill: {python: references.py:awkward_rows}}
    groups: [rows]
    reference: references.py:top_k
    tolerance: exact
    ranges: {rows: [6, 6]}
    where: k <= row_width
