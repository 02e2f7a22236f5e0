"""A camera's place on its robot, from TF messages."""

import math
import re
from typing import Any

import numpy as np

from skyground.arrays import F64
from skyground.errors import SettingsError
from skyground.stream.geometry.lens import turn_of
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.geometry.trajectory import AXES, Pose
from skyground.stream.result import Transform

# REP 120 puts base_footprint on the ground. base_link may be anywhere on the body, and odom's height is arbitrary.
_GROUND = re.compile(r"(^|[/_])footprint(_link)?$")
_BODY = re.compile(r"(^|[/_])base_link$")
_MOST_DEGREES = 20  # between TF and a calibration; a frame that is not optical is a quarter turn out


class TfTree:
    """The newest pose of each frame in its parent. `camera` is the optical frame."""

    def __init__(self, camera: str) -> None:
        self._camera = camera.lstrip("/")
        self._links: dict[str, tuple[str, tuple[float, ...]]] = {}  # by child: its parent, then x y z w, x y z

    def add(self, message: Any) -> bool:
        """Takes a `TFMessage`, or None, and tells whether it changed any link."""
        changed = False
        for each in getattr(message, "transforms", ()):
            turn, shift = each.transform.rotation, each.transform.translation
            link = each.header.frame_id.lstrip("/"), (turn.x, turn.y, turn.z, turn.w, shift.x, shift.y, shift.z)
            child = each.child_frame_id.lstrip("/")
            changed |= self._links.get(child) != link
            self._links[child] = link
        return changed

    @property
    def ground(self) -> str | None:
        """The nearest frame on the ground that is joined to the camera's."""
        return self._nearest(_GROUND)

    @property
    def links(self) -> list[str]:
        """The child frame of each link between the camera and the ground."""
        up, down = self._path(self.ground or self._camera) or ([], [])
        return up + down

    def mounting(self) -> Mounting:
        """Raises SettingsError if the frames cannot tell it."""
        if ground := self.ground:
            pose = self._pose_in(ground)
            origin = f"the TF from {ground} to {self._camera}, which must be an optical frame (z forward)"
            return Mounting.from_down(-pose[2, :3], pose[2, 3], origin, stored=True)
        problem = f"TF joins {self._camera or 'the images, which name no frame,'} to no base_footprint"
        if body := self._nearest(_BODY):
            pose = self._pose_in(body)
            pitch = math.degrees(math.asin(np.clip(-pose[2, 2], -1, 1)))
            problem += (
                f"; it is {pose[2, 3]:.2f} m above {body} at a pitch of {pitch:.1f}, but {body}'s height is not known"
            )
        raise SettingsError(problem)

    def check_optical(self, mounting: Mounting, transform: Transform) -> None:
        """Raises SettingsError if TF has the camera's frame point otherwise than the `mounting` of its pictures."""
        if base := self.ground or self._nearest(_BODY):
            up = self._pose_in(base)[2, :3]
            agreement = np.append(turn_of(transform) @ up[:2], up[2]) @ mounting.upright(transform).axes[2]
            if (degrees := math.degrees(math.acos(np.clip(agreement, -1, 1)))) > _MOST_DEGREES:
                raise SettingsError(
                    f"the TF from {base} to {self._camera} is {degrees:.0f} degrees from the calibration; "
                    "the images' frame must be an optical one (z forward), which `frame_id` can name"
                )

    def offset_in(self, frame: str) -> Pose | None:
        """The camera's foot and heading in a level `frame` of the robot, or None if TF does not join the two."""
        if not (frame := frame.lstrip("/")) or not self._path(frame):
            return None
        pose = self._pose_in(frame)
        if math.hypot(*pose[:2, 2]) < 0.1:
            raise SettingsError(f"TF points {self._camera} along the z of {frame}; the first must be optical; {AXES}")
        return float(pose[0, 3]), float(pose[1, 3]), math.atan2(pose[1, 2], pose[0, 2])

    def _nearest(self, pattern: re.Pattern[str]) -> str | None:
        frames = {self._camera, *self._links, *(parent for parent, _ in self._links.values())}
        paths = {name: self._path(name) for name in frames if pattern.search(name)}
        # A path through the world leads to another robot's ground.
        steps = [(len(path[0]) + len(path[1]), name) for name, path in paths.items() if path and len(path[1]) <= 1]
        return min(steps)[1] if steps else None

    def _path(self, frame: str) -> tuple[list[str], list[str]] | None:
        """From the camera and from `frame`, up to their first common frame and without it."""
        ours, theirs = self._lineage(self._camera), self._lineage(frame)
        common = next((name for name in ours if name in theirs), None)
        return None if common is None else (ours[: ours.index(common)], theirs[: theirs.index(common)])

    def _lineage(self, frame: str) -> list[str]:
        frames = [frame]
        while frames[-1] in self._links and (parent := self._links[frames[-1]][0]) not in frames:
            frames.append(parent)
        return frames

    def _pose_in(self, frame: str) -> F64:
        """4x4, of the camera."""
        ours, theirs = map(self._chain, self._path(frame) or ([], []))
        return np.asarray(np.linalg.inv(theirs) @ ours)

    def _chain(self, frames: list[str]) -> F64:
        pose = np.eye(4)
        for frame in frames:
            values = self._links[frame][1]
            if not (0.9 < (length := math.hypot(*values[:4])) < 1.1 and math.hypot(*values[4:]) < 1e8):
                raise SettingsError(f"the TF of {frame} is not a unit quaternion and a translation")
            x, y, z, w = np.divide(values[:4], length)
            cross, link = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
            link[:3, :3] += 2 * w * cross + 2 * cross @ cross
            link[:3, 3] = values[4:]
            pose = link @ pose
        return pose
