"""Execute SPIR-V on NumPy while checkers observe."""
