"""Which object segments make up which thing."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from skyground.arrays import F32, I32, U8, Bool
from skyground.kernels.geometry.box_flow import bounding_boxes
from skyground.kernels.geometry.motion_cues import connect
from skyground.models.boxes import Detections, areas, cut_sides, intersections
from skyground.models.classes import OBJECT
from skyground.models.kinds import ALWAYS_BOXED, Kinds
from skyground.stream.geometry.thing import Thing
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.objects.tracking import Track, Tracker
from skyground.stream.pipeline.observe.scene import Scene

_LEAST_INSIDE = 0.5  # of a segment's own box, for a thing's box to hold it
_SMALLEST_GROUP = 30  # working pixels
_NONE = Detections(np.empty((0, 4), np.float32), np.empty(0, np.int64), np.empty(0, np.float32))
_STARTS, _STOPS = 0.55, 0.4  # the probabilities of moving at which a thing's `is_moving` changes


@dataclass(frozen=True, eq=False)
class Instances:
    """The T things in view, largest first."""

    tracks: list[Track]
    boxes: F32  # Tx4, in working pixels
    owners: I32  # N: each segment's place among them, or -1


class Grouping:
    """A box takes the object segments that it holds. Of the rest, those of one kind that touch make a thing.

    With a box head, what lies outside every box is still an object, but no person or vehicle among the things.
    """

    def __init__(self, kinds: Kinds, has_boxes: bool) -> None:
        self._names, ids = list(kinds), count()
        self._groupable = np.array([not (has_boxes and name in ALWAYS_BOXED) for name in kinds])
        self._boxed, self._grouped = Tracker(ids, whole_boxes=True), Tracker(ids, whole_boxes=False)

    def advance(self, segments: Segments, scene: Scene, posteriors: F32, kinds: U8) -> Instances:
        """`posteriors` are Nx5, and `kinds` N."""
        self._boxed.advance(scene.flow, scene.view.detections if scene.view else None)
        is_object = posteriors.argmax(axis=1) == OBJECT
        height, width = segments.map.shape
        tracks, boxes = list(self._boxed.tracks), self._boxed.boxes.clip(0, np.array([width, height] * 2, np.float32))
        owners = np.full(len(segments), -1, np.int32)
        if len(shown := np.flatnonzero([track.shown for track in tracks])):
            parts = bounding_boxes(*segments.runs, len(segments), width)[is_object]
            holders = _holders(parts, kinds[is_object], boxes[shown], [tracks[place] for place in shown])
            owners[is_object] = np.append(shown, -1)[holders]

        groups, found = _touching(segments, is_object & self._groupable[kinds], owners, kinds, posteriors)
        places = self._grouped.advance(scene.flow, found)
        tracked = places >= 0
        owners = np.maximum(owners, np.append(np.where(tracked, len(tracks) + tracked.cumsum() - 1, -1), -1)[groups])
        tracks += [self._grouped.tracks[place] for place in places[tracked]]

        sizes = np.bincount(owners + 1, segments.areas, len(tracks) + 1)[1:]
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        ranks = np.full(len(tracks) + 1, -1, np.int32)
        ranks[order] = np.arange(len(order))
        return Instances(
            [tracks[place] for place in order], np.vstack([boxes, found.boxes[tracked]])[order], ranks[owners]
        )

    def things(self, instances: Instances, segments: Segments, moving: F32, size: tuple[int, int]) -> tuple[Thing, ...]:
        """`moving` is each segment's probability of that, and `size` the frame's width and height."""
        bins, scale = instances.owners + 1, np.tile(np.divide(size, segments.map.shape[::-1]), 2)
        chances = np.bincount(bins, segments.areas * moving)[1:] / np.bincount(bins, segments.areas)[1:]
        things, boxes = [], instances.boxes * scale
        edges = map(any, cut_sides(boxes, size).tolist())
        for track, chance, box, cut in zip(instances.tracks, chances.tolist(), boxes.tolist(), edges, strict=True):
            track.is_moving = chance > (_STOPS if track.is_moving else _STARTS)
            left, top = min(round(box[0]), size[0] - 1), min(round(box[1]), size[1] - 1)
            pixels = left, top, max(round(box[2]), left + 1), max(round(box[3]), top + 1)
            contact = None if cut and track.time_to_contact == np.inf else track.time_to_contact  # growth may not show
            decided: dict[str, Any] = {"is_moving": track.is_moving, "time_to_contact": contact}
            things.append(Thing(track.id, self._names[track.kind], track.confidence, chance, pixels, **decided))
        return tuple(things)


def _holders(parts: F32, kinds: U8, boxes: F32, tracks: list[Track]) -> I32:
    """For each segment's box in `parts`, the one of `boxes` that holds it, or -1.

    Of several, it goes to one of its own kind that was last seen, and then to the nearest: the lowest in the picture.
    """
    inside = intersections(parts, boxes) / areas(parts)[:, None]
    claims = (
        inside + 0.5 * (kinds[:, None] == [track.kind for track in tracks]) - [0.3 * track.missed for track in tracks]
    )
    claims = np.where(inside >= _LEAST_INSIDE, claims + 0.1 * boxes[:, 3].argsort().argsort() / len(boxes), 0)
    return np.where(claims.any(axis=1), claims.argmax(axis=1), -1).astype(np.int32)


def _touching(segments: Segments, chosen: Bool, owners: I32, kinds: U8, posteriors: F32) -> tuple[I32, Detections]:
    """Each segment's group or -1, and the groups as detections, largest first. What joins a box's mask is none."""
    if segments.areas[chosen & (owners < 0)].sum() < _SMALLEST_GROUP:
        return np.full(len(chosen), -1, np.int32), _NONE
    edges = segments.edges
    firsts = connect(edges[kinds[edges[:, 0]] == kinds[edges[:, 1]]], chosen)
    firsts[np.isin(firsts, firsts[owners >= 0])] = -1
    sizes = np.bincount(firsts + 1, segments.areas, len(firsts) + 1)[1:]
    roots = np.flatnonzero(sizes >= _SMALLEST_GROUP)
    roots = roots[np.argsort(-sizes[roots], kind="stable")]
    numbers = np.full(len(firsts) + 1, -1, np.int32)
    numbers[roots] = np.arange(len(roots))
    groups, (ends, rows) = numbers[firsts], segments.runs
    scores = np.bincount(groups + 1, segments.areas * posteriors[:, OBJECT])[1:] / sizes[roots]
    boxes = bounding_boxes(ends, groups.take(rows), len(roots), segments.map.shape[1])
    return groups, Detections(boxes, kinds[roots].astype(np.int64), scores.astype(np.float32))
