"""One way in for every recorded drive: a video file, a picture folder or a ROS bag."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from natsort import natsorted

from skyground.errors import InputError, SettingsError, needs_extra
from skyground.models.picture_files import PICTURE_SUFFIXES, DamagedFrameError, Decoded, list_pictures
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.trajectory import NO_OFFSET, check_trajectory, pose_at, read_tum
from skyground.stream.recording import is_recording
from skyground.stream.result import Transform
from skyground.stream.selection import SourceOptions
from skyground.stream.sources.bags.layout import is_ros2_folder, storage_files, storage_kind
from skyground.stream.sources.decoding.pixels import TURNS, orient
from skyground.stream.sources.files.pictures import Pictures
from skyground.stream.sources.files.timestamps import find_timestamps
from skyground.stream.sources.files.video_file import VideoFile
from skyground.stream.sources.reader import Entry, Reader
from skyground.stream.sources.source import Source
from skyground.stream.timing import SECOND, Playhead

log = logging.getLogger(__name__)

_VIDEO_SUFFIX = re.compile(
    r"\.(360|3g[p2]|asf|av1|avi|dav|dv|flv|h?26[45]|hevc|insv|ivf|m2?ts|m[24]v|mjpe?g|mkv|mov|mp4|mpe?g|mxf|ogv|ts|vob"
    r"|webm|wmv|y4m)",
    re.IGNORECASE,
)
_MOST_ENDINGS = 20
_DAY = 86_400  # seconds; taken for the length of a source that states none


class RecordedSource(Source):
    """The chosen frames, once. Each keeps its index in the whole source."""

    size: tuple[int, int]  # the upright width and height of the last frame read; at the start, of the first
    transform: Transform  # likewise
    not_before = 0  # frames with a lower index are passed over unconverted

    def __init__(self, reader: Reader, selection: SourceOptions) -> None:
        self._reader = reader
        self.rate = reader.rate / selection.stride
        self.count = reader.count and selection.count(reader.count, reader.rate)
        self.calibration, self.findings, self.tf = reader.calibration, dict(reader.findings), reader.tf
        self._frames = self._select(selection)
        self._first = [next(self._frames)]  # so that a source with no frames fails before any output is made

    @property
    def partial(self) -> bool:
        """Whether frames were lost to damage. It is final only after the last frame."""
        return bool(self._reader.damage)

    @property
    def damage(self) -> str:
        return self._reader.damage

    def __iter__(self) -> Iterator[Frame]:
        with _naming(self._reader.path):
            if self._first:
                yield self.posed(self._first.pop())
            yield from map(self.posed, self._frames)

    def use_odometry(self, name: str, folder: Path, calibrated: bool) -> None:
        """Gives the frames poses from a TUM file in `folder`, or else from the bag's topic. Call it before reading."""
        if not (calibrated or (self.calibration.lens and self.calibration.mounting)):
            raise SettingsError("`odometry` serves the map, which needs `calibration` too")
        with _naming(self._reader.path):
            if not self._reader.timed:
                raise InputError("`odometry` is matched by time, so the pictures need a timestamps.txt or `fps`")
            path = folder / Path(name).expanduser()
            poses, offset = (read_tum(path), NO_OFFSET) if path.is_file() else self._reader.odometry(name)
            poses.sort()
            start = self._first[0].stamp_ns / SECOND
            check_trajectory(poses, start, start + (self.count / self.rate if self.count else _DAY), name)
        self.odometry = lambda frame: pose_at(poses, frame.stamp_ns / SECOND, offset)

    def _select(self, selection: SourceOptions) -> Iterator[Frame]:
        reader = self._reader
        index, elapsed_ns, in_range, taken = -1, 0, 0, 0
        view = None
        playhead = Playhead(reader.rate)
        for index, entry in enumerate(reader):
            elapsed_ns = playhead.advance(entry.stamp_ns)
            if selection.is_late(elapsed_ns):
                break
            if not in_range and selection.is_early(elapsed_ns):
                continue
            in_range += 1
            if (in_range - 1) % selection.stride or index < self.not_before:
                continue
            picture = self._load(entry)
            if picture is None:
                self.drops += 1
                continue
            picture = picture._replace(bgr=reader.depth.to_eight_bits(picture.bgr))
            bgr, transform = orient(picture, TURNS[selection.rotate])
            if view != (bgr.shape, transform):
                view = bgr.shape, transform
                self.size, self.transform = (bgr.shape[1], bgr.shape[0]), transform
                self._drop_what_does_not_fit(warn=taken > 0)
            taken += 1
            yield Frame(
                bgr=bgr,
                index=index,
                stamp_ns=entry.stamp_ns,
                clock=reader.clock,
                timed=reader.timed,
                name=entry.name or f"{index:06d}",
                transform=transform,
                frame_id=entry.frame_id,
                drops=self.drops,
                elapsed_ns=elapsed_ns,
                log_time_ns=entry.log_time_ns,
                pixel_aspect=reader.pixel_aspect if transform[0] else 1 / reader.pixel_aspect,
            )
        if index >= 0 and not in_range:
            raise InputError(f"no frames between `start` and `end`; the last one read is at {elapsed_ns / SECOND:g} s")
        if not taken:
            raise InputError(f"no frames could be read: {reader.damage or 'it holds none'}")
        if reader.damage:
            skipped = f" (frames skipped: {self.drops})" if self.drops else ""
            log.warning("%s is partial: %s%s", reader.path, reader.damage, skipped)

    def _drop_what_does_not_fit(self, warn: bool) -> None:
        """Nobody asked for the source's own calibration, so a wrong one costs the metres and not the labels."""
        lens, mounting = self.calibration.lens, self.calibration.mounting
        half = "lens"
        try:
            if lens:
                Calibration(lens).upright(self.transform).lens_for(*self.size)
            half = "mounting"
            upright = self.calibration.upright(self.transform)
            if lens and mounting:
                upright.camera(*self.size)
        except SettingsError as error:
            self.findings[half] = f"not used: {error}"
            self.calibration = Calibration(None, mounting) if half == "lens" else Calibration(lens)
            if warn:
                log.warning("%s: from here its %s is %s", self._reader.path, half, self.findings[half])
            self._drop_what_does_not_fit(warn)

    def _load(self, entry: Entry) -> Decoded | None:
        try:
            return entry.load() if entry.load else None
        except DamagedFrameError as error:
            self._reader.note_damage(str(error))
            return None


@contextmanager
def open_recorded(path: Path | str, **options: Any) -> Iterator[RecordedSource]:
    """Opens a drive, or raises an InputError that names it. `options` are the fields of `SourceOptions`."""
    path, selection = Path(path), SourceOptions(**options)
    with ExitStack() as resources:
        with _naming(path):
            source = RecordedSource(_open_reader(path, selection, resources), selection)
        yield source


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return bool(storage_kind(path))
    return is_ros2_folder(path) or (bool(storage_files(path)) and not list_pictures(path))


def drive_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The videos and bag files in a folder, by their names, and the files that are neither those nor pictures."""
    files = natsorted(path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir())
    drives = [file for file in files if _VIDEO_SUFFIX.fullmatch(file.suffix)]
    drives += [file for file in storage_files(folder) if not is_recording(file)]
    known = {*drives, find_timestamps(folder)}
    return drives, [file for file in files if file not in known and file.suffix.lower() not in PICTURE_SUFFIXES]


def report_passed_over(files: Collection[Path]) -> None:
    """So that a video with an ending that `drive_files` does not know is not missed in silence."""
    if counts := Counter(file.suffix.lower() or file.name for file in files):
        listed = ", ".join(f"{ending} ({count})" for ending, count in counts.most_common(_MOST_ENDINGS))
        listed += ", and others" * (len(counts) > _MOST_ENDINGS)
        log.info("Passed over, by their endings: %s. If one is a video, name the file itself.", listed)


def _open_reader(path: Path, options: SourceOptions, resources: ExitStack) -> Reader:
    if not path.exists():
        raise InputError("no such file or folder")
    if path.is_file() and not path.stat().st_size:
        raise InputError("the file is empty")
    if is_recording(path):
        raise InputError("this is a Skyground recording, which holds labels and no pictures; name its source")
    is_pictures = path.is_dir() or path.suffix.lower() in PICTURE_SUFFIXES
    kind = "bags" if is_bag(path) else "picture folders" if is_pictures else "videos"
    if kind == "bags" and (options.fps or options.timestamps):
        raise InputError("a bag has its own stamps; leave out `fps` and `timestamps`")
    for name, only_for in {"track": "videos", "topic": "bags", "timestamps": "picture folders"}.items():
        if getattr(options, name) not in (None, "") and kind != only_for:
            raise InputError(f"`{name}` is for {only_for}, and this is not one")
    if kind == "bags":
        with needs_extra("ros"):
            from skyground.stream.sources.bags.camera import BagCamera
        return BagCamera(path, resources, topic=options.topic)
    if is_pictures:
        return Pictures(path, fps=options.fps, timestamps=options.timestamps)
    return VideoFile(path, resources, track=options.track, fps=options.fps)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
