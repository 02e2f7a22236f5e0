import cv2
import numpy as np

from skyground.kernels.geometry.cells import BLOCKED_GROUND, UNSEEN
from skyground.kernels.geometry.occupancy import around, fuse


def test_the_map_around_a_pose_is_opencvs_warp_of_what_has_not_expired(rng):
    grid, expiries = rng.integers(0, BLOCKED_GROUND, (90, 90), np.uint8), rng.integers(0, 2000, (90, 90), np.int32)
    (x, y), cos, sin = rng.uniform(40, 50, 2), np.cos(yaw := rng.uniform(0, 7)), np.sin(yaw)
    turn = np.array([[cos, -sin], [sin, cos]])
    matrix = np.column_stack([turn, turn @ (0.5 - 10, 0.5 - 20) + (x - 0.5, y - 0.5)])
    live, flags = np.where(expiries > 1000, grid, np.uint8(UNSEEN)), cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    same = around(expiries << 8 | grid, 1000, (x, y, cos, sin), 40, 30, 10) == cv2.warpAffine(
        live, matrix, (30, 40), flags=flags
    )
    assert same.mean() > 0.99


def test_what_is_fused_at_any_heading_is_read_back_with_no_holes(rng):
    places = (np.indices((40, 30))[0] // 20 * 2 + np.indices((40, 30))[1] // 15).astype(np.uint32)
    for yaw in (*np.arange(4) * np.pi / 2, *rng.uniform(0, 7, 8)):
        grid = np.full((90, 90), UNSEEN, np.int32)
        pose = 44.3, 45.8, np.cos(yaw), np.sin(yaw)
        fuse(grid, 0, 100, pose, np.uint8([[0, 1], [2, 3]]), places, 10, np.pi)
        cells = around(grid, 0, pose, 40, 30, 10)
        assert (cells[1:-1, 1:-1] != UNSEEN).all() and (cells == places).mean() > 0.92
        assert abs(np.count_nonzero(grid != UNSEEN) - places.size) < 40


def test_all_of_a_narrow_view_is_fused(rng):
    ahead, left = np.indices((40, 30))[::-1] + np.reshape([-9.5, -19.5], (2, 1, 1))
    for yaw, widest in rng.uniform((0, 0.2), (7, 1.5), (10, 2)):
        places, pose = (abs(np.arctan2(left, ahead)) > widest).astype(np.uint32), (44.3, 45.8, np.cos(yaw), np.sin(yaw))
        narrow, wide = np.full((2, 90, 90), UNSEEN, np.int32)
        for grid, limit in (narrow, widest), (wide, np.pi):
            fuse(grid, 0, 100, pose, np.uint8([[3, UNSEEN]]), places, 10, limit)
        assert (narrow & 255 == 3).any() and (narrow & 255 == wide & 255).all()
