"""The first half: picture, flow and key frames. It needs nothing from the rest, and so can run ahead."""
