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
_FLAT_RANGE = 16  # grey levels
_CODING_NOISE = 6  # grey levels, in the mean of a cell; more is motion
_CELL = 32  # pixels
_BLOCK = 16  # pixels
_FROZEN_SHARE = 0.65  # of a key picture's textured blocks; working cameras repeat up to about a quarter
_LIVE_SHARE = 0.4
_KEYS_TO_THAW = 10
_REMEMBERED = 32  # pictures; rate control wanders among a few codings of the same one
_PICTURE_START, _PICTURE_END = b"\xff\xd8", b"\xff\xd9"
_PAUSE_SHARE = 0.25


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
    """Spots MJPEG that queues at the camera's end, which no stamp shows.

    A link that keeps up falls silent after each picture. One that does not is always in the middle of the next.
    """

    def __init__(self) -> None:
        self.behind = False
        self._since = math.inf
        self._ends = self._pauses = 0

    def see(self, data: bytes, now: float) -> None:
        """`data` is all that one read of the socket gave."""
        end = data.rfind(_PICTURE_END)
        if end < 0:
            return
        self._since = min(self._since, now)
        self._ends += 1
        self._pauses += data.find(_PICTURE_START, end) < 0
        if now - self._since > LATE_SECONDS and self._ends >= 1 / _PAUSE_SHARE:
            self.behind = self._pauses < _PAUSE_SHARE * self._ends
            self._since, self._ends, self._pauses = now, 0, 0


class Repeats:
    """Spots a camera that sends one picture over and over. Keep it across connections.

    A sensor's noise makes every picture differ, unless it is all black or all white. An encoder hides that noise
    between key frames and adds its own, so only pictures that were coded from scratch are evidence.
    """

    def __init__(self) -> None:
        self._scene: NDArray[np.int16] | None = None  # coarsely, as of the last motion
        self._pictures: deque[int] = deque(maxlen=_REMEMBERED)  # checksums, since the last motion
        self._keys: deque[NDArray[np.int64]] = deque(maxlen=_REMEMBERED)  # likewise, for each block
        self._doubt = 0  # new key pictures that must come before a frozen camera is believed again

    def is_repeat(self, bgr: U8, *, is_key: bool, all_are_keys: bool) -> bool:
        height, width = bgr.shape[:2]
        cells = (max(width // _CELL, 1), max(height // _CELL, 1))
        scene = cv2.resize(bgr[::4, ::4, 1], cells, interpolation=cv2.INTER_AREA).astype(np.int16)
        if self._scene is None or scene.shape != self._scene.shape or np.abs(scene - self._scene).max() > _CODING_NOISE:
            self._scene, self._doubt = scene, 0
            self._pictures.clear()
            self._keys.clear()
        if all_are_keys:
            checksum = zlib.crc32(np.ascontiguousarray(bgr).data)
            if checksum in self._pictures:
                return int(np.ptp(bgr)) > _FLAT_RANGE
            self._pictures.append(checksum)
            return False
        if is_key:
            share = self._repeated_share(bgr)
            if share >= _FROZEN_SHARE:
                self._doubt = _KEYS_TO_THAW
            elif share < _LIVE_SHARE:
                self._doubt = max(self._doubt - 1, 0)
        return self._doubt > 0

    def _repeated_share(self, bgr: U8) -> float:
        """Of the textured blocks, those that one earlier key picture had exactly."""
        rows, columns = bgr.shape[0] // _BLOCK, bgr.shape[1] // _BLOCK
        green = bgr[: rows * _BLOCK, : columns * _BLOCK, 1]
        blocks = green.reshape(rows, _BLOCK, columns, _BLOCK).swapaxes(1, 2).reshape(-1, _BLOCK**2)
        checksums = np.ascontiguousarray(blocks).view(np.int64) @ np.arange(1, _BLOCK**2 // 4, 2, dtype=np.int64)
        textured = np.ptp(blocks, axis=1) > _FLAT_RANGE
        same = [np.sum(textured & (checksums == key)) for key in self._keys if key.shape == checksums.shape]
        self._keys.append(checksums)
        return float(max(same, default=0) / max(textured.sum(), 1))
