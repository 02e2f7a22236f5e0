"""The first paper's experiments, and one of our own, as sections of a Markdown report."""
