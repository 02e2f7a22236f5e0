import numpy as np

from skyground.kernels.segments.hysteresis import apply_hysteresis

CLASSES = np.array([0, 1, 1, 2, 3, 4])


def test_a_pixel_changes_class_only_at_the_odds_and_its_id_follows(rng):
    planes = np.argsort(rng.random((12, 16, 250)), axis=2)[..., :8].astype(np.uint8)  # so no two tie
    segments, owned = rng.integers(0, 9, (12, 16), np.int32), rng.integers(0, 18, 9, np.int32)
    panoptic, odds = rng.integers(0, 18, (12, 16), np.int32), rng.uniform(1, 3, (5, 5)).astype(np.float32)
    posteriors, old = planes[..., 3:], CLASSES[owned[segments] % 6]
    new = posteriors.argmax(axis=2)
    held = posteriors.max(axis=2) < odds[old, new] * np.take_along_axis(posteriors, old[..., None], 2)[..., 0]
    expected, settled, ids = np.where(held, old, new), planes.copy(), panoptic.copy()

    apply_hysteresis(settled.view(np.uint64)[..., 0], ids, segments, owned, CLASSES, odds)
    assert np.array_equal(settled[..., 3:].argmax(axis=2), expected) and (expected != new).any()
    assert np.array_equal(np.sort(settled[..., 3:]), np.sort(posteriors))
    assert np.array_equal(settled[..., :3], planes[..., :3])
    right = CLASSES[panoptic % 6] == expected
    assert np.array_equal(ids[right], panoptic[right]) and (CLASSES[ids % 6] == expected)[held].all()
