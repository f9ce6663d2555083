"""What every writer shares: a kernel as one structured function, and the passes over it.

tree        the nodes                            structure   blocks to a tree, calls inlined
jumps       only innermost breaks and continues  nesting     deep `if`s laid side by side
pointers    each to a variable and a path        usage       where each value is made and used
uniformity  which branches threads take alike    barriers    reached by the whole workgroup
tables      one variable for each constant array discards    fragments that go on as helpers
handoffs    data that only ordered memory passes on

Nothing here spells a language. A refusal names the one in `Symbols.language`.
"""
