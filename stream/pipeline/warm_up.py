"""A few made-up frames that reach every kernel, so that none compiles or loads while a camera waits."""

from collections.abc import Callable

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import LEAST_ENCODER_PIXELS
from skyground.models.classes import CLASS_COUNT, OBJECT
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.pipeline.stages import Stages
from skyground.stream.result import Result

ANY_CAMERA = Calibration(FieldOfView(fov_deg=60), Mounting(height_m=1, pitch_deg=10))
# The encoder needs no compiling, so it gets small pictures; and a look on every frame.
QUICK_SETTINGS = {
    "encoder": {"pixels": LEAST_ENCODER_PIXELS},
    "key_frames": {"interval": 100},
    "looks": {"tokens_per_frame": 100, "tokens": 16, "least_gain": 0},
}


def rehearse(stages: Stages, update: Callable[[U8, int], Result], regions: bool) -> None:
    rng = np.random.default_rng(0)
    tiles = rng.integers(0, 256, (15, 20, 3), np.uint8)
    tiles[:5, :5] = 0  # a black patch and a noisy cover, for the kernels that only blindness needs
    picture: U8 = np.asarray(cv2.resize(tiles, (320, 240), interpolation=cv2.INTER_NEAREST))
    picture[160:] = cv2.GaussianBlur(rng.normal(60, 12, (80, 320, 1)), (0, 0), 1)[..., None]
    window = stages.window.work
    stages.window.work = lambda overlaps, posteriors: _with_an_object(window(overlaps, posteriors))
    for index in range(4):  # the third is the first to chain two flows, and the fourth to carry a look
        result = update(picture, index * 10**8)
    if regions:
        dict(result.regions)


def _with_an_object(posteriors: F32) -> F32:
    """Objects have kernels of their own, and the tiles may show none."""
    posteriors[len(posteriors) // 2] = np.arange(CLASS_COUNT) == OBJECT
    return posteriors
