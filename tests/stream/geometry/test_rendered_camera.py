import numpy as np

from skyground.models.classes import GROUND
from skyground.stream.sources.rendered import RenderedDrive


def test_the_flow_of_a_tilted_camera_on_bumps_is_that_of_its_calibration():
    drive = RenderedDrive(height_m=0.9, pitch_deg=20, roll_deg=4, bumps_deg=2, speed=3)
    calibration = drive.calibration

    def pixels(index, points):
        mounting = calibration.mounting.model_copy(update={"pitch_deg": 20 + drive.bump(index)})
        return calibration.lens.pixels(points @ mounting.axes)

    point = np.array([2.5, 0.3, -0.9])
    now, before = pixels(1, point), pixels(0, np.add(point, (0.1, -0.3 * np.sin(0.1 / 9), 0)))
    x, y = np.rint(now).astype(int)
    assert drive.labels(1)[y, x] == GROUND
    np.testing.assert_allclose(drive.flow(1)[y, x], before - now, atol=0.1)
