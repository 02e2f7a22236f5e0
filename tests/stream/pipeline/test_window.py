import numpy as np

from skyground.configs.settings import WindowSettings
from skyground.stream.pipeline.label.segmenter import Overlaps
from skyground.stream.pipeline.label.window import Window

NEVER_CONTRADICTED = WindowSettings(frames=25, conviction=1, object_conviction=1)
GROUND, OBJECT = np.array([[[0, 0.9, 0.05, 0, 0.05]], [[0, 0.1, 0.1, 0, 0.8]]], np.float32)


def overlaps(*triples):
    new, old, areas = zip(*triples, strict=True)
    return Overlaps(np.array(new, np.int32), np.array(old, np.int32), np.array(areas, np.float32))


def test_a_lasting_segment_gets_the_mean_of_its_last_25_frames():
    posteriors = np.random.default_rng(0).dirichlet(np.ones(5), (40, 1)).astype(np.float32)
    window = Window(NEVER_CONTRADICTED)
    for index, now in enumerate(posteriors):
        running = window.advance(overlaps((0, 0, 1)) if index else None, now)
        np.testing.assert_allclose(running, posteriors[max(index - 24, 0) : index + 1].mean(axis=0), atol=1e-6)


def test_history_follows_splits_and_merges():
    window, classes = Window(NEVER_CONTRADICTED), np.eye(5, dtype=np.float32)
    window.advance(None, classes[:2])
    running = window.advance(overlaps((0, 0, 5), (1, 0, 1), (1, 1, 3)), classes[[4, 4]])
    np.testing.assert_allclose(running, [[0.5, 0, 0, 0, 0.5], [0.125, 0.375, 0, 0, 0.5]])


def test_one_odd_frame_is_outvoted_but_steady_evidence_wins_at_once():
    window = Window(WindowSettings(frames=25, recent=2, conviction=0.9, object_conviction=0.6))
    shown = [GROUND] * 25 + [OBJECT] + [GROUND] * 5 + [OBJECT] * 4
    labels = [window.advance(overlaps((0, 0, 1)) if index else None, now).argmax() for index, now in enumerate(shown)]
    assert labels == [1] * 32 + [4] * 3
