"""Fitting the trees: samples from the labeler's own stages, boosting, calibration and self-training."""
