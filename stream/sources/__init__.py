"""Where frames come from. Each source is a `source.Source`; `recorded.py` opens files and bags."""
