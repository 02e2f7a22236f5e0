"""A camera's results as standard ROS 2 messages, for recordings and the node alike. docs/ros.md lists them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import F64, U8
from skyground.errors import SettingsError
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.stream.geometry.calibration import Calibration, Camera
from skyground.stream.geometry.lens import Lens, turn_of
from skyground.stream.geometry.local_map import ASIDE, BEHIND, CELL, SHAPE
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import IDENTITY, Result, Transform
from skyground.stream.sinks.ros import ground
from skyground.stream.sinks.ros.names import optical_frame
from skyground.stream.sinks.ros.types import new, serialise
from skyground.stream.timing import SECOND
from skyground.stream.transport.health import blindness

_POINT = np.dtype([(name, "<f4") for name in "xyz"])
_MOTION = np.dtype(
    [(name, "<f4") for name in ("x", "y", "z", "vx", "vy", "time_to_contact", "moving")]
    + [("is_moving", "<u4"), ("id", "<u4")]
)
_FIELD_TYPES = {"u": 6, "f": 7}  # PointField's UINT32 and FLOAT32
_UNMEASURED = 1e6  # a variance


def stored_transform(result: Result) -> Transform:
    """A ROS camera's images go back the way up that they came, so that they line up with its own."""
    return result.transform if result.clock == "ros" else IDENTITY


class _Builder:
    """One result's messages. Each is None where the result or the calibration lacks what it needs."""

    def __init__(self, result: Result, calibration: Calibration | None, blind: bool) -> None:
        self.result, self._calibration, self._blind = result, calibration or Calibration(), blind
        self._transform = stored_transform(result)
        self._size = (result.width, result.height) if self._transform[0] else (result.height, result.width)
        frame_id = result.frame_id or optical_frame(result.camera)
        stamp = new("builtin_interfaces/Time", *divmod(result.stamp_ns, SECOND))
        self._optical, self._level = (new("std_msgs/Header", stamp, name) for name in (frame_id, f"{frame_id}_scan"))

    def label_info(self, of_kinds: bool) -> Any:
        names = [*enumerate(self.result.kind_names if of_kinds else CLASS_NAMES), (UNKNOWN, "unknown")]
        class_map = [new("vision_msgs/VisionClass", *entry) for entry in names]
        return new("vision_msgs/LabelInfo", self._optical, class_map, threshold=0.0)

    def ids(self, of_kinds: bool) -> Any:
        return self._image(self.result.kinds if of_kinds else self.result.labels)

    def confidence(self, of_kinds: bool) -> Any:
        result = self.result
        shares = result.segment_kind_confidence if of_kinds else result.segment_posteriors.max(axis=1)
        return self._image(result.paint(np.rint(255 * shares * (result.segment_labels != UNKNOWN)).astype(np.uint8)))

    def camera_info(self) -> Any:
        """All zeros is ROS's way to say that the lens is not known."""
        k, model, d = np.zeros((3, 3)), "", np.zeros(0)
        if self._lens:
            a, b, _, c, e, _ = self._transform
            lens = self._lens.model_copy(update={"stored": True}).upright((a, c, 0, b, e, 0))  # the turn, undone
            k, d = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]]), np.r_[lens.distortion, [0] * 8]
            model, count = ("rational_polynomial", 14 if d[8:].any() else 8) if d[5:].any() else ("plumb_bob", 5)
            model, d = ("equidistant", d[:4]) if lens.fisheye else (model, d[:count])
        matrices = {"d": d, "k": k.ravel(), "r": np.eye(3).ravel(), "p": np.c_[k, np.zeros(3)].ravel()}
        whole = {"binning_x": 0, "binning_y": 0, "roi": new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)}
        return new("sensor_msgs/CameraInfo", self._optical, *self._size[::-1], model, **matrices, **whole)

    def tf(self) -> Any:
        """A frame that the source names has its parent already. Else the user gives the scan's frame one."""
        if not self._camera:
            return None
        parent, child, offset = self._level, self._optical, np.array([0, 0, self._camera.mounting.height_m])
        axes = self._camera.mounting.axes
        axes[:, :2] = axes[:, :2] @ turn_of(self._transform)
        if self.result.frame_id:
            parent, child, axes, offset = child, parent, axes.T, -axes.T @ offset
        pose = new("geometry_msgs/Transform", new("geometry_msgs/Vector3", *offset), _quaternion(axes))
        return new("tf2_msgs/TFMessage", [new("geometry_msgs/TransformStamped", parent, child.frame_id, pose)])

    def scan(self) -> Any:
        if not (scan := self.result.scan):
            return None
        return new(
            "sensor_msgs/LaserScan",
            header=self._level,
            angle_min=float(scan.bearings[0]),
            angle_max=float(scan.bearings[-1]),
            angle_increment=ground.bearing_step(scan),
            time_increment=0.0,
            scan_time=0.0,
            range_min=scan.range_min,
            range_max=scan.range_max,
            ranges=np.where(scan.ranges < scan.range_min, -np.inf, scan.ranges).astype(np.float32),  # as in REP 117
            intensities=np.zeros(0, np.float32),
        )

    def obstacles(self) -> Any:
        """A blind camera sends none, so that a costmap stops being current."""
        if self._blind or not (self.result.map and self.result.scan):
            return None
        return self._cloud(ground.obstacles(self.result.map, self.result.scan)[None].view(_POINT), dense=True)

    def points(self) -> Any:
        if not (self.result.scan and self._camera):
            return None
        points = self._as_stored(ground.cloud(self.result, self.result.scan, self._camera))
        return self._cloud(np.ascontiguousarray(points).view(_POINT), dense=False)

    def grid(self) -> Any:
        if not self.result.map:
            return None
        info = new("nav_msgs/MapMetaData", self._level.stamp, CELL, *SHAPE[::-1], _pose(-BEHIND, -ASIDE))
        return new("nav_msgs/OccupancyGrid", self._level, info, self.result.map.occupancy.ravel())

    def odom(self) -> Any:
        if not ((ego := self.result.ego) and ego.visual):
            return None
        x, y, yaw = ego.pose
        pose = new("geometry_msgs/PoseWithCovariance", _pose(x, y, yaw=yaw), _UNMEASURED * np.eye(6).ravel())
        linear, angular = (new("geometry_msgs/Vector3", *axes) for axes in ((ego.speed, 0, 0), (0, 0, ego.yaw_rate)))
        errors = 0.1 + 0.1 * abs(ego.speed), 0.02 + 0.1 * abs(ego.yaw_rate)  # nominal; a filter takes zero for exact
        variances = np.diag([errors[0] ** 2, *[_UNMEASURED] * 4, errors[1] ** 2]).ravel()
        twist = new("geometry_msgs/TwistWithCovariance", new("geometry_msgs/Twist", linear, angular), variances)
        header = new("std_msgs/Header", self._level.stamp, f"{self._optical.frame_id}_odom")
        return new("nav_msgs/Odometry", header, self._level.frame_id, pose, twist)

    def things(self) -> Any:
        detections = []
        for thing in self.result.things:
            # ROS counts a box from the picture's corner, and a transform from the middle of its first pixel.
            corners = np.c_[np.reshape(thing.box, (2, 2)) - 0.5, (1, 1)] @ np.reshape(self._transform, (2, 3)).T + 0.5
            middle = new("vision_msgs/Pose2D", new("vision_msgs/Point2D", *corners.mean(axis=0)), 0.0)
            box = new("vision_msgs/BoundingBox2D", middle, *np.ptp(corners, axis=0))
            detections.append(new("vision_msgs/Detection2D", self._optical, _guess(thing), box, str(thing.id)))
        return new("vision_msgs/Detection2DArray", self._optical, detections)

    def things_3d(self) -> Any:
        """Each box is the thing's near side, which faces the camera and has no depth."""
        if not self.result.scan:
            return None
        detections = []
        for thing in self.result.things:
            if thing.position:
                size = new("geometry_msgs/Vector3", 0.0, *thing.size or (0.0, 0.0))
                box = new("vision_msgs/BoundingBox3D", _pose(*thing.position, size.z / 2), size)
                guess = _guess(thing, thing.position, thing.covariance)
                detections.append(new("vision_msgs/Detection3D", self._level, guess, box, str(thing.id)))
        return new("vision_msgs/Detection3DArray", self._level, detections)

    def things_motion(self) -> Any:
        """A point for each thing, as radars give them: vision_msgs has no place for a velocity."""
        rows = np.zeros(len(self.result.things), _MOTION)
        for row, thing in enumerate(self.result.things):
            (x, y), (vx, vy) = (pair or (math.nan, math.nan) for pair in (thing.position, thing.velocity))
            contact = thing.time_to_contact or math.nan
            rows[row] = x, y, 0, vx, vy, contact, thing.moving, thing.is_moving, thing.id % 2**32
        return self._cloud(rows[None], dense=False)

    @cached_property
    def _lens(self) -> Lens | None:
        with suppress(SettingsError):  # none, or a source's own that does not fit its pictures
            return self._calibration.lens_for(self.result.width, self.result.height)
        return None

    @cached_property
    def _camera(self) -> Camera | None:
        mounting = self._calibration.mounting
        return Camera(self._lens, mounting) if self._lens and mounting else None

    def _image(self, upright: U8) -> Any:
        width, height = self._size
        return new(
            "sensor_msgs/Image", self._optical, height, width, "mono8", 0, width, self._as_stored(upright).ravel()
        )

    def _cloud(self, points: NDArray[np.void], dense: bool) -> Any:
        (height, width), step = points.shape[:2], points.itemsize
        fields = [
            new("sensor_msgs/PointField", name, offset, datatype=_FIELD_TYPES[kind.kind], count=1)
            for name, (kind, offset, *_) in (points.dtype.fields or {}).items()
        ]
        data = points.ravel().view(np.uint8)
        return new(
            "sensor_msgs/PointCloud2", self._level, height, width, fields, False, step, step * width, data, dense
        )

    def _as_stored(self, upright: NDArray[Any]) -> NDArray[Any]:
        if self._transform == IDENTITY:
            return upright
        a, b, _, d, e, _ = self._transform
        turned, across, down = (upright, a, e) if a else (upright.swapaxes(0, 1), b, d)
        return turned[:: int(np.sign(down)), :: int(np.sign(across))]


def _quaternion(rotation: F64) -> Any:
    turn = cv2.Rodrigues(np.ascontiguousarray(rotation))[0].ravel()
    angle = math.hypot(*turn)
    return new("geometry_msgs/Quaternion", *(turn * np.sinc(angle / math.tau) / 2), math.cos(angle / 2))


def _pose(x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> Any:
    turn = new("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    return new("geometry_msgs/Pose", new("geometry_msgs/Point", x, y, z), turn)


def _guess(thing: Thing, position: tuple[float, float] = (0, 0), spread: tuple[float, ...] | None = None) -> list[Any]:
    kind, covariance = new("vision_msgs/ObjectHypothesis", thing.kind, thing.confidence), np.zeros((6, 6))
    covariance[:2, :2] = np.take(spread or (0, 0, 0), [[0, 1], [1, 2]])
    pose = new("geometry_msgs/PoseWithCovariance", _pose(*position), covariance.ravel())
    return [new("vision_msgs/ObjectHypothesisWithPose", kind, pose)]


class Topic(NamedTuple):
    name: str  # under the camera's prefix, unless it starts with a slash
    type: str
    build: Callable[[_Builder], Any]
    latched: bool = False  # sent only when it changes, and kept for those who join late

    def under(self, prefix: str) -> str:
        return self.name if self.name.startswith("/") else f"{prefix}/{self.name}"


# In the order of sending: what explains the others, then what a planner waits for, and the largest last.
TOPICS = (
    Topic("label_info", "vision_msgs/msg/LabelInfo", partial(_Builder.label_info, of_kinds=False), latched=True),
    Topic("kind_label_info", "vision_msgs/msg/LabelInfo", partial(_Builder.label_info, of_kinds=True), latched=True),
    Topic("/tf_static", "tf2_msgs/msg/TFMessage", _Builder.tf, latched=True),
    Topic("scan", "sensor_msgs/msg/LaserScan", _Builder.scan),
    Topic("obstacles", "sensor_msgs/msg/PointCloud2", _Builder.obstacles),
    Topic("things", "vision_msgs/msg/Detection2DArray", _Builder.things),
    Topic("things_3d", "vision_msgs/msg/Detection3DArray", _Builder.things_3d),
    Topic("things_motion", "sensor_msgs/msg/PointCloud2", _Builder.things_motion),
    Topic("odom", "nav_msgs/msg/Odometry", _Builder.odom),
    Topic("grid", "nav_msgs/msg/OccupancyGrid", _Builder.grid),
    Topic("camera_info", "sensor_msgs/msg/CameraInfo", _Builder.camera_info),
    Topic("classes", "sensor_msgs/msg/Image", partial(_Builder.ids, of_kinds=False)),
    Topic("confidence", "sensor_msgs/msg/Image", partial(_Builder.confidence, of_kinds=False)),
    Topic("kinds", "sensor_msgs/msg/Image", partial(_Builder.ids, of_kinds=True)),
    Topic("kind_confidence", "sensor_msgs/msg/Image", partial(_Builder.confidence, of_kinds=True)),
    Topic("points", "sensor_msgs/msg/PointCloud2", _Builder.points),
)


class Messages:
    """Those of one camera."""

    def __init__(self) -> None:
        self._latched: dict[Topic, object] = {}  # what each was last built from
        self._blind = False

    def of(
        self, result: Result, calibration: Calibration | None, wanted: Callable[[Topic], bool] = bool
    ) -> Iterator[tuple[Topic, bytes]]:
        """In CDR. `calibration` is for the upright frame. A message that is not `wanted` is never built."""
        self._blind = bool(blindness(result, self._blind))
        builder = _Builder(result, calibration, self._blind)
        placement = result.frame_id, result.transform, calibration
        for topic in TOPICS:
            basis = placement if topic.build is _Builder.tf else result.kind_names
            due = self._latched.get(topic) != basis if topic.latched else wanted(topic)
            if due and (message := topic.build(builder)) is not None:
                self._latched[topic] = basis
                yield topic, serialise(message)
