"""Compiled loops: arrays in, arrays out, with no I/O and no settings objects."""
