"""Recognising the key frames' classes in any frame, by kernel regression on the encoder's patch features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import F32, U8
from skyground.kernels.propagation.colour_smoothing import smooth_by_colour
from skyground.models.encoder import softmax

_CELLS = 4  # a token predicts this many cells each way, which places an edge inside it
_COMPONENTS = 160  # principal components that are compared
_MIDDLE_WEIGHT = 0.8  # of the middle block's features, which tell look-alikes apart, beside the last block's
_SHARPNESS = 2.0  # the kernel is exp(sharpness * (cosine - 1))
_NOISE = 0.05  # the ridge, for a token with no void in it
_RARITY = 0.05  # regression shrinks small classes; their odds are raised by their frequency to the minus this power
_NEAR, _FAR = 8, 20  # pixels: the reach of smoothing, and of the local colour model
_COLOUR_TOLERANCE = 8.0  # summed over 8-bit Lab
_SCENE_TRUST = 0.7  # the most weight that the encoder's own classes get
_FLOOR = 0.01  # no class is ruled out by label transfer alone


@dataclass(frozen=True)
class Transferred:
    probabilities: NDArray[np.float16]  # LxHxW
    planes: U8  # hxwxP principal components, for the forest


class LabelTransfer:
    def __init__(self, encodings: Sequence[Mapping[str, F32]], labels: Sequence[F32], planes: int) -> None:
        """Learns from the key frames' encoder outputs and `labels` (LxHxW shares, which sum to 0 where void)."""
        self._grid = encodings[0]["tokens"].shape[2:]
        self._planes = planes
        features = np.concatenate([_features(encoding) for encoding in encodings])
        self._centre = features.mean(0)
        features -= self._centre
        self._axes = np.ascontiguousarray(np.linalg.eigh(features.T @ features)[1][:, ::-1][:, :_COMPONENTS])
        keys = np.concatenate([self._directions(encoding) for encoding in encodings])
        self._spread = keys.std(0) + 1e-6

        cells = np.concatenate([self._cells(shares) for shares in labels])  # tokens x cells x classes
        known = cells.sum(2, keepdims=True)
        share = known.mean((1, 2))
        usable = share > 0
        cells, known, share, self._keys = cells[usable], known[usable], share[usable], keys[usable]
        cells += (1 - known) * cells.mean(1, keepdims=True) / share[:, None, None]  # void follows the rest of its token
        self._lift = (cells.mean((0, 1))[:, None, None] + 1e-3) ** -_RARITY
        gram = self._kernel(self._keys) + np.diag(_NOISE / share)

        # The encoder's own classes, mapped to the user's, are the starting point that the regression corrects.
        scene = np.concatenate([self._scene_cells(encoding) for encoding in encodings])[usable]
        self._mapping = _map_classes(scene.reshape(-1, scene.shape[2]), cells.reshape(-1, cells.shape[2]))
        self._weights = np.linalg.solve(gram, (cells - scene @ self._mapping).reshape(len(cells), -1))

    def apply(self, picture: U8, encoding: Mapping[str, F32]) -> Transferred:
        rows, columns = self._grid
        directions = self._directions(encoding)
        cells = (self._kernel(directions) @ self._weights).reshape(rows * columns, _CELLS**2, -1)
        cells = (cells + self._scene_cells(encoding) @ self._mapping).reshape(rows, columns, _CELLS, _CELLS, -1)
        planes = (128 + 40 * directions / self._spread)[:, : self._planes].clip(0, 255).astype(np.uint8)
        scores = cells.transpose(4, 0, 2, 1, 3).reshape(-1, rows * _CELLS, columns * _CELLS)
        scores = np.maximum([enlarge(plane, picture.shape) for plane in scores], _FLOOR)
        odds = _snap_to_colours(scores, picture) * self._lift
        return Transferred((odds / odds.sum(0)).astype(np.float16), planes.reshape(rows, columns, self._planes))

    def _directions(self, encoding: Mapping[str, F32]) -> F32:
        projected = (_features(encoding) - self._centre) @ self._axes
        return np.asarray(projected / (np.linalg.norm(projected, axis=1, keepdims=True) + 1e-6), np.float32)

    def _kernel(self, directions: F32) -> F32:
        return np.asarray(np.exp(_SHARPNESS * (directions @ self._keys.T - 1)), np.float32)

    def _scene_cells(self, encoding: Mapping[str, F32]) -> F32:
        return self._cells(softmax(encoding["logits"][0]))

    def _cells(self, planes: F32) -> F32:
        rows, columns = self._grid
        size = columns * _CELLS, rows * _CELLS
        cells = np.dstack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])
        return cells.reshape(rows, _CELLS, columns, _CELLS, -1).swapaxes(1, 2).reshape(rows * columns, _CELLS**2, -1)


def enlarge(planes: Any, shape: tuple[int, ...]) -> Any:
    return cv2.resize(planes, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def _map_classes(scene: F32, labels: F32) -> F32:
    """The least-squares map from `scene` (Nx5) to `labels` (NxL), shrunk as far as it leaves them unexplained."""
    mapping = np.linalg.solve(scene.T @ scene + np.eye(scene.shape[1]), scene.T @ labels)
    explained = max(0, 1 - (labels - scene @ mapping).var(0).sum() / (labels.var(0).sum() + 1e-6))
    return np.asarray(_SCENE_TRUST * explained**2 * mapping, np.float32)


def _snap_to_colours(scores: F32, picture: U8) -> F32:
    """Tokens are too coarse for edges. A class gains where it is likelier for a pixel's colour than for its place."""
    lab = np.ascontiguousarray(cv2.cvtColor(picture, cv2.COLOR_BGR2Lab).transpose(2, 0, 1), np.float32)
    near, by_colour = (smooth_by_colour(scores, lab, reach, reach // 4, _COLOUR_TOLERANCE) for reach in (_NEAR, _FAR))
    by_place = np.array([cv2.GaussianBlur(plane, (2 * _FAR + 1,) * 2, 0.6 * _FAR) for plane in scores])
    return np.asarray(near * by_colour / by_place, np.float32)


def _features(encoding: Mapping[str, F32]) -> F32:
    both = np.concatenate([_MIDDLE_WEIGHT * encoding["middle"][0], encoding["tokens"][0]])
    return both.reshape(len(both), -1).T
