import numpy as np
import pytest
from support.samples import make_map, make_result

from skyground.stream.geometry import local_map
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.sinks.top_down import FREE, MOVING, OBSTACLE, STANDING, UNSEEN, draw_top_down

BEARINGS = np.radians(np.arange(-44.75, 45, 0.5)).astype(np.float32)
SCAN = Scan(BEARINGS, np.select([BEARINGS > 0.3, BEARINGS > -0.3], [12, np.inf], np.nan).astype(np.float32), 3, 18.5)


def colours(*places, **fields):
    picture = draw_top_down(make_result(**fields), (400, 250))
    return [tuple(picture[round(200 - 10 * ahead), round(200 - 10 * left)]) for ahead, left in places]


def test_the_map_is_drawn_with_what_is_behind_and_things_with_their_velocities():
    things = (
        Thing(1, "person", 0.9, 1.0, (0, 0, 1, 1), (6.0, 9.0), True, (-6.0, 0.0)),
        Thing(2, "vehicle", 0.9, 0.0, (0, 0, 1, 1), (7.0, -9.0)),
        Thing(3, "other", 0.9, 0.0, (0, 0, 1, 1)),
    )
    known = make_map(
        (1, -3, 8, 1, 4), (local_map.OBSTACLE, -2, -1.6, -3, -2.6), (local_map.BLOCKED_GROUND, 12, 13, 0, 1)
    )
    places = (7, 3), (-2, 2), (-1.8, -2.8), (12.5, 0.5), (7, -3), (17, 1), (6, 9), (7, -9), (8, 9), (4.5, 9)
    *found, arrow = colours(*places, scan=SCAN, map=known, things=things)
    assert found == [FREE, FREE, OBSTACLE, OBSTACLE, UNSEEN, UNSEEN, MOVING, STANDING, UNSEEN]
    assert arrow == pytest.approx(MOVING, abs=40)


@pytest.mark.parametrize("ahead", [7.0, 7.1, 7.2, 7.3])
def test_a_small_picture_loses_no_obstacle(ahead):
    pole = make_map((local_map.OBSTACLE, ahead, ahead + 0.1, 0, 0.1))
    assert (draw_top_down(make_result(scan=SCAN, map=pole), (120, 90)) == OBSTACLE).all(axis=2).any()


def test_a_result_with_no_map_shows_only_what_its_scan_saw_clear():
    places = (7, 4), (17, 1), (9.6, 7.2), (15, 9), (7, -4), (2, 0), (19, 1), (2, 6)
    assert colours(*places, scan=SCAN) == [FREE, FREE, OBSTACLE] + [UNSEEN] * 5
