"""Picture files, and folders of them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from skyground.errors import InputError
from skyground.models.picture_files import PICTURE_SUFFIXES, depth_of, read_picture, refuse_equal_stems
from skyground.models.picture_files import list_pictures as list_pictures
from skyground.stream.sources.files.timestamps import find_timestamps, read_timestamps
from skyground.stream.sources.reader import Entry, Reader
from skyground.stream.timing import NOMINAL_RATE, SECOND, typical_rate


class Pictures(Reader):
    """A folder of pictures, or a single one."""

    def __init__(self, path: Path, *, fps: float | None, timestamps: Path | None) -> None:
        self.path = path
        self._pictures = list_pictures(path) if path.is_dir() else [path]
        if not self._pictures:
            raise InputError(f"the folder holds no pictures ({' '.join(sorted(PICTURE_SUFFIXES))})")
        refuse_equal_stems(self._pictures)
        self.depth = depth_of(self._pictures)
        self.count = len(self._pictures)

        if fps is None and (timestamps := timestamps or find_timestamps(path)):
            self._stamps, self.clock = read_timestamps(timestamps)
            if len(self._stamps) != self.count:
                raise InputError(f"{timestamps} needs a time for each picture: {self.count}, not {len(self._stamps)}")
            self.rate = typical_rate(self._stamps)
        else:
            self.rate, self.clock, self.timed = fps or NOMINAL_RATE, "nominal", fps is not None
            self._stamps = [round(index * SECOND / self.rate) for index in range(self.count)]

    def __iter__(self) -> Iterator[Entry]:
        for stamp_ns, picture in zip(self._stamps, self._pictures, strict=True):
            yield Entry(stamp_ns, partial(read_picture, picture), name=picture.stem)
