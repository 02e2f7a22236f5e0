"""Second looks, and the certainty of ground that has changed."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from skyground import Labeler
from skyground.models.bundle import open_model
from skyground.models.classes import GROUND, OBJECT, SOLID
from skyground.stream.sources.rendered import RenderedDrive

STEP_NS = 40_000_000


def labeler_with(preset="default", **changes):
    bundle = open_model(preset, None)
    return Labeler(model=replace(bundle, settings=bundle.settings.changed(changes)))


@pytest.fixture(scope="module")
def entry():
    """An empty street; the same with a car on its road; and where that is."""
    empty, crossed = (
        RenderedDrive(speed=0, traffic=False, car_enters_at=999),
        RenderedDrive(speed=0, traffic=False, car_enters_at=0),
    )
    car = (crossed.labels(30) == OBJECT) & (empty.labels(0) == GROUND)
    return empty.frame(0).bgr, crossed.frame(30).bgr, car


def appear(labeler, entry, at):
    before, after, _ = entry
    return [labeler.update(after if index >= at else before, index * STEP_NS) for index in range(at + 3)][at:]


@pytest.mark.parametrize("preset", ["default", "fast"])
@pytest.mark.parametrize("at", [3, 14, 31])
def test_a_car_that_appears_is_doubted_at_once_and_named_within_two_frames(preset, at, entry):
    first, _, third = appear(Labeler(preset), entry, at)
    assert first.posteriors[entry[2]][:, GROUND].mean() < 0.75
    assert (third.labels[entry[2]] >= SOLID).mean() > 0.5


def test_changed_ground_loses_its_certainty_with_no_looks_too(entry):
    before, after, car = entry
    patch = np.zeros_like(car)
    patch[150:190, 140:190] = True  # too small a change to bring a whole pass
    changed = np.where((car & patch)[..., None], after, before)
    results = appear(labeler_with(looks={"tokens_per_frame": 0}), (before, changed, car), 3)
    assert all(0.45 < result.posteriors[car & patch][:, GROUND].mean() < 0.75 for result in results)


def test_looks_keep_to_their_budget_and_out_of_a_key_frames_way():
    labeler, tokens = labeler_with(looks={"sudden": 1000, "least_gain": 0}), []
    for frame in RenderedDrive(rate=25, count=45):
        labeler.update(frame.bgr, frame.stamp_ns)
        look, view = labeler.stages.staleness.output.look, labeler.stages.encoder.output.view
        assert not (look and view.busy)
        tokens.append(np.prod(look.tokens) if look else 0)
    assert 0.5 < sum(tokens) / (len(tokens) * labeler.settings.looks.tokens_per_frame) < 1.1


@pytest.mark.parametrize("size", [(1, 1), (2000, 20), (30, 900)])
def test_a_frame_of_any_shape_can_be_looked_at(size, frames):
    labeler = labeler_with(looks={"tokens_per_frame": 100, "least_gain": 0})
    for frame in frames[:5]:
        assert labeler.update(cv2.resize(frame.bgr, size), frame.stamp_ns).labels.shape == size[::-1]


def test_ground_that_a_turn_brings_into_view_is_not_clear_until_it_is_seen():
    drive = RenderedDrive(640, 240, speed=0, traffic=False, car_enters_at=999)
    labeler, wide = labeler_with(looks={"tokens_per_frame": 0}), drive.frame(0).bgr
    labeler.calibration = RenderedDrive().calibration
    scans = [labeler.update(wide[:, 200 - 8 * at : 520 - 8 * at], at * STEP_NS).scan for at in range(10)]
    left = scans[0].bearings > scans[0].bearings[-1] - 0.1
    assert (scans[0].ranges[left] > 8).all()
    assert not (scans[-1].ranges[left] > 6).any()
