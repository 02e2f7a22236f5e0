"""Typed, validated settings and the TOML presets."""
