"""The parts of `skyground run`."""
