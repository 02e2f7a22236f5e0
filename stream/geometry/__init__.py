"""From pixels to metres on flat ground."""
