"""When a key frame's view comes into use."""

import numpy as np
import pytest
from support.stages import Probe

from skyground.configs.settings import load_preset
from skyground.models.encoder import SHIPPED_ENCODER

SETTINGS = load_preset("default").changed(
    {"encoder": {"pixels": 6000}, "key_frames": {"interval": 4, "nominal_fps": 1}}
)


@pytest.mark.parametrize(
    ("gaps_ms", "ages"),
    [
        ([33] * 8, [0, 1, 2, 3, 4, 5, 6, 3, 4]),
        ([33, 33, 33, 33, 66, 33, 33, 33], [0, 1, 2, 3, 4, 5, 6, 3, 4]),
        ([66] * 8, [0, 1, 2, 3, 0, 1, 2, 3, 0]),
    ],
    ids=["spread over four frames", "whatever is dropped", "at once on a slow camera"],
)
def test_a_pass_is(frames, gaps_ms, ages):
    probe = Probe(SETTINGS, ["encoder"], SHIPPED_ENCODER)
    views = [probe.update(frames[0].bgr, int(ms) * 10**6).scene.view for ms in np.cumsum([0, *gaps_ms])]
    assert [view.age_frames for view in views] == ages
