"""A clip being annotated: labelled ahead of the page by a thread, and kept on disk so that memory stays flat."""

import logging
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import msgpack

from skyground.errors import InputError, SkygroundError
from skyground.models.classes import UNKNOWN
from skyground.models.labelsets.keys import frame_number, key_matcher
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import writing
from skyground.stream.transport.wire import decode_result, encode_result
from skyground.tools.cells import counted
from skyground.tools.pages.snapshot import encode_snapshot

log = logging.getLogger(__name__)

MOST_FRAMES = 20_000
TOO_LONG = f"a clip may have at most {MOST_FRAMES} frames; choose a part with --start, --end or --stride"
JPEG_QUALITY = 90
LOOK_AHEAD = 300  # frames labelled beyond the farthest that was asked for


@dataclass(frozen=True)
class ClipFrame:
    name: str
    result: Result
    snapshot: dict[str, Any]  # without its picture
    jpeg: bytes  # at the frame's own size


class Clip:
    """Frames are found by position, from 0. Labelling is causal, so a frame is ready only after all before it.

    It goes on at least until it has met every name in `awaited`. The scratch file in `folder` has no name, so
    not even a killed process leaves it behind. /tmp would not do, since it is often held in memory.
    """

    def __init__(
        self,
        labelled: Iterable[tuple[Frame, Result]],
        count: int | None,
        folder: Path,
        awaited: Collection[str],
        damage: Callable[[], str] = str,
    ) -> None:
        if (count or 0) > MOST_FRAMES:
            raise InputError(TOO_LONG)
        self.names: list[str] = []  # of the frames that are ready; one with a key goes by its key's name
        self.doubts: list[float] = []  # of each: the share of it that the model expects to have wrong
        self.damage = damage  # gives the source's first sign that frames are missing
        self.finished = False
        self.problem = ""  # why labelling stopped short
        self._expected = count or 0
        self._folder = folder
        self._awaited = set(awaited)
        self._key_of = key_matcher(awaited)
        self._passed: set[str] = set()
        self._offsets = [0]
        self._farthest = 0
        self._closed = False
        self._changed = threading.Condition()
        with writing(folder):
            self._scratch = tempfile.TemporaryFile(dir=folder, prefix=".")  # noqa: SIM115
        self._thread = threading.Thread(target=self._label, args=(labelled,), name="clip", daemon=True)
        self._thread.start()

    @property
    def count(self) -> int:
        """Exact once labelling has finished."""
        return len(self.names) if self.finished else max(self._expected, len(self.names) + 1)

    def missing(self) -> set[str]:
        """The awaited names that no frame of the clip has, as far as is known yet."""
        with self._changed:
            return self._passed | (self._awaited if self.finished and not self.problem else set())

    def wait_for(self, position: int, timeout: float) -> bool:
        """Asks for the frame at `position`, and says whether it is ready."""
        with self._changed:
            self._farthest = max(self._farthest, position)
            self._changed.notify_all()
            self._changed.wait_for(lambda: position < len(self.names) or self.finished, timeout)
            return position < len(self.names)

    def __getitem__(self, position: int) -> ClipFrame:
        with self._changed:
            if not 0 <= position < len(self.names):
                raise InputError(f"frame {position} of the clip is not labelled")
            self._scratch.seek(self._offsets[position])
            record = self._scratch.read(self._offsets[position + 1] - self._offsets[position])
        result, *for_page = msgpack.unpackb(record)
        return ClipFrame(self.names[position], decode_result(result), *for_page)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()
        self._scratch.close()

    def _label(self, labelled: Iterable[tuple[Frame, Result]]) -> None:
        try:
            for frame, result in labelled:
                if len(self.names) == MOST_FRAMES:
                    raise InputError(TOO_LONG)
                jpeg = cv2.imencode(".jpg", frame.bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
                snapshot = encode_snapshot(result, None) | {"pixelAspect": float(frame.pixel_aspect)}
                # Where the model sees nothing, there is nothing to teach.
                doubt = (1 - result.segment_kind_confidence) * (result.segment_labels != UNKNOWN)
                record = msgpack.packb([encode_result(result), snapshot, jpeg])
                with self._changed:
                    self._append(frame, record, float(doubt[result.segment_map].mean()))
                    self._changed.notify_all()
                    self._changed.wait_for(self._has_work)
                    if self._closed:
                        return
        except SkygroundError as error:
            self.problem = f"Labelling stopped after {counted(len(self.names), 'frame')}: {error}"
            log.error("%s", self.problem)
        finally:
            with self._changed:
                self.finished = True
                self._changed.notify_all()

    def _has_work(self) -> bool:
        return self._closed or bool(self._awaited) or len(self.names) <= self._farthest + LOOK_AHEAD

    def _append(self, frame: Frame, record: bytes, doubt: float) -> None:
        name = self._key_of(frame.name, frame.index) or frame.name
        with writing(self._folder):
            self._scratch.seek(self._offsets[-1])
            self._scratch.write(record)
            self._scratch.flush()
        self._offsets.append(self._offsets[-1] + len(record))
        self.doubts.append(doubt)
        self.names.append(name)
        self._awaited.discard(name)
        if frame.name == f"{frame.index:06d}":  # such names come in order, so there is no need to wait for the end
            self._passed |= {each for each in self._awaited if frame_number(each) in range(frame.index)}
            self._awaited -= self._passed
