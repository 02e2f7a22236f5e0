"""Kernels that score boosted trees, and fuse their margins."""
