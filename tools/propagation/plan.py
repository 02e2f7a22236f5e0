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
from skyground.models.labelsets.masks import Mask, check_shape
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


@dataclass(frozen=True)
class Plan:
    """A source whose keys have been found and checked."""

    open_source: OpenSource
    settings: PropagationSettings
    classes: list[int]
    size: tuple[int, int]  # the working width and height
    indices: list[int]  # of the frames that are read, in the whole source
    names: list[str]  # of those frames
    keys: dict[int, Key]  # by position among those frames
    thin: ThinThings
    rate: float  # frames a second
    damage: str  # why frames of the source were lost, if any were


def make_plan(open_source: OpenSource, keys: Keys, settings: PropagationSettings) -> Plan:
    """Reads the source through once, so that a bad key is refused before the long work starts."""
    classes = keys.classes
    if not keys:
        raise InputError("there are no key masks; they are PNG files named after their frames, such as 000000.png")
    if len(classes) < 2:
        raise InputError(
            f"the key masks hold {'only one class' if classes else 'no class'}, since 255 and transparent are void; "
            "label at least two, or pass `binary` if they show one object on a black or transparent ground"
        )
    key_of = key_matcher(keys)
    names: list[str] = []
    indices: list[int] = []
    found: dict[int, Key] = {}
    size, thin = (0, 0), ThinThings(classes, settings.pixels, settings.thin)
    with open_source() as source:
        for position, frame in enumerate(source):
            size = size if position else working_size(frame.bgr.shape[1], frame.bgr.shape[0], settings)
            names.append(frame.name)
            indices.append(frame.index)
            if name := key_of(frame.name, frame.index):
                found[position] = Key(resize(frame.bgr, size), keys[name])
                thin.learn(frame.bgr, check_shape(keys[name].read(), keys[name].path, frame.bgr.shape))
        rate, damage = as_source(source).rate, as_source(source).damage
    used = {key.mask.path for key in found.values()}
    if stray := next((mask for mask in keys.values() if mask.path not in used), None):
        skipped = "" if indices[-1] == len(indices) - 1 else ", and `start` or `stride` leaves some out"
        skipped = f", and the source is partial: {damage}" if damage else skipped
        read = f"the {len(names)} frames read run from {names[0]} to {names[-1]}{skipped}"
        raise InputError(f"{stray.path} names no frame; {read}")
    most = settings.memory_gb * 1e9 / bytes_a_frame(size, len(classes) + bool(thin), settings)
    _check_gaps(sorted(found), names, int(most), settings)
    return Plan(open_source, settings, classes, size, indices, names, found, thin, rate, damage)


def follow_plan(plan: Plan, threads: int = 1, on_stage: OnStage | None = None) -> Generator[Propagated, None, None]:
    """One reader runs a span ahead and keeps only small pictures; a second supplies each whole frame as it is due."""
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        ahead, behind = (stack.enter_context(plan.open_source()) for _ in range(2))
        keys, classes = plan.keys, plan.classes
        if plan.thin:
            keys = {position: replace(key, mask=_banded(key.mask, plan.thin)) for position, key in keys.items()}
            classes = [*classes, plan.thin.band_id]
        propagator = Propagator(keys, classes, plan.settings, pool, on_stage)
        every_marginals = propagator.run(resize(frame.bgr, plan.size) for frame in ahead)
        for position, (frame, marginals) in enumerate(zip(behind, every_marginals, strict=False)):
            labels, confidence = decide(marginals[: len(plan.classes)], plan.classes, frame.bgr.shape[:2])
            if plan.thin:
                plan.thin.restore(frame.bgr, marginals[-1], labels, confidence)
            if position in plan.keys:
                given = plan.keys[position].mask.read()
                labels = np.where(given == UNKNOWN, labels, given)
                confidence[given != UNKNOWN] = 1
            yield Propagated(frame, labels, confidence, position in plan.keys)


def decide(marginals: F32, classes: list[int], shape: tuple[int, ...]) -> tuple[U8, F32]:
    """The likeliest class and its marginal, at the size `shape`."""
    labels, confidence = np.zeros(shape, np.uint8), np.full(shape, -1, np.float32)
    for label, plane in zip(classes, marginals, strict=True):
        enlarged = cv2.resize(plane, shape[::-1])
        labels[enlarged > confidence] = label
        np.maximum(confidence, enlarged, out=confidence)
    return labels, confidence.clip(0, 1)


def _banded(mask: Mask, thin: ThinThings) -> Mask:
    return replace(mask, read=lambda: thin.banded(mask.read()))


def _check_gaps(positions: list[int], names: list[str], most: int, settings: PropagationSettings) -> None:
    for first, last in pairwise(positions):
        if last - first > most:
            raise InputError(
                f"the keys {names[first]} and {names[last]} are {last - first} frames apart, and {most} fit in "
                f"memory_gb = {settings.memory_gb:g}; add a key between them, or raise that setting"
            )
