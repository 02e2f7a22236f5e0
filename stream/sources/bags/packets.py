"""Topics whose messages are packets of a video stream."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import av

from skyground.stream.sources.bags.messages import Picture
from skyground.stream.sources.bags.storage import NoteDamage
from skyground.stream.sources.pixels import DECODER_OPTIONS, FrameConverter, check_size
from skyground.stream.sources.reader import Entry

# A format may name an encoder, such as libx264 or hevc_nvenc, and not the codec.
_DECODERS = {
    r"[hx]\.?264|avc": "h264",
    r"[hx]\.?265|hevc": "hevc",
    "vp8|libvpx$": "vp8",
    "vp9": "vp9",
    "av1": "libdav1d",
}
_MOST_PENDING = 64  # far more packets than a decoder holds back


def video_decoder(picture: Picture) -> str | None:
    return next((name for pattern, name in _DECODERS.items() if re.search(pattern, picture.format)), None)


def decode_packets(pictures: Iterable[Picture], name: str, note_damage: NoteDamage) -> Iterator[Entry]:
    """Starts at the first key frame: a recording usually begins between two."""
    decoder = av.CodecContext.create(name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options = dict(DECODER_OPTIONS)
    decoder.thread_count = 1
    convert = FrameConverter()
    pending: dict[int, tuple[int, str]] = {}  # the stamps and frame ids not yet given out, by packet number
    started = False
    for number, picture in enumerate(chain((picture for picture in pictures if len(picture.data)), [None])):
        packet = None  # flushes the frames held for reordering
        if picture is not None:
            packet = av.Packet(bytes(picture.data))
            packet.pts = number
            pending[number] = picture.stamp_ns, picture.frame_id
            pending.pop(number - _MOST_PENDING, None)
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            check_size(decoder.width, decoder.height)
            pending.pop(number, None)
            if started:
                note_damage("a video packet cannot be decoded")
            continue
        for frame in frames:
            if frame.key_frame or not decoder.has_b_frames:  # then earlier packets will give no more frames
                pending = {key: value for key, value in pending.items() if key >= (frame.pts or 0)}
            started = started or frame.key_frame
            if not pending:
                continue
            # Frames come out in order of time, whether a header gives the time of capture or of sending.
            key = min(pending, key=pending.__getitem__) if decoder.has_b_frames else min(pending)
            stamp_ns, frame_id = pending.pop(key)
            if started and frame.is_corrupt:
                note_damage("a frame is torn")
            elif started:
                yield Entry(stamp_ns, partial(convert, frame), frame_id=frame_id)
