"""Decoding that gives only whole pictures.

Decoders hide a loss by painting grey or repeating old blocks, and the damage lasts until the next key frame.
FFmpeg flags some such frames; of the others it speaks only in its log.
"""

import logging
import re

import av

from skyground.stream.sources.decoding.intra_refresh import PICTURE_CUT, REFERENCE_LOST, RefreshDecoder
from skyground.stream.sources.decoding.pixels import DECODER_OPTIONS

Log = list[tuple[int, str, str]]

_PACKETS_LOST = re.compile(r"RTP: missed|bad cseq")


def listen_to_ffmpeg() -> None:
    """Lets `av.logging.Capture` hear warnings. None is ever shown, since they can quote a URL."""
    logging.getLogger("libav").propagate = False
    logging.getLogger("libav").handlers = [logging.NullHandler()]
    av.logging.set_skip_repeated(False)
    av.logging.set_level(av.logging.WARNING)


def prepare_decoder(decoder: av.VideoCodecContext) -> None:
    decoder.thread_count = 1  # frame threads would add a frame of delay each
    decoder.options = dict(DECODER_OPTIONS)
    if decoder.name == "h264":  # it reports a whole missing frame at the debug level
        decoder.options["log_level_offset"] = str(av.logging.WARNING - av.logging.DEBUG)


class IntactDecoder:
    """It starts at a key frame or, for H.265, where intra refresh has made the picture whole."""

    def __init__(self, stream: av.VideoStream, log: Log) -> None:
        """`log` is this thread's capture, which must also cover the reading of packets."""
        self._codec = stream.codec_context
        self._log = log
        prepare_decoder(self._codec)
        self._suspects = 0
        self._refresh: RefreshDecoder | None = None
        self.waiting = True  # for a key frame

    def skip(self) -> None:
        """Gives up a packet, and so all that depend on it."""
        if not self.waiting:
            self._codec.flush_buffers()
        self.waiting, self._refresh = True, None
        self._log.clear()

    def decode(self, packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame] | None:
        """The pictures that are ready, or None if the packet had to be given up."""
        if self._said(_PACKETS_LOST):
            self._suspects = 2  # the parser holds a frame back, so the hole is in this packet or the next
        is_key = packet.is_keyframe or self._codec.codec.intra_only
        suspect, self._suspects = self._suspects > 0 or packet.is_corrupt, max(self._suspects - 1, 0)
        if not suspect and (is_key or not self.waiting):
            self.waiting, self._refresh = False, None
            pictures = self._try_to_decode(packet, is_key)
            if pictures is not None:
                self._log.clear()
                return pictures
        elif not suspect and self._codec.name == "hevc":
            self._refresh = self._refresh or RefreshDecoder(self._codec.extradata)
            self._log.clear()
            return self._refresh.decode(packet)
        self.skip()
        return None

    def _try_to_decode(self, packet: "av.Packet[av.VideoStream]", is_key: bool) -> list[av.VideoFrame] | None:
        try:
            pictures = self._codec.decode(packet)
        except av.FFmpegError:
            return None
        torn = self._said(PICTURE_CUT) or (not is_key and self._said(REFERENCE_LOST))
        return None if torn or any(picture.is_corrupt for picture in pictures) else pictures

    def _said(self, sign: re.Pattern[str]) -> bool:
        return any(sign.search(message) for _, _, message in self._log)
