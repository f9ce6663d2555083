"""The workers of `core/workers.py`, on the nodes of a Ray cluster. Only `--ray` imports this."""
