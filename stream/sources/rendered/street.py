"""The scenery of the built-in drive: textured rectangles, in metres, with x right, y down and z along the road."""

from typing import NamedTuple

import numpy as np

from skyground.arrays import F32, U8
from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID
from skyground.stream.sources.rendered import textures as paint

Vector = tuple[float, float, float]
Texture = tuple[int, int]  # first texel and size

LENGTH = 240.0  # the street repeats after this
STRETCH = 12.0  # the ground is laid in pieces this long
KERB = 5.4
FAR = 4000.0
CAR_WIDTH, CAR_LENGTH = 1.8, 4.2

WALLS = [(72, 92, 150), (150, 178, 196), (100, 120, 146), (178, 184, 186), (66, 78, 112)]
LEAVES = [(44, 104, 68), (40, 112, 92), (48, 88, 54)]
PAINTS = [(42, 38, 170), (196, 194, 190), (128, 72, 40), (70, 66, 64)]


class Quad(NamedTuple):
    corner: Vector  # where the texture's top left lies at time 0
    across: Vector
    down: Vector
    texture: Texture
    label: int
    repeats: tuple[float, float] = (1, 1)
    velocity: Vector = (0, 0, 0)
    anchor: float = np.nan  # the z by which a thing is moved on a whole LENGTH at once; NaN for what never is
    backdrop: bool = False  # so far off that it keeps its place in the picture


class CarTextures(NamedTuple):
    rear: Texture
    front: Texture
    side: Texture
    screen: Texture
    windows: Texture
    top: Texture


class Street:
    def __init__(self, seed: int, traffic: bool, parking: bool) -> None:
        self.quads: list[Quad] = []
        self._rng = np.random.default_rng(seed)
        self._sheets: list[U8] = []
        self._cars = [self._paint_car(colour) for colour in PAINTS]
        self._add_backdrop()
        self._add_ground()
        self._add_buildings()
        self._add_trees()
        self._add_traffic(traffic, parking)

    @property
    def texels(self) -> U8:
        return np.concatenate(self._sheets)

    def add_crossing_car(self, left: float, z: float, velocity: Vector) -> None:
        """A car seen side on, with its near side at `z`."""
        car = self._cars[0]
        for x, length, top, height, inset, texture in [
            (left, CAR_LENGTH, -0.95, 0.95, 0, car.side),
            (left + 1.0, 2.8, -1.5, 0.56, 0.05, car.windows),
        ]:
            corner = (x, top, z + inset)
            self.quads.append(Quad(corner, (length, 0, 0), (0, height, 0), texture, OBJECT, velocity=velocity))

    def _store(self, texture: F32) -> Texture:
        first = sum(map(len, self._sheets))
        self._sheets.append(paint.rip_map(texture))
        return first, len(texture)

    def _paint_car(self, colour: paint.Colour) -> CarTextures:
        rng = self._rng
        textures = [
            paint.car_end(rng, colour, lamp=(30, 24, 200)),
            paint.car_end(rng, colour, lamp=(235, 240, 240)),
            paint.car_side(rng, colour),
            paint.car_cabin(rng, colour, windows=1),
            paint.car_cabin(rng, colour, windows=2),
            paint.plain(rng, colour, 0.03, 16) + np.array((34, 28, 22, 0), np.float32),
        ]
        return CarTextures(*map(self._store, textures))

    def _add_backdrop(self) -> None:
        sky, woods = self._store(paint.sky(self._rng)), self._store(paint.woods(self._rng))
        self.quads += [
            Quad((-FAR, -0.7 * FAR, FAR), (2 * FAR, 0, 0), (0, 0.72 * FAR, 0), sky, SKY, backdrop=True),
            Quad((-400, -16, 200), (800, 0, 0), (0, 18, 0), woods, POROUS, (12, 1), backdrop=True),
        ]

    def _add_ground(self) -> None:
        road, pavement = self._store(paint.road(self._rng)), self._store(paint.pavement(self._rng))
        grass = self._store(paint.plain(self._rng, (62, 116, 92), 0.16))
        strips = [(-KERB, 2 * KERB, road, (1, 1)), (KERB, 3, pavement, (1, 4)), (-KERB - 3, 3, pavement, (1, 4))]
        strips += [(KERB + 3, 240, grass, (40, 2)), (-KERB - 243, 240, grass, (40, 2))]
        for z in np.arange(0, LENGTH, STRETCH).tolist():
            for x, width, texture, repeats in strips:
                # The overlap leaves no pixel between two pieces.
                across, along = (width + 1e-3, 0, 0), (0, 0, STRETCH + 1e-3)
                self.quads.append(Quad((x, 0, z), across, along, texture, GROUND, repeats, anchor=z))

    def _add_buildings(self) -> None:
        facades = [paint.facade(self._rng, wall) for wall in WALLS]
        shade = np.array((0.8, 0.76, 0.72, 1), np.float32)
        walls = [(self._store(facade), self._store(facade * shade)) for facade in facades]
        for side in (-1, 1):
            for z in np.arange(0, LENGTH, 15.0).tolist():
                if self._rng.random() < 0.25:
                    continue
                sunny, shaded = walls[self._rng.integers(len(walls))]
                x, height, length = self._rng.uniform((9.5, 8, 12), (13, 14, 15)).tolist()
                corner, down = (side * x, -height, z), (0, height, 0)
                self.quads += [
                    Quad(corner, (0, 0, length), down, sunny if side > 0 else shaded, SOLID, anchor=z),
                    Quad(corner, (side * 12, 0, 0), down, shaded if side > 0 else sunny, SOLID, anchor=z),
                ]

    def _add_trees(self) -> None:
        trees = [self._store(paint.tree(self._rng, leaf)) for leaf in LEAVES]
        for side in (-1, 1):
            for z in (np.arange(4, LENGTH, 20.0) + self._rng.uniform(0, 14, 12)).tolist():
                height, texture = self._rng.uniform(5.5, 8.5), trees[self._rng.integers(len(trees))]
                corner = (side * (KERB + 2.2) - 0.4 * height, -height, z)
                self.quads.append(Quad(corner, (0.8 * height, 0, 0), (0, height, 0), texture, POROUS, anchor=z))

    def _add_traffic(self, moving: bool, parking: bool) -> None:
        """The camera's own lane is left clear, so that at no speed does it run into a car."""
        for z in np.arange(0, LENGTH, 30.0).tolist():
            self._add_car(-2.6, z + self._rng.uniform(12, 26), speed=-7.0 * moving)
            if parking:
                self._add_car(3.55, z + self._rng.uniform(10, 24), speed=0)

    def _add_car(self, left: float, z: float, speed: float) -> None:
        car = self._cars[self._rng.integers(len(self._cars))]
        parked = left > 0
        side, inward = (left, 0.2) if parked else (left + CAR_WIDTH, -0.2)  # the side that the camera sees
        faces = [
            ((left, -0.95, z), (CAR_WIDTH, 0, 0), (0, 0.95, 0), car.rear if parked else car.front),
            ((side, -0.95, z + CAR_LENGTH), (0, 0, -CAR_LENGTH), (0, 0.95, 0), car.side),
            ((left + 0.04, -0.94, z), (CAR_WIDTH - 0.08, 0, 0), (0, 0, CAR_LENGTH), car.top),
            ((left + 0.06, -1.5, z + 0.7), (CAR_WIDTH - 0.12, 0, 0), (0, 0.56, 0), car.screen),
            ((side + inward, -1.48, z + 0.4), (0, 0, 2.8), (0, 0.55, 0), car.windows),
        ]
        self.quads += [Quad(*face, OBJECT, velocity=(0, 0, speed), anchor=z) for face in faces]
