"""Kernels that turn pixels into motion, things and metres."""
