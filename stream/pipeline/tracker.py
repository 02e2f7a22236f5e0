"""Things, with ids that last.

A track passes from segment to segment by overlap, so it follows the flow and needs no matching while its thing is in
sight. Out of sight it coasts, and a thing that appears near where it should be takes it up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyground.arrays import F32, I32, U8
from skyground.kernels.geometry import grouping
from skyground.kernels.geometry.grouping import AREA, CONFIDENCE, KIND, MOVING, TRACK
from skyground.kernels.geometry.motion_cues import carry_sums
from skyground.models.classes import OBJECT
from skyground.stream.geometry.thing import Thing
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.segmenter import Segments

MOST_THINGS = 200

_SETTLING_SECONDS = 0.3  # in sight, before a track stays apart from what it touches
_LONGEST_ABSENCE = 1.5  # seconds
_MEMORY_SECONDS = 0.5  # of kind, size and velocity
_LEFT_BEHIND = 0.35  # this far below its thing's probability of moving, a segment leaves the track
_REACH = 0.8  # of its size: how far from where it was due a thing may reappear
_GREATEST_GROWTH = 2.5  # in size, while out of sight


@dataclass(slots=True)
class _Track:
    """In working pixels and seconds. Points and velocities are x + iy."""

    id: int
    centre: complex
    velocity: complex
    size: float  # the root of its area, slow to fall: a thing shrinks as it goes behind another
    moving: float = math.nan
    seen: float = 0.0
    absent: float = 0.0

    def sight(self, centre: complex, velocity: complex, size: float, seconds: float, keep: float) -> None:
        self.size = max(size, keep * self.size)
        self.seen, self.absent, self.centre = self.seen + seconds, 0.0, centre
        # The flow of a mostly hidden thing is that of what hides it.
        self.velocity += max(1 - keep, seconds / self.seen) * (size / self.size) ** 4 * (velocity - self.velocity)


class Tracker:
    """One camera's frames, in order."""

    def __init__(self, kind_names: Sequence[str]) -> None:
        self._kind_names = kind_names
        self._next_id = 0
        self.reset()

    def reset(self) -> None:
        """Forgets every thing. Their ids are not used again."""
        self._tracks: list[_Track] = []
        self._owners = np.empty(0, np.int32)  # for each of the last frame's segments, its place in `_tracks`
        self._votes = np.empty((0, len(self._kind_names)), np.float32)

    def advance(
        self, segments: Segments, posteriors: F32, kinds: U8, moving: F32, flow: Flow | None, size: tuple[int, int]
    ) -> tuple[tuple[Thing, ...], I32]:
        """The things, largest first; and for each segment the index of its thing, or -1.

        `posteriors` is Nx5, `kinds` and `moving` are N, and `size` is the frame's width and height. The `flow` tells
        the seconds since the last frame, and with none history starts again.
        """
        rows, columns = segments.map.shape
        if flow is None:
            self.reset()
            flow = Flow(np.zeros((rows // 2, columns // 2, 2), np.float32), 1 / 30)
        keep = math.exp(-flow.seconds / _MEMORY_SECONDS)
        is_object = (posteriors.argmax(axis=1) == OBJECT) & (kinds < len(self._kind_names))
        parts = grouping.measure(*segments.runs, columns, is_object, flow.vectors, flow.seconds)
        parts[:, TRACK] = self._inherit(segments, moving, keep)
        self._votes[is_object, kinds[is_object]] += 1
        parts[:, KIND], parts[:, MOVING], parts[:, CONFIDENCE] = (
            self._votes.argmax(axis=1),
            moving,
            posteriors[:, OBJECT],
        )
        settled = np.array([track.seen >= _SETTLING_SECONDS for track in self._tracks], np.bool_)
        roots, found = grouping.group(parts, segments.edges, settled)
        found = found[(-parts[found, AREA]).argsort(kind="stable")[:MOST_THINGS]]
        places = np.full(len(segments), -1, np.int32)
        places[found] = np.arange(len(found))
        self._owners, presences = places[roots], parts[found].tolist()
        self._follow(presences, flow.seconds, keep)
        across, down = size[0] / columns, size[1] / rows
        things = []
        for track, (left, top, right, bottom, *_, moves, confidence, kind, _) in zip(
            self._tracks, presences, strict=False
        ):
            x, y = int(left * across), int(top * down)
            box = x, y, max(round(right * across), x + 1), max(round(bottom * down), y + 1)
            things.append(Thing(track.id, self._kind_names[int(kind)], confidence, moves, box))
        return tuple(things), self._owners.copy()

    def _inherit(self, segments: Segments, moving: F32, keep: float) -> I32:
        """Carries the votes for each kind onto the new segments, and returns the track that each continues."""
        if (overlaps := segments.overlaps) is None or not len(self._owners):
            self._votes = np.zeros((len(segments), len(self._kind_names)), np.float32)
            return np.full(len(segments), -1, np.int32)
        self._votes = carry_sums(self._votes, overlaps.new, overlaps.old, overlaps.areas, len(segments), keep)
        heirs = grouping.inherit(self._owners, overlaps.new, overlaps.old, overlaps.areas, segments.areas)
        # What a mover uncovers is carried from it, but is no part of it.
        bins, areas = heirs + 1, segments.areas * (moving > 0)
        usual = np.bincount(bins, areas * moving) / (np.bincount(bins, areas) + 1)
        heirs[moving < usual[bins] - _LEFT_BEHIND] = -1
        return heirs

    def _follow(self, presences: list[list[float]], seconds: float, keep: float) -> None:
        """Leaves a track for each presence, in order, and then those that coast."""
        absent = dict(enumerate(self._tracks))
        heirs: list[_Track | None] = [None] * len(presences)
        for place in sorted(range(len(presences)), key=lambda place: -self._claim(presences[place])):
            heirs[place] = absent.pop(int(presences[place][TRACK]), None)
        for lost in absent.values():
            lost.centre += lost.velocity * seconds
            lost.absent += seconds
        # What was seen only briefly was likely noise, and waits no longer than it was seen.
        coasting = [lost for lost in absent.values() if lost.absent <= min(_LONGEST_ABSENCE, 2 * lost.seen)]
        self._tracks = []
        for track, (left, top, right, bottom, area, u, v, moving, *_) in zip(heirs, presences, strict=True):
            centre, velocity, size = complex(left + right, top + bottom) / 2, complex(u, v), math.sqrt(area)
            track = track or _take_nearest(coasting, centre, size)
            if track is None:
                track, self._next_id = _Track(self._next_id, centre, velocity, size), self._next_id + 1
            track.sight(centre, velocity, size, seconds, keep)
            track.moving = moving
            self._tracks.append(track)
        self._tracks += coasting[:MOST_THINGS]

    def _claim(self, presence: list[float]) -> float:
        """Where a thing splits, its id goes to the largest part; but a mover's does not stay with what it leaves."""
        slowing = self._tracks[int(presence[TRACK])].moving - presence[MOVING] if presence[TRACK] >= 0 else 0
        return presence[AREA] * ((1 - slowing) ** 4 if slowing > 0 else 1)


def _take_nearest(coasting: list[_Track], centre: complex, size: float) -> _Track | None:
    nearest, least = None, 1.0
    for track in coasting:
        distance = abs(centre - track.centre) / (track.size * (_REACH + track.absent))
        if distance < least and size < _GREATEST_GROWTH * track.size:
            nearest, least = track, distance
    if nearest:
        coasting.remove(nearest)
    return nearest
