"""Fitting and scoring models. Nothing on the labelling path imports this."""
