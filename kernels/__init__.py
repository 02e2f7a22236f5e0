"""numba loops: arrays in, arrays out. `jit.py` compiles them, and `lanes.py` gives them eight-wide vectors."""
