"""Draws triangle lists: the vertex stage, clipping, rasterising, fragments and targets."""
