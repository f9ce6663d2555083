"""Judging what a device gave back. This is the only comparison."""
