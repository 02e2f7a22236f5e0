"""Kernels on pixels: colour, contrast, warping along a flow, and drawing."""
