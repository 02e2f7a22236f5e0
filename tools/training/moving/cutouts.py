"""Things cut out of labelled pictures, and pasted on a shot either pinned to the scene or with their own motion."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import cv2
import numpy as np
from numpy.random import Generator

from skyground.arrays import F32, F64, U8
from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.models.labelsets.folders import LabelledPicture
from skyground.tools.training.moving.shots import MOVING, STILL, UNLABELLED, Shot

_LEAST_AREA = 2000  # pixels
_LEAST_FILL = 1 / 3  # of its box
_NEAREST_TRACKS = 14
_LEAST_PACE = 0.08  # of its own size a second; a slower thing teaches nothing


def cut_out(pictures: Sequence[LabelledPicture]) -> list[U8]:
    """BGRA pictures of the objects that are large, and whole within their pictures."""
    cutouts = []
    for bgr, labels in (picture.read() for picture in pictures):
        _, parts, boxes, _ = cv2.connectedComponentsWithStats((labels == OBJECT).astype(np.uint8))
        for part, (left, top, width, height, area) in enumerate(boxes[1:].tolist(), 1):
            whole = top > 0 and left > 0 and left + width < labels.shape[1] and top + height < len(labels)
            if whole and area >= max(_LEAST_AREA, _LEAST_FILL * width * height):
                box = np.s_[top : top + height, left : left + width]
                cutouts.append(np.dstack([bgr[box], (parts[box] == part) * np.uint8(255)]))
    return cutouts


def pasted(shot: Shot, cutouts: Sequence[U8], rng: Generator) -> Shot:
    """The shot with up to three cut-outs standing on its ground."""
    ground = np.argwhere(shot.labels[0] == GROUND)[:, ::-1]
    if not len(ground):
        return shot
    tracks = [] if shot.driving else list(_tracks(shot))
    frames, labels, truths = ([p.copy() for p in pictures] for pictures in (shot.frames, shot.labels, shot.truths))
    feet = rng.choice(ground, rng.integers(1, 4)).astype(float)
    for foot in sorted(feet, key=lambda foot: foot[1]):
        cutout = cutouts[int(rng.integers(len(cutouts)))]
        size = min(20 * 8 ** rng.random(), 25 + 2.5 * (foot[1] - ground[:, 1].min()), 1.5 * len(frames[0]))
        size = size / (1 + (len(feet) - 1) / 4)
        scale = size / (cutout.shape[0] * cutout.shape[1]) ** 0.5
        cutout = np.asarray(cv2.resize(cutout, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        path = list(_driven(foot, size, shot, rng) if shot.driving else _walked(foot, size, shot, tracks, rng))
        sway = rng.uniform(0, 0.1) * size * (path[-1][2] == MOVING and rng.random() < 0.5)
        beat, phase = rng.uniform(5, 12), rng.uniform(0, 7)
        for index, (place, growth, truth) in enumerate(path):
            layer = _placed(cutout, place, growth, sway, phase + beat * index / shot.rate, labels[0].shape)
            alpha = layer[..., 3].astype(np.float32) / 255
            frames[index] = np.asarray(cv2.blendLinear(layer[..., :3].copy(), frames[index], alpha, 1 - alpha))
            labels[index][alpha > 0.5], truths[index][alpha > 0.5] = OBJECT, truth
    return replace(shot, frames=frames, labels=labels, truths=truths)


def _tracks(shot: Shot) -> Iterator[tuple[F32, F32]]:
    """Corners of the static scene in each frame, and where they are in the next."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in shot.frames]
    for (grey, following), labels in zip(pairwise(greys), shot.labels, strict=False):
        static = cv2.erode(((labels != OBJECT) & (labels != SKY)).astype(np.uint8), np.ones((9, 9), np.uint8))
        corners = cv2.goodFeaturesToTrack(grey, 120, 0.01, 10, mask=static)
        if corners is None:
            yield np.empty((0, 2), np.float32), np.empty((0, 2), np.float32)
            continue
        moved, found, _ = cv2.calcOpticalFlowPyrLK(grey, following, corners, cast(F32, None), winSize=(13, 13))
        yield np.asarray(corners)[found == 1], np.asarray(moved)[found == 1]


def _walked(
    foot: F64, size: float, shot: Shot, tracks: Sequence[tuple[F32, F32]], rng: Generator
) -> Iterator[tuple[F64, float, int]]:
    """The foot, the growth and the truth in each frame, of a thing that is pinned, passes by, or is followed."""
    manner = rng.choice(("pinned", "passing", "followed"), p=(0.4, 0.3, 0.3))
    heading = rng.uniform(0, 2 * np.pi)
    pace = size * 0.1 * 30 ** rng.random() / shot.rate * (manner != "pinned")
    velocity, swell = pace * np.array([np.cos(heading), 0.25 * np.sin(heading)]), 0.15 * pace / size * np.sin(heading)
    growth, lost = 1.0, False
    yield foot, growth, UNLABELLED
    for before, after in tracks:
        near = np.argsort(np.square(before - foot).sum(axis=1), kind="stable")[:_NEAREST_TRACKS]
        step: Any = None
        if len(near) > 5:
            step = cv2.estimateAffinePartial2D(before[near], after[near], ransacReprojThreshold=0.7)[0]
        if step is None:
            step, lost = np.eye(2, 3), True
        pinned = step @ (*foot, 1)
        foot = foot + 0.15 * velocity if manner == "followed" else pinned + velocity
        growth *= np.exp(swell) * (1 if manner == "followed" else np.hypot(*step[0, :2]))
        moving = np.hypot(*(foot - pinned)) * shot.rate > _LEAST_PACE * size
        yield foot, growth, UNLABELLED if lost else STILL if manner == "pinned" else MOVING if moving else UNLABELLED


def _driven(foot: F64, size: float, shot: Shot, rng: Generator) -> Iterator[tuple[F64, float, int]]:
    """The same for one that keeps the camera's pace, or crosses. Asphalt holds too few corners to pin anything to."""
    velocity = size / shot.rate * rng.normal(0, (rng.choice((0.05, 0.3, 1.5)), 0.03))
    swell = rng.normal(0, 0.1) / shot.rate
    for index in range(len(shot.frames)):
        yield foot + index * velocity, np.exp(swell * index), MOVING


def _placed(cutout: U8, foot: F64, growth: float, sway: float, phase: float, shape: tuple[int, ...]) -> U8:
    """A BGRA layer the size of the frame. `sway` swings the thing's lower parts against each other, as legs."""
    height, width = cutout.shape[:2]
    x = ((np.arange(shape[1]) - foot[0]) / growth + width / 2).astype(np.float32)[None]
    y = ((np.arange(shape[0]) - foot[1]) / growth + height).astype(np.float32)[:, None]
    swing = np.float32(sway * np.sin(phase)) * np.clip(y / height, 0, 1) ** 2 * np.cos(x * np.float32(np.pi / width))
    return np.asarray(cv2.remap(cutout, x + swing, y + np.zeros_like(x), cv2.INTER_LINEAR))
