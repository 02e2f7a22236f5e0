"""Results and pictures whose right answer is known."""

import threading
import time
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

from skyground.configs.settings import Settings
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS
from skyground.stream.frame import Frame
from skyground.stream.geometry.local_map import OBSTACLE, SHAPE, UNSEEN, Ego, LocalMap
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result


def make_result(index=0, *, segments=40, shape=(24, 32), seed=None, **fields):
    random = np.random.default_rng(index if seed is None else seed)
    return Result(
        **{"index": index, "stamp_ns": index * 33_333_333, "width": 101, "height": 75, "camera": "camera"} | fields,
        segment_map=random.integers(0, segments, shape).astype(np.uint16),
        segment_ids=random.permutation(10 * segments)[:segments],
        segment_weights=random.integers(0, 256, (segments, 5)).astype(np.uint8),
    )


def make_map(*patches):
    """Each patch is a value, then from and to in metres ahead, and the same in metres left. The rest is unknown."""
    cells = np.full(SHAPE, UNSEEN, np.uint8)
    for value, near, far, right, left in patches:
        cells[round(200 + 10 * right) : round(200 + 10 * left), round(100 + 10 * near) : round(100 + 10 * far)] = value
    return LocalMap(cells)


def full_result(index=0, *, kinds=SHIPPED_KINDS, things=3, **fields):
    """`make_result` with kinds, motion, things and metres. Every third thing has no history and no position."""
    result, random = make_result(index, **fields), np.random.default_rng(index)
    names, classes = tuple(kinds), np.array(list(kinds.values()))
    chosen = [random.choice(np.flatnonzero(classes == label)) for label in result.segment_weights.argmax(axis=1)]
    ranges = random.uniform(2, 30, 180).astype(np.float32)
    ranges[:30] = np.repeat([np.nan, -np.inf, np.inf], 10)
    objects = [name for name, label in kinds.items() if label == CLASSES_AS_KINDS["object"]]
    return replace(
        result,
        kind_names=names,
        kind_classes=tuple(kinds.values()),
        segment_kind_weights=np.column_stack([chosen, random.integers(0, 256, len(chosen))]).astype(np.uint8),
        segment_moving_weights=random.integers(0, 256, len(chosen)).astype(np.uint8),
        segment_things=random.integers(0, things + 1, len(chosen)).astype(np.uint8),
        things=tuple(
            Thing(
                7 + n,
                objects[n % len(objects)],
                0.9,
                (0.8, 0.1, np.nan)[n % 3],
                (n % 4 * 20 + 5, 30, n % 4 * 20 + 20, 60),
                None if n % 3 == 2 else (4.1 + n, 1.3 - n),
                n % 3 == 0,
                *[((-1.5, 0.25), 2.75, (0.5, 1.75), (0.5, -0.125, 0.25)), (None, np.inf), ()][n % 3],
            )
            for n in range(things)
        ),
        scan=Scan(np.radians(np.arange(-89.5, 90) / 2).astype(np.float32), ranges, 2.0, 30.0),
        map=make_map((1, -3, 15, -4, 4), (OBSTACLE, -1.5, -1.1, 1, 1.4)),
        ego=Ego(2.5, -0.125, (10.0, 20.0, 0.5)),
    )


def ragged_result(segments=1000):
    """Segments with rough edges, unordered ids and unrelated posteriors: harder to pack than a real frame."""
    random = np.random.default_rng(0)
    seeds = np.ones((240, 320), np.uint8)
    seeds.flat[random.choice(seeds.size, segments, replace=False)] = 0
    cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1
    rows, columns = np.indices(cells.shape)
    columns = np.clip(columns + random.integers(-1, 2, (240, 1)), 0, 319)
    weights = (255 * random.dirichlet([0.2] * 5, segments)).astype(np.uint8)
    weights[0] = 0
    return Result(
        index=7,
        stamp_ns=-5,
        width=961,
        height=540,
        camera="camera",
        segment_map=cells[rows, columns].astype(np.uint16),
        segment_ids=random.permutation(100_000)[:segments] + 2**40,
        segment_weights=weights,
    )


@cache
def pictures(count=30, size=(160, 128)):
    """A texture that slides, so that every picture differs plainly from every other."""
    width, height = size
    noise = np.random.default_rng(0).integers(0, 256, (height // 8, (width + 8 * count) // 8, 3)).astype(np.uint8)
    texture = cv2.resize(noise, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    return [np.ascontiguousarray(texture[:, 5 * index : 5 * index + width]) for index in range(count)]


def which_picture(bgr):
    """The index in `pictures()` of the one that `bgr` shows whole, or None if any block of it is wrong."""
    errors = [cv2.blur(cv2.absdiff(bgr, picture), (16, 16)).max() for picture in pictures()]
    return int(np.argmin(errors)) if min(errors) < 20 else None


def frames(count, rate=30):
    for index in range(count):
        yield Frame(bgr=pictures()[index % 30], index=index, stamp_ns=index * 10**9 // rate, clock="media", name="")


class PlainLabeler:
    """Calls everything ground, and a black picture unknown, so that tests of the loop need no model."""

    def __init__(self, seconds=0.0):
        self._seconds = seconds

    def update(self, bgr, stamp_ns):
        time.sleep(self._seconds)
        return Result(
            index=0,
            stamp_ns=stamp_ns,
            width=bgr.shape[1],
            height=bgr.shape[0],
            segment_map=np.zeros((bgr.shape[0] // 4, bgr.shape[1] // 4), np.uint16),
            segment_ids=np.zeros(1, np.int64),
            segment_weights=np.array([[0, 255 * bgr.any(), 0, 0, 0]], np.uint8),
        )

    calibration = None
    kinds = CLASSES_AS_KINDS
    settings = Settings()

    def trace(self, bgr, stamp_ns, calibration, pose):
        return SimpleNamespace(result=self.update(bgr, stamp_ns), scene=SimpleNamespace(view=None))

    def update_all(self, frames):
        return ((frame, self.update(frame.bgr, frame.stamp_ns)) for frame in frames)


class Working(threading.Thread):
    """Runs `work(stop)` for the length of a `with` block, and raises what it raised."""

    def __init__(self, work):
        super().__init__(daemon=True)
        self._work, self._error, self.stop = work, None, threading.Event()

    def run(self):
        try:
            self._work(self.stop)
        except Exception as error:
            self._error = error

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.join(30)
        assert not self.is_alive()
        if self._error:
            raise self._error
