"""The `slangpy` and `cuda` devices: the source, compiled and run by slangpy."""
