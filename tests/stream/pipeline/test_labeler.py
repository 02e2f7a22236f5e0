"""The public promises of `Labeler`, with the shipped models."""

import cv2
import numpy as np
import pytest

from skyground import Labeler, SkygroundError
from skyground.configs.settings import PRESETS
from skyground.models.classes import GROUND, OBJECT, SKY, UNKNOWN
from skyground.stream.sources.rendered import RenderedDrive

STEP_NS = 10**9 // 30


@pytest.fixture(scope="module", params=sorted(path.stem for path in PRESETS.glob("*.toml")))
def preset(request):
    return request.param


@pytest.fixture(scope="module")
def shared_labeler(preset):
    return Labeler(preset)


@pytest.fixture
def labeler(shared_labeler):
    shared_labeler.reset()
    return shared_labeler


def play(labeler, frames):
    return [labeler.update(frame.bgr, frame.stamp_ns) for frame in frames]


def alone(labeler, bgr):
    labeler.reset()
    return labeler.update(bgr, 0)


def test_sky_and_ground_are_found(labeler, drive, frames):
    labels, truth = play(labeler, frames[:12])[-1].labels, drive.labels(11)
    assert (labels[truth == SKY] == SKY).mean() > 0.7
    assert (labels[truth == GROUND] == GROUND).mean() > 0.7


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (333, 217), (240, 900), (2000, 20), (1920, 1080)])
def test_results_have_the_frames_size(labeler, frames, size):
    for frame in frames[:2]:
        result = labeler.update(cv2.resize(frame.bgr, size), frame.stamp_ns)
    assert (result.labels.shape, result.labels.dtype) == (size[::-1], np.uint8)
    assert (result.posteriors.shape, result.posteriors.dtype) == ((*size[::-1], 5), np.float32)
    np.testing.assert_allclose(result.posteriors.sum(axis=2), 1, atol=1e-5)
    assert ((result.labels == result.posteriors.argmax(axis=2)) | (result.labels == UNKNOWN)).all()


def test_output_depends_on_neither_threads_nor_warming_up_nor_later_frames(preset, frames):
    short = play(Labeler(preset, threads=1), frames[:18])
    warmed = Labeler(preset, threads=3)
    warmed.warm_up()
    for one, other in zip(short, play(warmed, frames[:22]), strict=False):
        for name in ("index", "segment_map", "segment_ids", "segment_weights"):
            assert np.array_equal(getattr(one, name), getattr(other, name))


def test_a_reused_or_strided_buffer_gives_the_same_labels(labeler, frames):
    expected = play(labeler, frames[:14])[-1].posteriors
    labeler.reset()
    buffer = np.empty((240, 320, 3), np.uint8)
    for frame in frames[:14]:
        buffer[:] = frame.bgr[..., ::-1]
        result = labeler.update(buffer[..., ::-1], frame.stamp_ns)
    assert np.array_equal(result.posteriors, expected)


@pytest.mark.parametrize("change", ["reset", "size", "clock back", "gap", "cut"])
def test_history_is_forgotten(labeler, frames, change):
    bgr, stamp_ns = frames[5].bgr, frames[5].stamp_ns
    bgr = {"size": cv2.resize(bgr, (640, 480)), "cut": bgr[::-1]}.get(change, bgr)
    stamp_ns += {"clock back": -(10**9), "gap": 5 * 10**9}.get(change, 0)
    before = play(labeler, frames[:5])[-1]
    if change == "reset":
        labeler.reset()
    result = labeler.update(bgr, stamp_ns)
    assert result.segment_ids.min() > before.segment_ids.max()
    play(labeler, frames[20:23])
    other_past = labeler.update(bgr, 10**12)
    assert np.array_equal(result.posteriors, (alone(labeler, bgr) if change == "reset" else other_past).posteriors)


def test_equal_stamps_keep_the_history(labeler, frames):
    first, second = (labeler.update(frame.bgr, 7) for frame in frames[:2])
    assert np.isin(second.segment_ids, first.segment_ids).mean() > 0.5


def test_stamps_that_only_count_are_taken_as_30_frames_a_second(labeler, frames):
    counted = [labeler.update(frame.bgr, frame.index) for frame in frames[:6]][-1]
    labeler.reset()
    timed = [labeler.update(frame.bgr, frame.index * STEP_NS) for frame in frames[:6]][-1]
    np.testing.assert_allclose(counted.posteriors, timed.posteriors, atol=0.02)


@pytest.mark.parametrize(("colour", "noise"), [(0, 0), (6, 3), (255, 0), (128, 2), ((30, 40, 120), 6)])
def test_a_view_with_no_evidence_is_unknown_until_it_clears(labeler, frames, colour, noise):
    play(labeler, frames[:3])
    rng = np.random.default_rng(0)
    for index in (3, 4):
        blank = np.clip(rng.normal(colour, noise, (240, 320, 3)), 0, 255).astype(np.uint8)
        result = labeler.update(blank, index * STEP_NS)
        assert (result.labels == UNKNOWN).all()
        np.testing.assert_allclose(result.posteriors, 0.2)
    assert np.array_equal(*(labeler.update(frames[5].bgr, stamp_ns).labels for stamp_ns in (5 * STEP_NS, 10**12)))


def test_the_covered_half_of_a_lens_is_unknown(labeler, frames):
    bgr = frames[0].bgr.copy()
    bgr[:, :160] = 0
    labels = alone(labeler, bgr).labels
    assert (labels[:, :150] == UNKNOWN).all()
    assert (labels[:, 170:] != UNKNOWN).all()


@pytest.mark.parametrize(
    ("name", "speed", "enters_at"), [("default", 0, 12), ("default", 0, 17), ("default", 8, 14), ("fast", 8, 14)]
)
def test_an_entering_car_is_labelled_within_three_frames_of_single_frame_labelling(name, speed, enters_at):
    drive = RenderedDrive(speed=speed, car_enters_at=enters_at, count=enters_at + 10)
    without = RenderedDrive(speed=speed)
    running, single, found = Labeler(name), Labeler(name), {}
    for frame in drive:
        results = {"running": running.update(frame.bgr, frame.stamp_ns)}
        car = (drive.labels(frame.index) == OBJECT) & (without.labels(frame.index) != OBJECT)
        if car.sum() > 100 and len(found) < 2:
            results["single"] = alone(single, frame.bgr)
            for way, result in results.items():
                if (result.labels[car] == OBJECT).mean() > 0.5:
                    found.setdefault(way, frame.index)
    assert found["running"] <= found["single"] + 3


@pytest.mark.parametrize(
    ("frame", "stamp_ns", "cause"),
    [
        (None, 0, "not NoneType"),
        (np.zeros((9, 9), np.uint8), 0, r"shape \(9, 9\)"),
        (np.zeros((9, 9, 4), np.uint8), 0, r"shape \(9, 9, 4\)"),
        (np.zeros((0, 9, 3), np.uint8), 0, r"shape \(0, 9, 3\)"),
        (np.zeros((9, 9, 3), np.float32), 0, "not float32"),
        (np.broadcast_to(np.uint8(0), (2, 40_000, 3)), 0, "at most 32768"),
        (np.zeros((9, 9, 3), np.uint8), 0.5, "whole number of nanoseconds"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(labeler, frames, frame, stamp_ns, cause):
    expected = play(labeler, frames[:2])[-1].posteriors
    labeler.reset()
    play(labeler, frames[:1])
    with pytest.raises(SkygroundError, match=cause):
        labeler.update(frame, stamp_ns)
    assert np.array_equal(play(labeler, frames[1:2])[0].posteriors, expected)
