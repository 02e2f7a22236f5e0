import cv2
import numpy as np
import pytest

from skyground.configs.propagation.settings import load_settings
from skyground.kernels.propagation.patch_matching import match_patches
from skyground.models.propagation.links import link_pair


def texture(seed, shape=(160, 240)):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(*shape, 3)), (0, 0), 1.5)
    return (128 + 50 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def motion(links):
    rows, columns = links.parents.shape
    return np.array(np.divmod(links.parents, columns)) - np.indices((rows, columns))


@pytest.mark.parametrize(("seed", "patch", "levels"), [(0, 3, 256), (1, 7, 256), (2, 1, 2), (3, 3, 2)])
def test_matches_equal_a_plain_search(seed, patch, levels):
    picture, other = np.random.default_rng(seed).integers(levels, size=(2, 3, 11, 13), dtype=np.uint8)
    shifts = [(0, 0), *((y, x) for y in range(-3, 3) for x in range(-4, 4)), (0, 20), (-20, 0)]
    matches, costs = match_patches(picture, other, patch, np.array(shifts, np.int32))
    rows, columns = matches.shape
    for y, x in np.ndindex(rows, columns):
        mine = picture[:, y : y + patch, x : x + patch].astype(int)
        tried = {
            (y + dy) * columns + x + dx: ((mine - other[:, y + dy :, x + dx :][:, :patch, :patch]) ** 2).sum()
            for dy, dx in shifts
            if 0 <= y + dy < rows and 0 <= x + dx < columns
        }
        assert (matches[y, x], costs[y, x]) == min(tried.items(), key=lambda item: item[1])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_links_follow_a_shift_both_ways(preset):
    scene = texture(0)
    forward, backward = link_pair(scene, np.roll(scene, (2, -3), (0, 1)), 1, load_settings(preset).links)
    assert np.median(motion(forward), (1, 2)).tolist() == [-2, 3]
    assert np.median(motion(backward), (1, 2)).tolist() == [2, -3]


def test_a_blank_picture_does_not_move():
    blank = np.full((40, 50, 3), 90, np.uint8)
    assert not motion(link_pair(blank, blank, 1, load_settings("paper").links)[0]).any()


def test_motion_of_a_fraction_of_a_pixel_adds_up():
    scene = texture(1)
    moved = cv2.warpAffine(scene, np.float32([[1, 0, 0.25], [0, 1, 0]]), (240, 160), borderMode=cv2.BORDER_REFLECT)
    steps = [motion(link_pair(scene, moved, k, load_settings().links)[0])[1].mean() for k in range(20)]
    assert sum(steps) == pytest.approx(-5, abs=3)  # flow overstates small motion; plain rounding would give 0


def test_what_has_just_appeared_is_not_trusted():
    scene, covered = texture(2), texture(2)
    covered[20:44, 30:60] = (0, 0, 255)
    trust = link_pair(scene, covered, 1, load_settings().links)[0].trust
    assert trust[24:36, 34:52].max() < 0.2
    assert np.median(trust[:, 120:]) > 0.9
