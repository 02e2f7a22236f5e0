"""A whole video, one span at a time, so that memory follows the gap between keys and not the video's length."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.propagation.settings import PropagationSettings
from skyground.models.classes import UNKNOWN
from skyground.models.encoder import Encoder
from skyground.models.labelsets.masks import Mask
from skyground.models.propagation.label_transfer import LabelTransfer, Transferred
from skyground.models.propagation.span import Marginals, Span, infer_span

_TOKEN_PIXELS = 14 * 14
_LEAST_SIDE = 32  # optical flow and the largest patch need some room

# Told of each stage as it ends: its name, the positions of the span's frames, and their marginals where it has any.
OnStage = Callable[[str, Sequence[int], Marginals | None], None]


@dataclass(frozen=True)
class Key:
    picture: U8  # at the working size
    mask: Mask


def working_size(width: int, height: int, settings: PropagationSettings) -> tuple[int, int]:
    scale = min(1, math.sqrt(settings.pixels / (width * height)))
    return max(_LEAST_SIDE, round(width * scale)), max(_LEAST_SIDE, round(height * scale))


def bytes_a_frame(size: tuple[int, int], classes: int, settings: PropagationSettings) -> int:
    """About how much memory each frame of a span takes."""
    per_class = 25 if settings.forest.shared else 28  # the priors, evidence, beliefs and marginals of both trees
    return size[0] * size[1] * (per_class * classes + 24 + settings.encoder.planes * settings.encoder.enabled)


class Propagator:
    def __init__(
        self, keys: dict[int, Key], classes: list[int], settings: PropagationSettings, pool: Executor, on_stage: OnStage
    ) -> None:
        """`keys` are by position in the video, and `classes` are their ids in the order of the marginals."""
        self._keys, self._classes, self._settings, self._pool = keys, classes, settings, pool
        self._on_stage = on_stage
        self._encoder = Encoder() if settings.encoder.enabled else None
        self._transfer: tuple[list[int], LabelTransfer] | None = None  # the latest, with the keys it learnt from

    def run(self, pictures: Iterable[U8]) -> Iterator[F32]:
        """Every frame's marginals (LxHxW), in order. `pictures` are BGR, at the working size."""
        source, positions = iter(pictures), sorted(self._keys)
        yield from self._lead_in(islice(source, positions[0]))
        picture = next(source)
        if len(positions) == 1:  # the key's void is inferred too, here on a still of two frames
            still = range(positions[0], positions[0] + 2)
            yield next(self._infer([picture] * 2, {0: self._given(positions[0])}, still))
        for first, last in pairwise(positions):
            yield from islice(self._between(source, first, last), int(first > positions[0]), None)
        yield from self._lead_out(source, positions[-1], 1)

    def _between(self, source: Iterator[U8], first: int, last: int) -> Iterator[F32]:
        """From one key to the next, both included."""
        pictures = [self._keys[first].picture, *islice(source, last - first)]
        given = {0: self._given(first), last - first: self._given(last)}
        if len(pictures) == 2 and UNKNOWN not in self._keys[first].mask.ids + self._keys[last].mask.ids:
            return iter(given.values())
        return self._infer(pictures, given, range(first, last + 1))

    def _lead_in(self, pictures: Iterable[U8]) -> Iterator[F32]:
        """The frames before the first key are inferred backwards, so they wait on disk."""
        with TemporaryDirectory(prefix="skyground-") as scratch:
            paths = []
            for position, picture in enumerate(pictures):
                paths.append(Path(scratch, f"{position}.npy"))
                np.save(paths[-1], picture)
            backwards = self._lead_out(map(np.load, paths[::-1]), len(paths), -1)
            for path, marginals in zip(paths[::-1], backwards, strict=True):
                np.save(path, marginals.astype(np.float16))
            for path in paths:
                yield np.load(path).astype(np.float32)

    def _lead_out(self, pictures: Iterator[U8], position: int, direction: int) -> Iterator[F32]:
        """Away from the key at `position`. The last marginals of each span are the soft key of the next."""
        picture, marginals = self._keys[position].picture, self._given(position)
        while more := list(islice(pictures, self._settings.open_span)):
            positions = range(position, position + direction * (len(more) + 1), direction)
            given = {0: marginals}
            for marginals in islice(self._infer([picture, *more], given, positions), 1, None):
                yield marginals
            picture, position = more[-1], positions[-1]

    def _infer(self, pictures: list[U8], given: dict[int, F32], positions: range) -> Iterator[F32]:
        self._on_stage("read", positions, None)
        span = Span(pictures, given, self._transfer_labels(pictures, positions))
        for stage, marginals in infer_span(span, self._settings, self._pool):
            self._on_stage(stage, positions, marginals)
        assert marginals is not None
        return map(marginals, range(len(pictures)))

    def _transfer_labels(self, pictures: list[U8], positions: range) -> list[Transferred]:
        encoder, settings = self._encoder, self._settings.encoder
        if encoder is None:
            return []

        def encode(picture: U8) -> dict[str, F32]:
            return encoder.run(picture, settings.tokens * _TOKEN_PIXELS)

        middle = (positions[0] + positions[-1]) / 2
        painted = [position for position, key in self._keys.items() if set(key.mask.ids) & set(self._classes)]
        nearest = sorted(sorted(painted, key=lambda position: abs(position - middle))[: settings.keys])
        if self._transfer is None or self._transfer[0] != nearest:
            encodings = list(self._pool.map(encode, (self._keys[position].picture for position in nearest)))
            self._transfer = nearest, LabelTransfer(encodings, list(map(self._shares, nearest)), settings.planes)
        transfer = self._transfer[1]
        transferred = list(self._pool.map(lambda picture: transfer.apply(picture, encode(picture)), pictures))
        self._on_stage("encoder", positions, None)
        return transferred

    def _shares(self, position: int) -> F32:
        """The share of each working pixel that a key gives to each class."""
        key = self._keys[position]
        labels, size = key.mask.read(), key.picture.shape[1::-1]
        planes = ((labels == label).astype(np.float32) for label in self._classes)
        return np.array([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])

    def _given(self, position: int) -> F32:
        """A key's soft labels. Void is flat, not a class."""
        shares = self._shares(position)
        return np.asarray(shares + np.maximum(1 - shares.sum(0), 0) / len(shares), np.float32)
