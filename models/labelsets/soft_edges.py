"""Telling the blended colours of a smoothed edge from classes."""

from collections.abc import Collection
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.models.classes import UNKNOWN
from skyground.models.labelsets.masks import KNOWN_PALETTES, VOC_VOID, Colour, MaskFile, read_mask_file

MOST_CLASSES = 64
_MOST_COLOURS = 20_000  # more is a photograph
_ROUNDING = 2.0  # grey levels by which a blend may miss the line between its two colours
_REACH = np.ones((7, 7), np.uint8)  # an edge has both of its sides within this


def find_blends(mask: MaskFile, listed: Collection[object] = ()) -> dict[int, Colour]:
    """The codes that are only blends along edges, each with the nearest colour that fills an area.

    A blend fills no 3x3 square, and lies between its neighbours both in the picture and in colour.
    """
    codes, first, index = np.unique(mask.codes, return_index=True, return_inverse=True)
    index = index.reshape(mask.codes.shape)
    rgb = mask.rgba[..., :3]
    colours, opaque = rgb.reshape(-1, 3)[first], mask.opaque.ravel()[first]
    if len(codes) > _MOST_COLOURS or _are_ids({tuple(colour) for colour in colours[opaque].tolist()}):
        return {}
    plane, square = index.astype(np.float32), np.ones((3, 3), np.uint8)
    filled = np.isin(np.arange(len(codes)), index[cv2.erode(plane, square) == cv2.dilate(plane, square)]) & opaque
    if not 2 <= filled.sum() <= MOST_CLASSES + 1:
        return {}

    area = filled[index][..., None]
    least = cv2.erode(np.where(area, rgb, 255).astype(np.uint8), _REACH)
    most = cv2.dilate(np.where(area, rgb, 0).astype(np.uint8), _REACH)
    between = ((least <= rgb) & (rgb <= most)).all(2)
    on_edges = np.bincount(index.ravel(), between.ravel()) > np.bincount(index.ravel()) / 2
    unlisted = np.array([tuple(colour) not in listed for colour in colours.tolist()])
    thin = ~filled & opaque & unlisted

    ends, points = np.array(sorted(colours[filled].tolist(), key=sum), np.float64), colours.astype(np.float64)
    mixed = np.zeros(len(codes), bool)
    for one, other in combinations(ends, 2):
        step = other - one
        share = ((points - one) @ step / max(step @ step, 1)).clip(0, 1)
        mixed |= np.abs(one + share[:, None] * step - points).max(1) <= _ROUNDING
    # One such colour may be a thin class. Where three areas meet, a blend is on no line between two.
    if (thin & on_edges & mixed).sum() < 2:
        return {}
    blends = thin & (on_edges | mixed)
    nearest = ends[np.square(points[blends, None] - ends).sum(2).argmin(1)]  # the darker, at a tie
    return dict(zip(codes[blends].tolist(), map(tuple, nearest.astype(int).tolist()), strict=True))


def read_binary(path: Path) -> U8:
    """HxW: 0 on the ground, which is transparent or else black, 1 on anything else, and 255 for void."""
    file = read_mask_file(path)
    rgb, opaque = file.rgba[..., :3].copy(), file.opaque
    blends = find_blends(file)
    edge = np.isin(file.codes, list(blends))
    rgb[edge] = np.array([blends[code] for code in file.codes[edge].tolist()]).reshape(-1, 3)
    brightness = rgb.max(2)
    numbers = file.codes if file.palette else brightness
    # Half of the brightest value cuts a soft edge in its middle. Ids and dark class colours have no such edge.
    soft = len(np.unique(brightness)) > MOST_CLASSES
    shape = brightness > (brightness.max() // 2 if soft else 0) if opaque.all() else opaque
    void = (rgb == VOC_VOID).all(2)
    if numbers[numbers != UNKNOWN].max(initial=0) <= MOST_CLASSES:  # small ids, so 255 is not the top of an edge
        void |= numbers == UNKNOWN
    # With nothing else on the ground, what looks like void is the object.
    has_void = not soft and (shape & ~void).any()
    return np.where(shape & void & has_void, UNKNOWN, shape).astype(np.uint8)


def _are_ids(colours: set[Colour]) -> bool:
    """Small ids and the colours of a known palette lie between one another by nature."""
    small = {(level,) * 3 for level in (*range(MOST_CLASSES + 1), UNKNOWN)}
    return colours <= small or any(colours <= palette.keys() for palette in KNOWN_PALETTES)
