"""Register, build and test Slang compute kernels."""
