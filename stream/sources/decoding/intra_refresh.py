"""Joining H.265 that renews its picture strip by strip, and has no key frames to start from."""

from collections.abc import Callable

import av
import cv2

from skyground.stream.sources.decoding.pixels import DECODER_OPTIONS

_WHOLE_WITHIN = 10  # grey levels


class Refresh:
    """Nothing in the stream says when the picture is whole, and some encoders let old errors into the new strips.

    So two decoders start from different made-up pasts. Once they agree, the picture no longer depends on the past.
    """

    def __init__(self, extradata: bytes | None, missed_reference: Callable[[], bool]) -> None:
        """`missed_reference` tells whether the packet just decoded needed a picture that never came."""
        self._missed_reference = missed_reference
        self._extradata = extradata
        self._start()

    def _start(self) -> None:
        self._decoder = self._new_decoder()
        self._twin: av.VideoCodecContext | None = self._new_decoder()
        self._blackened = self._differed = False

    def decode(self, packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame] | None:
        """None until the picture is whole."""
        pictures = self._decoder.decode(packet)
        if self._missed_reference():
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
