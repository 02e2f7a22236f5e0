"""What is in view in one frame, as the index keeps it."""

import math
from typing import NamedTuple

from skyground.arrays import F64
from skyground.models.classes import CLASS_NAMES, OBJECT
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result
from skyground.tools.frame_figures import kind_shares

_LEAST_SHARE = 0.002  # of the picture; less of a kind is a stray segment. An object's kind needs a thing instead


class Detection(NamedTuple):
    frame: int
    share: float  # of the picture
    confidence: float
    metres: float
    contact: float = math.inf  # seconds


def detections(result: Result, areas: F64) -> dict[tuple[str, bool], Detection]:
    """By the name of a kind or a class, and whether only its moving things count. `areas` are the segments'."""
    shares, sure = kind_shares(result, areas), kind_shares(result, areas * result.segment_kind_confidence)
    seen: dict[tuple[str, bool], list[Detection]] = {}
    for name, label, share, sure_share in zip(result.kind_names, result.kind_classes, shares, sure, strict=True):
        things = [thing for thing in result.things if thing.kind == name]
        by_things = result.segment_things is not None and label == OBJECT
        if not things and (by_things or share < _LEAST_SHARE):
            continue
        confidence = float(max(thing.confidence for thing in things)) if by_things or not share else sure_share / share
        parts = {False: (things, share)}
        if moving := [thing for thing in things if thing.is_moving]:
            parts[True] = moving, share * (_area(moving) / (_area(things) or 1))
        for only_moving, (chosen, part) in parts.items():
            metres, contact = (min(map(figure, chosen), default=math.inf) for figure in (metres_to, seconds_to))
            detection = Detection(result.index, part, confidence, metres, contact)
            for word in {name, CLASS_NAMES[label]}:
                seen.setdefault((word, only_moving), []).append(detection)
    return {key: _together(kinds) for key, kinds in seen.items()}


def metres_to(thing: Thing) -> float:
    return math.hypot(*thing.position) if thing.position else math.inf


def seconds_to(thing: Thing) -> float:
    return thing.time_to_contact or math.inf


def _area(things: list[Thing]) -> int:
    return sum((right - left) * (bottom - top) for left, top, right, bottom in (thing.box for thing in things))


def _together(kinds: list[Detection]) -> Detection:
    """Of a class, from those of its kinds."""
    frames, shares, confidences, metres, contacts = zip(*kinds, strict=True)
    confidence = sum(each.confidence * each.share for each in kinds) / sum(shares) if any(shares) else confidences[0]
    return Detection(frames[0], sum(shares), confidence, min(metres), min(contacts))
