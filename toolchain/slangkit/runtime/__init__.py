"""Shipped artifacts, called in the caller's own process on arrays that stay on the device."""
