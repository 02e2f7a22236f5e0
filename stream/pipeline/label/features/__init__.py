"""What the trees read. Each group of `models.schema` has a function here that gives its columns, in that order."""
