"""Topics whose messages are packets of a video stream."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import av

from skyground.stream.sources.bags.messages import ImageMessage
from skyground.stream.sources.bags.storage import NoteDamage
from skyground.stream.sources.decoding.pixels import FrameConverter
from skyground.stream.sources.decoding.whole_frames import Packet, WholeFrames
from skyground.stream.sources.reader import Entry

# A format may name an encoder, such as libx264 or hevc_nvenc, and not the codec.
_DECODERS = {
    r"[hx]\.?264|avc": "h264",
    r"[hx]\.?265|hevc": "hevc",
    "vp8|libvpx$": "vp8",
    "vp9": "vp9",
    "av1": "libdav1d",
}


def video_decoder(picture: ImageMessage) -> str | None:
    return next((name for pattern, name in _DECODERS.items() if re.search(pattern, picture.format)), None)


def decode_packets(pictures: Iterable[ImageMessage], name: str, note_damage: NoteDamage) -> Iterator[Entry]:
    """Starts at the first key frame: a recording usually begins between two."""
    decoder = av.CodecContext.create(name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    convert = FrameConverter()
    pending: dict[int, ImageMessage] = {}  # the headers not yet given out, by packet number

    def packets() -> Iterator["Packet | None"]:
        for number, picture in enumerate(each for each in pictures if len(each.data) or each.lost):
            pending[number] = picture._replace(data=memoryview(b""))
            packet = av.Packet(bytes(picture.data))
            packet.is_corrupt = picture.lost
            yield packet

    for place in WholeFrames(decoder, note_damage).decode(packets()):
        if place.frame and (place.frame.key_frame or not decoder.has_b_frames):  # earlier packets will give no more
            for number in [number for number in pending if number < place.number]:
                del pending[number]
        if pending:
            # Frames come out in order of time, whether a header gives the time of capture or of sending.
            number = min(pending, key=lambda key: pending[key].stamp_ns) if decoder.has_b_frames else min(pending)
            yield pending.pop(number).entry(partial(convert, place.frame) if place.frame else None)
