"""Faults that were seen on real footage, on that footage."""

import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from skyground import Labeler, find
from skyground.stream.sources.recorded import open_recorded


@pytest.fixture
def label(shared_data):
    def results(name, most=None, **options):
        path = shared_data / name
        calibration = path.with_name("front.toml")
        labeler = Labeler(calibration=calibration if calibration.exists() else None)
        with open_recorded(path, **options) as source:
            return [result for _, result in labeler.update_all(islice(source, most))]

    return results


def range_ahead(result):
    """NaN if any of it is not seen."""
    return result.scan.ranges[abs(result.scan.bearings) < 0.05].min()


def thing_at(result, x, y):
    return next(each for each in result.things if each.box[0] <= x < each.box[2] and each.box[1] <= y < each.box[3])


def test_a_dark_person_lying_on_the_road_blocks_the_lane(label):
    assert range_ahead(label("cases/lying-dark/clip.mp4")[-1]) < 6.5


def test_a_person_with_bare_legs_is_not_ranged_as_a_giant(label):
    results = label("cases/bare-legs/clip.mp4", 65)
    assert all(thing_at(result, 241, 160).kind == "person" for result in results)
    assert range_ahead(results[-1]) < 10  # the truth is 7.4 m


def test_the_lane_behind_mud_on_the_lens_is_not_clear(label):
    assert all(result.map.clear_ahead(1, unseen=6) < 10 for result in label("cases/mud-spot/clip.mp4")[-15:])


def test_a_knock_is_reported_within_a_second(label):
    faults = [bool(result.fault) for result in label("cases/knocked/clip.mp4", 45)]
    assert not any(faults[:15]) and all(faults[30:])


def test_a_parked_car_keeps_its_id_while_another_passes(label):
    results = label("cases/parked-car-passed/clip.mp4")
    assert thing_at(results[10], 189, 110).id == thing_at(results[-1], 189, 110).id


def test_headlights_do_not_move_a_parked_car(label):
    assert not any(thing_at(result, 226, 110).moving > 0.5 for result in label("cases/parked-car-headlights/clip.mp4"))


def test_people_who_walk_by_a_standing_camera_do_not_move_a_parked_lorry(label):
    results = label("tracks/crossing/clip.mp4", 125)[90:]
    assert not any(thing_at(result, 100, 220).is_moving for result in results)


@pytest.mark.parametrize("clip", ["train/fixed-highway.mp4", "test/highway.mp4"])
def test_posts_beside_a_highway_are_not_people(label, clip):
    results = label(f"clips/{clip}", 100)
    assert {thing.kind for result in results for thing in result.things} - {"other"} == {"vehicle"}


def test_the_car_ahead_in_a_queue_has_one_box_of_its_own_size(label):
    for result in label("ranges/queue/images", 10, fps=10):
        [box] = [thing.box for thing in result.things if thing.box[0] < 640 < thing.box[2] and thing.box[3] > 280]
        assert np.ptp(box[::2]) < result.width / 4


def test_a_person_whose_feet_the_bonnet_hides_is_found_near(shared_data, tmp_path):
    options = "--calibration", "front.toml", "--body-mask", "body.png", "--record", tmp_path / "drive.mcap"
    run = Path(sys.executable).with_name("skyground"), "run", "clip.mp4"
    subprocess.run([*run, *options], cwd=shared_data / "cases/bonnet", check=True)
    assert find(tmp_path / "drive.mcap", kind="person", within=5).finds


def test_plain_asphalt_seen_from_above_is_known(label):
    assert np.mean([(each.labels == 255).mean() > 0.25 for each in label("clips/train/looking-down.mp4", 240)]) < 0.03
