import cv2
import numpy as np

from skyground.kernels.geometry.cells import BLOCKED_GROUND, UNSEEN
from skyground.kernels.geometry.occupancy import around, correlate_rows, fuse


def test_rows_correlate_as_in_numpy(rng):
    now, before = rng.normal(size=(2, 20, 7)).astype(np.float32)
    products = [now * np.pad(before, ((9, 9), (0, 0)))[9 + shift : 29 + shift] for shift in range(-4, 9)]
    expected = np.sum([products, np.square(products)], axis=(2, 3))
    np.testing.assert_allclose(correlate_rows(now, before, -4, 8), expected, atol=1e-3)


def test_the_map_around_a_pose_is_opencvs_warp_of_what_has_not_expired(rng):
    grid, expiries = rng.integers(0, BLOCKED_GROUND, (90, 90), np.uint8), rng.uniform(0, 2, (90, 90)).astype(np.float32)
    (x, y), cos, sin = rng.uniform(40, 50, 2), np.cos(yaw := rng.uniform(0, 7)), np.sin(yaw)
    turn = np.array([[cos, -sin], [sin, cos]])
    matrix = np.column_stack([turn, turn @ (0.5 - 10, 0.5 - 20) + (x - 0.5, y - 0.5)])
    live, flags = np.where(expiries > 1, grid, np.uint8(UNSEEN)), cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    same = around(grid, expiries, 1.0, (x, y, cos, sin), 40, 30, 10) == cv2.warpAffine(
        live, matrix, (30, 40), flags=flags
    )
    assert same.mean() > 0.99


def test_what_is_fused_at_any_heading_is_read_back_with_no_holes(rng):
    places = (np.indices((40, 30))[0] // 20 * 2 + np.indices((40, 30))[1] // 15).astype(np.int32)
    for yaw in (*np.arange(4) * np.pi / 2, *rng.uniform(0, 7, 8)):
        grid, expiries = np.full((90, 90), UNSEEN, np.uint8), np.zeros((90, 90), np.float32)
        pose = 44.3, 45.8, np.cos(yaw), np.sin(yaw)
        fuse(grid, expiries, 0.0, 0.1, pose, np.uint8([[0, 1], [2, 3]]), places, 10)
        cells = around(grid, expiries, 0.0, pose, 40, 30, 10)
        assert (cells[1:-1, 1:-1] != UNSEEN).all() and (cells == places).mean() > 0.92
        assert abs(np.count_nonzero(grid != UNSEEN) - places.size) < 40
