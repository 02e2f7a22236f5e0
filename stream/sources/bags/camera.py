"""One camera topic of a bag."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from skyground.errors import InputError
from skyground.models.picture_files import DamagedFrameError, Depth
from skyground.stream.geometry.trajectory import Pose, StampedPose
from skyground.stream.sources.bags.bag import Bag
from skyground.stream.sources.bags.calibration import find_calibration, find_odometry
from skyground.stream.sources.bags.images import RAW_ENCODINGS, decode_image
from skyground.stream.sources.bags.messages import ImageMessage, holds_pictures, parse
from skyground.stream.sources.bags.packets import decode_packets, video_decoder
from skyground.stream.sources.reader import Entry, Reader
from skyground.stream.timing import SECOND, missing_stamps, typical_rate

_DEPTH_FORMAT = re.compile(r"16[us]c1|32[fs]c1|64fc1|.*compresseddepth")
_FIRST_MESSAGES = 30  # that give the rate, and the distance from log time to header time


class BagCamera(Reader):
    def __init__(self, path: Path, resources: ExitStack, *, topic: str | None) -> None:
        self.path = path
        self.clock = "ros"
        self._hole = False  # whether there was damage since the last message
        self._bag = Bag(path, resources, self.note_damage)
        self._topic = self._choose(topic)
        self.count = self._bag.count({self._topic})
        first = [(each.stamp_ns, each.log_ns) for each in islice(self._undamaged(self._topic), _FIRST_MESSAGES)]
        self._first_offset_ns = next((stamp_ns - log_ns for stamp_ns, log_ns in first if stamp_ns), 0)
        self.rate = typical_rate(stamp_ns or log_ns + self._first_offset_ns for stamp_ns, log_ns in first)
        self._first, met = next(self._undamaged(self._topic)), (self.damage, self._hole)
        self.calibration, self.findings, self.tf = find_calibration(self._bag, self._topic, self._first)
        self.damage, self._hole = met  # the search may have read further than the run will
        self.depth = Depth(lambda: (partial(decode_image, each) for each in self._undamaged(self._topic)), self.count)

    def __iter__(self) -> Iterator[Entry]:
        if decoder := video_decoder(self._first):
            return decode_packets(self._pictures(), decoder, super().note_damage)
        return (picture.entry(partial(decode_image, picture)) for picture in self._pictures())

    def odometry(self, topic: str) -> tuple[list[StampedPose], Pose]:
        met = self.damage, self._hole
        found = find_odometry(self._bag, topic, self._topic, self.tf)
        self.damage, self._hole = met
        return found

    def note_damage(self, sign: str) -> None:
        super().note_damage(sign)
        self._hole = True

    def _pictures(self) -> Iterator[ImageMessage]:
        """Each with a stamp, and with a lost one in the place of each that damage took."""
        offset_ns, last_ns = self._first_offset_ns, None
        for stored in self._bag.messages({self._topic}):
            try:
                picture = parse(stored)
            except DamagedFrameError as error:
                super().note_damage(str(error))
                picture = ImageMessage(0, stored.log_ns, lost=True)
            # Some drivers leave stamps at zero, while a simulation's clock only starts there.
            if picture.stamp_ns:
                offset_ns = picture.stamp_ns - picture.log_ns
            elif picture.lost or not offset_ns or picture.log_ns + offset_ns >= SECOND:
                picture = picture._replace(stamp_ns=picture.log_ns + offset_ns)
            if self._hole and last_ns is not None:
                for stamp_ns in missing_stamps(last_ns, picture.stamp_ns, self.rate):
                    yield ImageMessage(stamp_ns, stamp_ns - offset_ns, lost=True)
            last_ns = picture.stamp_ns
            yield picture
            self._hole = False

    def _undamaged(self, name: str) -> Iterator[ImageMessage]:
        for stored in self._bag.messages({name}):
            with suppress(DamagedFrameError):
                yield parse(stored)

    def _choose(self, wanted: str | None) -> str:
        names = sorted({topic.name for topic in self._bag.topics if holds_pictures(topic)})
        named = next((name for name in names if wanted and name.lstrip("/") == wanted.lstrip("/")), None)
        if named and not self._problem_with(named):
            return named
        problems = {name: self._problem_with(name) for name in names}
        usable = [name for name in names if not problems[name]]
        if len(usable) == 1 and not wanted:
            return usable[0]
        choices = f"choose one with `topic`: {', '.join(usable)}" if usable else "the bag has no usable camera topic"
        if wanted:
            problem = f"{named} {problems[named]}" if named else f"no images on {wanted}"
        elif usable:
            problem = f"it has {len(usable)} camera topics"
        else:
            problem = "; ".join(f"{name} {problems[name]}" for name in names) or self.damage or "it holds no images"
        raise InputError(f"{problem}; {choices}")

    def _problem_with(self, name: str) -> str:
        """Why a topic cannot be labelled, judged by its first message."""
        try:
            first = next(self._undamaged(name), None)
        except InputError as error:
            return str(error)
        if first is None:
            return "has no whole message"
        if _DEPTH_FORMAT.match(first.format) or (first.format.startswith("mono16") and "depth" in name.lower()):
            return f"holds depth ({first.format}), not pictures"
        if first.raw and first.format not in RAW_ENCODINGS:
            return f"has the encoding {first.format!r}, which cannot be decoded"
        return ""
