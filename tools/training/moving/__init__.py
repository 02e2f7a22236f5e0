"""The recipe for the trees that tell what moves."""
