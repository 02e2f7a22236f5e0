from types import SimpleNamespace

import numpy as np
import pytest

from skyground.stream.geometry.scan import Scan
from skyground.stream.sinks.top_down import FREE, MOVING, OBSTACLE, STANDING, UNSEEN, draw_top_down

BEARINGS = np.radians(np.arange(-44.75, 45, 0.5)).astype(np.float32)


def at(picture, ahead, left):
    return tuple(picture[round(240 - 10 * ahead), round(200 - 10 * left)])


def test_only_ground_that_was_seen_clear_is_filled():
    ranges = np.select([BEARINGS > 0.3, BEARINGS > -0.3], [12, np.inf], np.nan).astype(np.float32)
    things = [
        SimpleNamespace(id=1, kind="person", is_moving=True, position=(6.0, 9.0)),
        SimpleNamespace(id=2, kind="vehicle", is_moving=False, position=(7.0, -9.0)),
        SimpleNamespace(id=3, kind="other", is_moving=False, position=None),
    ]
    picture = draw_top_down(Scan(BEARINGS, ranges, 3, 18), things, (401, 251), reach=24)
    assert at(picture, 7, 4) == at(picture, 17, 1) == FREE
    assert {at(picture, *place) for place in [(15, 9), (7, -4), (2, 0), (22, 1)]} == {UNSEEN}
    assert (at(picture, 9.6, 7.2), at(picture, 6, 9), at(picture, 7, -9)) == (OBSTACLE, MOVING, STANDING)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_blind_or_blocked_scan_has_no_free_ground(value):
    picture = draw_top_down(Scan(BEARINGS, np.full_like(BEARINGS, value)), [], (120, 90))
    assert picture.shape == (90, 120, 3) and not (picture == FREE).all(axis=2).any()


def test_an_obstacle_within_range_min_is_drawn_where_it_is():
    picture = draw_top_down(Scan(BEARINGS, np.full_like(BEARINGS, 7), 12, 18), [], (401, 251), reach=24)
    assert (at(picture, 7, 0), at(picture, 12, 0)) == (OBSTACLE, UNSEEN)
