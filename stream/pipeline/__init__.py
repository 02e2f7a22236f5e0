"""The labeler and its stages. `Labeler.update` runs them in order."""
