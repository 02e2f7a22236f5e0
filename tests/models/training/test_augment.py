import cv2
import numpy as np
import pytest

from skyground.models.classes import GROUND, OBJECT, SKY, UNKNOWN
from skyground.models.training import conditions
from skyground.models.training.augment import CONDITIONS, augment
from skyground.models.training.viewpoints import random_view


def test_a_seed_fixes_the_view_and_the_inputs_are_kept(street):
    before = [array.copy() for array in street]
    for seed in range(40):
        first, second = (augment(*street, np.random.default_rng(seed)) for _ in range(2))
        assert all(map(np.array_equal, first, second))
    assert all(map(np.array_equal, street, before))


@pytest.mark.parametrize("size", [(98, 56), (28, 140), (1, 1)])
@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (90, 70)])
def test_any_picture_gives_the_size_asked_for_and_no_new_labels(shape, size):
    rng = np.random.default_rng(0)
    bgr, labels = rng.integers(0, 256, (*shape, 3), np.uint8), rng.choice(np.uint8([SKY, OBJECT, UNKNOWN]), shape)
    for _ in range(40):
        view, view_labels = augment(bgr, labels, rng, size)
        assert (view.shape, view_labels.shape) == ((*size[::-1], 3), size[::-1])
        assert view.dtype == view_labels.dtype == np.uint8
        assert np.isin(view_labels, labels).all()


def test_labels_move_with_the_picture(street, labels_by_colour):
    rng = np.random.default_rng(1)
    for _ in range(100):
        view = random_view(street[1], rng, (140, 98))
        assert (labels_by_colour(view.of_picture(street[0])) == view.of_labels(street[1])).mean() > 0.95


def test_boxes_move_with_the_picture_and_its_mirror_images(street):
    rng, disc = np.random.default_rng(1), cv2.circle(np.zeros_like(street[1]), (24, 70), 12, 1, -1)
    errors = []
    for _ in range(100):
        view = random_view(street[1], rng, (210, 98))
        boxes = view.of_boxes(np.float32([[12, 58, 37, 83]]), disc.shape)[:, 0]
        for left, top, width, height, _ in cv2.connectedComponentsWithStats(view.of_labels(disc))[2][1:]:
            if min(left, top, 210 - left - width, 98 - top - height) > 0:
                errors.append(np.abs(boxes - (left, top, left + width, top + height)).max(axis=1).min() / width)
    assert len(errors) > 30
    assert max(errors) < 0.15


def test_views_include_what_robots_see(street):
    rng = np.random.default_rng(2)
    views = [augment(*street, rng) for _ in range(300)]
    assert any((labels == GROUND).mean() > 0.9 for _, labels in views), "looking down"
    assert any(not (labels == GROUND).any() for _, labels in views), "looking up"
    assert any(np.ptp(bgr, axis=2).max() == 0 for bgr, _ in views), "grey"
    aspects = [bgr.shape[1] / bgr.shape[0] for bgr, _ in views]
    assert min(aspects) < 0.6
    assert max(aspects) > 3


@pytest.mark.parametrize("condition", [condition for condition, _ in CONDITIONS])
def test_each_condition_changes_the_picture(street, condition):
    changed = condition(*street, np.random.default_rng(3))
    assert (changed.shape, changed.dtype) == (street[0].shape, np.uint8)
    assert (changed != street[0]).any()


def test_the_night_sky_is_dark(street):
    nights = (conditions.night(*street, np.random.default_rng(seed)) for seed in range(20))
    skies = [np.median(night[street[1] == SKY]) for night in nights]
    assert np.median(skies) < 30
    assert max(skies) < 90, "a town's glow, at most"
