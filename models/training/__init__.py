"""Training data: labelled folders and their augmentation. All fitting is in `tools.training`."""
