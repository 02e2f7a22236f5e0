"""Stands cutouts on a view's ground: the training sets hold few crowds, few near things and nothing lying down."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.models.boxes import areas, window
from skyground.models.classes import GROUND
from skyground.models.kinds import BOXED_KINDS
from skyground.models.training.viewpoints import log_uniform
from skyground.tools.training.encoder.targets import ANY, DOUBTFUL, Example, kind_set, labels_of

MOST_ENLARGEMENT = 3.5
_PATCH = 64  # pixels a side, of grass
DARK_SHARES = 0.15, 0.35  # of obstacles, and of boxed things: black clothes, tyres, and things in shade
LYING_SHARE, NEAR_SHARE = 0.22, 0.06  # of people, and of all things: so near that the picture's edge cuts them


class Cutout(NamedTuple):
    bgra: U8
    group: str
    kind: str | None  # None for a mark on the ground, which changes no label


class Group(NamedTuple):
    chance: float
    metres: tuple[float, float]  # the range of the longer side
    boxed: bool = False


GROUPS = {
    "person": Group(0.3, (1.2, 2.0), boxed=True),
    "vehicle": Group(0.07, (2.0, 4.5), boxed=True),
    "animal": Group(0.11, (0.4, 1.5), boxed=True),
    "pole": Group(0.11, (0.6, 3.0)),
    "fence": Group(0.03, (1.0, 2.5)),
    "hydrant": Group(0.01, (0.5, 1.0)),
    "other": Group(0.05, (0.25, 1.2)),
    "drawn": Group(0.42, (0.18, 1.2)),
    "mark": Group(0.08, (0.4, 2.0)),
    "grass": Group(0, (1, 1)),  # not stood on the ground, but laid by `verge`
}


def by_group(cutouts: Iterable[Cutout]) -> dict[str, list[Cutout]]:
    groups: dict[str, list[Cutout]] = {}
    for cutout in cutouts:
        if cutout.group in GROUPS:
            groups.setdefault(cutout.group, []).append(cutout)
    return groups


def paste(view: Example, cutouts: Mapping[str, Sequence[Cutout]], rng: np.random.Generator) -> Example:
    """Up to a dozen, the far ones first. The view's picture and sets are changed in place."""
    rows = len(view.sets)
    places = np.argwhere(labels_of(view.sets[::3, ::3]) == GROUND) * 3
    if len(places) < 100:
        return view
    # On flat ground, a metre spans the rows below the horizon over the camera's height.
    horizon = places[len(places) // 100, 0] - rows * (rng.uniform(0.02, 0.12) if places[0, 0] else rng.uniform(0.2, 1))
    camera_m = log_uniform(rng, 0.5, 2.5)
    chances = 1 / (places[:, 0] - horizon + 0.1 * rows).clip(min=0.1 * rows) ** 1.5
    feet = rng.choice(places, int(log_uniform(rng, 1.5, 13)), p=chances / chances.sum())
    feet[:, 0] = np.where(rng.random(len(feet)) < NEAR_SHARE, rows * rng.uniform(0.9, 1.3), feet[:, 0])
    odds = np.array([GROUPS[name].chance for name in cutouts])
    boxes, hidden = view.boxes.copy(), np.zeros(len(view.boxes))
    for y, x in sorted(feet.tolist()):
        choices = cutouts[rng.choice(list(cutouts), p=odds / odds.sum())]
        cutout = choices[int(rng.integers(len(choices)))]
        group = GROUPS[cutout.group]
        if not cutout.kind and not view.sets[min(y, rows - 1), x] & kind_set(["road", "pavement"]):
            continue  # a patch on a trail is a puddle
        pixels = log_uniform(rng, *group.metres) * max(y - horizon, 0.03 * rows) / camera_m
        cover, box = _draw(view.bgr, _posed(cutout, max(pixels, 14 if group.boxed else 6), rng), (x, y), cutout, rng)
        if cutout.kind and cover.any():
            view.sets[cover > 0.45] = kind_set([cutout.kind])
            hidden += [cover[window(other)].sum() for other in boxes] / areas(boxes).clip(min=1)
            if group.boxed:
                boxes = np.vstack([boxes, [*box, BOXED_KINDS.index(cutout.kind)]], dtype=np.float32)
                hidden = np.append(hidden, 0)
    boxes[hidden > 0.5, 4] = DOUBTFUL
    return view._replace(boxes=boxes)


def grass_patches(example: Example, rng: np.random.Generator) -> list[Cutout]:
    """One, if the picture has so much grass."""
    grass = (example.sets == kind_set(["grass"])).view(np.uint8)
    middles = np.argwhere(cv2.erode(grass, np.ones((_PATCH, _PATCH), np.uint8), borderValue=(0,)))
    if not len(middles):
        return []
    top, left = rng.choice(middles) - _PATCH // 2
    bgra = cv2.cvtColor(example.bgr[top : top + _PATCH, left : left + _PATCH], cv2.COLOR_BGR2BGRA)
    return [Cutout(np.asarray(bgra), "grass", "grass")]


def verge(view: Example, patches: Sequence[Cutout], rng: np.random.Generator) -> None:
    """In place: grass on some of the pavement. The towns in the data have no verges, so all beside a road is paved."""
    count, parts = cv2.connectedComponents((view.sets == kind_set(["pavement"])).view(np.uint8))
    chosen = np.append(False, rng.random(count - 1) < 0.6)[parts]
    if rng.random() < 0.5:  # a strip along the kerb, with the pavement behind it
        away = cv2.distanceTransform((view.sets != kind_set(["road"])).view(np.uint8), cv2.DIST_L2, 3)
        chosen &= away < rng.uniform(0.03, 0.15) * np.arange(len(away))[:, None]
    if not chosen.any():
        return
    scale = log_uniform(rng, 0.35, 1.2) * np.diag([1, rng.uniform(0.4, 1), 0])[:2]
    patch = patches[int(rng.integers(len(patches)))].bgra[..., :3]
    grass = cv2.warpAffine(patch, scale, parts.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    light = cv2.blur(view.bgr[..., 1], (7, 5)) + np.float32(5)  # keeps the shadows
    light *= rng.uniform(0.6, 1.2) * min(1, 1.2 * light[chosen].mean() / (patch.mean() + 5)) / light[chosen].mean()
    view.bgr[chosen], view.sets[chosen] = (grass * light[..., None]).clip(0, 255)[chosen], kind_set(["grass"])


def resurface(view: Example, rng: np.random.Generator) -> None:
    """In place, and no label changes: painted patches on the road, and pavement in the road's colour.

    A kerb parts the two, and in each town their surfaces differ in another way.
    """
    road, pavement = (view.sets == kind_set([name]) for name in ("road", "pavement"))
    if road.sum() < 100:
        return
    if pavement.any() and rng.random() < 0.5:
        gain = (view.bgr[road].mean(0) + 1) / (view.bgr[pavement].mean(0) + 1) * log_uniform(rng, 0.8, 1.4)
        view.bgr[pavement] = (view.bgr[pavement] * gain).clip(0, 255)
    places = np.argwhere(road)[:, ::-1]
    for centre in rng.choice(places, rng.integers(3)):
        reach = (centre[1] - places[:, 1].min() + 5) * rng.uniform(0.5, 1.5) * np.array([rng.uniform(0.6, 2), 0.4])
        corners = centre + reach * (np.array([[-0.7, -1], [0.7, -1], [1, 1], [-1, 1]]) + rng.normal(0, 0.2, (4, 2)))
        patch, lines = np.zeros((2, *road.shape), np.uint8)
        cv2.fillPoly(patch, [corners.astype(np.int32)], (1,))
        strokes = corners if rng.random() < 0.5 else centre + reach * rng.uniform(-0.7, 0.7, (8, 2))
        cv2.polylines(lines, [strokes.astype(np.int32)], True, (1,), 1 + int(reach[1] / 15))
        tint = np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.08, 3) + rng.uniform(0, 0.2) * np.array([-1, -0.5, 1]))
        worn = road & (lines > 0) & (rng.random(road.shape) < rng.uniform(-0.4, 1.4))
        for part, gain in (road & (patch > 0), tint), (worn, rng.uniform(1.3, 2.2)):
            view.bgr[part] = (view.bgr[part] * gain).clip(0, 255)


def smudge(view: Example, rng: np.random.Generator) -> None:
    """In place: an opaque, unfocused spot on the lens. The ground that it hides must not be called clear."""
    ground = labels_of(view.sets) == GROUND
    if not ground.any():
        return
    radius, cover = ground.size**0.5 * log_uniform(rng, 0.04, 0.2), np.zeros(ground.shape, np.float32)
    centre = rng.choice(np.argwhere(ground))[::-1]
    for _ in range(rng.integers(1, 5)):
        axes = (2 * radius * rng.uniform(0.6, 1.1, 2)).tolist()
        cv2.ellipse(cover, ((centre + rng.normal(0, 0.35 * radius, 2)).tolist(), axes, rng.uniform(0, 180)), (1,), -1)
    cover = np.asarray(cv2.GaussianBlur(cover, (0, 0), radius * log_uniform(rng, 0.03, 0.25)))
    mud = np.array([0.55, 0.8, 1]) ** rng.uniform(-0.2, 1.6) * np.exp(rng.normal(0, 0.06, 3))
    colour = np.full_like(view.bgr, (log_uniform(rng, 15, 200) * mud).clip(0, 255))
    view.bgr[:] = cv2.blendLinear(view.bgr, colour, 1 - cover, cover)
    view.sets[cover > 0.3] = ANY
    view.sets[ground & (cover > 0.6)] = kind_set(["other"])
    view.boxes[[cover[window(box)].sum() > 0.4 * cover[window(box)].size for box in view.boxes], 4] = DOUBTFUL


def _posed(cutout: Cutout, pixels: float, rng: np.random.Generator) -> U8:
    """BGRA, with its longer side about `pixels` long."""
    bgra, stretch = cutout.bgra[:, :: rng.choice([-1, 1])], log_uniform(rng, 0.85, 1.18)
    if cutout.group == "person" and rng.random() < LYING_SHARE:
        bgra, stretch = np.rot90(bgra, rng.choice([-1, 1])), log_uniform(rng, 1, 1.6)
    elif cutout.group == "pole":
        stretch = log_uniform(rng, 0.35, 1.2)
    scale = min(pixels / max(bgra.shape[:2]), MOST_ENLARGEMENT)
    size = max(2, round(bgra.shape[1] * scale * min(stretch, 1))), max(2, round(len(bgra) * scale / max(stretch, 1)))
    return np.asarray(cv2.resize(bgra, size, interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR))


def _draw(bgr: U8, bgra: U8, foot: tuple[int, int], cutout: Cutout, rng: np.random.Generator) -> tuple[F32, F32]:
    """In the light of the ground there, with a shadow. Returns how much of each pixel it covers, and its box."""
    (x, y), (height, width), size = foot, bgra.shape[:2], bgr.shape[1::-1]
    shift = np.array([[1, 0, x - width // 2], [0, 1, y - height + 1]], np.float32)
    light = np.clip(bgr[min(y, size[1] - 1), x].mean() / 100, 0.6, 1.1) * log_uniform(rng, 0.6, 1.25)
    light *= log_uniform(rng, 0.15, 0.6) if rng.random() < DARK_SHARES[GROUPS[cutout.group].boxed] else 1
    channels = rng.permutation(3) if cutout.group not in ("person", "animal") and rng.random() < 0.4 else [0, 1, 2]
    lit = cv2.transform(bgra, np.eye(4)[channels] * light)
    placed = cv2.warpAffine(lit, shift, size, borderMode=cv2.BORDER_REPLICATE)
    cover = np.asarray(cv2.warpAffine(bgra[..., 3], shift, size) / np.float32(255))
    if cutout.kind:
        shadow = np.zeros_like(cover)
        axes = round(width * rng.uniform(0.4, 0.8)), max(round(min(height, width) * rng.uniform(0.05, 0.2)), 1)
        cv2.ellipse(shadow, (int(x + width * rng.uniform(-0.3, 0.3)), y), axes, 0, 0, 360, (rng.uniform(0, 0.6),), -1)
        shadow = np.asarray(cv2.blur(shadow, (3, 3)))
        bgr[:] = cv2.blendLinear(bgr, np.zeros_like(bgr), 1 - shadow, shadow)
    soft = cv2.GaussianBlur(cover, (3, 3), 0.5)
    bgr[:] = cv2.blendLinear(bgr, cv2.GaussianBlur(placed, (3, 3), rng.uniform(0.2, 0.7)), 1 - soft, soft)
    left, top, across, down = cv2.boundingRect((cover > 0.45).astype(np.uint8))
    return cover, np.array([left, top, left + across, top + down], np.float32)
