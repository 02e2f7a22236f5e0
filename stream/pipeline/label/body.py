"""The vehicle's own body, whose pixels are unknown."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skyground.arrays import F32, I32, U8, Bool
from skyground.errors import InputError
from skyground.models.picture_files import DamagedFrameError, decode_picture
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.result import BODY_ID, Result

_ASPECT_TOLERANCE = 0.03


class BodyMask:
    """A picture of any size with the upright frame's shape: white on the body and black elsewhere."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            data = path.read_bytes()
            brightness = decode_picture(data).bgr.max(axis=2)
        except OSError as error:
            raise InputError(f"cannot read the body mask {path}: {error.strerror}") from error
        except DamagedFrameError as error:
            raise InputError(f"the body mask {path} {error}") from error
        layers = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if layers is not None and layers.shape == (*brightness.shape, 4):  # what is see-through was not painted
            brightness = np.where(layers[..., 3] > 0, brightness, 0)
        self._body = brightness > brightness.max() // 2
        if self._body.all() or not self._body.any():
            raise InputError(f"the body mask {path} is all one colour; paint the body white and the rest black")
        self._cells: Bool = np.zeros((0, 0), np.bool_)

    def hide(self, result: Result) -> Result:
        """`result` with one more segment, which has no evidence and covers every cell that touches the body."""
        height, width = self._body.shape
        if abs(width * result.height / (height * result.width) - 1) > _ASPECT_TOLERANCE:
            raise InputError(
                f"the body mask {self._path} is {width}x{height}, which is not the shape of the "
                f"{result.width}x{result.height} upright frame"
            )
        per_segment = ("segment_weights", "segment_kind_weights", "segment_moving_weights", "segment_things")
        arrays: dict[str, Any] = {name: getattr(result, name) for name in per_segment}
        arrays = {name: np.concatenate([rows, 0 * rows[:1]]) for name, rows in arrays.items() if rows is not None}
        body = self.cells(result.segment_map.shape)
        return replace(
            result,
            segment_map=np.where(body, np.uint16(len(result.segment_ids)), result.segment_map),
            segment_ids=np.append(result.segment_ids, BODY_ID),
            regions=_WithOneMore(result.regions),
            **arrays,
        )

    def cells(self, shape: tuple[int, ...]) -> Bool:
        if self._cells.shape != shape:
            self._cells = cv2.resize(self._body.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA) > 0
        return self._cells


def posteriors_in_view(segments: Segments, weights: U8, body: BodyMask | None) -> F32:
    """Nx5, with none for the segments that lie mostly on the body: a bonnet is not a thing."""
    posteriors = np.asarray(weights / np.float32(255), np.float32)
    if body:
        covered = np.bincount(segments.map[body.cells(segments.map.shape)], minlength=len(segments))
        posteriors[2 * covered >= segments.areas] = 0
    return posteriors


class _WithOneMore(Mapping[float, I32]):
    """A hierarchy with a last segment that stays a region of its own. No level is built until it is asked for."""

    def __init__(self, levels: Mapping[float, I32]) -> None:
        self._levels = levels

    def __iter__(self) -> Iterator[float]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __getitem__(self, height: float) -> I32:
        regions = self._levels[height]
        return np.append(regions, regions.max() + 1)
