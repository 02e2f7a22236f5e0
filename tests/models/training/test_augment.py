import numpy as np
import pytest

from skyground.models.classes import GROUND, OBJECT, SKY, UNKNOWN
from skyground.models.training import conditions
from skyground.models.training.augment import CONDITIONS, augment
from skyground.models.training.viewpoints import random_view
from skyground.tools.training.encoder.crowding import crowd, find_cutouts, patch
from skyground.tools.training.encoder.targets import SETS_BY_LABEL, labels_of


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
        view, labels = random_view(*street, street[1], rng, (140, 98))
        assert (labels_by_colour(view) == labels).mean() > 0.95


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


def test_pasted_objects_are_labelled_as_objects(street):
    bgr, labels = street
    cutouts = list(find_cutouts([(bgr, SETS_BY_LABEL[labels])]))
    assert {cutout.shape for cutout, _ in cutouts} == {(35, 30, 4)}
    for seed in range(20):
        crowded, sets = crowd(bgr, SETS_BY_LABEL[labels], cutouts, np.random.default_rng(seed))
        crowded_labels = labels_of(sets)
        relabelled, repainted = crowded_labels != labels, (crowded != bgr).any(2)
        assert (crowded_labels[relabelled] == OBJECT).all()
        assert repainted[relabelled].all()
        assert (crowded_labels[repainted] == OBJECT).mean() > 0.8


def test_a_patch_replaces_only_its_own_class(street):
    bgr, labels = street
    white_ground = np.full((30, 40, 3), 255, np.uint8), np.full((30, 40), SETS_BY_LABEL[GROUND])
    changed = (patch(bgr, SETS_BY_LABEL[labels], white_ground, np.random.default_rng(0)) != bgr).any(2)
    assert set(labels[changed]) == {GROUND}
