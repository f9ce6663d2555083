"""A compute kernel's SPIR-V, written as WGSL."""
