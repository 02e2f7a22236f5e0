"""What the trees read. Each group of `models.trees.schema` has a function here that gives its columns, in order."""
