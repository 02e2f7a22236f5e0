"""From packets to whole, upright BGR pictures, for cameras, files and bags alike."""
