"""The pitch and roll that a drive shows.

The line of travel, whose image is the focus of expansion, lies in the ground. That leaves the ground's turn about it,
the bank, which is read from the ground's own flow or else from upright edges.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from skyground.arrays import F64, Bool
from skyground.errors import InputError
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.tools.calibration.steps import LEVEL, MotionStep

_LEAST_STEPS = 6
_MOST_TURN = math.radians(4)  # a second
_MOST_HEADING = math.radians(35)
_MOST_PITCH_ERROR, _MOST_ROLL_ERROR = math.radians(0.5), math.radians(1.2)
_PARTS = 5  # of the drive, each of which answers alone; their spread gives the error
_BANKS = np.radians(np.arange(-20, 20.01, 0.2))
_STEPS_A_PART = 8  # are searched for the bank
_LEAST_VOTE = 0.05  # a step
_BRIGHTER = 1.15  # on three dashcam clips, the sky was 1.2 to 1.9 times as bright as the road


@dataclass(frozen=True)
class MountingEstimate:
    mounting: Mounting
    seconds: float  # of straight travel
    pitch_error_deg: float
    roll_error_deg: float | None  # None where nothing showed the roll, and the camera is taken to be level
    roll_from: str


def estimate_mounting(drive: Iterable[MotionStep], lens: Lens, height_m: float) -> MountingEstimate:
    """Raises an InputError that says why, if the footage cannot tell."""
    steps = _straight(list(drive))
    travels = np.array([step.travel for step in steps])
    travel = np.median(travels, axis=0)
    travel /= np.linalg.norm(travel)
    if abs(math.atan2(travel[1], travel[0])) > _MOST_HEADING:
        raise InputError("the camera moves sideways, which does not show its pitch; move it the way that it looks")
    pitch_error = _error([float(np.median(np.arcsin(part[:, 2]))) for part in np.array_split(travels, _PARTS)])
    if pitch_error > _MOST_PITCH_ERROR or np.median(np.linalg.norm(travels - travel, axis=1)) > math.radians(6):
        raise InputError("the direction of travel wanders; fix the camera to the vehicle, and drive on level ground")

    left = np.cross((0, 0, 1), travel) / math.hypot(*travel[:2])
    downs = np.outer(np.cos(_BANKS), np.cross(left, travel)) - np.outer(np.sin(_BANKS), left)
    parts = [
        [steps[i] for i in part[:: math.ceil(len(part) / _STEPS_A_PART)]]
        for part in np.array_split(np.arange(len(steps)), _PARTS)
    ]
    down, roll_error, roll_from = np.array([travel[2], 0, -travel[0]]), None, ""  # with no roll
    least_error = _MOST_ROLL_ERROR
    for name, vote in [("the ground's flow", _ground_votes), ("upright edges", _upright_votes)]:
        votes = np.array([sum(vote(step, travel, downs, lens) for step in part) for part in parts])
        total = votes.sum(axis=0)
        error = max(_error(_BANKS[votes.argmax(axis=1)].tolist()), _BANKS[1] - _BANKS[0])
        # Verges and barriers draw the votes toward the steepest banks, so a true peak must stand out from those too.
        stands_out = total.max() > 2 * max(np.median(total), *total[[0, -1]]) + _LEAST_VOTE * sum(map(len, parts))
        if error < least_error and stands_out:
            down, roll_error, roll_from = downs[total.argmax()], math.degrees(error), name
            least_error = error / 2  # edges stand by gravity, not by the ground, and so come second
    mounting = Mounting.from_down(down @ LEVEL, height_m, "the footage")
    if fault := _misorientation([step for part in parts for step in part], travel, down, lens):
        raise InputError(
            f"the picture seems to be {fault}; check `rotate`. If it is upright, give footage by daylight, or write "
            f"the calibration yourself, with pitch_deg = {mounting.pitch_deg:.2f}"
        )
    return MountingEstimate(
        mounting, sum(step.seconds for step in steps), math.degrees(pitch_error), roll_error, roll_from
    )


def _straight(steps: list[MotionStep]) -> list[MotionStep]:
    straight = [step for step in steps if step.travel is not None and step.turn < _MOST_TURN * step.seconds]
    if len(straight) >= max(_LEAST_STEPS, len(steps) / 8):
        return straight
    if len(steps) < _LEAST_STEPS:
        cause = "it is too short, or too dark or plain to follow"
    elif sum(step.turn >= _MOST_TURN * step.seconds for step in steps) > len(steps) / 2:
        cause = "the camera is turning"
    else:
        cause = "the camera stands still, or sees too little scenery go by"
    raise InputError(f"the footage cannot tell the pitch: {cause}; give ten seconds of driving straight, by daylight")


def _misorientation(steps: Sequence[MotionStep], travel: F64, down: F64, lens: Lens) -> str:
    """By daylight the sky is the bright side of the line of travel. Snow or a lit wall must not pass for it."""
    sides = np.array([down, -down, np.cross(down, travel), np.cross(travel, down)])

    def wedges(rays: F64) -> Bool:
        along = rays @ sides.T
        return np.asarray((along > 0.05) & (along > 2 * np.abs(along[:, ::-1])))

    pixels = np.argwhere(np.ones(steps[0].grey.shape))[::7]
    grey = np.mean([step.grey[tuple(pixels.T)] for step in steps], axis=0)
    inside = wedges(lens.rays(pixels[:, ::-1].astype(np.float64)) @ LEVEL.T)
    brightness = grey @ inside / np.maximum(inside.sum(axis=0), 1)
    corners, brightest = wedges(np.vstack([step.rays for step in steps])).sum(axis=0), brightness.argmax()
    if not 0 < _BRIGHTER * brightness[1] < brightness[brightest]:
        return ""
    if brightest:  # the sky has few corners, and the roadside many
        return "on its side" if corners[brightest] < corners[1] / 3 else ""
    below, above = np.sum([_ground_votes(step, travel, sides[:2], lens) for step in steps], axis=0)
    return "upside down" if below < 2 * above + len(steps) else ""


def _error(answers: Sequence[float]) -> float:
    """The standard error of their middle. The one that strays most is forgiven."""
    strays = np.sort(np.abs(np.subtract(answers, np.median(answers))))[:-1]
    return float(2 * np.sqrt(np.mean(strays**2) / len(strays)))


def _ground_votes(step: MotionStep, travel: F64, downs: F64, lens: Lens) -> F64:
    """For each way down, the most corners on the path ahead whose parallax puts them at one depth below the camera."""
    normals, parallax = np.cross(travel, step.rays), np.cross(step.earlier, step.rays)
    nearness = np.abs((normals * parallax).sum(axis=1)) / (normals**2).sum(axis=1)
    drops = downs @ step.rays.T
    on_path = (drops > 0.05) & (np.abs(np.cross(downs, travel) @ step.rays.T) < 3 * drops)
    on_path &= np.linalg.norm(parallax, axis=1) > 2 / lens.fy
    votes = np.zeros(len(downs))
    for index, chosen in enumerate(on_path):
        depths = np.log(drops[index, chosen] / nearness[chosen])
        votes[index] = np.exp(-(((depths[:, None] - depths) / 0.03) ** 2)).sum(axis=1).max(initial=1) - 1
    return votes


def _upright_votes(step: MotionStep, travel: F64, downs: F64, lens: Lens) -> F64:
    """For each way down, the length of the straight edges that point along it, beyond the longest three.

    A few lines prove nothing: they may be a pillar, a wiper or a black border.
    """
    found = cv2.createLineSegmentDetector().detect(step.grey)[0]
    ends = np.empty((0, 2, 2)) if found is None else np.asarray(found, np.float64).reshape(-1, 2, 2)
    rays = lens.rays(ends) @ LEVEL.T
    normals = np.cross(rays[:, 0], rays[:, 1])
    lengths = np.linalg.norm(normals, axis=1)
    # Lines along the road, such as its markings, point down as well where they pass under the camera.
    long = (lengths > 15 / lens.fy) & (np.abs(normals @ travel) > 0.05 * lengths)
    misses = downs @ normals[long].T / lengths[long]
    votes = np.exp(-((misses / math.radians(0.8)) ** 2)) * lengths[long]
    return np.asarray(np.sort(votes, axis=1)[:, :-3].sum(axis=1))
