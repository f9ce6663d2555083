"""From kernels to artifacts, output folders and host bindings."""
