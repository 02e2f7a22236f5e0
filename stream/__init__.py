"""The path of a frame: from a source, through the labeler, to the sinks."""
