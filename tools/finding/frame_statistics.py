"""The figures of one result that summaries and the index are made of."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skyground.arrays import F32, F64
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, OBJECT, UNKNOWN
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result

_LEAST_SHARE = 0.002  # of the picture; less of a kind is a stray segment. An object's kind needs a thing instead
_MOVES = 0.5  # the probability above which a segment counts as moving


@dataclass(frozen=True)
class Detection:
    share: float  # of the picture
    confidence: float
    metres: float = math.inf
    contact: float = math.inf  # seconds


class FrameStatistics:
    def __init__(self, result: Result) -> None:
        self.result = result
        cells = result.segment_map
        self._areas = np.bincount(cells.ravel(), minlength=len(result.segment_ids)) / cells.size
        self._known = result.segment_labels != UNKNOWN
        self._kind_shares = self._by_kind(np.ones(len(self._areas), np.float32))

    @cached_property
    def shares(self) -> F64:
        """Of the picture: each class, what is unknown, what moves, and each kind."""
        classes = np.bincount(np.minimum(self.result.segment_labels, CLASS_COUNT), self._areas, CLASS_COUNT + 1)
        return np.hstack([classes, self._areas[self.result.segment_moving > _MOVES].sum(), self._kind_shares])

    @property
    def confidence(self) -> float:
        """The kinds', over the pixels that are known; 1 if there are none, since nothing is in doubt."""
        known = self._areas[self._known].sum()
        return float(self._areas @ self.result.segment_kind_confidence / known) if known else 1.0

    @cached_property
    def detections(self) -> dict[tuple[str, bool], Detection]:
        """By the name of a kind or a class, and whether only its moving things count."""
        result, sure = self.result, self._by_kind(self.result.segment_kind_confidence)
        seen: dict[tuple[str, bool], list[Detection]] = {}
        for kind, name in enumerate(result.kind_names):
            share, things = self._kind_shares[kind], [thing for thing in result.things if thing.kind == name]
            by_things = result.segment_things is not None and result.kind_classes[kind] == OBJECT
            if not things and (by_things or share < _LEAST_SHARE):
                continue
            confidence = max(thing.confidence for thing in things) if by_things or not share else sure[kind] / share
            for only_moving in (False, True):
                chosen = [thing for thing in things if thing.is_moving or not only_moving]
                if only_moving and not chosen:
                    continue
                part = sum(_area(thing.box) for thing in chosen) / (sum(_area(thing.box) for thing in things) or 1)
                metres, contact = (min(map(figure, chosen), default=math.inf) for figure in (metres_to, seconds_to))
                detection = Detection(float(share * part if only_moving else share), float(confidence), metres, contact)
                for word in {name, CLASS_NAMES[result.kind_classes[kind]]}:
                    seen.setdefault((word, only_moving), []).append(detection)
        return {key: _together(parts) for key, parts in seen.items()}

    def _by_kind(self, values: F32) -> F64:
        kinds, weights = self.result.segment_kinds[self._known], (self._areas * values)[self._known]
        return np.bincount(kinds, weights, len(self.result.kind_names)).astype(np.float64)


def _area(box: tuple[int, int, int, int]) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _together(parts: list[Detection]) -> Detection:
    share = sum(part.share for part in parts)
    confidence = sum(part.confidence * part.share for part in parts) / share if share else parts[0].confidence
    return Detection(share, confidence, min(part.metres for part in parts), min(part.contact for part in parts))


def metres_to(thing: Thing) -> float:
    return math.hypot(*thing.position) if thing.position else math.inf


def seconds_to(thing: Thing) -> float:
    return thing.time_to_contact or math.inf
