"""Ego-motion, the map and things' velocities, through the whole labeler on rendered drives."""

import math
from itertools import islice

import cv2
import numpy as np
import pytest

from skyground import Labeler
from skyground.errors import InputError
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.sources.recorded import open_recorded
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.transport.health import blindness


def results(drive, change=lambda frame: frame.bgr, pose=lambda index: None):
    labeler = Labeler("fast", calibration=drive.calibration)
    return [labeler.update(change(frame), frame.stamp_ns, pose=pose(frame.index)) for frame in drive]


@pytest.mark.parametrize(
    ("height", "pitch", "speed", "turns"), [(1.6, 0, 8, 0), (0.3, 0, 1.5, 15), (0.8, 10, -1.5, 10), (1.2, 0, 0, 0)]
)
def test_speed_and_turn_come_from_the_pictures(height, pitch, speed, turns):
    drive = RenderedDrive(
        rate=15, count=16, speed=speed, height_m=height, pitch_deg=pitch, turns_deg=turns, bumps_deg=0.5
    )
    first, *later = results(drive)
    assert first.ego is None
    for result in later[5:]:
        assert result.ego.visual and result.ego.speed == pytest.approx(speed, rel=0.1, abs=0.15)
        assert result.ego.yaw_rate == pytest.approx(
            15 * (drive.pose(result.index)[2] - drive.pose(result.index - 1)[2]), abs=0.03
        )


def test_marks_that_travel_along_are_not_taken_for_standing_still():
    marks = cv2.blur(np.random.default_rng(0).normal(0, 25, (240, 320, 1)), (9, 2))[..., None]
    marks[:170] = 0
    found = results(RenderedDrive(rate=15, count=14), lambda frame: (frame.bgr + marks).clip(0, 255).astype(np.uint8))
    speeds = [result.ego.speed for result in found if result.ego]
    assert len(speeds) > 5 and speeds == pytest.approx([8] * len(speeds), rel=0.15)


def test_rain_on_the_glass_is_not_taken_for_standing_still():
    drops = cv2.blur(np.random.default_rng(0).normal(0, 25, (240, 320)), (9, 2))[..., None]
    drive = RenderedDrive(rate=10, count=8, speed=8, traffic=False)
    found = results(drive, lambda frame: cv2.convertScaleAbs(cv2.GaussianBlur(frame.bgr, (0, 0), 4) + drops))
    assert {result.ego and round(result.ego.speed) for result in found[2:]} <= {None, 8}


@pytest.mark.parametrize(
    ("clip", "pitch", "at_rest"), [("dashcam-rainy", -5, 0), ("dashcam-night", -2, 0), ("xiph-bridge_close", 0, 58)]
)
def test_only_a_camera_at_rest_reads_no_speed(shared_data, clip, pitch, at_rest):
    labeler = Labeler("fast", calibration=Calibration(FieldOfView(fov_deg=70), Mounting(height_m=1.3, pitch_deg=pitch)))
    with open_recorded(shared_data / f"clips/train/{clip}.mp4") as source:
        egos = [labeler.update(frame.bgr, frame.stamp_ns).ego for frame in islice(source, 60)]
    assert sum(abs(ego.speed) < 1 for ego in egos[2:] if ego) == at_rest


def test_the_shadows_of_a_queue_do_not_pass_for_reversing(shared_data):
    labeler = Labeler("fast", calibration=shared_data / "ranges/queue/calibration.toml")
    with open_recorded(shared_data / "ranges/queue/images", fps=10) as source:
        egos = [labeler.update(frame.bgr, frame.stamp_ns).ego for frame in source]
    speeds = [ego.speed for ego in egos if ego]
    assert len(speeds) > len(egos) / 2 and 1 < min(speeds) < max(speeds) < 3


def test_the_range_ahead_is_steady_by_night(shared_data):
    labeler = Labeler(calibration=Calibration(FieldOfView(fov_deg=70), Mounting(height_m=1.3, pitch_deg=-2)))
    with open_recorded(shared_data / "clips/train/dashcam-night.mp4") as source:
        scans = [labeler.update(frame.bgr, frame.stamp_ns).scan for frame in islice(source, 120)]
    ahead = [scan.ranges[abs(scan.bearings) < 0.03].min() for scan in scans]
    assert np.min(ahead) > 8 and np.max(ahead) < 20


def test_reset_forgets_a_knock_even_if_the_next_frame_has_no_calibration():
    drive = RenderedDrive(rate=10, count=4, speed=0, height_m=2.5, pitch_deg=35, traffic=False)
    knocked = RenderedDrive(rate=10, count=4, speed=0, height_m=2.5, pitch_deg=45, traffic=False).frame(0).bgr
    labeler = Labeler("fast")
    pictures = [drive.frame(0).bgr] * 3 + [knocked] * 3
    traces = [labeler.trace(bgr, index * 10**8, drive.calibration) for index, bgr in enumerate(pictures)]
    assert traces[-1].result.fault
    labeler.reset()
    labeler.update(knocked, 0)
    assert not labeler.trace(knocked, 10**8, drive.calibration).result.fault


@pytest.mark.parametrize(("speed", "with_poses"), [(8, False), (8, True), (0, False), (0, True)])
def test_a_picture_that_stops_dead_gives_no_ranges_until_it_moves_again(speed, with_poses):
    drive = RenderedDrive(rate=10, count=22, speed=speed, traffic=False)
    shown = [5 if 5 < index < 20 else index for index in range(22)]  # the poses freeze too
    found = results(
        drive,
        lambda frame: drive.frame(shown[frame.index]).bgr,
        lambda at: drive.pose(shown[at]) if with_poses else None,
    )
    assert [bool(result.fault) for result in found[:10] + found[12:]] == [False] * 10 + [speed > 0] * 8 + [False] * 2


def test_made_up_times_give_no_speeds(tmp_path):
    drive = RenderedDrive(rate=10, count=8, seed=101, traffic=False)
    labeler = Labeler("fast", calibration=drive.calibration)
    for frame in drive:
        counted = labeler.update(frame.bgr, frame.index)
        cv2.imwrite(str(tmp_path / f"{frame.index}.png"), frame.bgr)
    last = {}
    for fps in (None, 10):
        labeler.reset()
        with open_recorded(tmp_path, fps=fps) as source:
            *_, last[fps] = (frame.annotate(result) for frame, result in labeler.update_all(source))
    assert last[10].ego.speed == pytest.approx(8, rel=0.1) and any(thing.velocity for thing in last[10].things)
    for result in (counted, last[None]):
        assert result.ego is None and {(thing.velocity, thing.time_to_contact) for thing in result.things} == {
            (None, None)
        }


@pytest.mark.parametrize(("speed", "turn"), [(8, 0), (0.5, 0), (0, 0.3)])
def test_a_picture_that_stands_still_while_the_odometry_moves_gives_no_ranges(speed, turn):
    drive = RenderedDrive(rate=10, count=14, speed=speed)
    last = results(drive, lambda _: drive.frame(0).bgr, lambda at: (speed * at / 10, 0, turn * at / 10))[-1]
    assert "stands still" in blindness(last) and (last.map.occupancy == -1).all()
    assert not any(map(blindness, results(drive, pose=drive.pose)))


@pytest.mark.parametrize("jump", [(0, 2, 0), (0, 0, 0.8)])
def test_a_pose_that_is_corrected_at_a_stroke_gives_no_speed(jump):
    found = results(
        RenderedDrive(rate=10, count=6), pose=lambda at: np.add((0.8 * at, 0, 0), np.multiply(jump, at > 2))
    )
    assert [result.ego and round(abs(result.ego.speed)) for result in found] == [None, 8, 8, None, 8, 8]


@pytest.mark.parametrize("speed", [8, 0.5])
def test_the_pictures_take_over_from_odometry_that_is_stuck(speed):
    drive = RenderedDrive(rate=15, count=22, speed=speed, traffic=False)
    found = results(drive, pose=lambda at: drive.pose(2 if 2 < at < 19 else at))
    assert all(result.ego.visual and result.ego.speed == pytest.approx(speed, 0.1, 0.05) for result in found[15:20])
    assert not found[-1].ego.visual


@pytest.mark.parametrize(("speed", "repeated"), [(8, True), (1.5, True), (8, False)])
def test_poses_that_come_more_seldom_than_frames_are_carried_on(speed, repeated):
    drive = RenderedDrive(rate=30, count=15, speed=speed, traffic=False, turns_deg=10)
    found = results(drive, pose=lambda at: drive.pose(at // 3 * 3) if repeated or at % 3 == 0 else None)[6:]
    assert [result.ego.speed for result in found] == pytest.approx([speed] * 9, rel=0.02)
    np.testing.assert_allclose(
        [result.ego.pose for result in found], [drive.pose(at) for at in range(6, 15)], atol=0.01
    )


@pytest.mark.parametrize(("speed", "repeated"), [(0.25, True), (1, True), (1, False)])
def test_the_pictures_take_over_from_poses_that_come_twice_a_second(speed, repeated):
    drive = RenderedDrive(rate=10, count=22, speed=speed, traffic=False, height_m=0.8, pitch_deg=10)
    found = results(drive, pose=lambda at: drive.pose(at // 5 * 5) if repeated or at % 5 == 0 else None)[12:]
    assert [result.ego.speed for result in found] == pytest.approx([speed] * 10, rel=0.15)


def test_a_freeze_is_noticed_as_soon_when_poses_are_rare_and_lasts_after_the_vehicle_stops():
    drive = RenderedDrive(rate=30, speed=1, traffic=False, height_m=0.8, pitch_deg=10)
    labeler, frames = Labeler("fast", calibration=drive.calibration), [drive.frame(at).bgr for at in range(13)]
    for at in range(42):
        result = labeler.update(frames[min(at, 12)], at * 10**9 // 30, pose=drive.pose(at // 6 * 6))
    assert "stands still" in result.fault
    for second in range(2, 40):
        result = labeler.update(frames[-1], second * 9 * 10**8, pose=drive.pose(36))
    assert "stands still" in result.fault


def test_a_standing_vehicles_pose_need_not_come_with_every_frame():
    found = results(RenderedDrive(rate=15, count=20, speed=0), pose=lambda at: None if at % 3 else (3, 4, 1))
    assert {result.ego and (result.ego.visual, result.ego.speed) for result in found[6:]} == {(False, 0)}


class Spin(RenderedDrive):
    def pose(self, index):
        x, y, yaw = super().pose(index)
        return x, y, yaw + 1.5 * min(index / self.rate, 1.6)


def test_right_poses_are_believed_in_a_quick_turn_on_the_spot_and_after_its_sudden_end():
    drive = Spin(rate=15, count=40, speed=0, traffic=False, height_m=0.8, pitch_deg=10)
    assert not any(result.ego.visual for result in results(drive, pose=drive.pose)[1:])


@pytest.mark.parametrize(("jitter", "correction"), [(0.005, 0), (0, 0.1)])
def test_a_parked_vehicles_restless_poses_are_no_freeze(rng, jitter, correction):
    drive = RenderedDrive(rate=30, count=80, speed=0, traffic=False)
    labeler, bgr = Labeler("fast", calibration=drive.calibration), drive.frame(0).bgr
    poses = rng.normal(0, jitter, (80, 3)) * (1, 1, 0) + np.outer(np.arange(80) > 15, (correction, 0, 0))
    assert not any(labeler.update(bgr, at * 10**9 // 30, pose=tuple(pose)).fault for at, pose in enumerate(poses))


def test_odometry_that_is_stuck_is_noticed_in_a_turn_on_the_spot():
    drive = RenderedDrive(rate=15, count=14, speed=0, traffic=False)
    lens = np.array([[272, 0, 159.5], [0, 272, 131.5], [0, 0, 1]])

    def turned(frame):
        rotation = cv2.Rodrigues(np.array([0, 0.4 * max(frame.index - 4, 0) / 15, 0]))[0]
        return cv2.warpPerspective(
            frame.bgr, lens @ rotation @ np.linalg.inv(lens), (320, 240), borderMode=cv2.BORDER_REFLECT
        )

    ego = results(drive, turned, lambda _: (0, 0, 0))[-1].ego
    assert ego.visual and ego.yaw_rate == pytest.approx(0.4, rel=0.2)


@pytest.mark.parametrize(("factor", "believed"), [(1, True), (1.3, True), (3.28, False), (-1, False), (1j, False)])
def test_the_pictures_take_over_from_odometry_in_other_units_or_axes(caplog, factor, believed):
    found = results(
        RenderedDrive(rate=10, count=18, speed=4),
        pose=lambda index: ((0.4 * index * factor).real, (0.4 * index * factor).imag, 0),
    )
    assert found[-1].ego.visual != believed
    assert found[-1].ego.speed == pytest.approx(4 * factor if believed else 4, rel=0.1)
    assert caplog.text.count("so it is not used") == (not believed)


@pytest.mark.parametrize("factors", [(1, -1, -1), (1, 1, -1), (1, 1, 0), (1, 1, 57.3), (100, 100, 1)], ids=str)
def test_the_pictures_take_over_from_odometry_with_a_wrong_turn_or_in_centimetres(factors):
    drive = RenderedDrive(rate=10, count=22, speed=3, turns_deg=25, height_m=1.2, traffic=False)
    ego = results(drive, pose=lambda index: tuple(np.multiply(drive.pose(index), factors)))[-1].ego
    assert ego.visual and ego.speed == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(("speed", "every"), [(0.5, 1), (3, 6)])
def test_odometry_is_checked_at_a_crawl_and_when_poses_are_rare(speed, every):
    drive = RenderedDrive(rate=30, count=56, speed=speed, height_m=0.8, pitch_deg=10, traffic=False)
    ego = results(drive, pose=lambda index: (-speed * (index - index % every) / 30, 0, 0))[-1].ego
    assert ego.visual and ego.speed == pytest.approx(speed, rel=0.15)


def test_a_picture_that_stops_dead_is_noticed_though_the_odometry_was_given_up():
    drive = RenderedDrive(rate=10, count=20, speed=4)
    labeler, frames = Labeler("fast", calibration=drive.calibration), [frame.bgr for frame in drive]
    for index, bgr in enumerate(frames + frames[-1:] * 8):
        result = labeler.update(bgr, index * 10**8, pose=(index * 1e-6, 0, 0))
    assert "stands still" in result.fault


class SideCamera(RenderedDrive):
    def pose(self, index):
        x, y, yaw = super().pose(index)
        return x, y, yaw - math.pi / 2


@pytest.mark.parametrize(("speed", "rate"), [(0.3, 30), (0.6, 10), (3, 15)])
def test_a_side_cameras_odometry_is_believed(speed, rate):
    drive = SideCamera(rate=rate, count=2 * rate + 10, speed=speed, height_m=0.8, pitch_deg=10, turns_deg=10, seed=3)
    assert not any(result.ego.visual for result in results(drive, pose=drive.pose)[1:])


def test_a_side_camera_keeps_its_speed_and_is_not_taken_for_a_knocked_one():
    found = results(SideCamera(rate=15, count=20, speed=3, height_m=1.2, pitch_deg=10, turns_deg=5, traffic=False))
    assert not any(result.fault for result in found)
    assert [abs(result.ego.speed) for result in found[5:]] == pytest.approx([3] * 15, rel=0.15)


def test_a_side_cameras_crawl_is_not_taken_for_turning_on_the_spot():
    drive = SideCamera(rate=30, count=36, speed=0.3, height_m=0.8, pitch_deg=10, turns_deg=10, seed=3)
    for result in results(drive)[24:]:
        turn = 30 * (drive.pose(result.index)[2] - drive.pose(result.index - 1)[2])
        assert abs(result.ego.speed) == pytest.approx(0.3, abs=0.06)
        assert result.ego.yaw_rate == pytest.approx(turn, abs=0.04)


def test_odometry_that_rightly_stands_still_is_believed():
    found = results(RenderedDrive(rate=15, count=30, speed=0, bumps_deg=0.3), pose=lambda _: (3, 4, 1))
    assert {(result.ego.visual, result.ego.speed) for result in found[1:]} == {(False, 0)}


def test_odometry_bridges_frames_that_are_a_second_apart_and_shows_that_they_are_frozen():
    drive = RenderedDrive(rate=1, count=4, speed=2, traffic=False)
    assert results(drive, pose=drive.pose)[-1].ego.speed == pytest.approx(2, rel=0.01)
    assert "stands still" in results(drive, lambda _: drive.frame(0).bgr, drive.pose)[-1].fault


@pytest.mark.parametrize(("speed", "height", "pitch"), [(0.3, 1.2, 0), (-0.3, 1, 10), (0.3, 1, 35)])
def test_a_crawl_is_measured_in_full_and_is_not_taken_for_a_sagging_camera(speed, height, pitch):
    found = results(RenderedDrive(rate=30, count=50, speed=speed, height_m=height, pitch_deg=pitch, traffic=False))
    assert [result.ego.speed for result in found[20:]] == pytest.approx([speed] * 30, rel=0.1)
    assert found[-1].scan.range_max == pytest.approx(found[0].scan.range_max, rel=0.05)


def test_ground_with_no_texture_gives_no_speed():
    drive = RenderedDrive(rate=15, count=12)

    def plain(frame):
        return np.where((drive.labels(frame.index) == 1)[..., None], np.uint8(90), frame.bgr)

    assert not any(result.ego for result in results(drive, plain))


def test_the_lane_under_the_camera_is_remembered_and_parked_cars_pass_at_its_speed():
    found = results(RenderedDrive(480, 300, rate=10, count=20, seed=101, traffic=False))
    assert (found[0].map.clear_ahead(1), found[-1].map.clear_ahead(1)) == (0, pytest.approx(20, abs=1))
    cars = [thing for result in found for thing in result.things if thing.velocity and 7 < thing.position[0] < 20]
    assert len(cars) > 8
    assert np.median([car.velocity for car in cars], axis=0) == pytest.approx((-8, 0), abs=1.2)
    contacts = [car.time_to_contact * 8 / car.position[0] for car in cars if car.time_to_contact]
    assert np.median(contacts) == pytest.approx(1, abs=0.4)


def test_no_car_that_is_being_passed_is_called_not_closing_or_placed_behind():
    found = results(RenderedDrive(480, 300, rate=10, count=30, seed=101, traffic=False))
    cars = [thing for result in found for thing in result.things if thing.velocity and thing.velocity[0] < -5]
    assert len(cars) > 15 and all(
        car.position[0] > -1 and car.time_to_contact < 1 + car.position[0] / 4 for car in cars
    )


def test_time_to_contact_needs_no_calibration():
    still, labeler, contacts = RenderedDrive(480, 300, seed=101, traffic=False).frame(30).bgr, Labeler("fast"), []
    for index in range(12):
        zoom = cv2.getRotationMatrix2D((240, 160), 0, 5 / (5 - index / 10))  # contact at 5 s
        things = labeler.update(cv2.warpAffine(still, zoom, (480, 300)), index * 10**8).things
        contacts.append(things[0].time_to_contact)
    assert contacts[0] is None and contacts[-1] == pytest.approx(3.9, rel=0.25)


def test_given_poses_take_the_place_of_the_pictures_and_a_jump_clears_the_map():
    def pose(index):  # northward, at twice the true speed
        return 5e5, 4e6 + 1.6 * index + 500 * (index >= 8), math.pi / 2

    found = results(RenderedDrive(rate=10, count=10), pose=pose)
    assert [result.ego and round(result.ego.speed) for result in found] == [None, *[16] * 7, None, 16]
    assert not found[7].ego.visual and (found[7].map.at(-1, 0), found[9].map.at(-1, 0)) == (0, -1)


@pytest.mark.parametrize("pose", [(1, 2), (0, 0, math.nan), "north"])
def test_a_bad_pose_is_refused(pose):
    with pytest.raises(InputError, match="three finite numbers"):
        Labeler("paper").update(np.zeros((48, 64, 3), np.uint8), 0, pose=pose)


@pytest.mark.parametrize(("degrees", "speed"), [(6, 6), (10, 6), (-6, 6), (6, 0), (10, 0)])
def test_a_knocked_camera_gives_no_ranges_within_a_second_and_says_why(degrees, speed):
    drive, knocked = (RenderedDrive(rate=10, count=18, speed=speed, pitch_deg=pitch) for pitch in (0, degrees))
    found = results(drive, lambda frame: frame.bgr if frame.index < 7 else knocked.frame(frame.index).bgr)
    assert not any(map(blindness, found[:7]))
    assert "calibration" in blindness(last := found[-1])
    assert np.isnan(last.scan.ranges).all() and (last.map.occupancy == -1).all()


@pytest.mark.parametrize(("pitch", "roll", "covered"), [(10, 0, 3), (20, 0, 0), (10, 15, 0), (0, 10, 0), (0, 0, 3)])
def test_any_knock_is_noticed_after_a_drive_has_ended_and_so_is_its_cure(pitch, roll, covered):
    drive = RenderedDrive(rate=10, speed=4, traffic=False)
    knocked = RenderedDrive(rate=10, speed=4, traffic=False, pitch_deg=pitch, roll_deg=roll).frame(7).bgr
    stopping = [drive._draw(at)[0] for at in (0, 1, 2, 3, 4, 5, 5.8, 6.4, 6.8, 7, 7, 7, 7, 7)]
    pictures = stopping + [np.full_like(knocked, 15)] * covered + [knocked] * 6 + stopping[-1:] * 3
    labeler = Labeler("fast", calibration=drive.calibration)
    faults = [bool(labeler.update(bgr, at * 10**8).fault) for at, bgr in enumerate(pictures)]
    assert not any(faults[:14]) and faults[-8:-3] == [bool(pitch or roll)] * 5 and not faults[-1]


@pytest.mark.parametrize("steps", [1, 60])
def test_a_standing_camera_with_no_horizon_in_view_is_not_knocked_or_sagging_unnoticed(steps):
    views = [
        RenderedDrive(speed=0, traffic=False, height_m=2.5, pitch_deg=35 + 6 * at / steps) for at in range(steps + 1)
    ]
    labeler = Labeler("fast", calibration=views[0].calibration)
    faults = [labeler.update(view.frame(0).bgr, at * 10**8).fault for at, view in enumerate(views)]
    assert not faults[0] and faults[-1]
    assert labeler.update(views[-1].frame(0).bgr, 10**10).fault  # a gap does not cure it
    assert not labeler.update(views[0].frame(0).bgr, 10**10 + 10**8).fault


@pytest.mark.parametrize(("speed", "steps"), [(0.15, 6), (0.3, 2), (1, 4)])
def test_a_knock_that_takes_several_frames_is_noticed_at_a_crawl_and_so_is_its_cure(speed, steps):
    def drive(tilt=0):
        return RenderedDrive(rate=30, count=36, speed=speed, traffic=False, height_m=1, pitch_deg=35 + tilt)

    tilts = np.interp(range(36), (8, 8 + steps, 24, 24 + steps), (0, 6, 6, 0))
    views = {tilt: drive(tilt) for tilt in set(tilts)}
    found = results(drive(), lambda frame: views[tilts[frame.index]].frame(frame.index).bgr, drive().pose)
    assert [bool(result.fault) for result in found[:9] + found[15:24] + found[31:]] == [False] * 9 + [True] * 9 + [
        False
    ] * 5


def test_a_hump_at_a_crawl_leaves_no_fault():
    def drive(tilt=0):
        return RenderedDrive(rate=10, count=42, speed=0.5, traffic=False, height_m=1, pitch_deg=tilt)

    tilts = np.interp(range(42), (3, 11, 15, 23, 27, 35), (0, -6.5, -6.5, 6.5, 6.5, 0))
    views = {tilt: drive(tilt) for tilt in set(tilts)}
    found = results(drive(), lambda frame: views[tilts[frame.index]].frame(frame.index).bgr, drive().pose)
    assert found[25].fault and not any(result.fault for result in found[35:])


def test_a_mast_that_reaches_above_the_horizon_is_no_knock(tmp_path):
    cv2.imwrite(str(tmp_path / "body.png"), np.pad(np.full((132, 30), 255, np.uint8), ((108, 0), (0, 290))))
    drive = RenderedDrive()
    labeler = Labeler("fast", body_mask=tmp_path / "body.png", calibration=drive.calibration)
    assert not labeler.update(drive.frame(0).bgr, 0).fault


@pytest.mark.parametrize(("pitch", "warnings"), [(10, 0), (7, 1)])
def test_a_pitch_that_the_travel_belies_is_reported_once(caplog, pitch, warnings):
    drive = RenderedDrive(rate=15, speed=6, pitch_deg=10)
    labeler = Labeler("fast", calibration=Calibration(drive.calibration.lens, Mounting(height_m=1.6, pitch_deg=pitch)))
    for index in range(25):  # two reviews
        labeler.update(drive.frame(index).bgr, index * 900_000_000)
    assert caplog.text.count("skyground calibrate") == warnings


@pytest.mark.parametrize(("speed", "bumps"), [(6, 1.5), (0, 1.5), (6, 0)])
def test_the_pitch_is_followed(speed, bumps):
    drive = RenderedDrive(rate=15, count=20, speed=speed, pitch_deg=5, bumps_deg=bumps)
    labeler, errors = Labeler("fast", calibration=drive.calibration), []
    for frame in drive:
        labeler.update(frame.bgr, frame.stamp_ns)
        errors.append(np.degrees(labeler._ranging._follower.pitch) - drive.bump(frame.index))
    assert np.sqrt(np.mean(np.square(errors))) < 0.3  # the bumps are 0.8
