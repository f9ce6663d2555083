"""Findings, dtypes, worker processes and the cache."""
