"""What a recording notes of each camera's source, and the way back to that source's pictures."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skyground.errors import InputError
from skyground.models.picture_files import list_pictures
from skyground.stream.frame import Frame
from skyground.stream.recording import Recording
from skyground.stream.result import Result
from skyground.stream.sources.bags.layout import storage_files
from skyground.stream.sources.decoding.pixels import TURNS, orient
from skyground.stream.sources.files.video_seeking import SeekingVideo
from skyground.stream.sources.recorded import is_bag, open_recorded
from skyground.stream.timing import NOMINAL_RATE

log = logging.getLogger(__name__)

_SAMPLES, _SAMPLE_BYTES = 64, 4096


@dataclass(frozen=True)
class SourceReference:
    path: Path
    fingerprint: str | None  # batches of 0.1 noted none of the content
    options: dict[str, Any]  # of `open_recorded`

    @classmethod
    def from_note(cls, note: Mapping[str, Any]) -> "SourceReference":
        return cls(Path(note["path"]), note["fingerprint"], dict(note["options"]))

    def locate(self, places: Sequence[Path] = ()) -> Path:
        """Where the source is, unchanged. A place is the source itself, or a folder that took over part of its path."""
        tails = [Path(*self.path.parts[depth:]) for depth in range(1, len(self.path.parts) + 1)]
        paths = [self.path, *(place / tail for place in places for tail in tails)]
        namesakes = []
        for path in paths:
            with suppress(OSError):
                if path.exists() and fingerprint(path) == self.fingerprint:
                    return path
                if path.exists() and self.fingerprint is None and path.name == self.path.name:
                    log.warning("%s is known only by its name; label it again if it has changed", path)
                    return path
                if path.exists() and (path.name == self.path.name or path.is_file()):
                    namesakes.append(path)
        if not namesakes:
            raise InputError(f"the source {self.path} is gone or cannot be read; say where it is now with `source`")
        if namesakes[-1] == self.path:
            raise InputError(f"the source {self.path} has changed since it was labelled; label it again")
        raise InputError(f"{namesakes[-1]} is not the {self.path} that was labelled")


def source_note(path: Path, **options: Any) -> dict[str, Any]:
    """What a recording keeps of a source that `open_recorded(path, **options)` reads."""
    given = {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in options.items()}
    return {"path": str(path.resolve()), "fingerprint": fingerprint(path), "options": given}


def cut_notes(notes: Mapping[str, Any], start: float | None) -> dict[str, Any]:
    """Each camera's note, for a copy that begins `start` seconds into their recording."""
    cut = deepcopy(dict(notes))
    for note in cut.values():
        with suppress(AttributeError, KeyError, TypeError):  # `origin_of` reports a damaged note
            note["options"]["start"] = (note["options"].get("start") or 0) + (start or 0)
    return cut


def origin_of(recording: Recording, camera: str) -> SourceReference:
    try:
        if note := recording.sources.get(camera):
            return SourceReference.from_note(note)
        if job := recording.notes.get("job"):
            return SourceReference(Path(recording.notes["summary"]["drive"]), None, job)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{recording.path}: its note of the source is damaged") from error
    raise InputError(f"{recording.path} names no source: its camera was live, or `run` of Skyground 0.1 recorded it")


class SourceFrames(ExitStack):
    """The frames that one camera's results were made from, in any order.

    Most MP4 and Matroska files are read from the nearest key frame. Going back in another source starts it again.
    """

    _last: Frame

    def __init__(self, origin: SourceReference, places: Sequence[Path] = ()) -> None:
        super().__init__()
        self.path = origin.locate(places)
        self._options: dict[str, Any] = {name: origin.options.get(name) for name in ("topic", "track", "fps")}
        self._options["rotate"] = origin.options.get("rotate") or 0
        if origin.options.get("timestamps"):  # results bring their own stamps, so that file may be gone
            self._options["fps"] = NOMINAL_RATE
        with ExitStack() as resources:
            self._reading = resources.enter_context(ExitStack())
            self._start()
            self._first, self._video = self._last, None
            if self.path.is_file() and self._first.clock == "media":
                self._video = SeekingVideo(self.path, resources, self._options["track"])
            self.push(resources.pop_all())

    def frame(self, result: Result) -> Frame:
        frame = self._sought(result) or self._counted(result.index)
        if (frame.index, *frame.bgr.shape[:2]) != (result.index, result.height, result.width):
            raise InputError(f"{self.path} has no frame {result.index} like the one that was labelled; label it again")
        return replace(frame, stamp_ns=result.stamp_ns, clock=result.clock)

    def _sought(self, result: Result) -> Frame | None:
        if not (picture := self._video and self._video.picture(result.index, result.stamp_ns)):
            return None
        bgr, transform = orient(picture, TURNS[self._options["rotate"]])
        elapsed_ns = self._first.elapsed_ns + result.stamp_ns - self._first.stamp_ns
        return replace(
            self._first,
            bgr=bgr,
            transform=transform,
            index=result.index,
            name=f"{result.index:06d}",
            elapsed_ns=elapsed_ns,
        )

    def _counted(self, index: int) -> Frame:
        """That frame or, if it is lost, another."""
        if self._last.index > index:
            self._start()
        self._source.not_before = index
        if self._last.index < index:
            self._last = next((frame for frame in self._frames if frame.index >= index), self._last)
        return self._last

    def _start(self) -> None:
        self._reading.close()
        self._source = self._reading.enter_context(open_recorded(self.path, **self._options))
        self._frames: Iterator[Frame] = iter(self._source)
        self._last = next(self._frames)


def source_files(path: Path) -> list[Path]:
    return [path] if not path.is_dir() else storage_files(path) if is_bag(path) else list_pictures(path)


def fingerprint(path: Path) -> str:
    """Of every file's size and of samples of the bytes: quick for any drive, and the same after a move or a copy."""
    files = source_files(path)
    sizes = [file.stat().st_size if file.is_file() else 0 for file in files]  # a pipe must not be read
    digest = hashlib.sha256(repr(sizes).encode())
    stored = [(file, size) for file, size in zip(files, sizes, strict=True) if size]
    for sample in range(_SAMPLES if stored else 0):
        number, part = divmod((2 * sample + 1) * len(stored), 2 * _SAMPLES)
        file, size = stored[number]
        with suppress(PermissionError), file.open("rb") as data:  # labelling passes over such a picture too
            data.seek(max(size - _SAMPLE_BYTES, 0) * part // (2 * _SAMPLES))
            digest.update(data.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
