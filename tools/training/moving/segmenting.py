"""A shot as the stages before motion see it, with its labels standing in for the encoder's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from skyground.arrays import F32, U8
from skyground.configs.settings import Settings
from skyground.kernels.segments.boundaries import CHANNELS, COLOURS
from skyground.kernels.segments.pooling import sum_values
from skyground.models.classes import CLASS_COUNT, OBJECT, SKY, SOLID
from skyground.models.scaling import resize
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.picture import Picture, prepare
from skyground.stream.pipeline.scene import SceneTracker
from skyground.stream.pipeline.segmenter import Segmenter, Segments
from skyground.stream.pipeline.view import CarriedView
from skyground.tools.training.moving.shots import MOVING, STILL, Shot

_VIEWS = np.zeros((256, CHANNELS), np.uint8)  # by class id
_VIEWS[:CLASS_COUNT, COLOURS:] = 255 * np.eye(CLASS_COUNT)


@dataclass(frozen=True, eq=False)
class SegmentedFrame:
    picture: Picture
    flows: Mapping[int, Flow]
    segments: Segments
    posteriors: F32  # Nx5
    truth: F32  # Nx2: each segment's still and moving pixels


def segment_shot(shot: Shot, settings: Settings, rng: Generator) -> Iterator[SegmentedFrame]:
    """As the labeler's do, the objects spill over their outlines, trail behind, or have parts missing.

    What they spill onto is still.
    """
    tracker, segmenter = SceneTracker(settings.flow), Segmenter(settings.segmenter)
    spill, delay = np.ones((rng.choice((1, 1, 5, 9)),) * 2, np.uint8), rng.choice((0, 0, 1, 2))
    blotches = resize(rng.random((6, 8), np.float32), shot.labels[0].shape[::-1])
    missed, clutter = blotches < rng.choice((0, 0, 0.25)), blotches > rng.choice((1, 1, 0.65, 0.45))
    reach = np.ones((rng.integers(30, 120),) * 2, np.uint8)
    for index, (frame, labels, truths) in enumerate(zip(shot.frames, shot.labels, shot.truths, strict=True)):
        picture = prepare(frame, round(index * 1e9 / shot.rate), settings.picture)
        scene = tracker.advance(picture)
        objects = (labels == OBJECT) | (shot.labels[max(index - delay, 0)] == OBJECT)
        predicted: U8 = labels.copy()
        predicted[cv2.dilate(objects.astype(np.uint8), spill) > 0] = OBJECT
        if clutter.any():
            predicted[clutter & (labels != SKY) & (cv2.dilate(objects.astype(np.uint8), reach) > 0)] = OBJECT
        predicted[missed & (predicted == OBJECT)] = SOLID
        half = cv2.resize(predicted, picture.half_grey.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        view = np.asarray(cv2.blur(_VIEWS[np.asarray(half, np.uint8)], (5, 5)))
        carried = CarriedView(view.view(np.uint64)[..., 0], np.empty(0, np.float32), 0, 0)
        segments = segmenter.advance(replace(scene, view=carried))
        sums = segments.sums[:, COLOURS:] + np.float32(1e-3)
        annotated = cv2.resize(
            np.where(labels == OBJECT, truths, np.uint8(STILL)), picture.size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        truth = sum_values(
            segments.map, len(segments), np.dstack([annotated == STILL, annotated == MOVING]).astype(np.uint8)
        )
        yield SegmentedFrame(picture, scene.flows, segments, sums / sums.sum(axis=1, keepdims=True), truth)
