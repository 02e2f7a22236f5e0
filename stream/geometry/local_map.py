"""The ground around the camera, and its motion over it. It needs numpy alone, since subscribers hold it too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skyground.arrays import F64, U8
from skyground.errors import InputError
from skyground.kernels.geometry.cells import BLOCKED_GROUND, LOST, OBSTACLE, UNSEEN

CELL = 0.1  # metres
BEHIND, AHEAD, ASIDE = 10.0, 20.0, 20.0  # metres from the camera's foot to the map's edges
SHAPE = round(2 * ASIDE / CELL), round((BEHIND + AHEAD) / CELL)

_OCCUPANCY = np.array([0] * BLOCKED_GROUND + [100] * (LOST - BLOCKED_GROUND) + [-1, -1], np.int8)
_KINDS = np.array([*range(BLOCKED_GROUND)] * 2 + [UNSEEN] * OBSTACLE, np.uint8)


def cell_centres(rows: ArrayLike, columns: ArrayLike) -> tuple[F64, F64]:
    """Metres ahead and left."""
    return np.add(columns, 0.5) * CELL - BEHIND, np.add(rows, 0.5) * CELL - ASIDE


@dataclass(frozen=True)
class Ego:
    speed: float  # metres a second; negative when reversing
    yaw_rate: float  # radians a second; left is positive
    pose: tuple[float, float, float]  # x, y and yaw of the camera's foot, in a fixed frame
    visual: bool = True  # worked out from the pictures, and not from poses that were given


@dataclass(frozen=True, eq=False)
class LocalMap:
    """As in a ROS OccupancyGrid, rows run from right to left, and columns from behind to ahead."""

    cells: U8

    @cached_property
    def occupancy(self) -> NDArray[np.int8]:
        """0 free, 100 blocked, -1 unknown."""
        return _OCCUPANCY.take(self.cells)

    @cached_property
    def kinds(self) -> U8:
        """The ground's kind, as an index into `kind_names`; 255 where no ground is known."""
        return _KINDS.take(self.cells)

    def at(self, ahead: ArrayLike, left: ArrayLike) -> NDArray[np.int8]:
        """The occupancy at points in metres. It is unknown off the map."""
        return np.asarray(_OCCUPANCY[self._cells_at(ahead, left)])

    def kind_at(self, ahead: ArrayLike, left: ArrayLike) -> U8:
        return np.asarray(_KINDS[self._cells_at(ahead, left)])

    def clear_ahead(self, width: float, unseen: float = 0.0) -> float:
        """Metres for which a lane of this width is free.

        Unknown ground ends it too, except within `unseen` metres where no obstacle was ever seen.
        """
        if not 0 < width <= 2 * ASIDE:
            raise InputError(f"width must be over 0 and at most {2 * ASIDE:g} metres, not {width}")
        half = int(np.ceil(width / 2 / CELL - 1e-6))
        lane = self.cells[SHAPE[0] // 2 - half : SHAPE[0] // 2 + half, round(BEHIND / CELL) :]
        excused = (lane == UNSEEN) & (np.arange(1, lane.shape[1] + 1) * CELL <= unseen)
        ends = ((lane >= BLOCKED_GROUND) & ~excused).any(axis=0)
        length = int(np.append(ends, True).argmax())
        return round(CELL * length, 1) if length and lane[:, length - 1].max() < BLOCKED_GROUND else 0.0

    def _cells_at(self, ahead: ArrayLike, left: ArrayLike) -> U8:
        rows, columns = np.broadcast_arrays(np.add(left, ASIDE) / CELL, np.add(ahead, BEHIND) / CELL)
        inside = (rows >= 0) & (rows < SHAPE[0]) & (columns >= 0) & (columns < SHAPE[1])
        cells = self.cells[np.where(inside, rows, 0).astype(int), np.where(inside, columns, 0).astype(int)]
        return np.where(inside, cells, np.uint8(UNSEEN))
