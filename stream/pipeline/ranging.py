"""The stage that adds metres to a result: the scan, ego-motion, the map, and its things' positions and velocities."""

from dataclasses import replace

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.configs.settings import ScanSettings
from skyground.errors import SettingsError
from skyground.kernels.geometry.ranging import BLOCKED, BODY, CLEAR, THING, UNKNOWN
from skyground.models import classes
from skyground.models.classes import GROUND, OBJECT
from skyground.models.kinds import Kinds
from skyground.stream.geometry import local_map
from skyground.stream.geometry.calibration import Calibration, Camera
from skyground.stream.geometry.free_space import look
from skyground.stream.geometry.kinematics import Kinematics
from skyground.stream.geometry.local_map import LocalMap
from skyground.stream.geometry.mapping import Mapper
from skyground.stream.geometry.odometry import Odometer, Pose
from skyground.stream.geometry.pitch import PitchFollower
from skyground.stream.geometry.placing import place
from skyground.stream.geometry.rays import Rays
from skyground.stream.pipeline.observe.picture import Picture
from skyground.stream.pipeline.observe.scene import Scene
from skyground.stream.result import BODY_ID, Result

_BLOCKING_SHARE = 0.3  # ground blocks once this much of it may be a kind that does
_KNOCKED = "the camera does not point as its calibration says, or the ground is not flat, so there are no ranges"


class Ranging:
    _mapper: Mapper
    _stamp_ns: int

    def __init__(self, settings: ScanSettings, kinds: Kinds) -> None:
        def known(names: tuple[str, ...]) -> set[str]:
            spellings = {name.casefold(): name for name in kinds}
            if unknown := [name for name in names if name.casefold() not in spellings]:
                raise SettingsError(f"scan: this model has no kind {unknown[0]!r}; it has {', '.join(kinds)}")
            return {spellings[name.casefold()] for name in names}

        passable = {name for name, label in kinds.items() if label == GROUND and name != "water"}
        passable = (passable | known(settings.passable)) - known(settings.blocking)
        self._passable = np.zeros(classes.UNKNOWN + 1, np.bool_)
        self._passable[: len(kinds)] = [name in passable for name in kinds]
        self._is_ground = np.array([label == GROUND for label in kinds.values()])
        self._fitted: tuple[Calibration, tuple[int, int]] | None = None

    def advance(
        self, result: Result, scene: Scene, by_kind: F32, unseen: Bool, calibration: Calibration, pose: Pose | None
    ) -> Result:
        """`by_kind` is each segment's posteriors of the kinds. The encoder is yet to see the `unseen`."""
        picture, last_grey = scene.picture, scene.before.half_grey if scene.before else None
        if self._fitted != (calibration, picture.frame_size):
            self._fit(picture, calibration)
        seconds = scene.flow.seconds if scene.flow else (picture.stamp_ns - self._stamp_ns) / 1e9
        self._stamp_ns = picture.stamp_ns
        if not scene.flow:
            self._kinematics = Kinematics()
            if scene.first or pose is None or not 0 < seconds < 1:  # the user's odometry outlasts a break in the flow
                self._odometer.reset()
                seconds = 1.0
        segment_map, roles = result.segment_map.astype(np.int32), self._roles(result, by_kind, unseen)
        ground = result.segment_labels == GROUND

        travel = self._follower.advance(scene.flow, picture.half_grey, last_grey, segment_map, roles)
        pitch, scale = self._follower.pitch, np.tile(np.divide(picture.size, picture.frame_size), 2)
        boxes, kinds = [thing.box for thing in result.things], [thing.kind for thing in result.things]
        fixes = place(self._camera, pitch, np.multiply(boxes, scale), kinds, segment_map, roles) if boxes else []
        placed = [(thing, fix) for thing, fix in zip(result.things, fixes, strict=True) if fix]
        sight = look(self._rays, self._camera.mounting.height_m, pitch, segment_map, roles, picture.lab, placed)
        # Ground above the horizon is a hill, if travel has shown that the camera points true.
        if self._follower.knocked or (sight.rises and not self._follower.confirmed):
            self._odometer.reset()
            scan = replace(sight.scan, ranges=np.full_like(sight.scan.ranges, np.nan))
            nothing = LocalMap(np.full(local_map.SHAPE, local_map.UNSEEN, np.uint8))
            return replace(result, scan=scan, map=nothing, fault=_KNOCKED)

        if pose is None:
            ego = self._odometer.measure(picture.grey, segment_map, ground, travel, seconds)
        else:
            ego = self._odometer.follow(pose, seconds)
        blocked = np.where(ground, local_map.BLOCKED_GROUND + result.segment_kinds, np.uint8(local_map.OBSTACLE))
        cells = np.where(roles == CLEAR, result.segment_kinds, blocked)
        return replace(
            result,
            scan=sight.scan,
            ego=ego,
            map=self._mapper.advance(sight, segment_map, cells, ego, seconds),
            things=self._kinematics.advance(result.things, fixes, ego, seconds),
        )

    def _fit(self, picture: Picture, calibration: Calibration) -> None:
        whole = calibration.camera(*picture.frame_size)
        self._camera = Camera(whole.lens.resized(*picture.size), whole.mounting)
        self._follower = PitchFollower(Camera(whole.lens.resized(*picture.grid_size), whole.mounting))
        self._rays, self._odometer = Rays(self._camera), Odometer(self._camera, self._follower)
        self._kinematics = Kinematics()
        self._mapper = Mapper(self._rays, whole.mounting.height_m)
        self._fitted, self._stamp_ns = (calibration, picture.frame_size), picture.stamp_ns

    def _roles(self, result: Result, by_kind: F32, unseen: Bool) -> U8:
        """What each segment is to a ray. The vehicle's body comes last, and has no row in `by_kind` or `unseen`."""
        labels = result.segment_labels
        clear = result.segment_posteriors.max(axis=1) * self._passable[result.segment_kinds] > 0.5
        grounds, ground = by_kind * self._is_ground, labels[: len(unseen)] == GROUND
        doubtful = grounds[:, ~self._passable[: grounds.shape[1]]].sum(axis=1) > _BLOCKING_SHARE * grounds.sum(axis=1)
        clear[: len(unseen)] &= ~(doubtful & ground)
        roles = np.where(clear, CLEAR, np.where(labels == OBJECT, THING, BLOCKED)).astype(np.uint8)
        roles[labels == classes.UNKNOWN] = roles[: len(unseen)][unseen & ground] = UNKNOWN
        roles[result.segment_ids == BODY_ID] = BODY
        return roles
