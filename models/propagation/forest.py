"""The soft-label random forest, which ties together pixels that look alike anywhere in a span."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from skyground.arrays import F32, I32, I64, U8
from skyground.configs.propagation.settings import ForestSettings
from skyground.kernels.propagation.soft_forest import grow_tree, predict

_POOL = 20_000  # random tests, of which each node tries a run


class Channels:
    """What the tests read: every frame's planes (HxWxC), padded so that a patch fits around each pixel."""

    def __init__(self, planes: Callable[[int], U8], frames: int, patch: int) -> None:
        self.reach = reach = patch // 2
        height, width, self.depth = planes(0).shape
        padded = np.empty((frames, height + 2 * reach, width + 2 * reach, self.depth), np.uint8)
        for k in range(frames):
            padded[k] = np.pad(planes(k), ((reach, reach), (reach, reach), (0, 0)), mode="edge")
        self.pixels = padded.reshape(-1)
        self._frame_stride, self.row_stride = padded.strides[:2]
        rows, columns = np.indices((height, width), np.int64) + reach
        self._places = rows * self.row_stride + columns * self.depth

    def places(self, frame: int) -> I64:
        """Where each pixel of a frame lies in `pixels` (HxW)."""
        return np.asarray(self._places + frame * self._frame_stride, np.int64)


class Forest:
    def __init__(
        self,
        channels: Channels,
        soft_labels: Callable[[int], F32],
        frames: Sequence[int],
        settings: ForestSettings,
        pool: Executor,
    ) -> None:
        """Trains on the `soft_labels` (LxHxW) of `frames`."""
        self._channels = channels
        grid = np.s_[settings.stride // 2 :: settings.stride]
        places = np.concatenate([channels.places(k)[grid, grid].ravel() for k in frames])
        sampled = (soft_labels(k)[:, grid, grid] for k in frames)
        labels = np.concatenate([planes.reshape(len(planes), -1).T for planes in sampled])
        likeliest = labels.argmax(1)
        labels *= (np.bincount(likeliest) / len(labels))[likeliest, None] ** -settings.balance
        limits = settings.depth, settings.tests, settings.thresholds, settings.least_gain

        def grow(seed: int) -> tuple[I32, F32]:
            rng = np.random.default_rng(seed)
            share = rng.permutation(len(places))[: max(1, round(settings.share * len(places)))]
            return grow_tree(channels.pixels, places[share], labels[share], _random_tests(channels, rng), *limits, rng)

        tests, leaves = zip(*pool.map(grow, range(settings.trees)), strict=True)
        self._tests, self._leaves = np.array(tests), np.array(leaves)

    def predict(self, frame: int) -> F32:
        """Class probabilities (LxHxW)."""
        mean = predict(self._channels.pixels, self._channels.places(frame), self._tests, self._leaves)
        return np.ascontiguousarray(mean.transpose(2, 0, 1))


def _random_tests(channels: Channels, rng: np.random.Generator) -> I32:
    """One pixel's value, or the sum, difference or absolute difference of two, in equal shares."""
    down, right = rng.integers(-channels.reach, channels.reach + 1, (2, _POOL, 2))
    offsets = down * channels.row_stride + right * channels.depth + rng.integers(channels.depth, size=(_POOL, 2))
    kinds = np.array([(0, 0), (1, 0), (-1, 0), (-1, 1)])[rng.integers(4, size=_POOL)]
    return np.hstack([offsets, kinds]).astype(np.int32)
