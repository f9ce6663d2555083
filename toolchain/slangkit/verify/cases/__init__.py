"""Making a case: which kernels it runs, what is bound to them, and its inputs."""
