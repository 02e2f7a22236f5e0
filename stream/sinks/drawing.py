"""A result drawn on its frame: kinds as a tint with a key, things as boxes, and the map from above."""

import math
from collections.abc import Collection, Iterable
from functools import lru_cache

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.models.classes import UNKNOWN
from skyground.models.kinds import kind_palette
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result
from skyground.stream.sinks.lettering import WHITE, draw_text, text_size
from skyground.stream.sinks.top_down import MOVING, UNSEEN, draw_top_down, thing_colour

Box = tuple[int, int, int, int]  # left, top, right, bottom

TINT = 0.45
_LEAST_SHARE = 0.001  # of the picture, for a kind to be in the key
_LEAST_SPEED = 0.3  # metres a second, against the camera; less may be noise
_LEAST_TEXT = 11  # pixels
_LEAST_LINES = 12  # of text that would fit a picture's shorter side, for it to have room for a key and a map


def draw_result(
    bgr: U8 | None, result: Result, *, key: bool = True, inset: bool = True, listed: Collection[int] = ()
) -> U8:
    """A new BGR picture. `bgr` is the upright frame at any size, or None for plain colours.

    Text suits the size of `bgr`, so shrink a frame before drawing on it. The key holds the `listed` kinds too.
    """
    height, width = (result.height, result.width) if bgr is None else bgr.shape[:2]
    cells = _colours(result.kind_names).take(result.segment_kinds, axis=0).take(result.segment_map, axis=0)
    picture = np.asarray(cv2.resize(cells, (width, height)), np.uint8)
    if bgr is not None:
        cv2.addWeighted(bgr, 1 - TINT, picture, TINT, 0, dst=picture)

    size = max(_LEAST_TEXT, round(0.25 * math.sqrt(width * height) ** 0.63))  # 12 at 360p, and 24 at 1080p
    roomy = min(width, height) >= _LEAST_LINES * size
    things = nearest_first(result.things)  # so that they keep their captions
    boxes = [_draw_box(picture, result, thing, size) for thing in things]
    taken = []
    if inset and roomy and result.scan:
        taken.append(_draw_inset(picture, result, size))
    if key and roomy:
        beside = picture[:, : taken[0][0] - size // 2] if taken else picture
        taken.append(_draw_key(beside, result.kind_names, sorted({*listed, *kinds_present(result)}), size))
    for thing, box in zip(things, boxes, strict=True):
        _draw_caption(picture, thing, caption(thing), box, size, taken)
    return picture


def kinds_present(result: Result) -> set[int]:
    """The ids of the kinds that cover enough to be seen, or are a thing's. 255 is unknown."""
    cells = np.bincount(result.segment_kinds.take(result.segment_map[::2, ::2]).ravel())
    covering = np.flatnonzero(cells >= _LEAST_SHARE * cells.sum()).tolist()
    return {*covering, *(result.kind_names.index(thing.kind) for thing in result.things)}


def caption(thing: Thing) -> list[str]:
    """What is known of a thing, the most telling first."""
    metres = math.hypot(*thing.position) if thing.position else math.nan
    distance = [f"{_figure(metres)} m"] if thing.position else []
    motion = [] if math.isnan(thing.moving) else ["moving" if thing.is_moving else "still"]
    speed = []
    if thing.position and thing.velocity and (relative := math.hypot(*thing.velocity)) >= _LEAST_SPEED:
        away = np.dot(thing.position, thing.velocity)
        course = "passing" if abs(away) <= metres * relative / 2 else "leaving" if away > 0 else "closing"
        speed = [f"{course} {_figure(relative)} m/s"]
    return [f"{thing.kind} {thing.id}", *distance, *speed, *motion]


def _figure(value: float) -> str:
    return f"{value:.{int(value < 9.95)}f}"


def nearest_first(things: Iterable[Thing]) -> list[Thing]:
    """Of those with no position, which come last, the lowest in the picture is likely to be the nearest."""
    return sorted(things, key=lambda thing: (math.hypot(*thing.position or [math.inf]), -thing.box[3]))


@lru_cache(maxsize=8)
def _colours(names: tuple[str, ...]) -> U8:
    return kind_palette(names)[:, ::-1].copy()


def _draw_box(picture: U8, result: Result, thing: Thing, size: int) -> Box:
    scales = (picture.shape[1] / result.width, picture.shape[0] / result.height) * 2
    left, top, right, bottom = (round(edge * scale) for edge, scale in zip(thing.box, scales, strict=True))
    thickness = max(1, round(size / 12)) + thing.is_moving
    cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), thing_colour(thing), thickness)
    return left, top, right, bottom


def _draw_caption(picture: U8, thing: Thing, words: list[str], box: Box, size: int, taken: list[Box]) -> None:
    """Above its box or below it, with as many words as fit clear of what is `taken`."""
    pad = size // 3
    for text in [*(" · ".join(words[:count]) for count in range(len(words), 0, -1)), str(thing.id)]:
        width, height = text_size(text, size)
        width += 2 * pad
        for x, y in ((box[0], box[1] - height), (box[2] - width, box[1] - height), (box[0], box[3])):
            x, y = max(min(x, picture.shape[1] - width), 0), max(min(y, picture.shape[0] - height), 0)
            if not any(
                x < right and left < x + width and y < low and top < y + height for left, top, right, low in taken
            ):
                taken.append((x, y, x + width, y + height))
                _darken(picture, taken[-1])
                draw_text(picture, text, x + pad, y, size, MOVING if thing.is_moving else WHITE)
                return


def _draw_key(picture: U8, names: tuple[str, ...], kinds: list[int], size: int) -> Box:
    """In the top left corner, which is mostly sky: the bottom holds the nearest ground."""
    width, swatch, step = picture.shape[1], round(0.9 * size), round(1.6 * size)
    entries, x, line, right = [], size, 0, 0
    for kind in kinds:
        name = "unknown" if kind == UNKNOWN else names[kind]
        length = round(1.25 * size) + text_size(name, size)[0]
        if x + length > width and x > size:
            x, line = size, line + 1
        entries.append((kind, name, x, line))
        x += length + size
        right = max(right, x)
    box = 0, 0, min(right, width), (line + 1) * step + size // 4
    _darken(picture, box)
    for kind, name, x, line in entries:
        y = line * step + size // 4
        corners = (x, y + size // 5), (x + swatch, y + size // 5 + swatch)
        cv2.rectangle(picture, *corners, _colours(names)[kind].tolist(), cv2.FILLED)
        if kind == UNKNOWN:
            cv2.rectangle(picture, *corners, WHITE)
        draw_text(picture, name, x + 1.25 * size, y, size)
    return box


def _draw_inset(picture: U8, result: Result, size: int) -> Box:
    """In the top right corner, which is mostly sky."""
    height, margin = round(0.36 * min(picture.shape[:2])), size // 2
    left, right, bottom = picture.shape[1] - margin - round(1.3 * height), picture.shape[1] - margin, margin + height
    picture[margin:bottom, left:right] = draw_top_down(result, (right - left, height))
    return left, margin, right, bottom


def _darken(picture: U8, box: Box) -> None:
    under = picture[box[1] : box[3], box[0] : box[2]]
    under[:] = cv2.addWeighted(under, 0.2, np.full_like(under, UNSEEN), 0.8, 0)
