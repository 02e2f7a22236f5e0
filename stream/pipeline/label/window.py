"""Running posteriors over each segment's last frames."""

import numpy as np

from skyground.arrays import F32
from skyground.configs.settings import WindowSettings
from skyground.kernels.segments.lineage import inherit, running_means
from skyground.models.classes import CLASS_COUNT, OBJECT
from skyground.stream.pipeline.label.segmenter import Overlaps


class Window:
    """History passes to a segment from those it overlaps, and so follows the flow through splits and merges."""

    def __init__(self, settings: WindowSettings) -> None:
        self._settings = settings
        self._thresholds = np.full(CLASS_COUNT, settings.conviction, np.float32)
        self._thresholds[OBJECT] = settings.object_conviction
        self._history = np.zeros((0, 0), np.float32)  # a row a segment, newest frame first; zero for frames not seen

    def advance(self, overlaps: Overlaps | None, posteriors: F32) -> F32:
        """The window's Nx5 posteriors, given this frame's. With no overlaps, history starts again."""
        history = np.zeros((len(posteriors), self._settings.frames * CLASS_COUNT), np.float32)
        history[:, :CLASS_COUNT] = posteriors
        if overlaps and len(self._history):
            carried = inherit(self._history, overlaps.new, overlaps.old, overlaps.areas, len(posteriors))
            history[:, CLASS_COUNT:] = carried[:, :-CLASS_COUNT]
        self._history = history
        return running_means(history.reshape(len(history), -1, CLASS_COUNT), self._settings.recent, self._thresholds)
