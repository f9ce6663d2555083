"""Kernels, their ids, queries and the lock file."""
