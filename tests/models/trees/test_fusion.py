"""From margins to fused posteriors, against numpy."""

import numpy as np

from skyground.models.trees.fusion import as_margins, as_probabilities, fuse_levels


def normalised(odds):
    return odds / odds.sum(axis=0)


def test_vertical_is_shared_out_by_the_second_classifier(rng):
    margins = rng.normal(0, 30, (7, 12)).astype(np.float32)
    main, sub_vertical, single = np.split(np.exp(margins.astype(float)), [3, 6])
    posteriors, homogeneity = as_probabilities(*np.split(margins, [3, 6]))
    expected = [*normalised(main)[:2], *normalised(main)[2] * normalised(sub_vertical)]
    np.testing.assert_allclose(posteriors, expected, atol=1e-6)
    np.testing.assert_allclose(homogeneity, (single / (1 + single))[0], atol=1e-6)
    assert homogeneity.min() > 0


def test_margins_stand_for_their_posteriors(rng):
    posteriors = rng.dirichlet(np.full(5, 0.1), 12).T.astype(np.float32)
    again, _ = as_probabilities(*as_margins(posteriors), np.zeros((1, 12), np.float32))
    np.testing.assert_allclose(again, normalised(posteriors + 1e-3), atol=1e-6)


def test_fusion_weighs_levels_by_homogeneity_and_tempers(rng):
    posteriors, homogeneity = normalised(rng.random((5, 9), np.float32)), rng.random(9, np.float32)
    members, temperature = rng.integers(0, 9, (3, 6), np.int32), rng.uniform(0.3, 3)
    expected = normalised((posteriors * homogeneity)[:, members].sum(axis=1) ** (1 / temperature))
    np.testing.assert_allclose(fuse_levels(posteriors, homogeneity, members, temperature), expected.T, atol=1e-5)
