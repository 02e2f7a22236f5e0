"""Kinds, from the labeler."""

import numpy as np
import pytest

from skyground import Labeler, SkygroundError
from skyground.models.classes import CLASS_NAMES, GROUND, UNKNOWN
from skyground.stream.sources.rendered import RenderedDrive


@pytest.mark.parametrize("preset", ["default", "fast", "paper"])
def test_a_kind_always_lies_within_the_label(preset, frames):
    labeler = Labeler(preset)
    for frame in frames[:8]:
        bgr = frame.bgr.copy()
        bgr[:, :80] = 0
        result = labeler.update(bgr, frame.stamp_ns)
        known = result.labels != UNKNOWN
        assert 0.5 < known.mean() < 1
        assert (result.kinds[~known] == UNKNOWN).all()
        assert np.array_equal(np.take(result.kind_classes, result.kinds[known]), result.labels[known])
        assert (result.kind_confidence <= result.posteriors.max(axis=2) + 1e-6).all()
    assert (result.kind_names == CLASS_NAMES) == (preset == "paper")


def test_the_road_is_road_and_its_cars_are_vehicles(frames):
    labeler = Labeler()
    result = [labeler.update(frame.bgr, frame.stamp_ns) for frame in frames[:8]][-1]
    assert (result.kinds[200:, 100:180] == result.kind_names.index("road")).mean() > 0.9
    assert result.things[0].kind == "vehicle"


def test_a_kind_that_is_set_to_block_does(tmp_path):
    drive = RenderedDrive(traffic=False)
    (tmp_path / "pavement.toml").write_text('scan.blocking = ["Road"]')
    car, robot = (
        Labeler(config=config, calibration=drive.calibration).update(drive.frame(0).bgr, 0)
        for config in (None, tmp_path / "pavement.toml")
    )
    ahead = len(car.scan.ranges) // 2
    assert (car.labels == robot.labels).all()
    assert car.labels[-1, 160] == GROUND
    assert (car.scan.ranges[ahead] > 20, robot.scan.ranges[ahead]) == (True, -np.inf)


def test_a_kind_that_the_model_lacks_is_refused(tmp_path):
    (tmp_path / "typo.toml").write_text('scan.blocking = ["raod"]')
    with pytest.raises(SkygroundError, match="no kind 'raod'; it has sky, road"):
        Labeler(config=tmp_path / "typo.toml")
