"""`slangkitc`: Slang behind glslc's command line.

Build systems start it once for each file, so start-up is its cost. A result is sought in three
places, and each imports only what it needs: the last run's record (`main`), the
content-addressed cache, and the compiler, in a child process (both through `results`).
"""
