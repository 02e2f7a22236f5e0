"""What is learnt, and the files that it is learnt from: classes, bundles, the encoder, pictures and masks."""
