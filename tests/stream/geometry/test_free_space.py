import numpy as np
import pytest

from skyground.kernels.geometry import ranging
from skyground.models.classes import GROUND, OBJECT, SOLID
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.free_space import look
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.mapping import Mapper
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.geometry.placing import place
from skyground.stream.geometry.rays import Rays
from skyground.stream.geometry.thing import Thing
from skyground.stream.sources.rendered import RenderedDrive

UNSEEN, BODY = 5, 6  # a segment's row is its class, or one of these
ROLES = np.uint8([ranging.BLOCKED, ranging.CLEAR, *[ranging.BLOCKED] * 2, ranging.THING, ranging.UNKNOWN, ranging.BODY])
GREY = np.full((240, 320, 3), 128, np.uint8)
LEVEL = Calibration(Lens.from_fov(70, 320, 240), Mounting(height_m=1.5, pitch_deg=0))


def fix_of(labels, box, kind):
    return place(Rays(LEVEL.camera(320, 240)), 0.0, [thing_in(box, kind)], (320, 240), labels, ROLES).view(np.recarray)[
        0
    ]


def thing_in(box, kind):
    return Thing(0, kind, 1.0, 0.0, tuple(np.clip(box, 0.0, (320, 240) * 2)))


def sight_of(calibration, labels, bgr=GREY, person=None, vehicles=False, kind="person"):
    rays, things = Rays(calibration.camera(320, 240)), [thing_in(person, kind)] if person else []
    fixes = place(rays, 0.0, things, (320, 240), labels := labels.astype(np.int32), ROLES)
    return look(rays, 0.0, labels, ROLES, bgr, things, fixes, np.full(len(ROLES), vehicles))


def scan_of(*arguments, **options):
    return sight_of(*arguments, **options).scan


def ground():
    return np.full((240, 320), GROUND, np.int32)


def stand(labels, row, ahead, lefts, heights):
    """Paints an upright board that faces the level camera."""
    corners = np.array([[-left, 1.5 - up, ahead] for left, up in zip(lefts[::-1], heights[::-1], strict=True)])
    (x0, y0), (x1, y1) = np.rint(LEVEL.lens.pixels(corners) + 0.5).astype(int).clip(0)
    labels[y0:y1, x0:x1] = row
    return x0, y0, x1, y1


def ahead(scan):
    return scan.ranges[np.abs(scan.bearings).argmin()]


@pytest.mark.parametrize(("height", "pitch", "roll"), [(0.3, 0, 0), (1.6, 4, -5), (2.5, 20, 3), (2.5, 35, 0)])
def test_exact_labels_give_ranges_that_are_a_little_near(height, pitch, roll):
    drive = RenderedDrive(height_m=height, pitch_deg=pitch, roll_deg=roll)
    errors = []
    for index in range(0, 120, 20):
        scan = scan_of(drive.calibration, drive.labels(index), drive.frame(index).bgr)
        truth, finite = drive.ranges(index, scan.bearings), np.isfinite(scan.ranges)
        assert (scan.ranges[finite] > 0).all() and (scan.ranges[finite] <= scan.range_max).all()
        scored = (truth < 0.8 * min(scan.range_max, 25)) & (scan.ranges > 0)
        errors += (scan.ranges[scored] / truth[scored] - 1).tolist()
    assert len(errors) > 50 and -0.09 < np.median(errors) < 0 and np.mean(np.array(errors) > 0.1) < 0.06


def test_open_ground_is_clear_on_evenly_spaced_bearings():
    scan = scan_of(LEVEL, ground())
    assert np.isposinf(scan.ranges).all() and scan.ranges.dtype == scan.bearings.dtype == np.float32
    np.testing.assert_allclose(np.diff(np.degrees(scan.bearings)), 0.5, atol=1e-4)
    assert (scan.range_min, scan.range_max) == pytest.approx((3.5, 50), rel=0.05)  # at the picture's corners


def test_a_steep_camera_vouches_only_for_what_it_sees():
    scan = scan_of(Calibration(LEVEL.lens, Mounting(height_m=1, pitch_deg=35)), ground())
    assert ahead(scan) == np.inf and 6 < scan.range_max < 7.8 and np.isnan(scan.ranges[[0, -1]]).all()


def test_a_fisheye_ranges_a_ring_all_round():
    calibration = Calibration(Lens.from_fov(190, 320, 240, "fisheye"), Mounting(height_m=1, pitch_deg=20))
    rays = calibration.camera(320, 240).rays(np.mgrid[:320, :240].T.astype(float))
    scan = scan_of(calibration, np.where(-rays[..., 2] > 1 / np.hypot(1, 3), GROUND, SOLID))
    np.testing.assert_allclose(scan.ranges[np.abs(scan.bearings) < 1.45], 2.94, rtol=0.05)


def test_a_thing_on_the_left_has_its_range_and_bearing():
    labels = ground()
    box = stand(labels, OBJECT, 8, (1.8, 2.2), (0, 1.7))
    scan = scan_of(LEVEL, labels)
    blocked, fix = np.isfinite(scan.ranges), fix_of(labels, box, "other")
    assert np.degrees([scan.bearings[blocked].mean(), fix.bearing]) == pytest.approx(14, abs=0.5)
    np.testing.assert_allclose([*scan.ranges[blocked], fix.metres], 8.1, rtol=0.04)


@pytest.mark.parametrize(
    ("kind", "metres", "heights", "hidden_by", "least", "most"),
    [
        ("person", 35, (0, 1.7), None, 31, 39),
        ("person", 8, (0, 1.0), None, 7.5, 8.5),  # a child is not a far adult
        ("vehicle", 15, (0, 3.5), None, 13.5, 15.5),  # nor a lorry a near car
        ("person", 8, (1.2, 1.9), None, 8, 13),  # by its lowest pixels, a giant at 40 m
        ("person", 8, (0.7, 1.7), SOLID, 8, 13),
        ("person", 2, (0, 1.7), None, 1.5, 2.8),  # the picture's lower edge is at 2.9 m
        ("person", 4, (0.4, 1.7), BODY, 3, 5),
    ],
)
def test_a_thing_is_ranged_by_its_foot_or_else_by_its_size(kind, metres, heights, hidden_by, least, most):
    labels = ground()
    box = stand(labels, OBJECT, metres, (-0.3, 0.3), heights)
    if hidden_by:
        labels[box[3] :] = hidden_by
    assert least < fix_of(labels, box, kind).metres < most


def test_what_has_neither_a_foot_nor_a_usual_size_has_no_range():
    labels = ground()
    assert fix_of(labels, stand(labels, OBJECT, 8, (-0.3, 0.3), (1.6, 3)), "other").metres == np.inf


def test_a_person_blocks_the_scan_though_the_legs_are_labelled_ground():
    labels = ground()
    box = stand(ground(), OBJECT, 8, (-0.3, 0.3), (0, 1.7))
    stand(labels, OBJECT, 8, (-0.3, 0.3), (1, 1.7))
    assert ahead(scan_of(LEVEL, labels)) > 20
    assert ahead(scan_of(LEVEL, labels, person=box)) == pytest.approx(8, rel=0.06)


def test_by_night_a_car_blocks_the_scan_though_only_its_lamps_are_labelled():
    labels = ground()
    box = stand(labels.copy(), OBJECT, 12, (-0.9, 0.9), (0, 1.6))
    stand(labels, OBJECT, 12, (-0.9, 0.9), (0.7, 1.6))
    assert ahead(scan_of(LEVEL, labels, GREY // 4)) > 20
    assert ahead(scan_of(LEVEL, labels, GREY // 4, person=box, kind="vehicle")) == pytest.approx(12, rel=0.1)


def test_a_pole_two_pixels_wide_is_never_stepped_around():
    for column in range(3, 316, 13):
        labels = ground()
        labels[:160, column : column + 2] = SOLID
        assert np.isfinite(scan_of(LEVEL, labels).ranges).any(), column


def test_the_gap_between_two_cars_is_not_taken_for_that_between_two_legs():
    labels = ground()
    stand(labels, OBJECT, 16, (-1, 1), (0, 1.5))
    for sides in (-2, -0.35), (0.35, 2):
        stand(labels, OBJECT, 8, sides, (0, 1.5))
    middle = [sight_of(LEVEL, labels, vehicles=cars).scan for cars in (False, True)]
    assert [scan.ranges[abs(scan.bearings).argmin()] for scan in middle] == pytest.approx([8, 16], rel=0.08)


def test_ground_under_a_body_is_not_free_but_a_gap_between_things_is():
    labels = ground()
    stand(labels, OBJECT, 8, (-0.9, -0.6), (0, 1.4))
    stand(labels, OBJECT, 8, (0.6, 0.9), (0, 1.4))
    assert ahead(scan_of(LEVEL, labels)) == np.inf
    stand(labels, OBJECT, 8, (-0.9, 0.9), (0.3, 1.4))
    assert 7.3 < ahead(scan_of(LEVEL, labels)) < 8


@pytest.mark.parametrize(
    ("patches", "expected"),
    [
        ([(UNSEEN, 0, 240)], np.nan),
        ([(BODY, 0, 240)], np.nan),
        ([(SOLID, 0, 140), (UNSEEN, 220, 240)], np.nan),
        ([(SOLID, 0, 140), (UNSEEN, 170, 180)], 5.6),
        ([(BODY, 200, 240)], np.inf),
        ([(SOLID, 0, 200), (BODY, 200, 240)], -np.inf),
        ([(BODY, 170, 180)], np.nan),
        ([(SOLID, 0, 180), (BODY, 200, 240)], 5.6),
    ],
)
def test_what_is_unknown_is_never_clear(patches, expected):
    labels = ground()
    for row, top, bottom in patches:
        labels[top:bottom] = row
    np.testing.assert_allclose(ahead(scan_of(LEVEL, labels)), expected, rtol=0.04)


@pytest.mark.parametrize(
    ("near", "far", "metres", "seen"), [(40, 8, 12, 12), (40, 8, 4.5, 4.5), (160, 8, 12, np.inf), (40, 30, 12, np.inf)]
)
def test_ground_past_the_headlights_is_not_clear_but_a_shadow_by_day_is(near, far, metres, seen):
    lab = np.full_like(GREY, near)
    lab[: round(LEVEL.camera(320, 240).pixels(np.array([metres, 0.0]))[1])] = far
    assert ahead(scan_of(LEVEL, ground(), lab)) == pytest.approx(seen, rel=0.08)


def test_a_bearing_whose_near_ground_the_body_hides_is_not_seen():
    labels = ground()
    labels[135:, 150:170] = BODY
    assert np.isnan(ahead(scan_of(LEVEL, labels)))


@pytest.mark.parametrize(("top", "side"), [(240, 0), (190, 60), (180, 140), (160, 140)])
def test_no_ground_that_is_called_clear_is_under_the_bonnet_or_the_picture(top, side):
    labels = ground()
    labels[top:, side : 320 - side] = BODY
    scan = scan_of(LEVEL, labels)
    bearings, metres = scan.bearings[np.isposinf(scan.ranges)], 1.01 * scan.range_min
    rays = np.c_[-metres * np.sin(bearings), np.full_like(bearings, 1.5), metres * np.cos(bearings)]
    columns, rows = np.rint(LEVEL.lens.pixels(rays)).astype(int).T
    assert len(bearings) > 100 and rows.max() < 240 and (labels[rows, columns] == GROUND).all()
    assert scan.range_min < 6.5


def test_an_obstacle_beside_the_bonnet_keeps_its_range():
    labels = ground()
    labels[180:, 60:260] = BODY
    stand(labels, SOLID, 3.5, (1.8, 2.2), (0, 1))
    scan = scan_of(LEVEL, labels)
    assert scan.ranges.min() == pytest.approx(3.9, rel=0.04) and scan.range_min > 5.6


class Robot:
    """A level camera that shows a map made-up labels, ten times a second."""

    def __init__(self):
        self.mapper, self.x, self.yaw = Mapper(Rays(LEVEL.camera(320, 240))), 1e5, 0.0

    def sees(self, labels, frames=1, step=0.0, lost=False, person=None):
        sight, cells = sight_of(LEVEL, labels, person=person), np.uint8([128, 3, *[128] * 5])
        for _ in range(frames):
            self.x += step
            ego = None if lost else Ego(10 * step, 0.0, (self.x, 7.0, self.yaw))
            found = self.mapper.advance(sight, labels, cells, ego, 0.1)
        return found

    def passes_a_post(self):
        for metres in np.arange(12, -3, -0.5):
            labels = ground()
            if metres > 1:
                stand(labels, SOLID, metres, (1.0, 1.3), (0, 2))
            found = self.sees(labels, step=0.5)
        return found


def blocked_near(found, ahead, left):
    around = np.mgrid[-0.4:0.4:0.05, -0.4:0.4:0.05]
    return (found.at(ahead + around[0], left + around[1]) == 100).any()


def test_the_map_keeps_what_has_been_passed_and_turns_with_the_camera():
    robot = Robot()
    found = robot.passes_a_post()
    assert blocked_near(found, -2.5, 1.15) and not blocked_near(found, -2.5, -1.15)
    assert (found.at(np.arange(-8, 19), 0) == 0).all() and found.kind_at(-5, 0) == 3
    assert found.clear_ahead(1) == 20 and found.at([-5, 25, np.nan], [15, 0, 0]).tolist() == [-1] * 3
    robot.yaw = np.pi / 2
    assert blocked_near(robot.sees(np.full((240, 320), BODY, np.int32)), 1.15, 2.5)


def test_old_cells_fall_back_to_unknown_and_free_ones_first():
    robot = Robot()
    robot.passes_a_post()
    found = robot.sees(ground(), frames=110)
    assert found.at(-1, 0) == -1 and blocked_near(found, -2.5, 1.15) and found.at(10, 0) == 0
    assert not blocked_near(robot.sees(ground(), frames=220), -2.5, 1.15)


def test_the_map_outlasts_its_own_clock():
    robot = Robot()
    robot.sees(ground(), frames=264, lost=True)  # each ages the grid by half a minute
    robot.sees(ground(), frames=180)
    robot.passes_a_post()
    found = robot.sees(ground(), frames=50)
    assert robot.mapper._now < 30_000 and blocked_near(found, -2.5, 1.15) and found.at(-1, [0, 15]).tolist() == [0, -1]


def test_without_ego_motion_the_map_holds_one_frame():
    robot = Robot()
    robot.passes_a_post()
    found = robot.sees(ground(), lost=True)
    assert (found.at([-2, 1, 5], 0).tolist(), blocked_near(found, -2.5, 1.15)) == ([-1, -1, 0], False)
    assert (found.clear_ahead(1), found.clear_ahead(1, unseen=3.5)) == (0, 20)


@pytest.mark.parametrize("lapse", [{"lost": True}, {"frames": 320}])
def test_an_obstacle_under_the_picture_is_never_excused_as_unseen(lapse):
    robot = Robot()
    for metres in np.arange(12, 1.4, -0.5):
        labels = ground()
        if metres > 2.6:
            stand(labels, SOLID, metres, (-0.3, 0.3), (0, 0.3))
        found = robot.sees(labels, step=0.5)
    assert found.clear_ahead(1, unseen=3.7) == pytest.approx(1.4, abs=0.2)
    robot.sees(ground(), **lapse)
    found = robot.sees(ground(), frames=3)
    assert found.at(1.6, 0) == -1 and found.clear_ahead(1, unseen=3.7) < 1.6


def test_an_obstacle_blocks_at_once_and_its_place_clears_when_it_has_gone():
    robot, labels = Robot(), ground()
    robot.sees(labels, frames=10, step=0.5)
    stand(labels, SOLID, 8, (-0.05, 0.05), (0, 2))
    assert robot.sees(labels).clear_ahead(1) == pytest.approx(7.8, abs=0.3)
    assert robot.sees(labels, frames=20).at(12, 0) == -1  # nothing vouches for what lies behind it
    assert robot.sees(ground(), frames=3).clear_ahead(1) == 20


@pytest.mark.parametrize("known", [False, True])
def test_what_steps_in_under_the_picture_ends_the_remembered_lane(known):
    robot, labels = Robot(), ground()
    assert robot.sees(labels, frames=10, step=0.5).clear_ahead(1) == 20
    box = stand(labels, OBJECT, 1.8, (-0.3, 0.3), (0, 1.7))
    assert robot.sees(labels, frames=4, person=box if known else None).clear_ahead(1) < 1.8


def test_a_still_thing_whose_foot_was_never_in_view_is_kept_for_a_while():
    robot, labels, nothing = Robot(), ground(), np.full((240, 320), BODY, np.int32)
    robot.sees(labels, frames=2, person=stand(labels, OBJECT, 2.5, (0.5, 1.0), (0, 1.7)))
    assert [robot.sees(nothing, frames).at(2.45, 0.75) for frames in (15, 10)] == [100, -1]


def test_a_far_thing_does_not_vouch_for_the_ground_before_a_near_post():
    robot, labels = Robot(), ground()
    robot.sees(labels, frames=10, step=0.5)
    box = stand(labels, OBJECT, 15, (-1.5, 1.5), (0, 1.7))
    stand(labels, SOLID, 1, (-0.08, 0.08), (0, 2))
    assert robot.sees(labels, frames=4, person=box).at(1, 0) == -1


def test_ground_that_goes_dark_is_unknown_and_not_blocked():
    robot, labels = Robot(), ground()
    robot.sees(labels, frames=10, step=0.5)
    labels[:170] = UNSEEN
    found = robot.sees(labels, frames=4)
    assert found.at([5, 7.2, 15], 0).tolist() == [0, -1, -1] and not (found.occupancy == 100).any()
