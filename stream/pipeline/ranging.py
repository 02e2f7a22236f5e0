"""The stage that adds metres to a result: the scan, ego-motion, the map, and its things' positions and velocities."""

from dataclasses import replace

import numpy as np

from skyground.arrays import F32, I32, Bool
from skyground.configs.settings import ScanSettings
from skyground.errors import SettingsError
from skyground.kernels.geometry.cells import UNSEEN
from skyground.kernels.geometry.ranging import THING
from skyground.kernels.geometry.roles import assign_roles
from skyground.models import classes
from skyground.models.boxes import areas
from skyground.models.classes import GROUND, OBJECT
from skyground.models.kinds import Kinds
from skyground.stream.geometry.calibration import Calibration, Camera
from skyground.stream.geometry.free_space import look
from skyground.stream.geometry.freeze_check import DEAD_STOP, FreezeCheck
from skyground.stream.geometry.given_poses import GivenPoses
from skyground.stream.geometry.kinematics import Kinematics
from skyground.stream.geometry.local_map import SHAPE, Ego, LocalMap
from skyground.stream.geometry.mapping import Mapper
from skyground.stream.geometry.odometry import Odometer
from skyground.stream.geometry.pitch import PitchFollower, Travel
from skyground.stream.geometry.placing import place
from skyground.stream.geometry.pose_check import PoseCheck
from skyground.stream.geometry.rays import Rays
from skyground.stream.geometry.stillness import detail_moves_with_camera
from skyground.stream.geometry.trajectory import Pose
from skyground.stream.pipeline.observe.picture import Picture
from skyground.stream.pipeline.observe.scene import Scene
from skyground.stream.result import Result

_SHADOWS = 2  # times a mover's own area, that its shadow and reflections may change
_LONGEST_GAP = 5.0  # seconds between two frames, that the user's odometry can bridge
_FROZEN = "the picture stands still though the vehicle moves, so there are no ranges"
_KNOCKED = "the camera does not point as its calibration says, or the ground is not flat, so there are no ranges"


class Ranging:
    _mapper: Mapper
    _stamp_ns: int
    _poses: GivenPoses
    _speed: float  # in the last frame; NaN if it was not known

    def __init__(self, settings: ScanSettings, kinds: Kinds) -> None:
        def known(names: tuple[str, ...]) -> set[str]:
            spellings = {name.casefold(): name for name in kinds}
            if unknown := [name for name in names if name.casefold() not in spellings]:
                raise SettingsError(f"scan: this model has no kind {unknown[0]!r}; it has {', '.join(kinds)}")
            return {spellings[name.casefold()] for name in names}

        passable = {name for name, label in kinds.items() if label == GROUND and name != "water"}
        passable = (passable | known(settings.passable)) - known(settings.blocking)
        self._traits = np.zeros((3, classes.UNKNOWN + 1), np.bool_)  # of each kind
        for index, (name, label) in enumerate(kinds.items()):
            self._traits[:, index] = name in passable, label == GROUND, label == OBJECT
        self._vehicle = list(kinds).index("vehicle") if "vehicle" in kinds else len(kinds)
        self._fitted: tuple[Calibration, tuple[int, int]] | None = None

    def advance(
        self, result: Result, scene: Scene, by_kind: F32, unseen: Bool, calibration: Calibration, pose: Pose | None
    ) -> Result:
        """`by_kind` is each segment's posteriors of the kinds. The encoder is yet to see the `unseen`."""
        picture = scene.picture
        if self._fitted != (calibration, picture.frame_size):
            self._fit(picture, calibration)
        follows = scene.before and scene.before.stamp_ns == self._stamp_ns  # the calibration may have been taken away
        flow = scene.flow if follows else None
        seconds, self._stamp_ns = flow.seconds if flow else (picture.stamp_ns - self._stamp_ns) / 1e9, picture.stamp_ns
        if not flow:
            self._kinematics = Kinematics()
            self._odometer.reset()
        given = pose
        if self._check.belied:
            pose = None
        elif flow:
            pose = self._poses.or_last(pose, seconds)
        if pose is None or not 0 < seconds < _LONGEST_GAP:
            self._poses, seconds = GivenPoses(), seconds if flow else 1.0
        segment_map, kinds = result.segment_map.astype(np.int32), result.segment_kinds
        roles, cells = assign_roles(result.segment_weights, kinds, by_kind, unseen, *self._traits)
        coarse = roles.take(segment_map[2::4, 2::4])

        travel = self._follower.advance(flow, picture, scene.before, segment_map, roles, coarse, self._speed)
        pitch, things = self._follower.pitch, result.things
        fixes = place(self._rays, pitch, things, picture.frame_size, segment_map, roles)
        sight = look(self._rays, pitch, segment_map, roles, picture.lab, things, fixes, kinds == self._vehicle)
        ego, seen = self._move(result, scene, segment_map, coarse < THING, travel, pose, seconds)
        self._check.advance(given, seen, travel, seconds)

        # Ground above the horizon is a hill, if travel has shown that the camera points true.
        knocked = self._follower.offset.knocked or (sight.rises and not self._follower.offset.confirmed)
        if fault := _KNOCKED if knocked else _FROZEN if self._freeze.frozen else "":
            self._mapper.forget()
            self._kinematics = Kinematics()
            scan = replace(sight.scan, ranges=np.full_like(sight.scan.ranges, np.nan))
            nothing = LocalMap(np.full(SHAPE, UNSEEN, np.uint8))
            return replace(result, scan=scan, map=nothing, fault=fault)

        return replace(
            result,
            scan=sight.scan,
            ego=ego,
            map=self._mapper.advance(sight, segment_map, cells, ego, seconds),
            things=self._kinematics.advance(result.things, fixes, ego, seconds),
        )

    def _move(
        self,
        result: Result,
        scene: Scene,
        segment_map: I32,
        scenery: Bool,
        travel: Travel | None,
        pose: Pose | None,
        seconds: float,
    ) -> tuple[Ego | None, Ego | None]:
        """The motion, and that which the pictures show."""
        picture, labels, seen = scene.picture, result.segment_labels, None
        before = scene.before.quarter_grey if scene.before else None
        changed = self._freeze.look(picture.quarter_grey, before, scenery, seconds)
        if pose is None or self._poses.needs_pictures(pose) or not self._check.velocity.proved:
            movers = np.reshape([thing.box for thing in result.things if thing.is_moving], (-1, 4))
            changed -= _SHADOWS * areas(movers).sum() / (result.width * result.height)
            if not self._speed > DEAD_STOP or pose is not None:
                changed += detail_moves_with_camera(picture.half_grey, labels, segment_map)
            seen = self._odometer.measure(picture.grey, segment_map, labels == GROUND, travel, changed, seconds)
        else:
            self._odometer.reset()
        ego = seen if pose is None else self._poses.follow(pose, seconds, seen)
        self._freeze.follow(ego, seconds)
        self._speed = abs(ego.speed) if ego else np.nan
        return ego, seen

    def _fit(self, picture: Picture, calibration: Calibration) -> None:
        whole = calibration.camera(*picture.frame_size)
        camera = Camera(whole.lens.resized(*picture.size), whole.mounting)
        self._follower = PitchFollower(Camera(whole.lens.resized(*picture.grid_size), whole.mounting))
        self._rays, self._odometer = Rays(camera), Odometer(camera, self._follower)
        self._kinematics, self._freeze, self._speed = Kinematics(), FreezeCheck(), np.nan
        self._mapper, self._poses, self._check = Mapper(self._rays), GivenPoses(), PoseCheck()
        self._fitted, self._stamp_ns = (calibration, picture.frame_size), picture.stamp_ns
