"""The shipped models on real data. Floors lie a little under today's figures, which CPUs round differently."""

import pytest

from skyground import Labeler
from skyground.models.labelsets.folders import labelled_pictures
from skyground.tools.evaluation.metrics import Confusion


def figures(preset, pictures, fps=None):
    labeler, confusion = Labeler(preset), Confusion()
    for index, (bgr, truth) in enumerate(picture.read() for picture in pictures):
        if fps is None:
            labeler.reset()
        confusion.add(labeler.update(bgr, round(index * 1e9 / (fps or 1))).labels, truth)
    return confusion.figures()


@pytest.mark.parametrize(("preset", "floor"), [("default", 86), ("fast", 82), ("paper", 80)])
def test_the_labelled_sequence(shared_data, preset, floor):
    assert figures(preset, labelled_pictures(shared_data / "sequences/camvid-15hz"), fps=15)["miou"] > floor


@pytest.mark.parametrize(("preset", "floor"), [("default", 73), ("fast", 72), ("paper", 60)])
def test_a_camera_never_trained_on(shared_data, preset, floor):
    assert figures(preset, labelled_pictures(shared_data / "stills/test/kitti")[::3])["miou"] > floor
