"""Runs the labelling path over pictures and clips, and hands the matrices to `models.training`."""
