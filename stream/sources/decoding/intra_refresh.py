"""Joining H.265 that renews its picture strip by strip, and has no key frames to start from."""

import re
from contextlib import suppress

import av
import cv2

from skyground.stream.sources.decoding.pixels import DECODER_OPTIONS

REFERENCE_LOST = re.compile(r"Frame num gap|Could not find ref")
PICTURE_CUT = re.compile(r"^overread \d|^error y=|undecodable NALU: [12]?\d$")
_WHOLE_WITHIN = 10  # grey levels


class RefreshDecoder:
    """Nothing in the stream says when the picture is whole, and some encoders let old errors into the new strips.

    So two decoders start from different made-up pasts. Once they agree, the picture no longer depends on the past.
    """

    def __init__(self, extradata: bytes | None) -> None:
        self._extradata = extradata
        self._start()

    def _start(self) -> None:
        self._decoder = self._new_decoder()
        self._twin: av.VideoCodecContext | None = self._new_decoder()
        self._blackened = self._differed = False

    def decode(self, packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame] | None:
        """None until the picture is whole."""
        with av.logging.Capture() as log, suppress(av.FFmpegError):
            pictures = self._follow(packet, log)
            if not any(PICTURE_CUT.search(said) for _, _, said in log):
                return pictures
        self._start()
        return None

    def _follow(
        self, packet: "av.Packet[av.VideoStream]", log: list[tuple[int, str, str]]
    ) -> list[av.VideoFrame] | None:
        pictures = self._decoder.decode(packet)
        if any(REFERENCE_LOST.search(said) for _, _, said in log):
            if self._twin is None:
                self._start()
                return None
            self._blackened = self._differed = False
        if self._twin is None:
            return pictures
        for picture, other in zip(pictures, self._twin.decode(packet), strict=False):
            if not self._blackened:  # FFmpeg's own past is grey; a decoded picture is also its decoder's reference
                for plane in other.planes:
                    plane.update(bytes(plane.buffer_size))
                self._blackened = True
            elif _difference(picture, other) > _WHOLE_WITHIN:
                self._differed = True
            elif self._differed:
                self._twin = None
                return [picture]
        return None

    def _new_decoder(self) -> av.VideoCodecContext:
        decoder = av.CodecContext.create("hevc", "r")
        decoder.extradata, decoder.thread_count = self._extradata, 1
        decoder.options = {**DECODER_OPTIONS, "flags": "+output_corrupt", "flags2": "+showall"}
        return decoder


def _difference(one: av.VideoFrame, other: av.VideoFrame) -> float:
    return cv2.norm(one.to_ndarray(format="yuv420p"), other.to_ndarray(format="yuv420p"), cv2.NORM_INF)
