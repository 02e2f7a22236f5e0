"""From an observed frame to segments, each with its posteriors and its kind."""
