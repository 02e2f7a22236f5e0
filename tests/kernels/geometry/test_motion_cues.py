import cv2
import numpy as np
import pytest

from skyground.kernels.geometry import motion_cues


@pytest.fixture
def tiles():
    """A map of 6x8 segments, each 4 points a side; its edges; and a choice among them."""
    numbers = np.arange(48, dtype=np.int32).reshape(6, 8)
    pairs = [
        np.stack([a.ravel(), b.ravel()], 1) for a, b in ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1]))
    ]
    return numbers.repeat(4, 0).repeat(4, 1), np.concatenate(pairs), np.random.default_rng(1).random(48) < 0.4


def test_wholes_and_their_boxes_are_those_of_connected_components(tiles):
    rows, edges, chosen = tiles
    wholes = motion_cues.connect(edges, chosen)
    mask = chosen.reshape(6, 8).astype(np.uint8)
    _, parts, boxes, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    outlines = motion_cues.outline(rows, wholes) * rows.size**0.5
    for segment in np.flatnonzero(chosen):
        assert np.array_equal(wholes == wholes[segment], parts.ravel() == parts.flat[segment])
        x, y, width, height = 4 * boxes[parts.flat[segment], :4] - (16, 12, 0, 0)
        assert outlines[motion_cues.LEFT :, segment] == pytest.approx((x, y, x + width, y + height), abs=1e-4)
        assert 4 * (segment // 8 + 1) - 12.01 < outlines[motion_cues.FOOT, segment] < y + height + 0.01


def test_on_a_plain_picture_samples_are_plain_means(tiles):
    rows, grey = tiles[0], np.full((24, 32), 90, np.uint8)
    flows = np.random.default_rng(0).normal(size=(2, 24, 32, 2)).astype(np.float32)
    samples = motion_cues.sample_segments(
        rows, 48, grey, grey + 7, grey.astype(np.float32), flows, np.float32([0.1, 0.3])
    )
    means = flows.reshape(2, 6, 4, 8, 4, 2).mean(axis=(2, 4)).reshape(2, 48, 2).transpose(0, 2, 1).reshape(4, 48)
    assert samples[motion_cues.VELOCITIES :] == pytest.approx(
        -means / rows.size**0.5 / np.c_[[0.1, 0.1, 0.3, 0.3]], abs=1e-5
    )
    assert samples[motion_cues.CHANGE] == pytest.approx(7)


def test_the_misfit_at_rest_is_that_of_a_shifted_picture(tiles):
    rows, _, chosen = tiles
    grey, before = np.random.default_rng(0).integers(0, 256, (2, 24, 32), np.uint8)
    objects = np.flatnonzero(chosen)
    samples, cues = (
        np.zeros((motion_cues.VELOCITIES, len(objects)), np.float32),
        np.empty((2, len(objects)), np.float32),
    )
    samples[motion_cues.POINTS], shifts = 16, np.float32([[0.5], [-1.25]]).repeat(len(objects), 1)
    motion_cues.misfit_at_rest(rows, grey, before, objects, np.zeros(len(objects), np.int32), shifts, samples, cues)
    shifted = cv2.getRectSubPix(np.pad(before, 4, "edge"), (32, 24), (19.5 + 0.5, 15.5 - 1.25), patchType=cv2.CV_32F)
    misfits = np.array([np.abs(shifted - grey)[rows == segment].mean() + 1 for segment in objects])
    assert cues[0] == pytest.approx(misfits, abs=0.1)
    assert cues[1] == pytest.approx(misfits.mean(), abs=0.1)
