"""One output file from one source, as glslc makes it. `slangkitc` is the command line for this.

`cached` runs in the caller's process, `child` is the compiler's, and `modes` runs there.
"""
