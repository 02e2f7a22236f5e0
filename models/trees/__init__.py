"""The boosted trees: their feature columns, their scorers, and the fusion of their outputs."""
