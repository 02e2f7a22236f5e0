"""The labels of one frame. It needs numpy alone, since subscribers hold it too."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from skyground.arrays import F32, I32, I64, U8, U16
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, UNKNOWN
from skyground.stream.geometry.local_map import Ego, LocalMap
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing

# What `stamp_ns` counts from: whatever the caller of `update` chose; the start of the file or stream;
# a ROS header's clock; the Unix epoch; or the first picture of a folder, at a nominal rate.
Clock = Literal["caller", "media", "ros", "unix", "nominal"]

# (a, b, c, d, e, f): pixel (x, y) of `labels` is pixel (ax + by + c, dx + ey + f) of the source as stored.
Transform = tuple[float, float, float, float, float, float]
IDENTITY: Transform = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

BODY_ID = -1  # the lasting id of the segment that covers the vehicle's own body


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A map of N segments at the working size, with a row for each in the `segment_` arrays."""

    index: int
    stamp_ns: int
    width: int  # of the upright frame, and so of `labels`
    height: int
    segment_map: U16  # hxw row numbers
    segment_ids: I64  # N ids that follow a segment through time and are never used again
    segment_weights: U8  # Nx5, in proportion to the posteriors; all zero where there is no evidence
    model: str = ""  # the bundle's hash

    kind_names: tuple[str, ...] = CLASS_NAMES  # the model's own
    kind_classes: tuple[int, ...] = tuple(range(CLASS_COUNT))  # the class of each
    # Nx2: the likeliest kind within the segment's class, and its share of that class from 0 to 255. None: the class.
    segment_kind_weights: U8 | None = None
    segment_moving_weights: U8 | None = None  # N, from 0 (still) to 255; None until there is history
    things: tuple[Thing, ...] = ()
    segment_things: U8 | None = None  # N: its thing's place in `things`, counting from 1; 0 if it is part of none
    scan: Scan | None = None  # None without a calibration
    map: LocalMap | None = None  # likewise
    ego: Ego | None = None  # None while the camera's own motion is not known
    fault: str = ""  # why the scan and the map show nothing, though the picture may be good

    name: str = ""  # the stem of its mask: a picture's own stem, or the six-digit index
    clock: Clock = "caller"
    transform: Transform = IDENTITY
    frame_id: str = ""  # ROS's name for the camera's coordinate frame
    camera: str = ""
    run_id: str = ""
    received_ns: int = 0  # Unix time at which the frame was decoded
    published_ns: int = 0  # Unix time at which the result was sent
    drops: int = 0  # frames skipped since the run began

    # For each hierarchy height, the region of each segment. Only the labeler's own results hold it.
    regions: Mapping[float, I32] = field(default_factory=dict, repr=False)

    @cached_property
    def segment_labels(self) -> U8:
        """N class ids."""
        known = self.segment_weights.any(axis=1)
        return np.where(known, self.segment_weights.argmax(axis=1), UNKNOWN).astype(np.uint8)

    @cached_property
    def segment_posteriors(self) -> F32:
        """Nx5, each row summing to 1; flat where the label is unknown."""
        weights = self.segment_weights.astype(np.float32)
        totals = weights.sum(axis=1, keepdims=True)
        return np.where(totals > 0, weights / np.maximum(totals, 1), 1 / CLASS_COUNT).astype(np.float32)

    @cached_property
    def labels(self) -> U8:
        """HxW class ids at the frame's own size."""
        return self.paint(self.segment_labels)

    @cached_property
    def posteriors(self) -> F32:
        """HxWx5 at the frame's own size, summing to 1."""
        return self.paint(self.segment_posteriors)

    @cached_property
    def segment_kinds(self) -> U8:
        """N indices into `kind_names`, or 255 where the label is unknown."""
        if self.segment_kind_weights is None:
            return self.segment_labels
        return np.where(self.segment_labels == UNKNOWN, np.uint8(UNKNOWN), self.segment_kind_weights[:, 0])

    @cached_property
    def segment_kind_confidence(self) -> F32:
        """N probabilities that the kind is right; 0 where the label is unknown."""
        shares = 1 if self.segment_kind_weights is None else self.segment_kind_weights[:, 1] / np.float32(255)
        return np.asarray(self.segment_posteriors.max(axis=1) * shares * (self.segment_labels != UNKNOWN), np.float32)

    @cached_property
    def segment_moving(self) -> F32:
        """N probabilities of moving over the ground; NaN until there is history, and where the label is unknown."""
        moving = np.nan if self.segment_moving_weights is None else self.segment_moving_weights / np.float32(255)
        return np.where(self.segment_labels == UNKNOWN, np.nan, moving).astype(np.float32)

    @cached_property
    def kinds(self) -> U8:
        """HxW."""
        return self.paint(self.segment_kinds)

    @cached_property
    def kind_confidence(self) -> F32:
        """HxW."""
        return self.paint(self.segment_kind_confidence)

    @cached_property
    def moving(self) -> F32:
        """HxW."""
        return self.paint(self.segment_moving)

    @cached_property
    def instances(self) -> I32:
        """HxW: the id of the thing on each pixel, or -1."""
        ids = np.array([-1, *(thing.id for thing in self.things)], np.int32)
        return self.paint(ids[np.zeros_like(self.segment_ids) if self.segment_things is None else self.segment_things])

    def untimed(self) -> "Result":
        """Without its speeds, which would be guesses if the frame rate is one."""
        things = tuple(replace(thing, velocity=None, time_to_contact=None) for thing in self.things)
        return replace(self, things=things, ego=None)

    def paint(self, values: NDArray[Any]) -> NDArray[Any]:
        """Spreads a value for each segment over the frame: `paint(segment_ids)` is a map of tracks."""
        rows, columns = self.segment_map.shape
        small = values.take(self.segment_map, axis=0)
        return small.take(_nearest(columns, self.width), axis=1).take(_nearest(rows, self.height), axis=0)


@lru_cache(maxsize=16)
def _nearest(cells: int, pixels: int) -> I64:
    """The cell that holds each pixel's centre, in integers so that every client agrees."""
    return (2 * np.arange(pixels, dtype=np.int64) + 1) * cells // (2 * pixels)
