import cv2
import numpy as np
import pytest

from skyground.tools.doubt import doubt_curve, next_to_label
from skyground.tools.pages.marks import Polygon, Stroke

CENTRES = [(x + 0.5, y + 0.5) for y in range(120) for x in range(160)]


def depths(points):
    """Of each pixel's centre within the outline; negative outside it."""
    return np.reshape([cv2.pointPolygonTest(np.float32(points), centre, True) for centre in CENTRES], (120, 160))


@pytest.mark.parametrize("seed", range(4))
def test_marks_cover_the_pixels_whose_centres_they_hold_even_past_the_frame_s_edges(grid, seed):
    points = np.random.default_rng(seed).uniform(-40, 200, (3, 2)).tolist()
    depth, result = depths(points), grid()[1]
    assert (depth > 0).any()
    assert np.array_equal(Polygon(points=points).cover(result), depth > 0)
    assert np.array_equal(Stroke(points=points + points[:1], width=5).cover(result), abs(depth) <= 2.5)


def test_the_next_frame_is_doubtful_and_away_from_the_keys():
    doubts = [0.1] * 400
    doubts[100], doubts[105], doubts[300] = 0.5, 0.45, 0.3
    assert [next_to_label(doubts, keys) for keys in ([], [100])] == [100, 300]
    assert next_to_label([0.5], [0]) is next_to_label([], []) is None
    assert (len(doubt_curve(doubts)), doubt_curve(doubts)[150], doubt_curve([0.2, 0.4])) == (200, 0.6, [0.5, 1])
