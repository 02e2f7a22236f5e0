"""Sets of kinds as targets: their classes, the obstacles scattered among them, and the loss."""

import numpy as np
import pytest

from skyground.models.classes import GROUND, OBJECT, SKY, UNKNOWN, VERTICAL
from skyground.models.kinds import SHIPPED_KINDS
from skyground.tools.training.encoder.obstacles import scatter
from skyground.tools.training.encoder.targets import ANY, SETS_BY_LABEL, kind_set, labels_of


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


def test_scattered_things_are_labelled_and_flat_marks_are_not(street):
    original, labels = street
    things = marks = 0
    for seed in range(10):
        bgr, sets = original.copy(), SETS_BY_LABEL[labels]
        scatter(bgr, sets, original, [], np.random.default_rng(seed))
        relabelled, repainted = sets != SETS_BY_LABEL[labels], (bgr != original).any(2)
        assert set(sets[relabelled]) == {kind_set(["other"])}
        assert repainted[relabelled].mean() > 0.95
        assert not repainted[:20].any()
        things, marks = things + relabelled.sum(), marks + (repainted & (labels_of(sets) == GROUND)).sum()
    assert min(things, marks) > 500


def test_nothing_is_scattered_where_there_is_no_ground(street):
    bgr, sets = street[0].copy(), SETS_BY_LABEL[np.full_like(street[1], OBJECT)]
    scatter(bgr, sets, bgr, [], np.random.default_rng(0))
    np.testing.assert_array_equal(bgr, street[0])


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
    assert loss("building", overlooked) + 2 < loss("person", overlooked) < loss("sky", overlooked)
    assert loss("person", kind_set(["vehicle", "person"])) < 0.02
