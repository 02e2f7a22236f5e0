"""Where results go, besides the stream. Each output is a `sink.Sink`."""
