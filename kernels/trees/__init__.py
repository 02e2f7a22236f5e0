"""Kernels that score boosted trees."""
