"""Things that run kernels, behind one small protocol."""
