"""Decode SPIR-V, for reflection, lowering and the simulator."""
