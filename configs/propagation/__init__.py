"""The settings and presets of `skyground propagate`."""
