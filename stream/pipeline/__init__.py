"""The labeler and its stages. `Labeler.update` runs them in order, and `stages.py` builds each."""
