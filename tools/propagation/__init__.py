"""`skyground propagate`: matching key masks to a source, and writing what is inferred from them."""
