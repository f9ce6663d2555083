"""WGSL: written from a kernel's SPIR-V (`lower`), and read for its interface (`reflect`)."""
