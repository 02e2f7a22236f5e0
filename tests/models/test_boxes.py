"""Reading boxes from the box head's cells, and what the kinds may say against them."""

import numpy as np
import pytest

from skyground.models.boxes import decode, ious
from skyground.models.classes import OBJECT
from skyground.models.encoder import SHIPPED_ENCODER, Encoder
from skyground.models.kinds import BOXED_KINDS, SHIPPED_KINDS


def cells_for(*things):
    """Each thing is a kind, a box in cells and a logit, and the nine cells at its middle all find it."""
    cells = np.full((7, 20, 30), -9, np.float32)
    for kind, (left, top, right, bottom), logit in things:
        for y, x in np.argwhere(np.ones((3, 3))) + ((top + bottom) // 2 - 1, (left + right) // 2 - 1):  # noqa: RUF005
            cells[kind, y, x] = logit - 0.01 * (x + y)
            cells[3:, y, x] = np.log([x + 0.5 - left, y + 0.5 - top, right - x - 0.5, bottom - y - 0.5])
    return cells


def test_each_thing_gives_one_box_in_the_pictures_pixels():
    found = decode(cells_for((0, (2, 3, 8, 17), 1), (1, (4, 6, 20, 16), 3), (1, (14, 6, 34, 16), 2)), (300, 100))
    assert found.kinds.tolist() == [1, 1, 0]
    np.testing.assert_allclose(found.boxes, [(40, 30, 200, 80), (140, 30, 300, 80), (20, 15, 80, 85)], atol=0.01)


def test_no_thing_gives_no_box():
    assert decode(cells_for(), (300, 100)).boxes.shape == (0, 4)


def test_iou_counts_pixels(rng):
    corners = np.sort(rng.integers(0, 12, (5, 2, 2)), axis=1) + [[0], [1]]  # noqa: RUF005
    masks = np.zeros((5, 13, 13), bool)
    for mask, ((left, top), (right, bottom)) in zip(masks, corners, strict=True):
        mask[top:bottom, left:right] = True
    expected = (masks[:, None] & masks).sum((2, 3)) / (masks[:, None] | masks).sum((2, 3))
    np.testing.assert_allclose(ious(*[corners.reshape(5, 4).astype(np.float32)] * 2), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("under", "named"), [("person", ["person"]), ("vehicle", []), ("pole", []), ("mannequin", ["mannequin"])]
)
def test_a_box_gives_way_to_kinds_that_a_user_taught(under, named):
    kinds = {**SHIPPED_KINDS, "mannequin": OBJECT}
    encoder = Encoder(SHIPPED_ENCODER.model_copy(update={"kinds": kinds}))
    posteriors = np.zeros((len(kinds), 80, 120), np.float32)
    posteriors[list(kinds).index(under)] = 1
    cells = cells_for((BOXED_KINDS.index("person"), (2, 3, 8, 17), 2))
    found = encoder.detect({"boxes": cells[None]}, posteriors, (300, 200))
    assert [list(kinds)[kind] for kind in found.kinds] == named
