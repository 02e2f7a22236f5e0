"""Tracks: boxes that follow the flow on every frame, and are corrected by each set of detections."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import lap
import numpy as np

from skyground.arrays import F32, I64
from skyground.kernels.geometry.box_flow import follow_boxes
from skyground.models.boxes import Detections, areas, intersections, ious
from skyground.stream.pipeline.objects.kalman import ConstantVelocity
from skyground.stream.pipeline.observe.flow import Flow

MOST_TRACKS = 100

# Chosen by IDF1 on crowds of pasted training cut-outs, and checked on training clips. Lengths are in a box's own size.
_DETECTION_SPREAD, _BOX_DRIFT = 0.06, 0.12
_RATE_SPREAD, _RATE_DRIFT = 0.25, 0.15  # a second
_STARTING_SCORE, _SHOWN_CONFIDENCE = 0.4, 0.45
_CONFIDENCE_MEMORY = 0.6  # the share that is kept at each set of detections, so a sure thing survives one miss
_LEAST_IOU = 0.25
_REACH, _REACH_RATE = 0.45, 0.4  # how far from where it was due a thing may be found, and a second's absence more
_MOST_GROWTH = 2.0
_NEUTRAL_SIMILARITY = 0.72  # the cosine of two embeddings that speaks neither for a match nor against it
_SIMILARITY_WEIGHT, _HEIGHT_WEIGHT, _LEAST_MERIT = 2.0, 1.2, 0.2  # of a match, in which its IoU weighs 1
_EMBEDDING_MEMORY = 0.85  # the share that is kept at each detection
_LONGEST_ABSENCE = 2.0  # seconds
_ABSENCE_RATIO = 5  # to the time for which it was seen: what showed only briefly was likely noise
_COVERED = 0.3  # of a missed track's box
_PACE_SECONDS, _GROWTH_SECONDS = 0.4, 0.6
_LEAST_FOLLOWED, _LEAST_GROWTH = 0.3, 1 / 60  # seconds; and a share a second, below which a thing is not closing


@dataclass(slots=True)
class Track:
    id: int
    kind: int
    confidence: float
    size: float  # the root of its area, slow to fall: a thing shrinks as it goes behind another
    embedding: F32  # the running sum of its detections'
    seen: float = 0.1  # seconds from its first detection to its last
    absent: float = 0.0  # seconds since it was last detected
    missed: bool = False  # by the last detections
    last_seen: tuple[F32, F32] | None = None  # its box when it was last detected, and the pace of its centre
    is_moving: bool = False
    growth: float = 0.0  # the share by which it grows in a second, lately
    followed: float = 0.0  # seconds for which the flow has shown that

    @property
    def time_to_contact(self) -> float | None:
        if self.followed < _LEAST_FOLLOWED:
            return None
        return float(np.float32(1 / self.growth)) if self.growth > _LEAST_GROWTH else math.inf

    def grow(self, factor: float, seconds: float) -> None:
        """A running mean, which is shorter when contact is near. At a steady speed, growth itself grows."""
        self.followed += seconds
        span = min(self.followed, _GROWTH_SECONDS / (1 + 2 * abs(self.growth)))
        self.growth /= max(1 - self.growth * seconds, 0.5)
        self.growth += ((factor - 1) / seconds - self.growth) * min(seconds / span, 1)

    @property
    def shown(self) -> bool:
        return self.confidence >= _SHOWN_CONFIDENCE


class Tracker:
    """The flow moves each box, and the filter's rates learn what the flow gets wrong.

    So a shaking camera costs nothing, and a walker too small for the flow is still followed. A hidden thing has no
    flow of its own, and goes on at the pace that it had.
    """

    def __init__(self, ids: Iterator[int], whole_boxes: bool) -> None:
        """Boxes that are not whole change with what hides a thing, so their rates and heights tell little."""
        self._ids, self._whole = ids, whole_boxes
        self.reset()

    def reset(self) -> None:
        self.tracks: list[Track] = []
        self._filter = ConstantVelocity.started(np.empty((0, 4), np.float32), 0, 0)
        self._paces = np.empty((0, 4), np.float32)  # the running mean of the flow's motion, a second

    @property
    def boxes(self) -> F32:
        return self._filter.values

    def advance(self, flow: Flow | None, detections: Detections | None) -> I64:
        """Returns the place in `tracks` of each detection's track, or -1. With no `flow`, history starts again."""
        if flow is None:
            self.reset()
        elif self.tracks:
            self._predict(flow)
        if detections is None or not (self.tracks or len(detections.scores)):
            return np.empty(0, np.int64)
        return self._correct(detections)

    def _predict(self, flow: Flow) -> None:
        seen = np.flatnonzero([not track.missed for track in self.tracks])
        moved, in_view = follow_boxes(self.boxes[seen], flow.vectors)
        factors = (moved[:, 3] - moved[:, 1]) / (self.boxes[seen, 3] - self.boxes[seen, 1])
        for place, factor in zip(seen[in_view > 0].tolist(), factors[in_view > 0].tolist(), strict=True):
            self.tracks[place].grow(factor, flow.seconds)
        steps = self._paces * np.float32(flow.seconds)
        steps[seen] += np.minimum(2 * in_view, 1)[:, None] * (moved - self.boxes[seen] - steps[seen])
        self._paces += (steps - self._paces * flow.seconds) / max(_PACE_SECONDS, flow.seconds)
        self._filter.values += steps
        self._filter.predict(flow.seconds, _BOX_DRIFT, _RATE_DRIFT * self._whole)
        np.maximum(self.boxes[:, 2:], self.boxes[:, :2] + 1, out=self.boxes[:, 2:])
        centres = (self.boxes[:, :2] + self.boxes[:, 2:]) / 4  # on the flow's grid
        outside = np.asarray(((centres < 0) | (centres > flow.vectors.shape[1::-1])).any(axis=1)).tolist()
        for track, size, left in zip(self.tracks, np.sqrt(areas(self.boxes)).tolist(), outside, strict=True):
            gone = left and track.missed  # or the next to enter would take its id
            track.absent += math.inf if gone else flow.seconds
            track.size = max(size, track.size * (1 if track.missed else math.exp(-flow.seconds)))

    def _correct(self, found: Detections) -> I64:
        embeddings = np.zeros((len(found.scores), 1), np.float32) if found.embeddings is None else found.embeddings
        places = self._match(found, embeddings)
        matched = np.flatnonzero(places >= 0)
        self._filter.correct(places[matched], found.boxes[matched], _DETECTION_SPREAD / found.scores[matched])
        for place, embedding in zip(places[matched], embeddings[matched], strict=True):
            self.tracks[place].embedding = _EMBEDDING_MEMORY * self.tracks[place].embedding + embedding
        scores = dict(zip(places.tolist(), found.scores.tolist(), strict=True))
        covered = intersections(self.boxes, found.boxes).max(axis=1, initial=0) > _COVERED * areas(self.boxes)
        paces = np.tile((self._paces + self._filter.rates).reshape(-1, 2, 2).mean(axis=1), 2)
        for place, track in enumerate(self.tracks):
            if place in scores:
                track.seen, track.absent = track.seen + track.absent, 0
                track.last_seen = self.boxes[place].copy(), paces[place]
            elif not track.missed:
                self._paces[place], self._filter.rates[place] = paces[place], 0
                if covered[place] and track.last_seen:  # what hid it has dragged its box along
                    box, self._paces[place] = track.last_seen
                    self.boxes[place] = box + track.absent * self._paces[place]
            track.missed = place not in scores
            track.confidence += (1 - _CONFIDENCE_MEMORY) * (scores.get(place, 0) - track.confidence)
            track.confidence = max(track.confidence, scores.get(place, 0))

        kept = np.array(
            [track.absent <= min(_LONGEST_ABSENCE, _ABSENCE_RATIO * track.seen) for track in self.tracks], np.bool_
        )
        born = np.flatnonzero((places < 0) & (found.scores >= _STARTING_SCORE))[: MOST_TRACKS - kept.sum()]
        if kept.all() and not len(born):
            return places
        places[matched], places[born] = kept.cumsum()[places[matched]] - 1, kept.sum() + np.arange(len(born))
        self.tracks = [track for track, keep in zip(self.tracks, kept, strict=True) if keep]
        sizes = np.sqrt(areas(found.boxes[born]).clip(min=1))
        traits = found.kinds[born].tolist(), found.scores[born].tolist(), sizes.tolist(), embeddings[born]
        self.tracks += [Track(next(self._ids), *each) for each in zip(*traits, strict=True)]
        self._filter = self._filter.renewed(
            kept, ConstantVelocity.started(found.boxes[born], _DETECTION_SPREAD, _RATE_SPREAD * self._whole)
        )
        self._paces = np.concatenate([self._paces[kept], np.zeros((len(born), 4), np.float32)])
        return places

    def _match(self, found: Detections, embeddings: F32) -> I64:
        """A detection may join a track that it overlaps or, if it is sure, one of about its size that lies near.

        Among those, a like appearance and a like height count beside the overlap. Confidence breaks ties.
        """
        alike = found.kinds[:, None] == [track.kind if track.absent < math.inf else -1 for track in self.tracks]
        if not alike.any():
            return np.full(len(found.scores), -1)
        sizes, absences, confidences = np.array([(t.size, t.absent, t.confidence) for t in self.tracks]).T
        overlaps, growth = ious(found.boxes, self.boxes), np.sqrt(areas(found.boxes))[:, None] / sizes
        shifts = (found.boxes[:, None] - self.boxes).reshape(*alike.shape, 2, 2).mean(axis=2)
        distances = np.linalg.norm(shifts, axis=2) / (sizes * (_REACH + _REACH_RATE * absences))
        near = (distances < 1) & (growth < _MOST_GROWTH) & (found.scores >= _STARTING_SCORE)[:, None]
        merits = overlaps + 0.2 * ((1 - distances).clip(min=0) + found.scores[:, None] + confidences)
        known = np.array([track.embedding for track in self.tracks])
        cosines = np.einsum("dc,tc->dt", embeddings, known) / (np.linalg.norm(known, axis=1) + 1e-9)
        merits += _SIMILARITY_WEIGHT * (cosines - _NEUTRAL_SIMILARITY) * (cosines != 0)  # 0 where either has none
        heights = (found.boxes[:, 3] - found.boxes[:, 1]).clip(min=1)[:, None] / (self.boxes[:, 3] - self.boxes[:, 1])
        merits -= _HEIGHT_WEIGHT * abs(np.log(heights)) * self._whole
        merits *= alike & ((overlaps > _LEAST_IOU) | near)
        return np.asarray(lap.lapjv(2 - merits, extend_cost=True, cost_limit=2 - _LEAST_MERIT)[1], np.int64)
