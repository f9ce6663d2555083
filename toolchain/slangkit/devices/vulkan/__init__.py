"""The `vulkan` device: the shipped SPIR-V, on Vulkan itself."""
