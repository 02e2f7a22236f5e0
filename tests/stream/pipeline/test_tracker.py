from typing import NamedTuple

import numpy as np
import pytest

from skyground.kernels.segments.runs import find_runs
from skyground.models.classes import GROUND, OBJECT
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.segmenter import Overlaps, Segments
from skyground.stream.pipeline.tracker import MOST_THINGS, Tracker

NAMES = ("road", "person", "vehicle")
POST, PERSON, VEHICLE = range(3)
TILE, ROWS, COLUMNS = 4, 30, 60


class Block(NamedTuple):
    """In tiles, and tiles a frame. Later blocks hide earlier ones."""

    kind: int
    x: int
    y: int = 10
    width: int = 4
    height: int = 12
    pace: int = 0


def show(tracker, blocks, frame=1, size=(240, 120)):
    """Every tile is a segment, and the flow is exact. Frame 0 has no history."""
    kinds, paces = np.zeros((ROWS, COLUMNS), np.uint8), np.zeros((ROWS, COLUMNS), np.int32)
    for block in blocks:
        left = block.x + block.pace * frame
        place = np.s_[block.y : block.y + block.height, left : left + block.width]
        kinds[place], paces[place] = block.kind, block.pace
    numbers = np.arange(kinds.size, dtype=np.int32).reshape(kinds.shape)
    pairs = [
        np.stack([a.ravel(), b.ravel()], 1) for a, b in ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1]))
    ]
    areas, tiles = np.full(kinds.size, TILE**2, np.float32), numbers.repeat(TILE, 0).repeat(TILE, 1)
    overlaps = Overlaps(numbers.ravel(), (numbers - paces).ravel(), areas) if frame else None
    segments = Segments(tiles, find_runs(tiles), numbers.ravel(), areas, areas, areas, np.concatenate(pairs), overlaps)
    vectors = np.dstack([-paces * TILE / 2, 0 * paces]).repeat(TILE // 2, 0).repeat(TILE // 2, 1).astype(np.float32)
    posteriors = 0.02 + 0.9 * np.eye(5, dtype=np.float32)[np.where(kinds, OBJECT, GROUND).ravel()]
    moving = np.where(paces.ravel(), 0.9, 0.1).astype(np.float32) * (1 if frame else np.nan)
    return tracker.advance(segments, posteriors, kinds.ravel(), moving, Flow(vectors, 0.1) if frame else None, size)


def play(blocks, frames):
    tracker = Tracker(NAMES)
    return [show(tracker, blocks(frame) if callable(blocks) else blocks, frame)[0] for frame in range(frames)]


def ids(things):
    return [thing.id for thing in sorted(things, key=lambda thing: thing.box)]


def test_a_thing_is_described_in_the_frames_own_pixels():
    (thing,), owners = show(Tracker(NAMES), [Block(PERSON, 5)], frame=0, size=(480, 360))
    assert (thing.kind, thing.box, thing.position) == ("person", (40, 120, 72, 264), None)
    assert thing.confidence == pytest.approx(0.92)
    assert np.isnan(thing.moving)
    assert np.bincount(owners + 1).tolist() == [ROWS * COLUMNS - 48, 48]


def test_two_people_who_walk_apart_become_two_things():
    first, *_, last = play([Block(PERSON, 26, pace=-1), Block(PERSON, 30, pace=1)], 8)
    assert (len(first), len(last)) == (1, 2)
    assert first[0].id in ids(last)


def test_two_people_who_cross_keep_their_ids():
    first, *_, last = play([Block(PERSON, 15, pace=1), Block(PERSON, 39, pace=-1)], 24)
    assert ids(last) == ids(first)[::-1]


def test_a_person_beside_a_car_is_apart_from_it():
    for things in play([Block(VEHICLE, 10, 13, 20, 9), Block(PERSON, 30)], 6):
        assert [thing.kind for thing in things] == ["vehicle", "person"]


def test_a_rider_and_bicycle_stay_one_when_they_stop():
    def ride(frame):
        x, pace = (5, 1) if frame <= 6 else (11, 0)
        return [Block(VEHICLE, x, 16, 10, 6, pace), Block(PERSON, x + 3, 8, 5, 9, pace)]

    assert len({tuple(ids(things)) for things in play(ride, 12)[1:]}) == 1
    assert len(play(ride, 12)[-1]) == 1


def test_a_mover_whose_kind_wavers_keeps_its_id_and_kind():
    frames = play(lambda frame: [Block(VEHICLE if frame % 4 == 3 else PERSON, 5, pace=1)], 12)
    assert {(thing.id, thing.kind) for things in frames for thing in things} == {(0, "person")}


@pytest.mark.parametrize(("width", "same"), [(1, True), (10, True), (28, False)])
def test_an_id_lasts_through_a_short_occlusion(width, same):
    frames = play([Block(PERSON, 2, pace=1), Block(POST, 16, width=width)], 50)
    assert max(map(len, frames)) == 1
    assert (ids(frames[0]) == ids(frames[-1])) == same


def test_ids_are_never_used_again():
    tracker, seen = Tracker(NAMES), []
    for frame in (0, 0, 1):
        seen += ids(show(tracker, [Block(PERSON, 5)], frame)[0])
        tracker.reset()
    assert len(set(seen)) == 3


def test_of_too_many_things_the_largest_are_kept():
    crowd = [Block(PERSON, x, y, 1, 1) for x in range(0, COLUMNS, 2) for y in range(0, 20, 2)]
    things, owners = show(Tracker(NAMES), [*crowd, Block(VEHICLE, 5, 24, 8, 4)], frame=0)
    assert (len(things), owners.max(), things[0].kind) == (MOST_THINGS, MOST_THINGS - 1, "vehicle")


def test_a_mover_parts_from_the_still_things_of_its_kind_that_it_passes():
    frames = play([Block(VEHICLE, 0, 8, 60, 6), Block(VEHICLE, 5, 12, 10, 6, pace=1)], 20)[1:]
    assert {tuple(thing.id for thing in things) for things in frames} == {(0, 1)}
    assert frames[-1][1].box == (96, 48, 136, 72)
