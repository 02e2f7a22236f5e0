"""Kernels of key-frame label propagation."""
