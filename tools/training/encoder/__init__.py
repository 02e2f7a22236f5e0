"""The recipe that trains and exports the key-frame encoder. It needs the `encoder` extra."""
