"""When a key frame's view comes into use."""

import numpy as np
import pytest
from support.stages import Probe

from skyground.configs.settings import load_preset
from skyground.models.encoder import SHIPPED_ENCODER

SETTINGS = load_preset("default").changed(
    {"encoder": {"pixels": 6000}, "key_frames": {"interval": 5, "nominal_fps": 1}, "looks": {"tokens_per_frame": 0}}
)


@pytest.mark.parametrize(
    ("gaps_ms", "ages"),
    [
        ([33] * 10, [0, 1, 2, 3, 4, 5, 6, 7, 8, 4, 5]),
        ([33] * 5 + [66] + [33] * 4, [0, 1, 2, 3, 4, 5, 6, 7, 8, 4, 5]),
        ([66] * 8, [0, 1, 2, 3, 4, 0, 1, 2, 3]),
    ],
    ids=["spread over five frames", "whatever is dropped", "at once on a slow camera"],
)
def test_a_pass_is(frames, gaps_ms, ages):
    probe = Probe(SETTINGS, ["encoder"], SHIPPED_ENCODER)
    views = [probe.update(frames[0].bgr, int(ms) * 10**6).scene.view for ms in np.cumsum([0, *gaps_ms])]
    assert [view.age_frames for view in views] == ages
