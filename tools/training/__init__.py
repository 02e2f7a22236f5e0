"""All fitting: the encoder, its readout, the trees, and adapting a bundle to a user's camera."""
