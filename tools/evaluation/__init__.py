"""Measuring accuracy, steadiness and speed."""
