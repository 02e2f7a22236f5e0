"""The shipped models on real data. Floors lie a little under today's figures, which CPUs round differently."""

import pytest

from skyground import Labeler
from skyground.models.labelsets.folders import labelled_pictures
from skyground.tools.evaluation.scoring import score


def figures(preset, pictures, fps=None):
    return score(Labeler(preset), (picture.read() for picture in pictures), fps).figures()


@pytest.mark.parametrize(("preset", "floor"), [("default", 86), ("fast", 82), ("paper", 80)])
def test_the_labelled_sequence(shared_data, preset, floor):
    assert figures(preset, labelled_pictures(shared_data / "sequences/camvid-15hz"), fps=15)["miou"] > floor


@pytest.mark.parametrize(("preset", "floor"), [("default", 73), ("fast", 72), ("paper", 60)])
def test_a_camera_never_trained_on(shared_data, preset, floor):
    assert figures(preset, labelled_pictures(shared_data / "stills/test/kitti")[::3])["miou"] > floor
