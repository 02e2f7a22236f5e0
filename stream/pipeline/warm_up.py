"""A few made-up frames that reach every kernel, so that none compiles or loads while a camera waits."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.configs.settings import LEAST_ENCODER_PIXELS
from skyground.kernels.geometry.box_flow import follow_boxes
from skyground.kernels.geometry.top_view import correlate_rows
from skyground.models.classes import OBJECT
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.pipeline.objects.motion_features import describe_motion

if TYPE_CHECKING:
    from skyground.stream.pipeline.labeler import Trace

ANY_CAMERA = Calibration(FieldOfView(fov_deg=60), Mounting(height_m=1, pitch_deg=30))  # no horizon, so no fault
QUICK_SETTINGS = {
    "encoder": {"pixels": LEAST_ENCODER_PIXELS, "first_scale": 1},  # the encoder needs no compiling
    "key_frames": {"every_s": 0.2, "busy_every_s": 0.2, "latency_s": 0},  # a second pass is blended with the first
}


def rehearse(trace: Callable[[U8, int], "Trace"], regions: bool) -> None:
    rng = np.random.default_rng(0)
    tiles = rng.integers(0, 256, (15, 20, 3), np.uint8)
    tiles[:5, :5] = 0  # a black patch and a noisy cover, for the kernels that only blindness needs
    picture: U8 = np.asarray(cv2.resize(tiles, (320, 240), interpolation=cv2.INTER_NEAREST))
    picture[160:] = cv2.GaussianBlur(rng.normal(60, 12, (80, 320, 1)), (0, 0), 1)[..., None]
    for index in range(3):  # the third is the first to chain two flows
        last = trace(picture, index * 10**8)
    if regions:
        dict(last.result.regions)
    # Objects have kernels of their own, and the tiles may show none.
    segments = last.hierarchy.segments
    describe_motion(last.scene, segments, np.arange(len(segments)) % (OBJECT + 1), np.full(len(segments), -1, np.int32))
    correlate_rows(np.zeros((1, 16), np.float32), np.zeros((1, 16), np.float32), 0, 0)
    follow_boxes(np.zeros((1, 4), np.float32), np.zeros((2, 2, 2), np.float32))
