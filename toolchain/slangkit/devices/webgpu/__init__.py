"""The `webgpu` device: the shipped WGSL, through wgpu."""
