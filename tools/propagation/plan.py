"""Propagation over a recorded source: matching key masks to its frames, and labels at each frame's own size."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from skyground.arrays import F32, U8
from skyground.configs.propagation.settings import PropagationSettings
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN
from skyground.models.labelsets.keys import Keys, key_matcher
from skyground.models.labelsets.masks import check_shape
from skyground.models.propagation.thin_things import ThinThings
from skyground.models.propagation.video import Key, OnStage, Propagator, bytes_a_frame, working_size
from skyground.models.scaling import resize
from skyground.stream.frame import Frame
from skyground.stream.sources.source import as_source

OpenSource = Callable[[], AbstractContextManager[Iterable[Frame]]]


@dataclass(frozen=True, eq=False)
class Propagated:
    frame: Frame
    labels: U8  # HxW class ids, never 255
    confidence: F32  # HxW, the marginal of that class
    is_key: bool


class PropagationPlan:
    """A source whose keys have been found and checked."""

    def __init__(self, open_source: OpenSource, keys: Keys, settings: PropagationSettings) -> None:
        """Reads the source through once, so that a bad key is refused before the long work starts."""
        self._open_source, self._settings, self.classes = open_source, settings, keys.classes
        if not keys:
            raise InputError("there are no key masks; they are PNG files named after their frames, such as 000000.png")
        if len(self.classes) < 2:
            raise InputError(
                f"the key masks hold {'only one class' if self.classes else 'no class'}, since 255 and transparent are "
                "void; label at least two, or pass `binary` if they show one object on a black or transparent ground"
            )
        self.names: list[str] = []  # of the frames that are read
        self.indices: list[int] = []  # of those frames, in the whole source
        self.keys: dict[int, Key] = {}  # by position among those frames
        self._thin, key_of = ThinThings(self.classes, settings.pixels, settings.thin), key_matcher(keys)
        with open_source() as source:
            for position, frame in enumerate(source):
                if not position:
                    self._size = working_size(frame.bgr.shape[1], frame.bgr.shape[0], settings)
                self.names.append(frame.name)
                self.indices.append(frame.index)
                if name := key_of(frame.name, frame.index):
                    self.keys[position] = Key(resize(frame.bgr, self._size), keys[name])
                    self._thin.learn(frame.bgr, check_shape(keys[name].read(), keys[name].path, frame.bgr.shape))
            self.rate, self.damage = as_source(source).rate, as_source(source).damage
        self._check_keys(keys)

    def run(self, threads: int = 1, on_stage: OnStage = lambda *_: None) -> Generator[Propagated, None, None]:
        """One reader runs a span ahead and keeps only small pictures; a second supplies each whole frame when due."""
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(1))
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            ahead, behind = (stack.enter_context(self._open_source()) for _ in range(2))
            keys, classes, thin = self.keys, self.classes, self._thin
            if thin:
                keys = {position: replace(key, mask=key.mask.mapped(thin.banded)) for position, key in keys.items()}
                classes = [*classes, thin.band_id]
            propagator = Propagator(keys, classes, self._settings, pool, on_stage)
            every_marginals = propagator.run(resize(frame.bgr, self._size) for frame in ahead)
            for position, (frame, marginals) in enumerate(zip(behind, every_marginals, strict=False)):
                labels, confidence = decide(marginals[: len(self.classes)], self.classes, frame.bgr.shape[:2])
                if thin:
                    thin.restore(frame.bgr, marginals[-1], labels, confidence)
                if position in keys:
                    given = self.keys[position].mask.read()
                    labels = np.where(given == UNKNOWN, labels, given)
                    confidence[given != UNKNOWN] = 1
                yield Propagated(frame, labels, confidence, position in keys)

    def _check_keys(self, given: Keys) -> None:
        """Each must name a frame, and lie near enough to the next for the frames between to fit in memory."""
        names, settings, used = self.names, self._settings, {key.mask.path for key in self.keys.values()}
        if stray := next((mask for mask in given.values() if mask.path not in used), None):
            skipped = "" if self.indices[-1] == len(names) - 1 else ", and `start` or `stride` leaves some out"
            skipped = f", and the source is partial: {self.damage}" if self.damage else skipped
            read = f"the {len(names)} frames read run from {names[0]} to {names[-1]}{skipped}"
            raise InputError(f"{stray.path} names no frame; {read}")
        most = int(settings.memory_gb * 1e9 / bytes_a_frame(self._size, len(self.classes) + bool(self._thin), settings))
        for first, last in pairwise(self.keys):
            if last - first > most:
                raise InputError(
                    f"the keys {names[first]} and {names[last]} are {last - first} frames apart, and {most} fit in "
                    f"memory_gb = {settings.memory_gb:g}; add a key between them, or raise that setting"
                )


def decide(marginals: F32, classes: list[int], shape: tuple[int, ...]) -> tuple[U8, F32]:
    """The likeliest class and its marginal, at the size `shape`."""
    labels, confidence = np.zeros(shape, np.uint8), np.full(shape, -1, np.float32)
    for label, plane in zip(classes, marginals, strict=True):
        enlarged = cv2.resize(plane, shape[::-1])
        labels[enlarged > confidence] = label
        np.maximum(confidence, enlarged, out=confidence)
    return labels, confidence.clip(0, 1)
