from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from skyground import Labeler
from skyground.kernels.segments.pooling import count_bins
from skyground.models.bundle import open_model
from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.stream.pipeline.objects.motion import Motion
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.sources.rendered.textures import noise

FRAMES = 9


def follow(frames, labels, rate, preset="default"):
    """The probabilities in each frame, given the true classes; and the last frame's segments with those classes."""
    labeler, motion, moving = Labeler(preset), Motion(open_model(preset, None).motion_trees), []
    for index, (bgr, truth) in enumerate(zip(frames, labels, strict=True)):
        trace = labeler.trace(bgr, round(index * 1e9 / rate))
        segments = trace.hierarchy.segments
        truth = cv2.resize(truth, trace.scene.picture.size, interpolation=cv2.INTER_NEAREST)
        counts = count_bins(segments.map, len(segments), truth[..., None], np.arange(256, dtype=np.uint8)[None] % 5)
        moving.append(motion.advance(trace.scene, segments, counts, np.int32(counts.argmax(axis=1) == OBJECT) - 1))
    return moving, SimpleNamespace(segments=segments, posteriors=counts)


def share_moving(frames, labels, rate, preset="default"):
    moving, seen = follow(frames, labels, rate, preset)
    objects = seen.posteriors.argmax(axis=1) == OBJECT  # only these are judged
    return np.average(moving[-1][objects] > 0.5, weights=seen.posteriors[objects, OBJECT])


def lawn(pan, walk, around=GROUND):
    """A box on a lawn. Each moves across the picture by its own number of pixels a frame."""
    rng, frames, labels = np.random.default_rng(0), [], []
    grass, coat = ((grey + 25 * noise(rng, 512, 32)).clip(0, 255).astype(np.uint8).repeat(3, 2) for grey in (90, 160))
    for index in range(FRAMES):
        frames.append(np.roll(grass, pan * index, 1)[:240, :320].copy())
        labels.append(np.full((240, 320), around, np.uint8))
        place = np.s_[90:170, 120 + walk * index : 180 + walk * index]
        frames[-1][place], labels[-1][place] = coat[:80, :60], OBJECT
    return frames, labels


def drive(rate, lead_car=False, **options):
    street = RenderedDrive(rate=rate, seed=100, traffic=False, **options)
    frames, labels = [street.frame(i).bgr for i in range(FRAMES)], [street.labels(i) for i in range(FRAMES)]
    if lead_car:
        rear = cv2.resize(lawn(0, 0)[0][0][90:170, 120:180], (56, 48))
        for frame, found in zip(frames, labels, strict=True):
            found[found == OBJECT] = GROUND
            frame[134:182, 132:188], found[134:182, 132:188] = rear, OBJECT
    return frames, labels


@pytest.mark.parametrize("preset", ["default", "fast", "paper"])
@pytest.mark.parametrize(("pan", "walk", "moves"), [(0, 0, False), (0, 3, True), (3, 3, False), (3, 0, True)])
def test_a_thing_moves_when_it_parts_from_the_ground_whatever_the_camera_does(preset, pan, walk, moves):
    assert share_moving(*lawn(pan, walk), 25, preset) == pytest.approx(float(moves), abs=0.2)


def test_light_that_sweeps_over_a_still_thing_is_not_motion():
    frames, labels = lawn(0, 0)
    beams = (0.4 + np.exp(-(((np.arange(320) - 90 - 14 * index) / 40) ** 2)) for index in range(FRAMES))
    lit = [(frame * beam[:, None]).clip(0, 255).astype(np.uint8) for frame, beam in zip(frames, beams, strict=True)]
    assert share_moving(lit, labels, 25) < 0.1


@pytest.mark.parametrize("rate", [10, 60])
def test_parked_cars_are_still_and_a_car_that_keeps_pace_moves(rate):
    assert share_moving(*drive(rate), rate) < 0.2
    assert share_moving(*drive(rate, lead_car=True), rate) > 0.8


def test_there_is_no_answer_without_history_and_then_always_the_same_one():
    (first, *later), seen = follow(*lawn(0, 3), 25)
    assert np.isnan(first).all()
    assert all(moving.dtype == np.float32 and ((moving >= 0) & (moving <= 1)).all() for moving in later)
    assert not later[-1][seen.posteriors.argmax(axis=1) != OBJECT].any()
    assert np.array_equal(later[-1], follow(*lawn(0, 3), 25)[0][-1])


@pytest.mark.parametrize("around", [SKY, OBJECT])
def test_a_picture_with_no_static_scene_still_gets_probabilities(around):
    assert np.isfinite(follow(*lawn(1, 3, around), 25)[0][-1]).all()
