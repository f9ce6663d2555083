"""The names in a case that choose its inputs, and are no values for the kernel."""

#: The seed, and kinds of hard input joined by "+".
SEED, HARD = "_seed", "_hard"
#: `extremes` go into `normal` fills alone; `nan` into any drawn fill of floats.
HARD_KINDS = ("ties", "zeros", "extremes", "nan")
