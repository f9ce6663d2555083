"""Bounds far above real use. Input beyond one is refused before anything is allocated for it."""

MANIFEST_BYTES = 4 << 20
NESTING = 32
#: Values in a manifest once its anchors are expanded.
VALUES = 1_000_000
CASES_PER_TEST = 10_000
CASES_PER_MANIFEST = 100_000
PERMUTATIONS_PER_ROW = 10_000
HEAP_SLOTS = 1024
BYTES_PER_CASE = 16 << 30
EXPRESSION_CHARACTERS = 1000
EXPRESSION_DEPTH = 100
#: Of any integer in an expression.
INTEGER_BITS = 128
