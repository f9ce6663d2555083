"""Running cases on devices, in workers, and exploring for more."""
