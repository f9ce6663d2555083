"""Read an Interface from the text of WGSL."""
