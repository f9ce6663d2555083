"""What a kernel's SPIR-V tells about the arguments that it expects."""
