"""The path of a frame: from `sources/`, through `pipeline/`, to `transport/` and `sinks/`. `loop.py` joins them."""
