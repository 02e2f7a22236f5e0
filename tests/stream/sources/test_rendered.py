import itertools

import cv2
import numpy as np
import pytest

from skyground.errors import SettingsError
from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.stream.sources.rendered import RenderedDrive


@pytest.fixture(scope="module")
def drive():
    return RenderedDrive(count=3, rate=25)


def pull(picture, flow, interpolation):
    grid = np.dstack(np.meshgrid(np.arange(flow.shape[1]), np.arange(flow.shape[0]))).astype(np.float32)
    return cv2.remap(picture, grid + flow, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def test_it_iterates_like_a_recorded_source(drive):
    with drive as frames:
        seen = [(frame.index, frame.name, frame.stamp_ns) for frame in frames]
    assert seen == [(0, "000000", 0), (1, "000001", 40_000_000), (2, "000002", 80_000_000)]


def test_without_a_count_it_goes_on():
    assert len(list(itertools.islice(RenderedDrive(16, 12, count=None), 200))) == 200


def test_the_seed_alone_decides_the_picture(drive):
    assert np.array_equal(RenderedDrive(rate=25).frame(7).bgr, drive.frame(7).bgr)
    assert not np.array_equal(RenderedDrive(rate=25, seed=1).frame(7).bgr, drive.frame(7).bgr)


@pytest.mark.parametrize("index", [0, 745, 1_000_000])
def test_every_class_is_in_view_however_far_it_drives(drive, index):
    labels = drive.labels(index)
    assert np.unique(labels).tolist() == [0, 1, 2, 3, 4]
    assert labels[0, 160] == SKY
    assert labels[-1, 160] == GROUND


@pytest.mark.parametrize(("width", "height"), [(33, 17), (90, 301), (400, 40)])
def test_no_pixel_is_left_undrawn_at_any_size(width, height):
    bgr = RenderedDrive(width, height).frame(5).bgr
    assert bgr.shape == (height, width, 3)
    assert bgr.any(axis=2).all()


@pytest.mark.parametrize("lag", [1, 3])
def test_the_flow_carries_the_earlier_frame_onto_the_later(drive, lag):
    now, before, flow = drive.frame(20).bgr, drive.frame(20 - lag).bgr, drive.flow(20, lag)

    def error(flow):
        return cv2.absdiff(now, pull(before, flow, cv2.INTER_LINEAR)).mean()

    assert error(flow) < min(error(0 * flow) / 3, error(0.9 * flow), error(1.1 * flow))
    # Surfaces that have only just come into view have nothing to match.
    assert (pull(drive.labels(20 - lag), flow, cv2.INTER_NEAREST) == drive.labels(20)).mean() > 0.95


def test_near_ground_moves_faster_than_far_ground_and_the_sky_not_at_all(drive):
    speed = np.linalg.norm(drive.flow(10), axis=2)
    assert speed[235, 160] > 5 * speed[165, 160] > 0
    assert not speed[drive.labels(10) == SKY].any()


def test_only_cars_move_before_a_still_camera():
    drive = RenderedDrive(speed=0)
    assert np.unique(drive.labels(5)[drive.flow(5).any(axis=2)]).tolist() == [OBJECT]
    frozen = RenderedDrive(speed=0, traffic=False)
    assert np.array_equal(frozen.frame(0).bgr, frozen.frame(50).bgr)


@pytest.mark.parametrize("speed", [0, 8])
def test_a_car_enters_at_the_chosen_frame(speed):
    drive = RenderedDrive(speed=speed, car_enters_at=12)
    areas = [(drive.labels(index)[150:, 240:] == OBJECT).sum() for index in (0, 11, 12, 13, 20)]
    assert 0 == areas[0] == areas[1] < areas[2] < areas[3] < areas[4]


def test_a_size_of_zero_is_refused():
    with pytest.raises(SettingsError, match="0x240"):
        RenderedDrive(0)
