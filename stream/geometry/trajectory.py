"""The user's odometry: poses over time, from a TUM file or from messages, and the camera's pose at any stamp."""

import cmath
import logging
import math
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skyground.configs.text_files import read_text
from skyground.errors import InputError

log = logging.getLogger(__name__)

Pose = tuple[float, float, float]  # x, y and yaw
NO_OFFSET: Pose = 0.0, 0.0, 0.0
FASTEST = 90.0  # metres a second; no vehicle that this serves goes faster
AXES = "odometry must have x ahead, y left and z up, not a camera's optical axes"

_LONGEST_GAP = 0.5  # seconds between two poses that are still joined
_LONGEST_LEAD = 0.15  # seconds past the last pose: a live frame may come before the odometry of its moment
_STEEPEST = 0.6  # metres of rise for each along the ground
_MOST_MB = 64


class StampedPose(NamedTuple):
    seconds: float
    x: float
    y: float
    z: float
    yaw: float
    upright: bool  # its z is within 60 degrees of the fixed frame's

    @classmethod
    def of(cls, *values: float) -> "StampedPose":
        """From a time, a position and a quaternion with w last. Raises ValueError if they are not that."""
        seconds, x, y, z, i, j, k, w = values
        norm = i * i + j * j + k * k + w * w
        if not (math.isfinite(sum(values)) and 0.8 < norm < 1.2):
            raise ValueError
        yaw = math.atan2(2 * (w * k + i * j), w * w + i * i - j * j - k * k)
        return cls(seconds, x, y, z, yaw, i * i + j * j < norm / 4)

    @classmethod
    def of_message(cls, message: Any) -> "StampedPose | None":
        """From a `nav_msgs/Odometry`. None if it holds no pose, as from a visual odometer that is lost."""
        stamp, at, turn = message.header.stamp, message.pose.pose.position, message.pose.pose.orientation
        try:
            return cls.of(stamp.sec + stamp.nanosec / 1e9, at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w)
        except ValueError:
            return None


def checked_pose(pose: Pose) -> Pose:
    try:
        x, y, yaw = np.asarray_chkfinite(pose, np.float64).reshape(3).tolist()
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"pose must be three finite numbers, x, y and yaw, not {pose!r}") from None
    return x, y, yaw


def read_tum(path: Path) -> list[StampedPose]:
    """Passes over the rows of a tracker that was lost, and a last one that was cut short."""
    poses, passed_over = [], []
    form = "a TUM pose is `seconds x y z qx qy qz qw`, with a unit quaternion; start a heading with #"
    for number, line in enumerate(read_text(path, most_mb=_MOST_MB, errors="replace").splitlines(keepends=True), 1):
        if words := line.partition("#")[0].replace(",", " ").split():
            values, unfinished = [], not line.endswith(("\n", "\r"))
            try:
                values = [float(word) for word in words]
                if unfinished and abs(math.hypot(*values[4:]) - 1) > 1e-3:  # its last number may lack digits
                    raise ValueError
                poses.append(StampedPose.of(*values))
            except ValueError:
                lost = len(values) == 8 and not (math.isfinite(sum(values)) and any(values[4:]))
                if not (lost or unfinished):
                    raise InputError(f"{path}, line {number}: {form}") from None
                passed_over.append(number)
    if passed_over and not poses:
        raise InputError(f"{path}, line {passed_over[0]}: {form}")
    if passed_over:
        log.warning("%s: rows with no pose are passed over: %d, from line %d", path, len(passed_over), passed_over[0])
    return poses


def check_trajectory(poses: Sequence[StampedPose], start: float, end: float, origin: object) -> None:
    """Refuses sorted poses that cannot be a vehicle's, for frames from `start` to `end` seconds."""
    if not poses or poses[0].seconds == poses[-1].seconds:
        raise InputError(f"{origin} does not hold poses of two different times")
    if poses[0].seconds >= end or poses[-1].seconds <= start:
        spans = f"{poses[0].seconds:.1f} to {poses[-1].seconds:.1f} s, and the frames {start:.1f} to {end:.1f} s"
        raise InputError(f"{origin} covers {spans}; give its times in seconds, on the frames' clock")
    table = np.array(poses)
    steps, (across, along, rise) = np.diff(table[:, :3], axis=0), np.ptp(table[:, 1:4], axis=0)
    steps = steps[steps[:, 0] > 0]
    if table[:, 5].mean() < 0.9 or rise > max(0.5, _STEEPEST * math.hypot(across, along)):
        raise InputError(f"{origin} does not keep to the ground: {AXES}")
    if (gap := np.median(steps[:, 0])) > _LONGEST_GAP:
        raise InputError(f"{origin} has poses {gap:.3g} s apart; give times in seconds, at most {_LONGEST_GAP} apart")
    if (speed := np.quantile(np.hypot(steps[:, 1], steps[:, 2]) / steps[:, 0], 0.9)) > FASTEST:
        raise InputError(f"{origin} moves at {speed:.0f} m/s; give its positions in metres")


def pose_at(poses: Sequence[StampedPose], seconds: float, offset: Pose = NO_OFFSET) -> Pose | None:
    """The camera's, which sits at `offset` in the frame that the sorted `poses` follow. None where they do not tell."""
    if len(poses) < 2 or not poses[0].seconds - 1e-3 <= seconds <= poses[-1].seconds + _LONGEST_LEAD:
        return None
    after = min(max(bisect_left(poses, (seconds,)), 1), len(poses) - 1)
    first, second = poses[after - 1], poses[after]
    if not 0 < (span := second.seconds - first.seconds) <= _LONGEST_GAP or not (first.upright and second.upright):
        return None
    share = (seconds - first.seconds) / span
    yaw = first.yaw + share * math.remainder(second.yaw - first.yaw, math.tau)
    place = complex(first.x, first.y) + share * complex(second.x - first.x, second.y - first.y)  # exact at rest
    place += complex(*offset[:2]) * cmath.rect(1, yaw)
    return place.real, place.imag, math.remainder(yaw + offset[2], math.tau)
