"""What is learnt: classes, feature schema, bundles, scorers and the encoder."""
