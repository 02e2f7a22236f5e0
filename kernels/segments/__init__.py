"""Kernels on segment maps: building them, pooling on them, and following them through time."""
