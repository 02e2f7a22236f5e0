"""One camera topic of a bag."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

from skyground.errors import InputError
from skyground.stream.sources.bags.bag import Bag
from skyground.stream.sources.bags.images import RAW_ENCODINGS, decode_image
from skyground.stream.sources.bags.messages import Picture, holds_pictures, parse
from skyground.stream.sources.bags.packets import decode_packets, video_decoder
from skyground.stream.sources.reader import DamagedFrameError, Entry, Reader
from skyground.stream.sources.timing import typical_rate

_DEPTH_FORMAT = re.compile(r"16[us]c1|32[fs]c1|64fc1|.*compresseddepth")


class BagCamera(Reader):
    def __init__(self, path: Path, resources: ExitStack, *, topic: str | None) -> None:
        self.path = path
        self.clock = "ros"
        self._by_log_time = False
        self._bag = Bag(path, resources, self.note_damage)
        self._topic = self._choose(topic)
        self.count = sum(count for each, count in self._bag.topics.items() if each.name == self._topic)
        # Some drivers leave every stamp at zero, while a simulation's clock only starts there.
        self._by_log_time = not any(self._first_stamps())
        self.rate = typical_rate(self._first_stamps())

    def __iter__(self) -> Iterator[Entry]:
        pictures = self._pictures(self._topic)
        if decoder := video_decoder(next(self._pictures(self._topic))):
            return decode_packets(pictures, decoder, self.note_damage)
        return (Entry(each.stamp_ns, partial(decode_image, each), frame_id=each.frame_id) for each in pictures)

    def _pictures(self, name: str) -> Iterator[Picture]:
        for stored in self._bag.messages({name}):
            try:
                picture = parse(stored)
            except DamagedFrameError as error:
                self.note_damage(str(error))
                continue
            yield picture._replace(stamp_ns=stored.log_ns) if self._by_log_time else picture

    def _first_stamps(self) -> Iterator[int]:
        return (picture.stamp_ns for picture in islice(self._pictures(self._topic), 15))

    def _choose(self, wanted: str | None) -> str:
        names = sorted({topic.name for topic in self._bag.topics if holds_pictures(topic)})
        named = next((name for name in names if wanted and name.lstrip("/") == wanted.lstrip("/")), None)
        if named and not self._objection(named):
            return named
        objections = {name: self._objection(name) for name in names}
        usable = [name for name in names if not objections[name]]
        if len(usable) == 1 and not wanted:
            return usable[0]
        choices = f"choose one with --topic: {', '.join(usable)}" if usable else "the bag has no usable camera topic"
        if wanted:
            problem = f"{named} {objections[named]}" if named else f"no images on {wanted}"
        elif usable:
            problem = f"it has {len(usable)} camera topics"
        else:
            problem = "; ".join(f"{name} {objections[name]}" for name in names) or self.damage or "it holds no images"
        raise InputError(f"{problem}; {choices}")

    def _objection(self, name: str) -> str:
        """Why a topic cannot be labelled, judged by its first message."""
        try:
            first = next(self._pictures(name), None)
        except InputError as error:
            return str(error)
        if first is None:
            return "has no whole message"
        if _DEPTH_FORMAT.match(first.format) or (first.format.startswith("mono16") and "depth" in name.lower()):
            return f"holds depth ({first.format}), not pictures"
        if first.raw and first.format not in RAW_ENCODINGS:
            return f"has the encoding {first.format!r}, which cannot be decoded"
        return ""
