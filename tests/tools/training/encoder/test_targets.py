"""Sets of kinds as targets: their classes, the things pasted among them, and the loss."""

import numpy as np
import pytest

from skyground.models.boxes import window
from skyground.models.classes import GROUND, OBJECT, SKY, UNKNOWN, VERTICAL
from skyground.models.kinds import SHIPPED_KINDS
from skyground.tools.training.encoder import drawn
from skyground.tools.training.encoder.pasting import Cutout, by_group, grass_patches, paste, resurface, verge
from skyground.tools.training.encoder.targets import ANY, SETS_BY_LABEL, Example, kind_set, labels_of


@pytest.mark.parametrize(
    ("names", "label"),
    [
        (["sky"], SKY),
        (["road", "grass"], GROUND),
        (["person", "pole"], VERTICAL),
        (["grass", "vegetation"], UNKNOWN),
        (SHIPPED_KINDS, UNKNOWN),
    ],
)
def test_a_set_has_the_narrowest_label_that_holds_it(names, label):
    assert labels_of(np.uint16([kind_set(names)])).tolist() == [label]


def test_pasted_things_are_labelled_and_boxed_and_flat_marks_are_not(street):
    original, labels = street
    person = Cutout(np.full((60, 20, 4), 255, np.uint8), "person", "person")
    lying = marks = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        cutouts = by_group([person, drawn.obstacle(original, rng), drawn.mark(original, rng)])
        bgr, sets, boxes = paste(Example(original.copy(), SETS_BY_LABEL[labels]), cutouts, rng)
        relabelled, repainted = sets != SETS_BY_LABEL[labels], (bgr != original).any(2)
        assert set(sets[relabelled]) <= {kind_set(["other"]), kind_set(["person"])}
        boxed = np.zeros_like(relabelled)
        for box in boxes:
            boxed[window(box)] = True
        assert boxed[sets == kind_set(["person"])].all()
        lying += sum(right - left > 2 * (bottom - top) > 12 for left, top, right, bottom, _ in boxes)
        marks += (repainted & (labels_of(sets) == GROUND)).sum()
    assert lying > 2
    assert marks > 500


def test_nothing_is_pasted_where_there_is_no_ground(street):
    view = Example(street[0].copy(), SETS_BY_LABEL[np.full_like(street[1], OBJECT)])
    np.testing.assert_array_equal(paste(view, {}, np.random.default_rng(0)).bgr, street[0])


def test_resurfacing_changes_only_the_colour_of_road_and_pavement():
    rng, names = np.random.default_rng(0), ("building", "road", "pavement")
    street = np.tile(np.uint16([kind_set([name]) for name in names]).repeat(40), (90, 1))
    grey, changed = np.tile(np.uint8([200, 80, 150]).repeat(40)[:, None], (90, 1, 3)), []
    for _ in range(20):
        resurface(view := Example(grey.copy(), street.copy()), rng)
        np.testing.assert_array_equal(view.sets, street)
        changed.append((view.bgr != grey).any(axis=2).reshape(90, 3, 40).mean(axis=(0, 2)))
    building, road, pavement = np.transpose(changed)
    assert not building.any() and 0.05 < road.mean() < 0.7 and set(pavement) == {0, 1}


def test_a_verge_takes_only_pavement_and_is_cut_from_grass():
    rng, green = np.random.default_rng(0), np.full((80, 80, 3), (20, 140, 60), np.uint8)
    lawn = Example(green, np.full((80, 80), kind_set(["grass"]), np.uint16))
    patches = grass_patches(lawn, rng)
    lawn.sets[40] = kind_set(["road"])
    assert len(patches) == 1
    assert not grass_patches(lawn, rng)
    street = np.tile(np.uint16([kind_set(["road"]), kind_set(["pavement"])]).repeat(60), (90, 1))
    shares = []
    for _ in range(20):
        view = Example(np.full((90, 120, 3), 110, np.uint8), street.copy())
        verge(view, patches, rng)
        laid = view.sets == kind_set(["grass"])
        np.testing.assert_array_equal(view.sets[~laid], street[~laid])
        np.testing.assert_array_equal(view.bgr[..., 1] > view.bgr[..., 0], laid)
        assert not laid[:, :60].any()
        shares.append(laid[:, 60:].mean())
    assert {0, 1} < set(shares)  # and strips along the kerb


def loss(answer, allowed):
    torch = pytest.importorskip("torch")
    from skyground.tools.training.encoder.loss import set_loss

    logits = torch.zeros(1, len(SHIPPED_KINDS), 16, 16)
    logits[:, list(SHIPPED_KINDS).index(answer)] = 12
    return float(set_loss(logits, torch.full((1, 16, 16), allowed, dtype=torch.int16)))


def test_any_allowed_kind_is_free_and_void_costs_nothing():
    either = kind_set(["road", "trail"])
    assert max(loss("road", either), loss("trail", either), loss("sky", ANY)) < 0.02
    assert 5 < loss("grass", either) < loss("sky", either)


def test_a_rare_kind_beside_a_background_kind_is_not_the_cheap_answer():
    overlooked = kind_set(["building", "person"])
    assert loss("building", overlooked) + 0.5 < loss("person", overlooked) < loss("sky", overlooked)
    assert loss("person", kind_set(["vehicle", "person"])) < 0.02
