version: 1

# Any LAYOUT goes with any dtype and any OUT. The rows below build the common ones.
x-forms:
  - &plain {LAYOUT: nn, OUT: [f16, bf16]}
  - &other {LAYOUT: [nn, nt, tn, tt], OUT: [f16, f32]}
  - &same_type OUT == dtype
  - &one_change (LAYOUT == "nn") != (OUT == "f16")

x-coopmat: &coopmat
  source: ../shaders/linalg/gemm_coopmat.slang
  targets: [spirv, cuda]
  layout: "{LAYOUT}_{OUT}"
  requires: splits <= ceil_div(k, BK)
  tune: {BM: [64, 128, 256], BN: [64, 128, 256], BK: [32, 64], WM: [32, 64], WN: [32, 64]}
# Every thread copies whole packs of both slices. The slices fit in 48 KiB, and so do the totals.
x-coopmat-fits: &coopmat_fits
  BK * WM * WN % (256 * max(BM, BN)) == 0 and (BM + BN) * (BK + 8) <= 23552
  and BM * BN * (WN + 8) <= 768 * WM * WN

x-mma: &mma
  source: ../shaders/linalg/gemm_mma.slang
  layout: "{LAYOUT}_{OUT}"
  requires: [nvrtc, sm_80, m % BM == 0, n % BN == 0, k % BK == 0, splits <= k // BK]
  tune:
    BM: [64, 128, 256]
    BN: [64, 128, 256]
    BK: [32, 64]
    WM: [32, 64]
    WN: [32, 64]
    STAGES: [2, 3, 4]
    ASYNC: [0, 1]
    PREFETCH: [0, 1]
    STORE_BYTES: [4, 8, 16]
x-mma-tiles: &mma_tiles
  {BM: 128, BN: 256, BK: 64, WM: 64, WN: 64, STAGES: 3, ASYNC: 1, PREFETCH: 1, STORE_BYTES: 16}
# Every thread copies whole chunks of both slices, and the totals fill at most half the registers.
x-mma-fits: &mma_fits BK * WM * WN % (256 * max(BM, BN)) == 0 and BM * BN <= 32768

x-wgmma: &wgmma
  source: ../shaders/linalg/gemm_wgmma.slang
  layout: "{LAYOUT}_{OUT}"
  requires:
    - nvrtc
    - sm_90a
    # The copy engine needs rows of a multiple of 16 bytes.
    - n % 8 == 0 and k % 8 == 0
    - m % 8 == 0 or LAYOUT == "nn" or LAYOUT == "nt"
    - splits <= ceil_div(k, 64)
  tune:
    {BN: [128, 256], STAGES: [3, 4, 6], CLUSTER: [1, 2], BAND: [4, 8, 16], GROUPS: [112, 128, 132]}
x-wgmma-tiles: &wgmma_tiles {BN: 256, STAGES: 4, CLUSTER: 2, BAND: 8, GROUPS: 128}
x-wgmma-fits: &wgmma_fits STAGES * (128 + BN) <= 1536

kernels:
  - <<: *coopmat
    variant: coopmat
    dtypes: [f16, bf16]
    parameters: {<<: *plain, BM: 128, BN: 256, BK: 32, WM: 64, WN: 64}
    where: [*same_type, *coopmat_fits]
  - <<: *coopmat
    variant: coopmat-{LAYOUT}-{OUT}
    dtypes: [f16]
    parameters: {<<: *other, BM: 64, BN: 64, BK: 32, WM: 32, WN: 32}
    where: [*one_change, *coopmat_fits]

  - <<: *mma
    variant: mma
    dtypes: [f16, bf16]
    parameters: {<<: [*plain, *mma_tiles]}
    where: [*same_type, *mma_fits]
  - <<: *mma
    variant: mma-{LAYOUT}-{OUT}
    dtypes: [f16]
    parameters: {<<: [*other, *mma_tiles]}
    where: [*one_change, *mma_fits]

  - <<: *wgmma
    variant: wgmma
    dtypes: [f16, bf16]
    parameters: {<<: [*plain, *wgmma_tiles]}
    where: [*same_type, *wgmma_fits]
  - <<: *wgmma
    variant: wgmma-{LAYOUT}-{OUT}
    dtypes: [f16]
    parameters: {<<: [*other, *wgmma_tiles]}
    where: [*one_change, *wgmma_fits]

  - source: ../shaders/linalg/gemm_combine.slang
    dtypes: [f16, bf16, f32]

x-operands: &operands
  a: {shape: [batch, k if a_transposed else m, m if a_transposed else k]}
  b: {shape: [batch, n if b_transposed else k, k if b_transposed else n]}
  c: {dtype: OUT, shape: [batch, m, n], role: out}
x-maps: &maps {dtype: u32, shape: [GROUPS, 96], role: scratch}
x-judged: &judged
  let:
    a_transposed: LAYOUT == "tn" or LAYOUT == "tt"
    b_transposed: LAYOUT == "nt" or LAYOUT == "tt"
  reference: references.py:gemm
  tolerance:
    f16: {rtol: 2e-3, atol: 5e-3}
    bf16: {rtol: 1.6e-2, atol: 1e-2}
    f32: {rtol: 1e-4, atol: 5e-3}
x-whole: &whole
  <<: *judged
  bench:
    cases:
      - {batch: 1, m: 4096, n: 4096, k: 4096, splits: 1}
    bytes: batch * (2 * m * k + 2 * k * n + (4 if OUT == "f32" else 2) * m * n)
    flops: 2 * batch * m * n * k
x-tiles: &tiles ["ceil_div(m, BM) * ceil_div(n, BN) * batch * splits"]
x-clusters: &clusters
  ["min(ceil_div(m, 128 * CLUSTER) * ceil_div(n, BN) * batch * splits * CLUSTER, GROUPS)"]
x-parts: &parts {dtype: f32, shape: [batch, splits, m, n], role: scratch}
x-combine: &combine
  kernel: linalg.gemm_combine.generic.f32
  constants: {len: m * n}
  threads: ["ceil_div(m * n, 8)", batch]

tests:
  - <<: *whole
    kernel: linalg.gemm.coopmat*
    cases:
      - {batch: 2, m: 33, n: 29, k: 47, splits: 1}
      - {batch: 1, m: 136, n: 264, k: 104, splits: 1}
    buffers: *operands
    groups: *tiles
    ranges: {batch: [1, 2], m: [1, 150], n: [1, 300], k: [1, 140]}
  - <<: *whole
    kernel: linalg.gemm.mma*
    cases:
      - {batch: 2, m: 256, n: 512, k: [64, 448], splits: 1}
      - {batch: 1, m: 2304, n: 512, k: 128, splits: 1}
    buffers: *operands
    groups: *tiles
  - <<: *whole
    kernel: linalg.gemm.wgmma*
    cases:
      - {batch: 2, m: 520, n: 264, k: [8, 456], splits: 1}
      # More tiles than groups, with fewer and with more slices than the ring has stages.
      - {batch: 3, m: 2312, n: 1032, k: [136, 392], splits: 1}
    buffers: {<<: *operands, maps: *maps}
    groups: *clusters

  # Split-K: each split writes an f32 part, and gemm_combine adds them up.
  - <<: *judged
    kernel: linalg.gemm.coopmat-*-f32*
    cases:
      - {batch: 2, m: 19, n: 21, k: 200, splits: 3}
    buffers: {<<: *operands, parts: *parts}
    steps: [{bindings: {c: parts}, groups: *tiles}, *combine]
  - <<: *judged
    kernel: linalg.gemm.mma-*-f32*
    cases:
      - {batch: 2, m: 256, n: 256, k: 448, splits: 3}
    buffers: {<<: *operands, parts: *parts}
    steps: [{bindings: {c: parts}, groups: *tiles}, *combine]
  - <<: *judged
    kernel: linalg.gemm.wgmma-*-f32*
    cases:
      - {batch: 2, m: 131, n: 264, k: 456, splits: 3}
    buffers: {<<: *operands, parts: *parts, maps: *maps}
    steps: [{bindings: {c: parts}, groups: *clusters}, *combine]

  - kernel: gemm_combine
    cases:
      - {batch: 2, len: [5, 1032], splits: 3}
    buffers:
      parts: {dtype: f32, shape: [batch, splits, len]}
      c: {shape: [batch, len], role: out}
    threads: ["ceil_div(len, 8)", batch]
    reference: references.py:gemm_combine
