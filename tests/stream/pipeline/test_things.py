"""Grouping and tracking, on a world of tiles whose flow and boxes are exact."""

from types import SimpleNamespace
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from skyground.kernels.segments.runs import find_runs
from skyground.models.boxes import Detections
from skyground.models.classes import GROUND, OBJECT
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.objects.grouping import Grouping
from skyground.stream.pipeline.objects.kalman import ConstantVelocity
from skyground.stream.pipeline.objects.tracking import MOST_TRACKS
from skyground.stream.pipeline.observe.flow import Flow

KINDS = {"road": GROUND, "person": OBJECT, "vehicle": OBJECT, "other": OBJECT}
POST, PERSON, VEHICLE, OTHER = range(4)
TILE, ROWS, COLUMNS = 4, 30, 60
LOOKS = {None: (0, 0), 0: (1, 0), 1: (0.28, 0.96)}
KEY_EVERY = 3  # frames, at ten a second


class Block(NamedTuple):
    """In tiles, and tiles a frame. Later blocks hide earlier ones."""

    kind: int
    x: int
    y: int = 10
    width: int = 4
    height: int = 12
    pace: int = 0
    score: float = 0.9  # of its box; 0 for none
    look: int | None = None  # which of several embeddings its box has


def show(grouping, blocks, frame=0, size=(240, 120), flows=True, moving=None):
    """Every tile is a segment. Frame 0 has no history, and a block has a box if most of it is in sight."""
    kinds, paces, tops = np.zeros((3, ROWS, COLUMNS), np.int32)
    boxes = np.array([(b.x + b.pace * frame, b.y, b.x + b.pace * frame + b.width, b.y + b.height) for b in blocks])
    for number, (block, (left, top, right, bottom)) in enumerate(zip(blocks, boxes, strict=True), 1):
        place = np.s_[top:bottom, left:right]
        kinds[place], paces[place], tops[place] = block.kind, block.pace, number
    seen = [n for n, b in enumerate(blocks) if b.kind and b.score and (tops == n + 1).sum() > b.width * b.height / 2]
    found = Detections(
        np.float32(TILE * boxes[seen]).reshape(-1, 4),
        np.int64([blocks[n].kind for n in seen]),
        np.float32([blocks[n].score for n in seen]),
        np.float32([LOOKS[blocks[n].look] for n in seen]).reshape(-1, 2),
    )
    numbers = np.arange(kinds.size, dtype=np.int32).reshape(kinds.shape)
    touching = ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1]))
    edges = np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in touching])
    areas, tiles = np.full(kinds.size, TILE**2, np.float32), numbers.repeat(TILE, 0).repeat(TILE, 1)
    segments = Segments(tiles, find_runs(tiles), numbers.ravel(), areas, areas, areas, edges, None)
    vectors = np.dstack([-paces * flows * TILE / 2, 0 * paces]).repeat(TILE // 2, 0).repeat(TILE // 2, 1)
    view = SimpleNamespace(detections=None if frame % KEY_EVERY else found)
    scene = SimpleNamespace(flow=Flow(vectors.astype(np.float32), 0.1) if frame else None, view=view)
    posteriors = 0.02 + 0.9 * np.eye(5, dtype=np.float32)[np.where(kinds, OBJECT, GROUND).ravel()]
    chances = np.where(paces.ravel(), 0.9, 0.1) if moving is None else np.full(kinds.size, moving)
    instances = grouping.advance(segments, scene, posteriors, kinds.ravel().astype(np.uint8))
    return grouping.things(instances, segments, chances * (1 if frame else np.nan), size), instances.owners


def play(blocks, frames, has_boxes=True, **options):
    grouping = Grouping(KINDS, has_boxes)

    def at(frame):
        shown = blocks(frame) if callable(blocks) else blocks
        return [block if has_boxes else block._replace(score=0) for block in shown]

    return [show(grouping, at(frame), frame, **options)[0] for frame in range(frames)]


def ids(things):
    return [thing.id for thing in sorted(things, key=lambda thing: thing.box)]


def test_a_thing_is_described_in_the_frames_own_pixels():
    (thing,), owners = show(Grouping(KINDS, True), [Block(PERSON, 5, score=0.75)], size=(480, 360))
    assert (thing.kind, thing.box, thing.confidence, thing.is_moving) == ("person", (40, 120, 72, 264), 0.75, False)
    assert np.isnan(thing.moving)
    assert np.bincount(owners + 1).tolist() == [ROWS * COLUMNS - 48, 48]


def test_each_car_of_a_queue_is_a_thing_with_its_own_segments():
    queue = [Block(VEHICLE, 5, 10, 10, 6), Block(VEHICLE, 12, 11, 12, 8), Block(VEHICLE, 21, 12, 16, 11)]
    things, owners = show(Grouping(KINDS, True), queue)
    assert [thing.box[0] for thing in things] == [84, 48, 20]
    assert np.bincount(owners + 1)[1:].tolist() == [176, 96 - 21, 60 - 15]


def test_outside_every_box_nothing_is_a_person_or_a_vehicle():
    unboxed = [Block(PERSON, 5, score=0), Block(VEHICLE, 20, score=0.2), Block(OTHER, 40, score=0)]
    assert {thing.kind for things in play(unboxed, 7) for thing in things} == {"other"}


def test_with_no_box_head_touching_segments_of_a_kind_are_a_thing():
    for things in play([Block(VEHICLE, 10, 13, 10, 9), Block(VEHICLE, 20, 13, 10, 9), Block(PERSON, 30)], 6, False):
        assert [(thing.id, thing.kind) for thing in things] == [(0, "vehicle"), (1, "person")]


def test_a_box_follows_the_flow_between_key_frames():
    lefts = [thing.box[0] for (thing,) in play([Block(VEHICLE, 2, width=12, pace=2)], 9)]
    np.testing.assert_allclose(lefts, 8 + 8 * np.arange(9), atol=1)


def test_a_walker_that_the_flow_misses_is_followed_by_the_filter():
    (*_, [last]) = play([Block(PERSON, 2, width=8, pace=1)], 30, flows=False)
    assert last.id == 0
    assert last.box[0] == pytest.approx(TILE * 31, abs=3)


def test_a_sure_thing_outlasts_one_missed_box_and_not_two():
    frames = play(lambda frame: [Block(PERSON, 5, score=0.95 * (frame < 6))], 12)
    assert [len(things) for things in frames] == [1] * 9 + [0] * 3


def test_two_people_who_cross_keep_their_ids():
    first, *_, last = play([Block(PERSON, 15, 9, pace=1), Block(PERSON, 39, pace=-1)], 24)
    assert ids(last) == ids(first)[::-1]


@pytest.mark.parametrize(("looks", "swapped"), [((0, 1), False), ((None, None), True)])
def test_two_people_who_change_places_out_of_sight_are_told_by_their_looks(looks, swapped):
    def blocks(frame):
        places = (20, 23) if frame < 12 else (23, 20)
        people = [Block(PERSON, x, width=3, look=look) for x, look in zip(places, looks, strict=True)]
        return [Block(POST, 0)] if 9 <= frame < 18 else people

    first, *_, last = play(blocks, 22)
    assert ids(last) == (ids(first) if swapped else ids(first)[::-1])


def test_a_parked_car_keeps_its_id_and_place_while_another_hides_it():
    first, *_, last = play([Block(VEHICLE, 28, 12, 8, 6), Block(VEHICLE, 0, 10, 14, 12, pace=1)], 44)
    assert {thing.id: thing.box for thing in last}[ids(first)[1]] == (112, 48, 144, 72)


@pytest.mark.parametrize(("width", "same"), [(1, True), (10, True), (30, False)])
def test_an_id_lasts_through_a_short_occlusion(width, same):
    frames = play([Block(PERSON, 2, pace=1), Block(POST, 16, width=width)], 52)
    assert (ids(frames[0]) == ids(frames[-1])) == same


def test_a_thing_with_no_box_keeps_its_id_through_a_second_out_of_sight():
    frames = play(lambda frame: [Block(POST if 10 <= frame < 20 else OTHER, 2, pace=1)], 24, False)
    assert ids(frames[0]) == ids(frames[-1]) != ids(frames[15])


def test_ids_are_never_used_again():
    grouping = Grouping(KINDS, True)
    seen = [
        number for _ in range(3) for number in ids(show(grouping, [Block(PERSON, 5), Block(OTHER, 20, score=0)])[0])
    ]
    assert len(set(seen)) == 6


def test_of_too_many_things_the_largest_are_kept():
    crowd = [Block(OTHER, x, y, 2, 1, score=0) for x in range(0, COLUMNS, 3) for y in range(0, 20, 2)]
    things, owners = show(Grouping(KINDS, True), [*crowd, Block(OTHER, 5, 24, 8, 4, score=0)])
    assert (len(things), owners.max(), things[0].box) == (MOST_TRACKS, MOST_TRACKS - 1, (20, 96, 52, 112))


def test_a_thing_near_even_odds_does_not_start_and_stop():
    grouping, chances = Grouping(KINDS, True), [0, 0.51, 0.49, 0.8, 0.49, 0.51, 0.1]
    said = [show(grouping, [Block(PERSON, 5)], frame, moving=chance)[0][0] for frame, chance in enumerate(chances)]
    assert [thing.is_moving for thing in said] == [False] * 3 + [True] * 3 + [False]


def test_the_filter_is_opencvs(rng):
    ours, theirs = ConstantVelocity.started(np.float32([[3]]), 0.5, 2), cv2.KalmanFilter(2, 1)
    theirs.statePost, theirs.errorCovPost = np.float32([[3], [0]]), np.diag(np.float32([0.25, 4]))
    theirs.measurementMatrix, theirs.measurementNoiseCov = np.float32([[1, 0]]), np.float32([[0.09]])
    for seconds, measured in rng.random((10, 2), np.float32):
        theirs.transitionMatrix = np.float32([[1, seconds], [0, 1]])
        theirs.processNoiseCov = np.diag(np.float32([0.01, 0.49])) * seconds
        theirs.predict()
        ours.predict(seconds, 0.1, 0.7)
        ours.correct(np.array([0]), np.float32([[measured]]), 0.3)
        np.testing.assert_allclose([ours.values[0], ours.rates[0]], theirs.correct(np.float32([[measured]])), atol=1e-3)
