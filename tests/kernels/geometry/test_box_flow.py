import cv2
import numpy as np

from skyground.kernels.geometry.box_flow import bounding_boxes, follow_boxes
from skyground.kernels.segments.runs import find_runs


def test_a_box_takes_the_shift_and_growth_of_its_flow_whatever_a_corner_does(rng):
    shift, growth, box = rng.uniform(-6, 6, 2), rng.uniform(0.95, 1.05), np.float32([[60, 40, 140, 100]])
    now = 2 * np.dstack(np.meshgrid(np.arange(100), np.arange(70))) + 1
    flow = (((now - shift) / growth - now) / 2).astype(np.float32)
    flow[:28, :40] = 9
    moved, in_view = follow_boxes(box, flow)
    np.testing.assert_allclose(moved, box * growth + np.tile(shift, 2), atol=0.8)
    assert in_view.tolist() == [1]


def test_a_box_behind_a_nearer_one_does_not_take_its_flow():
    boxes, flow = np.float32([[20, 20, 40, 40], [10, 10, 60, 50]]), np.full((40, 40, 2), (-2, 0), np.float32)
    moved, in_view = follow_boxes(boxes, flow)
    assert (moved[:, 0].tolist(), in_view.tolist()) == ([20, 14], [0, 1])


def test_bounding_boxes_are_opencvs(rng):
    groups = rng.choice(np.int32([-1] * 20 + [0, 1, 2]), (6, 7)).repeat(2, 1)
    for group, box in enumerate(bounding_boxes(*find_runs(groups), 3, 14)):
        left, top, width, height = cv2.boundingRect((groups == group).astype(np.uint8))
        assert box.tolist() == [left, top, left + width, top + height]
