from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skyground.configs.propagation.settings import load_settings
from skyground.kernels.propagation.soft_forest import best_test, grow_tree, predict
from skyground.models.propagation.forest import Channels, Forest


def response(pixels, place, test):
    value = int(pixels[place + test[0]]) + test[2] * int(pixels[place + test[1]])
    return abs(value) if test[3] else value


def leaf_of(pixels, place, tests):
    node = 0
    while node < len(tests):
        node = 2 * node + 1 + (response(pixels, place, tests[node]) > tests[node, 4])
    return node - len(tests)


def sample(seed, count, levels):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(levels, size=400, dtype=np.uint8)
    pool = np.hstack([rng.integers(-9, 10, (30, 2)), rng.integers(-1, 2, (30, 1)), rng.integers(2, size=(30, 1))])
    labels = rng.dirichlet([0.3] * 3, count).astype(np.float32)
    return rng, pixels, rng.permutation(np.arange(10, 390))[:count], labels, pool.astype(np.int32)


@pytest.mark.parametrize("seed", range(4))
def test_the_chosen_test_has_the_greatest_gain_on_summed_soft_labels(seed):
    rng, pixels, places, labels, pool = sample(seed, 30, 3)

    def remaining(row, threshold):
        right = np.array([response(pixels, place, pool[row]) > threshold for place in places])
        sums = [labels[side].sum(0) for side in (right, ~right) if side.any()]
        return -sum((side * np.log(side / side.sum())).sum() for side in sums)

    chosen = best_test(pixels, places, labels, pool, 200, 0.0, rng)  # so many cuts that every threshold is tried
    best = min(remaining(row, threshold) for row in range(len(pool)) for threshold in range(-2, 5))
    assert remaining(*chosen) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_leaf_holds_the_mean_of_the_soft_labels_that_reach_it(seed):
    rng, pixels, places, labels, pool = sample(seed, 300, 256)
    trees = [grow_tree(pixels, places, labels, pool, 4, 10, 3, 0.0, rng) for _ in range(2)]
    expected = 0
    for tests, _ in trees:
        reached = np.array([leaf_of(pixels, place, tests) for place in places])
        assert len(set(reached)) > 4
        expected += np.array([labels[reached == leaf].mean(0) for leaf in reached]) / 2
    predicted = predict(pixels, places.reshape(20, 15), *map(np.array, zip(*trees, strict=True)))
    np.testing.assert_allclose(predicted.reshape(300, 3), expected, atol=1e-5)


def test_the_forest_keeps_the_labels_uncertainty_in_a_frame_it_has_not_seen():
    dark = np.array([np.tile(np.arange(120) < edge, (60, 1)) for edge in (40, 60, 90)])
    planes = np.where(dark, 40, 200).astype(np.uint8)[..., None]
    soft = np.where(dark, 0.7, 0.1).astype(np.float32)
    channels = Channels(planes.__getitem__, 3, 3)
    with ThreadPoolExecutor(1) as pool:
        forest = Forest(channels, lambda k: np.array([soft[k], 1 - soft[k]]), [0, 1], load_settings().forest, pool)
    away_from_edge = np.r_[:88, 92:120]
    np.testing.assert_allclose(forest.predict(2)[0][:, away_from_edge], soft[2][:, away_from_edge], atol=0.02)
