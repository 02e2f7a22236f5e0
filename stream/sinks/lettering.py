"""Text on pictures. OpenCV 4 draws only ASCII, and users name their kinds in any script."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skyground.arrays import U8

Colour = tuple[int, int, int]  # BGR

WHITE: Colour = (255, 255, 255)

# Pillow's own font holds little beyond ASCII. It looks for these among the system's.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSans-Regular.ttf",
    "NotoSansCJK-Regular.ttc",
    "wqy-microhei.ttc",
    "DroidSansFallbackFull.ttf",
    "FreeSerif.ttf",
    "Arial Unicode.ttf",
)
_LONGEST = 120  # characters


def text_size(text: str, size: int) -> tuple[int, int]:
    """The width and height of one line in a font of `size` pixels."""
    height, width = _text_mask(text, size).shape
    return width, height


def draw_text(bgr: U8, text: str, x: float, y: float, size: int, colour: Colour = WHITE) -> None:
    """One line, whose top left corner is at `x`, `y`. What lies outside the picture is cut off."""
    mask, left, top = _text_mask(text, size), round(x), round(y)
    mask = mask[max(-top, 0) :, max(-left, 0) :]
    under = bgr[max(top, 0) :, max(left, 0) :][: mask.shape[0], : mask.shape[1]]
    if under.size:
        share = mask[: under.shape[0], : under.shape[1]] / np.float32(255)
        under[:] = cv2.blendLinear(np.full_like(under, colour), under, share, 1 - share)


@lru_cache(maxsize=1024)
def _text_mask(text: str, size: int) -> U8:
    text = unicodedata.normalize("NFC", " ".join(text[:_LONGEST].split()))
    font = next((font for font in _fonts(size) if all(_has_glyph(font, letter) for letter in text)), None)
    if font is None:  # escapes keep names apart, which empty boxes would not
        font, text = _font(None, size), text.encode("ascii", "backslashreplace").decode()
    mask = Image.new("L", (int(font.getlength(text)) + 1, round(1.35 * size)))
    ImageDraw.Draw(mask).text((0, round(1.02 * size)), text, 255, font, anchor="ls")
    return np.asarray(mask)


def _fonts(size: int) -> Iterator[Any]:
    return filter(None, (_font(name, size) for name in (None, *_SYSTEM_FONTS)))


@lru_cache(maxsize=64)
def _font(name: str | None, size: int) -> Any:
    with suppress(OSError):
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    return None


@lru_cache(maxsize=4096)
def _has_glyph(font: Any, letter: str) -> bool:
    """A font draws every letter that it lacks as it draws U+FFFF, which is none."""
    return letter.isascii() or bytes(font.getmask(letter)) != bytes(font.getmask("\uffff"))
