"""The public Python API. It copies out of the inner records, so that those stay free to change."""
