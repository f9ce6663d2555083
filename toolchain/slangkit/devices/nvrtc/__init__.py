"""The `nvrtc` device: the shipped CUDA source, on the CUDA driver."""
