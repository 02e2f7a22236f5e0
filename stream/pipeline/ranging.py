"""The stage that adds metres to a result: its scan, and its things' positions."""

from dataclasses import replace

import numpy as np

from skyground.arrays import I32
from skyground.configs.settings import ScanSettings
from skyground.errors import SettingsError
from skyground.models.classes import GROUND, UNKNOWN
from skyground.models.kinds import Kinds
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.free_space import FreeSpace
from skyground.stream.pipeline.scene import Scene
from skyground.stream.result import BODY_ID, Result


class Ranging:
    def __init__(self, settings: ScanSettings, kinds: Kinds) -> None:
        for name in (*settings.blocking, *settings.passable):
            if name not in kinds:
                raise SettingsError(f"scan: this model has no kind {name!r}; it has {', '.join(kinds)}")
        passable = {name for name, label in kinds.items() if label == GROUND and name != "water"}
        passable = (passable | set(settings.passable)) - set(settings.blocking)
        self._passable = np.zeros(UNKNOWN + 1, np.bool_)
        self._passable[: len(kinds)] = [name in passable for name in kinds]
        self._calibration: Calibration | None = None

    def advance(self, result: Result, scene: Scene, owners: I32, calibration: Calibration | None) -> Result:
        """`owners` holds each segment's place in `result.things`, or -1."""
        if calibration is None:
            return result
        if calibration is not self._calibration:
            self._calibration, self._space = calibration, FreeSpace(calibration)
        posteriors, body = result.segment_posteriors, result.segment_ids == BODY_ID
        blocking = 1 - posteriors.max(axis=1) * self._passable[result.segment_kinds]
        unknown = (result.segment_labels == UNKNOWN) & ~body
        segment_map = result.segment_map.astype(np.int32)
        scan = self._space.advance(scene.picture, scene.flow, segment_map, posteriors, blocking, unknown, body)
        things = tuple(
            replace(thing, position=self._space.position(thing.box, np.flatnonzero(owners == place)))
            for place, thing in enumerate(result.things)
        )
        return replace(result, scan=scan, things=things)
