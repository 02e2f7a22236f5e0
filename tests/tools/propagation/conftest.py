from types import SimpleNamespace

import cv2
import numpy as np
import pytest


@pytest.fixture
def clip(tmp_path):
    """A labelled folder of 14 frames, with no keys yet: a red ball (class 7) rolls over grass (0) under a sky (3)."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 60, (2, 72, 128)).transpose(1, 2, 0), (0, 0), 1.2)
    y, x = np.indices((72, 128))
    truths = []
    for name in ("images", "labels", "keys"):
        (tmp_path / name).mkdir()
    for k in range(14):
        labels = np.where(np.hypot(x - 25 - 5 * k, y - 42) < 16, 7, np.where(y < 22, 3, 0)).astype(np.uint8)
        grain = np.where(labels == 7, np.roll(noise[..., 1], 5 * k, 1), noise[..., 0])[..., None]
        colours = np.select(
            [labels[..., None] == 7, labels[..., None] == 3], [(40, 40, 200), (220, 170, 120)], (50, 140, 60)
        )
        cv2.imwrite(str(tmp_path / f"images/{k}.png"), (colours + grain).clip(0, 255).astype(np.uint8))
        cv2.imwrite(str(tmp_path / f"labels/{k}.png"), labels)
        truths.append(labels)
    # Small enough to be quick, and short enough open spans that one hands over to the next.
    (tmp_path / "quick.toml").write_text(
        "open_span = 2\nencoder.tokens = 100\nforest = {trees = 4, tests = 40, stride = 2}"
    )

    def add_keys(*frames):
        for k in frames:
            cv2.imwrite(str(tmp_path / f"keys/{k}.png"), truths[k])

    folders = {name: tmp_path / name for name in ("images", "labels", "keys")}
    return SimpleNamespace(root=tmp_path, config=tmp_path / "quick.toml", truths=truths, add_keys=add_keys, **folders)
