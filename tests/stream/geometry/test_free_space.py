import numpy as np
import pytest

from skyground.configs.settings import FlowSettings, PictureSettings
from skyground.models.classes import GROUND, OBJECT, SOLID
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.free_space import FreeSpace
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.pipeline.observe.flow import FlowTracker
from skyground.stream.pipeline.observe.picture import prepare
from skyground.stream.sources.rendered import RenderedDrive

UNSEEN, BODY = 5, 6  # a segment's row is its class, or one of these
ROWS = np.arange(7)
POSTERIORS = np.eye(7, 5, dtype=np.float32)
GREY = np.full((240, 320, 3), 128, np.uint8)
LEVEL = Calibration(Lens.from_fov(70, 320, 240), Mounting(height_m=1.5, pitch_deg=0))


def advance(stage, labels, bgr=GREY, flow=None, blocking=ROWS != GROUND):
    picture = prepare(bgr, 0, PictureSettings())
    return stage.advance(picture, flow, labels, POSTERIORS, blocking, ROWS == UNSEEN, ROWS == BODY)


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
        scan = advance(FreeSpace(drive.calibration), drive.labels(index), drive.frame(index).bgr)
        truth, finite = drive.ranges(index, scan.bearings), np.isfinite(scan.ranges)
        assert (scan.ranges[finite] > 0).all() and (scan.ranges[finite] <= scan.range_max).all()
        scored = (truth < 0.8 * min(scan.range_max, 25)) & (scan.ranges > 0)
        errors += (scan.ranges[scored] / truth[scored] - 1).tolist()
    assert len(errors) > 50 and -0.09 < np.median(errors) < 0 and np.mean(np.array(errors) > 0.1) < 0.06


def test_open_ground_is_clear_on_evenly_spaced_bearings():
    scan = advance(FreeSpace(LEVEL), ground())
    assert np.isposinf(scan.ranges).all() and scan.ranges.dtype == scan.bearings.dtype == np.float32
    np.testing.assert_allclose(np.diff(np.degrees(scan.bearings)), 0.5, atol=1e-4)
    assert (scan.range_min, scan.range_max) == pytest.approx((3.5, 50), rel=0.05)  # at the picture's corners


def test_a_steep_camera_vouches_only_for_what_it_sees():
    scan = advance(FreeSpace(Calibration(LEVEL.lens, Mounting(height_m=1, pitch_deg=35))), ground())
    assert ahead(scan) == np.inf and 6 < scan.range_max < 7.8 and np.isnan(scan.ranges[[0, -1]]).all()


def test_a_fisheye_ranges_a_ring_all_round():
    calibration = Calibration(Lens.from_fov(190, 320, 240, "fisheye"), Mounting(height_m=1, pitch_deg=20))
    rays = calibration.camera(320, 240).rays(np.mgrid[:320, :240].T.astype(float))
    scan = advance(FreeSpace(calibration), np.where(-rays[..., 2] > 1 / np.hypot(1, 3), GROUND, SOLID))
    np.testing.assert_allclose(scan.ranges[np.abs(scan.bearings) < 1.45], 2.94, rtol=0.05)


def test_a_thing_on_the_left_has_its_range_and_position():
    labels, stage = ground(), FreeSpace(LEVEL)
    box = stand(labels, OBJECT, 8, (1.8, 2.2), (0, 1.7))
    scan = advance(stage, labels, GREY.repeat(2, axis=0).repeat(2, axis=1))
    blocked = np.isfinite(scan.ranges)
    assert np.degrees(scan.bearings[blocked]).mean() == pytest.approx(14, abs=0.5)
    np.testing.assert_allclose(scan.ranges[blocked], 8.05, rtol=0.04)
    assert stage.position([2 * side for side in box], [OBJECT]) == pytest.approx((7.8, 1.95), rel=0.04)
    stand(labels, OBJECT, 20, (-3, 4.6), (0, 1.5))  # a farther one that it touches in the picture
    advance(stage, labels)
    assert stage.position((0, 0, 320, 240), [OBJECT]) == pytest.approx((7.8, 1.95), rel=0.04)


@pytest.mark.parametrize(
    ("metres", "heights", "hidden_by", "expected"),
    [
        (35, (0, 1.7), None, 35),
        (90, (0, 1.7), None, None),  # beyond the scan's reach
        (8, (1.6, 3), None, None),  # above the horizon
        (2, (0, 1.7), None, None),  # cut by the picture's lower edge
        *((8, (0, 1.7), row, None) for row in (SOLID, UNSEEN, BODY)),
    ],
)
def test_only_a_foot_on_ground_within_reach_gives_a_position(metres, heights, hidden_by, expected):
    labels, stage = ground(), FreeSpace(LEVEL)
    box = stand(labels, OBJECT, metres, (-0.4, 0.4), heights)
    if hidden_by:
        stand(labels, hidden_by, 7, (-1, 1), (0, 0.8))
    advance(stage, labels)
    assert stage.position(box, [OBJECT]) == (expected and pytest.approx((expected, 0), rel=0.08, abs=0.2))


def test_a_pole_two_pixels_wide_is_never_stepped_around():
    stage = FreeSpace(LEVEL)
    for column in range(3, 316, 3):
        labels = ground()
        labels[:160, column : column + 2] = SOLID
        assert np.isfinite(advance(stage, labels).ranges).any(), column


def test_ground_under_a_body_is_not_free_but_a_gap_between_things_is():
    labels = ground()
    stand(labels, OBJECT, 8, (-0.9, -0.6), (0, 1.4))
    stand(labels, OBJECT, 8, (0.6, 0.9), (0, 1.4))
    assert ahead(advance(FreeSpace(LEVEL), labels)) == np.inf
    stand(labels, OBJECT, 8, (-0.9, 0.9), (0.3, 1.4))
    assert 7.3 < ahead(advance(FreeSpace(LEVEL), labels)) < 8


def test_what_blocks_is_the_callers_choice():
    assert np.isneginf(advance(FreeSpace(LEVEL), ground(), blocking=np.ones(7, bool)).ranges).all()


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
    np.testing.assert_allclose(ahead(advance(FreeSpace(LEVEL), labels)), expected, rtol=0.04)


def test_a_bearing_whose_near_ground_the_body_hides_is_not_seen():
    labels = ground()
    labels[135:, 150:170] = BODY
    assert np.isnan(ahead(advance(FreeSpace(LEVEL), labels)))


@pytest.mark.parametrize(("top", "side"), [(240, 0), (190, 60), (180, 140), (160, 140)])
def test_no_ground_that_is_called_clear_is_under_the_bonnet_or_the_picture(top, side):
    labels = ground()
    labels[top:, side : 320 - side] = BODY
    scan = advance(FreeSpace(LEVEL), labels)
    bearings, metres = scan.bearings[np.isposinf(scan.ranges)], 1.01 * scan.range_min
    rays = np.c_[-metres * np.sin(bearings), np.full_like(bearings, 1.5), metres * np.cos(bearings)]
    columns, rows = np.rint(LEVEL.lens.pixels(rays)).astype(int).T
    assert len(bearings) > 100 and rows.max() < 240 and (labels[rows, columns] == GROUND).all()
    assert scan.range_min < 6.5


def test_an_obstacle_beside_the_bonnet_keeps_its_range():
    labels = ground()
    labels[180:, 60:260] = BODY
    stand(labels, SOLID, 3.5, (1.8, 2.2), (0, 1))
    scan = advance(FreeSpace(LEVEL), labels)
    assert scan.ranges.min() == pytest.approx(3.9, rel=0.04) and scan.range_min > 5.6


@pytest.mark.parametrize(("speed", "bumps"), [(6, 1.5), (0, 1.5), (6, 0)])
def test_the_pitch_is_followed(speed, bumps):
    drive = RenderedDrive(rate=15, speed=speed, pitch_deg=5, bumps_deg=bumps)
    stage, tracker, errors = FreeSpace(drive.calibration), FlowTracker(FlowSettings()), []
    for index in range(20):
        bgr = drive.frame(index).bgr
        advance(stage, drive.labels(index), bgr, tracker.advance(prepare(bgr, 0, PictureSettings()), 1 / 15))
        errors.append(np.degrees(stage.pitch) - drive.bump(index))
    assert np.sqrt(np.mean(np.square(errors))) < 0.3  # the bumps are 0.8
    stage.reset()
    assert stage.pitch == 0


@pytest.mark.parametrize(("pitch", "warnings"), [(10, 0), (0.175, 1)])
def test_a_pitch_that_the_travel_belies_is_reported_once(caplog, pitch, warnings):
    drive, tracker = RenderedDrive(rate=15, speed=6, pitch_deg=10), FlowTracker(FlowSettings())
    stage = FreeSpace(Calibration(drive.calibration.lens, Mounting(height_m=1.6, pitch_deg=pitch)))
    for index in range(14):  # two reviews
        bgr = drive.frame(index).bgr
        advance(stage, drive.labels(index), bgr, tracker.advance(prepare(bgr, 0, PictureSettings()), 1.9))
    assert caplog.text.count("skyground calibrate") == warnings
