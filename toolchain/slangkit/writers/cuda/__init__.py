"""CUDA C++, written from a compute kernel's SPIR-V. `lower.py` is the way in."""
