"""When a second look is taken, and of what, within a budget of tokens."""

import math
from enum import Enum, auto

import cv2
import numpy as np

from skyground.arrays import F32, Bool
from skyground.configs.settings import Settings
from skyground.models.encoder import Encoder
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.second_looks import TOKEN, Look

CELL = 8  # working pixels; looks are placed on a grid of these

_ASPECTS = (1.0, 2.2)
_URGENT_SHARE = 0.002  # of the picture: ground that has changed all at once
_DEARER = 3.0  # times that, for each look that is owed
_MOST_SAVED, _MOST_OWED = 1.5, 6.0  # looks
_FAR_DEPTH = 0.3  # of the picture's height, below the ground's far edge


class Purpose(Enum):
    STALE = auto()
    FAR_GROUND = auto()


class LookPlanner:
    """Each frame earns tokens. A look waits for them, and for a key frame's pass to end, unless it is urgent."""

    def __init__(self, settings: Settings, encoder: Encoder | None) -> None:
        self._settings, self._nominal_fps = settings.looks, settings.key_frames.nominal_fps
        # A net of fixed size would spend a whole pass on each crop.
        self.enabled = bool(encoder and encoder.takes_any_size and settings.looks.tokens_per_frame)
        self._key_tokens = settings.encoder.pixels / TOKEN**2
        self._saved = self._far_saved = 0.0
        self.zoomed = False  # whether the last look chosen was at the far ground

    def due(self, scene: Scene, sudden_share: float) -> Purpose | None:
        """What a look is now paid for, if any. `sudden_share` is the ground that has changed within this frame."""
        settings = self._settings
        if scene.flow is None or scene.view is None or not self.enabled:
            self._saved = self._far_saved = 0.0
            return None
        earned = settings.tokens_per_frame * max(scene.flow.seconds * self._nominal_fps, 1)
        self._saved = min(self._saved + earned * (1 - settings.far_share), _MOST_SAVED * settings.tokens)
        self._far_saved = min(self._far_saved + earned * settings.far_share, _MOST_SAVED * settings.tokens)
        # The more is owed, the larger a change must be, which keeps a look in hand for a real one.
        urgent = sudden_share > _URGENT_SHARE * _DEARER ** max(-self._saved / settings.tokens, 0)
        if urgent or (self._saved >= settings.tokens and not scene.view.busy):
            self._saved, self.zoomed = max(self._saved - settings.tokens, -_MOST_OWED * settings.tokens), False
            return Purpose.STALE
        if self._far_saved >= settings.tokens and not scene.view.busy:
            self._far_saved, self.zoomed = self._far_saved - settings.tokens, True
            return Purpose.FAR_GROUND
        return None

    def place(self, purpose: Purpose, gains: F32, ground: Bool) -> Look | None:
        """`gains` is what a look at each cell of the grid would bring, and `ground` says which cells are ground."""
        zooms = self._settings.zooms
        if purpose is Purpose.FAR_GROUND:
            depth = np.maximum.accumulate(ground.mean(axis=1) > 0.05).cumsum() / (_FAR_DEPTH * len(ground))
            gains, zooms = gains / (1 + depth[:, None] ** 2).astype(np.float32), (self._settings.far_zoom,)
        # A closer crop covers less, and is worth more for what it covers.
        candidates = [(*self._best(gains, zoom, aspect), zoom) for zoom in zooms for aspect in _ASPECTS]
        total, look, _ = max(candidates, key=lambda candidate: candidate[0] * candidate[2])
        return look if total > self._settings.least_gain * (purpose is Purpose.STALE) else None

    def _best(self, gains: F32, zoom: float, aspect: float) -> tuple[float, Look]:
        """The crop of this shape that holds the most gain, and how much."""
        (rows, columns), tokens = gains.shape, self._settings.tokens
        side = math.sqrt(gains.size / self._key_tokens) / zoom  # cells a token
        down = max(min(round(math.sqrt(tokens / aspect)), int(rows / side)), 1)
        across = max(min(round(tokens / down), int(columns / side)), 1)
        width, height = min(math.ceil(side * across), columns), min(math.ceil(side * down), rows)
        # Blurred first, so that the gain lies in the middle of the crop and not on its edge.
        spread = cv2.blur(gains, (width // 3 | 1, height // 3 | 1))
        sums = cv2.boxFilter(spread, -1, (width, height), anchor=(0, 0), normalize=False)
        _, total, _, (x, y) = cv2.minMaxLoc(sums[: rows - height + 1, : columns - width + 1])
        left, top, right, bottom = (CELL // 2 * at for at in (x, y, x + width, y + height))
        return total, Look((left, top, right, bottom), (across, down))
