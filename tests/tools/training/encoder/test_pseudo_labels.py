"""How a teacher's answer narrows a label that allows several kinds."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from skyground.models.kinds import SHIPPED_KINDS  # noqa: E402
from skyground.tools.training.encoder.pseudo_labels import label_kinds  # noqa: E402
from skyground.tools.training.encoder.targets import Example, kind_set  # noqa: E402


@pytest.mark.parametrize(
    ("chances", "expected"),
    [
        ({"pole": 0.9, "building": 0.1}, ["pole"]),
        ({"pole": 0.5, "building": 0.5}, ["pole", "vegetation"]),
        ({"pole": 0.1, "building": 0.89, "vegetation": 0.01}, ["vegetation"]),
    ],
)
def test_a_pole_is_not_found_merely_because_the_label_rules_out_the_teachers_choice(chances, expected):
    logits = torch.tensor([chances.get(kind, 1e-6) for kind in SHIPPED_KINDS]).log().view(1, -1, 1, 1)
    example = Example(np.zeros((28, 28, 3), np.uint8), np.full((28, 28), kind_set(["vegetation", "pole"]), np.uint16))
    assert (label_kinds(lambda _: logits.expand(1, -1, 4, 4), example, 4) == kind_set(expected)).all()
