"""The stage that adds metres to a result: its scan, and its things' positions."""

from dataclasses import replace

import numpy as np

from skyground.arrays import F32, Bool
from skyground.configs.settings import ScanSettings
from skyground.errors import SettingsError
from skyground.models.classes import GROUND, UNKNOWN
from skyground.models.kinds import Kinds
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.free_space import FreeSpace
from skyground.stream.pipeline.observe.scene import Scene
from skyground.stream.result import BODY_ID, Result

_BLOCKING_SHARE = 0.3  # ground blocks once this much of it may be a kind that does


class Ranging:
    def __init__(self, settings: ScanSettings, kinds: Kinds) -> None:
        def known(names: tuple[str, ...]) -> set[str]:
            spellings = {name.casefold(): name for name in kinds}
            if unknown := [name for name in names if name.casefold() not in spellings]:
                raise SettingsError(f"scan: this model has no kind {unknown[0]!r}; it has {', '.join(kinds)}")
            return {spellings[name.casefold()] for name in names}

        passable = {name for name, label in kinds.items() if label == GROUND and name != "water"}
        passable = (passable | known(settings.passable)) - known(settings.blocking)
        self._passable = np.zeros(UNKNOWN + 1, np.bool_)
        self._passable[: len(kinds)] = [name in passable for name in kinds]
        self._is_ground = np.array([label == GROUND for label in kinds.values()])
        self._calibration: Calibration | None = None

    def advance(self, result: Result, scene: Scene, by_kind: F32, unseen: Bool, calibration: Calibration) -> Result:
        """`by_kind` is each segment's posteriors of the kinds. The encoder is yet to see the `unseen`."""
        if calibration is not self._calibration:
            self._calibration, self._space = calibration, FreeSpace(calibration)
        posteriors, body = result.segment_posteriors, result.segment_ids == BODY_ID
        blocking = 1 - posteriors.max(axis=1) * self._passable[result.segment_kinds]
        unknown = (result.segment_labels == UNKNOWN) & ~body
        grounds = by_kind * self._is_ground  # the body has no row there
        doubtful = grounds[:, ~self._passable[: grounds.shape[1]]].sum(axis=1) > _BLOCKING_SHARE * grounds.sum(axis=1)
        ground = result.segment_labels[: len(doubtful)] == GROUND
        blocking[: len(doubtful)][doubtful & ground] = 1
        unknown[: len(unseen)] |= unseen & ground
        segment_map = result.segment_map.astype(np.int32)
        scan = self._space.advance(scene.picture, scene.flow, segment_map, posteriors, blocking, unknown, body)
        things = tuple(
            replace(thing, position=self._space.position(thing.box, np.flatnonzero(result.segment_things == number)))
            for number, thing in enumerate(result.things, 1)
        )
        return replace(result, scan=scan, things=things)
