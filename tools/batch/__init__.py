"""`skyground batch`: many drives, each labelled once."""
