"""Telling a camera's present from its past."""

import math
import zlib
from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import U8

LATE_SECONDS = 1.0
_CLOCK_DRIFT = 0.01  # how much slower than ours a camera's clock may run
FROZEN_SECONDS = 5.0  # longer than a camera's key interval, within which a recorder may pass on one picture
_CELL = 32  # pixels
_CODING_NOISE = 6  # grey levels, in the mean of a cell; more is motion
_LEAST_SCENE = 0.25  # the share of cells that must differ from the rest; a caption on black has fewer
_REMEMBERED = 64  # pictures; rate control wanders among a few codings of the same one
_PICTURE_START, _PICTURE_END = b"\xff\xd8", b"\xff\xd9"
_PAUSE_SHARE = 0.25
_LONGEST_BACKOFF = 8.0  # seconds


class Backlog:
    """Spots packets that sat in a queue: after a stall, or because decoding is slower than the camera."""

    def __init__(self) -> None:
        self._least_delay = math.inf  # our clock less the camera's, for the promptest packet
        self._last_stamp = -math.inf
        self._last_prompt = -math.inf
        self._late_since = math.inf

    def is_late(self, stamp: float, now: float) -> bool:
        """Both in seconds, each on its own clock."""
        delay = now - stamp
        jumped_back = stamp < self._last_stamp - LATE_SECONDS
        self._last_stamp = stamp
        # Skipping empties a queue far faster than it fills, so lateness that lasts is the camera's clock.
        if delay - self._least_delay > LATE_SECONDS and not jumped_back:
            self._late_since = min(self._late_since, now)
            if now - self._late_since < LATE_SECONDS:
                return True
            self._least_delay = delay
        allowance = math.inf if jumped_back else _CLOCK_DRIFT * (now - self._last_prompt)
        self._least_delay = min(delay, self._least_delay + allowance)
        self._last_prompt, self._late_since = now, math.inf
        return False


class Congestion:
    """Spots MJPEG that may queue at the camera's end, which no stamp shows.

    A link that keeps up falls silent once for each picture. One that does not is always in the middle of the next.
    """

    def __init__(self) -> None:
        self.busy_seconds = 0.0  # for which the link has hardly paused
        self._since = self._last_read = self._last_end = math.inf
        self._silence = 0.0  # the longest since the last picture ended
        self._ends = self._pauses = 0

    def see(self, data: bytes, now: float) -> None:
        """`data` is all that one read of the socket gave."""
        self._silence, self._last_read = max(self._silence, now - self._last_read), now
        end = data.rfind(_PICTURE_END)
        if end < 0:
            return
        self._since = min(self._since, now)
        self._ends += data.count(_PICTURE_END)
        # A server's output buffer moves the pause into the next picture.
        self._pauses += data.find(_PICTURE_START, end) < 0 or 0 < now - self._last_end < 1.5 * self._silence
        self._silence, self._last_end = 0.0, now
        if now - self._since > LATE_SECONDS and self._ends >= 1 / _PAUSE_SHARE:
            busy = self._pauses < _PAUSE_SHARE * self._ends
            self.busy_seconds = self.busy_seconds + now - self._since if busy else 0.0
            self._since, self._ends, self._pauses = now, 0, 0


class ReconnectBackoff:
    """How long a busy link is kept before a new connection empties the camera's queue.

    A camera that takes its next picture when the last has gone is always busy, and has no queue. It shows that by
    going on, in the new connection, from where it was.
    """

    def __init__(self) -> None:
        self.seconds = LATE_SECONDS
        self._recent: deque[tuple[float, NDArray[np.int16]]] = deque()  # the last second's scenes

    def see(self, bgr: U8, now: float, *, reconnected: bool) -> None:
        scene = _coarse(bgr)
        if reconnected and self._recent:
            earlier, last = self._recent[0][1], self._recent[-1][1]
            went_on = earlier.shape == last.shape == scene.shape and (
                np.abs(scene - last).mean() < np.abs(last - earlier).mean() / 2
            )
            self.seconds = min(2 * self.seconds, _LONGEST_BACKOFF) if went_on else LATE_SECONDS
            self._recent.clear()
        self._recent.append((now, scene))
        while self._recent[0][0] < now - LATE_SECONDS:
            self._recent.popleft()


class Repeats:
    """Spots a camera that sends one picture over and over. Keep it across connections.

    A sensor's noise makes every picture differ, unless it is clipped. An encoder hides that noise between key frames,
    so the only evidence is a whole key picture that is exactly an earlier one, with no motion between.
    """

    def __init__(self) -> None:
        self._scene: NDArray[np.int16] | None = None  # as of the last motion
        self._first_seen: dict[int, float] = {}  # by checksum, of the key pictures since then
        self._doubt = 0  # new key pictures that must come before a frozen camera is believed again

    def is_repeat(self, bgr: U8, now: float, *, is_key: bool, all_are_keys: bool) -> bool:
        scene = _coarse(bgr)
        if self._scene is None or scene.shape != self._scene.shape or np.abs(scene - self._scene).max() > _CODING_NOISE:
            self._scene, self._first_seen, self._doubt = scene, {}, 0
        if is_key or all_are_keys:
            checksum = zlib.crc32(np.ascontiguousarray(bgr).data)
            shows_a_scene = np.mean(scene != np.median(scene)) > _LEAST_SCENE
            if checksum not in self._first_seen:
                self._first_seen[checksum], self._doubt = now, max(self._doubt - 1, 0)
            elif shows_a_scene and all_are_keys:
                self._doubt = 1
            elif shows_a_scene and now - self._first_seen[checksum] >= FROZEN_SECONDS:
                self._doubt = 2  # one may be only another coding of the same picture
            if len(self._first_seen) > _REMEMBERED:
                del self._first_seen[next(iter(self._first_seen))]
        return self._doubt > 0


def _coarse(bgr: U8) -> NDArray[np.int16]:
    """The mean green of each cell."""
    cells = (max(bgr.shape[1] // _CELL, 1), max(bgr.shape[0] // _CELL, 1))
    return cv2.resize(bgr[::4, ::4, 1], cells, interpolation=cv2.INTER_AREA).astype(np.int16)
