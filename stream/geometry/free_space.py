"""From labelled segments to the range of the first obstacle on each bearing, over flat ground."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from skyground.arrays import F32, I32, I64, U8, Bool
from skyground.kernels.geometry import ranging
from skyground.kernels.geometry.ranging import THING
from skyground.models.classes import GROUND, OBJECT
from skyground.stream.geometry.calibration import Calibration, Camera
from skyground.stream.geometry.pitch import PitchFollower
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.walks import BEARING_STEP, WALKS_A_BEARING, Walks

if TYPE_CHECKING:
    from skyground.stream.pipeline.observe.flow import Flow
    from skyground.stream.pipeline.observe.picture import Picture

_BLOCKING = 0.5  # the probability from which a segment blocks
_FARTHEST = 50.0  # metres
_LEAST_ANGLE = math.radians(1.5)  # any nearer the horizon, the pitch's error is much of the range
_FOOT_ROWS = 3  # under a foot, in which ground must show
_LEAN = 0.98  # of every range: too far is the dangerous error, and bumpers overhang what touches the ground
# Metres between two feet, and under the body that joins them: a car's wheels, and a person's legs.
_GAPS = ((3.0, 0.45), (0.9, 0.9))
_OVERHANG, _OVERHANG_CLEARANCE = 0.6, 0.25  # metres that a body reaches beyond a foot, and under it


class FreeSpace:
    """One camera's stage. It fits itself to the first frame's size, and again when that changes."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._sizes: tuple[tuple[int, ...], ...] = ()

    def reset(self) -> None:
        if self._sizes:
            self._follower.reset()

    @property
    def pitch(self) -> float:
        """Radians by which the last frame looked further down than the calibration says."""
        return self._follower.pitch

    def advance(
        self,
        picture: "Picture",
        flow: "Flow | None",
        segment_map: I32,
        posteriors: F32,
        blocking: F32 | Bool,
        unknown: Bool,
        body: Bool | None = None,
    ) -> Scan:
        """`posteriors` are Nx5. The rest say of each segment whether it blocks, is unseen, or is the vehicle's own."""
        self._fit(picture)
        self._segment_map = segment_map = np.ascontiguousarray(segment_map, np.int32)
        body = np.zeros_like(unknown) if body is None else body
        roles = ranging.assign_roles(posteriors, OBJECT, blocking >= _BLOCKING, unknown, body)
        self._follower.advance(flow, picture.half_grey, segment_map, roles < THING)
        self._ground = (posteriors.argmax(axis=1) == GROUND) & ~(unknown | body)
        scan = self._scan(roles, picture.lab)
        self._reach = scan.range_max
        return scan

    def position(self, box: Sequence[float], rows: I32 | I64 | Sequence[int]) -> tuple[float, float] | None:
        """Metres ahead and left of a thing in the last frame: of the middle of its near side.

        `box` is in the upright frame's pixels, and `rows` are its segments. There is none unless the thing is seen
        to stand on the ground, within the scan's reach.
        """
        (frame_height, frame_width, _), (height, width) = self._sizes
        left, right = _cells(box[0], box[2], width / frame_width, width)
        top, bottom = _cells(box[1], box[3], height / frame_height, height)
        members = np.asarray(rows, np.int64)
        if not self._stands(self._segment_map[top:, left:right], bottom - top, members):
            return None
        cells = np.array([left, top, right, bottom], np.int64)
        bearing, angle = ranging.find_foot(self._segment_map, members, cells, self._walks.directions)
        if math.isnan(bearing):  # in a corner that the lens's distortion does not describe
            return None
        angle += self._walks.pace / 2 + self.pitch * math.cos(bearing)
        metres = self._height * _LEAN / math.tan(min(angle, math.pi / 2)) if angle > 0 else math.inf
        return (metres * math.cos(bearing), metres * math.sin(bearing)) if metres <= self._reach else None

    def _stands(self, strip: I32, height: int, members: I64) -> bool:
        """Whether ground shows under the lowest pixels of `members`, whose box is the strip's first `height` rows."""
        is_member = np.zeros_like(self._ground)
        is_member[members] = True
        inside = is_member.take(strip[:height])
        inside |= not inside.any()  # as in `find_foot`, the whole box then counts
        foot = np.flatnonzero(inside.any(axis=1))[-1]
        return bool(self._ground[strip[foot + 1 : foot + 1 + _FOOT_ROWS, inside[foot]]].any())

    def _fit(self, picture: "Picture") -> None:
        sizes = picture.original.shape, picture.grey.shape
        if sizes != self._sizes:
            camera = self._calibration.camera(sizes[0][1], sizes[0][0])
            width, height = picture.size
            self._walks = Walks(Camera(camera.lens.resized(width, height), camera.mounting))
            self._follower = PitchFollower(Camera(camera.lens.resized(width // 2, height // 2), camera.mounting))
            self._height, self._sizes = camera.mounting.height_m, sizes

    def _scan(self, roles: U8, lab: U8) -> Scan:
        walks, height, pace = self._walks, self._height, BEARING_STEP / WALKS_A_BEARING
        segments, tilts = self._segment_map.ravel().view(np.uint32), self.pitch * walks.cosines
        ends, found = ranging.walk_out(
            walks.pixels, walks.spans, walks.angles, tilts, segments, roles, lab.reshape(-1, 3)
        )
        joined, footed, things = found[1], ends == THING, found[2]
        for span, clearance in _GAPS:
            joined = ranging.close_gaps(joined, footed, things, pace, span / height, clearance / height)
        joined = ranging.carry_overhangs(joined, footed, things, pace, _OVERHANG / height, _OVERHANG_CLEARANCE / height)
        least = max(_LEAN * height / _FARTHEST, math.tan(max(_LEAST_ANGLE, 4 * walks.pace)))
        ranges, near, far = ranging.to_ranges(ends, found, joined, least, _LEAN * height, WALKS_A_BEARING)
        near = min(near / _LEAN, far)  # for this one, too near is the dangerous error
        return Scan(walks.bearings, ranges, float(np.float32(near)), float(np.float32(far)))


def _cells(low: float, high: float, scale: float, count: int) -> tuple[int, int]:
    first = min(max(math.floor(low * scale), 0), count - 1)
    return first, min(max(math.ceil(high * scale), first + 1), count)
