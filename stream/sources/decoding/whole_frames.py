"""Decoding of recorded video, in which every frame is either whole or known to be lost.

Decoders hide damage by painting grey or repeating old blocks, and it lasts until the next key frame. A live camera
just waits for that frame. A recording must also account for each one between, so that the rest keep their indices.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, TypeAlias

import av

from skyground.models.picture_files import SIZE_LIMIT, check_size
from skyground.stream.sources.decoding.intact import listen_to_ffmpeg, prepare_decoder
from skyground.stream.sources.decoding.intra_refresh import REFERENCE_LOST, RefreshDecoder

Packet: TypeAlias = "av.Packet[Any]"

# FFmpeg flags some garbled frames; of the others it speaks only in its log.
_TORN = re.compile(
    r"^overread \d|^error (y=|dc|count|while decoding MB)|undecodable NALU: [12]?\d$|outside the valid range"
    r"|Error parsing NAL unit|CABAC_MAX_BIN|slice CRC mismatch|bytestream end mismatch"
)
# So many zeros within a packet are a hole, which these decoders may take for picture. H.264 and H.265 escape their
# zeros, and pad with them only before a start code.
_MOST_ZEROS = {"h264": 256, "hevc": 256, "vp9": 512, "libdav1d": 512}
_PAST_ZEROS = re.compile(rb"[^\0]")
_LONGEST_DELAY = 32  # packets; one that has given no frame by then holds none, like the second field of a pair


@dataclass(eq=False)
class FrameSlot:
    """A frame's place in the video."""

    number: int  # of its packet
    pts: int | None
    frame: av.VideoFrame | None = None  # None if it is lost
    after_damage: bool = False  # so frames just before it may have vanished with their packets


class WholeFrames:
    def __init__(
        self, decoder: av.VideoCodecContext, note_damage: Callable[[str], None], *, guessed_stamps: bool = False
    ) -> None:
        listen_to_ffmpeg()
        self._decoder = decoder
        self._note_damage = note_damage
        self._guessed_stamps = guessed_stamps  # as an AVI's are, from the packets that follow
        prepare_decoder(decoder)
        self._sent: dict[int, FrameSlot] = {}  # by packet number, until their frames come out
        self._held: deque[FrameSlot] = deque()  # frames that may lean on one that has yet to come out, perhaps torn
        self._lost: list[FrameSlot] = []  # from the damage to the next whole frame
        self._started = False  # a recording may begin between two key frames, which is no damage
        self._waiting = True  # for a key frame
        self._refresh: RefreshDecoder | None = None  # which serves while it waits
        self._damaged = False
        self._reordered = False  # whether the packets' stamps give an order of showing that is not their own

    def decode(self, packets: Iterable["Packet | None"]) -> Iterator[FrameSlot]:
        """In the order of showing. A None among `packets` marks where some may have vanished."""
        number, last_pts = 0, None
        for packet, following in pairwise(chain(packets, [av.Packet()])):
            if packet is None:
                self._refresh, self._damaged = None, True
                yield from self._drop_from(number)
                continue
            slot = FrameSlot(number, packet.pts)
            if last_pts is not None and slot.pts is not None and slot.pts < last_pts:
                self._reordered = True
            last_pts = slot.pts
            packet.pts, number = number, number + 1  # the frame will carry it
            yield from self._send(packet, slot, packet.is_corrupt or self._has_hole(packet, following))
        if not self._waiting:
            frames = self._run(None)
            if frames is None or not self._hold(frames):
                yield from self._drop_from(number)
        yield from self._release(everything=True)
        yield from self._end_of_damage()

    def _send(self, packet: Packet, slot: FrameSlot, corrupt: bool) -> Iterator[FrameSlot]:
        is_key = packet.is_keyframe or self._decoder.codec.intra_only
        if self._waiting and (is_key or (not corrupt and self._is_key_frame(packet))):
            self._started, self._waiting, self._refresh, is_key = True, False, None, True
        if self._waiting:
            slot.frame = self._refreshed(packet, corrupt)
            self._started = self._started or corrupt or slot.frame is not None
            if self._started and slot.frame is None:
                self._note_damage("it is cut short or has a hole")
                self._damaged = True
            if self._started and not packet.is_discard:
                (self._held if slot.frame else self._lost).append(slot)
                yield from self._release()
            return
        if not packet.is_discard:  # outside an MP4's edit list, and decoded only for the frames that lean on it
            self._sent[slot.number] = slot
        self._sent.pop(slot.number - _LONGEST_DELAY, None)
        frames = None if corrupt else self._run(packet, is_key)
        if frames is None or not self._hold(frames):
            check_size(self._decoder.width, self._decoder.height)
            sign = "a frame is torn" if self._decoder.width else f"a frame is torn or over {SIZE_LIMIT}"
            self._note_damage("it is cut short or has a hole" if corrupt else sign)
            yield from self._drop_from(slot.number if frames is None else slot.number + 1)
        else:
            yield from self._release()

    def _refreshed(self, packet: Packet, corrupt: bool) -> av.VideoFrame | None:
        """Its frame, where intra refresh has made H.265 whole without a key frame."""
        frames = None
        if corrupt or self._decoder.name != "hevc" or self._reordered or self._decoder.has_b_frames:
            self._refresh = None
        else:
            self._refresh = self._refresh or RefreshDecoder(self._decoder.extradata)
            frames = self._refresh.decode(packet)
        return next((frame for frame in frames or () if frame.pts == packet.pts), None)

    def _has_hole(self, packet: Packet, following: "Packet | None") -> bool:
        data = bytes(packet)
        if data.endswith(bytes(8)) and following is None:
            return True
        if self._decoder.name == "mjpeg":  # zeros may be padding after its end marker, or a flat picture before it
            return data.endswith(bytes(8)) and b"\xff\xd9" not in data
        if (most := _MOST_ZEROS.get(self._decoder.name)) is None:
            return False
        if data.endswith(bytes(8)) and following is not None and bytes(following).startswith(bytes(8)):
            return True
        past = _PAST_ZEROS.search(data, start) if (start := data.find(bytes(most))) >= 0 else None
        return past is not None and past[0] != b"\1"

    def _is_key_frame(self, packet: Packet) -> bool:
        """For key frames that are not flagged, as in a bag."""
        frames = (self._run(packet, is_key=True) or []) + (self._run(None) or [])
        self._decoder.flush_buffers()
        return any(frame.key_frame for frame in frames)

    def _run(self, packet: "Packet | None", is_key: bool = False) -> list[av.VideoFrame] | None:
        """None if the packet is damaged. With no packet, the frames that were kept back for reordering."""
        with av.logging.Capture() as log:
            try:
                frames = self._decoder.decode(packet)
            except av.FFmpegError:
                return None
        torn = any(_TORN.search(said) or (not is_key and REFERENCE_LOST.search(said)) for _, _, said in log)
        return None if torn else frames

    def _hold(self, frames: list[av.VideoFrame]) -> bool:
        """Whether all are whole."""
        for frame in frames:
            if frame.pts is None or (slot := self._sent.pop(frame.pts, None)) is None:
                continue
            slot.frame = frame
            self._held.append(slot)
            in_order = frame.key_frame or not self._decoder.has_b_frames
            for other in list(self._sent.values()):
                shown_earlier = self._damaged and self._reordered and (other.pts or 0) < (slot.pts or 0)
                if shown_earlier or (in_order and other.number < slot.number):  # so it will give no frame
                    del self._sent[other.number]
                    if self._damaged:
                        self._lost.append(other)
        return not any(frame.is_corrupt for frame in frames)

    def _release(self, *, everything: bool = False) -> Iterator[FrameSlot]:
        while self._held and (everything or not self._sent or self._held[0].number < min(self._sent)):
            slot = self._held.popleft()
            slot.after_damage = self._damaged
            yield from self._end_of_damage()
            yield slot

    def _drop_from(self, first_bad: int) -> Iterator[FrameSlot]:
        """Loses the frames from that packet, or from an earlier one that proves torn, up to the next key frame."""
        if self._waiting:
            return
        in_order = len(self._held)
        self._hold(self._run(None) or [])
        self._decoder.flush_buffers()
        first_bad = min([first_bad, *(slot.number for slot in self._held if slot.frame and slot.frame.is_corrupt)])
        doubtful: deque[FrameSlot] = deque()
        for position, slot in enumerate(self._held):
            # Of a frame that was kept back, only its stamp can tell which of the lost ones come before it.
            if slot.number >= first_bad or (position >= in_order and (self._guessed_stamps or not self._reordered)):
                slot.frame = None
        while any(slot.frame is None for slot in self._held) or len(self._held) > in_order:
            doubtful.appendleft(self._held.pop())
        yield from self._release(everything=True)
        if any(slot.frame for slot in doubtful):  # so that whole frames never pile up
            yield from self._end_of_damage()
        self._lost += [*doubtful, *self._sent.values()]
        self._sent.clear()
        self._waiting = self._damaged = True

    def _end_of_damage(self) -> Iterator[FrameSlot]:
        lost, self._lost, self._damaged = self._lost, [], False
        if self._reordered:
            lost = sorted((slot for slot in lost if slot.pts is not None), key=lambda slot: slot.pts or 0)
        for slot in lost:
            slot.after_damage = True
            yield slot
