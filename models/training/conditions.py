"""The photometric half of augmentation: light, weather and the camera's faults.

Each condition takes a picture, its labels and a generator, and returns a new picture. None moves a boundary.
"""

import cv2
import numpy as np
from cv2.typing import MatLike

from skyground.arrays import F32, U8
from skyground.models.classes import GROUND, OBJECT, POROUS, SKY
from skyground.models.training.viewpoints import log_uniform

GREY_WEIGHTS = np.array([0.114, 0.587, 0.299])  # blue, green, red
_LAMP_COLOURS = ((40, 60, 255), (200, 240, 255), (255, 250, 245), (90, 190, 255))


def _bytes(picture: MatLike) -> U8:
    return np.asarray(picture, np.uint8)


def _scale(bgr: U8, gain: MatLike) -> U8:
    return _bytes(cv2.multiply(bgr, cv2.merge([gain.astype(np.float32)] * 3), dtype=cv2.CV_8U))


def _blend(bgr: U8, other: MatLike, share: MatLike) -> U8:
    share = share.astype(np.float32)
    return _bytes(cv2.blendLinear(bgr, other, 1 - share, share))


def _clouds(labels: U8, rng: np.random.Generator, across: int, down: int) -> F32:
    """Smooth noise of about unit spread, with that many bumps each way."""
    coarse = rng.standard_normal((down, across), np.float32)
    return np.asarray(cv2.resize(coarse, labels.shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def _soft_mask(labels: U8, label: int, reach: int = 3) -> F32:
    return np.asarray(cv2.blur((labels == label).astype(np.float32), (reach, reach)), np.float32)


def shadows(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    """Hard, dappled shade on everything but the sky."""
    field = _clouds(labels, rng, 4, 7) + rng.uniform(0.1, 0.6) * _clouds(labels, rng, 24, 48)
    shade = (field * rng.uniform(3, 12)).clip(0, 1) * (1 - _soft_mask(labels, SKY))
    return _scale(bgr, rng.uniform(1.0, 1.35) * (1 - rng.uniform(0.25, 0.7) * shade))


def haze(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    """Fog or smog, which thickens up the picture, where things are further away."""
    air = rng.uniform(150, 240) + rng.uniform(-12, 12, 3)
    distance = np.linspace(1.3, rng.uniform(0.2, 0.8), len(labels), dtype=np.float32)[:, None]
    thickness = rng.uniform(0.15, 0.6) * (distance + 0.12 * _clouds(labels, rng, 3, 3))
    return _blend(bgr, cv2.transform(bgr, np.column_stack([np.zeros((3, 3)), air])), thickness.clip(0, 0.85))


def night(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    """A dark sky, pools of headlight and street light, lamps that flare and shine on a wet road, and a dim sensor."""
    rows, columns = labels.shape
    across = (np.linspace(0, 1, columns, dtype=np.float32) - rng.uniform(0.3, 0.7)) / rng.uniform(0.15, 0.6)
    down = (np.linspace(0, 1, rows, dtype=np.float32) - rng.uniform(0.7, 0.95)) / rng.uniform(0.12, 0.35)
    gain = log_uniform(rng, 0.08, 0.6) * np.exp(rng.uniform(0.3, 0.7) * _clouds(labels, rng, 6, 4))
    gain += rng.uniform(0.1, 0.8) * np.outer(np.exp(-(down**2)), np.exp(-(across**2)))
    for label, least in ((POROUS, 0.25), (OBJECT, 0.4)):  # leaves and paintwork return little light
        gain *= 1 - rng.uniform(0, 1 - least) * _soft_mask(labels, label)
    gamma = np.rint(255 * np.linspace(0, 1, 256) ** rng.uniform(1, 1.5)).astype(np.uint8)
    sodium = np.diag([rng.uniform(0.35, 1.1), rng.uniform(0.7, 1.0), 1.0])
    tinted = _bytes(cv2.transform(cv2.LUT(bgr, gamma), sodium))
    brightness = (tinted[..., 1] * gain)[labels != SKY]
    exposure = log_uniform(rng, 16, 70) / (brightness.sum() / max(brightness.size, 1) + 1)  # the camera adapts
    dark = _scale(tinted, gain * min(exposure, 3))
    glow = np.full_like(bgr, np.clip(log_uniform(rng, 3, 55) * np.exp(rng.normal(0, 0.25, 3)), 0, 90))
    glow = _scale(glow, np.linspace(0.6, 1.8, rows)[:, None] * (1 + 0.15 * _clouds(labels, rng, 3, 3)))
    dark = _blend(dark, glow, rng.uniform(0.9, 1) * _soft_mask(labels, SKY, 5))
    lit = _bytes(cv2.add(dark, _lamps(labels, rng)))
    return noise(_bytes(cv2.blur(lit, (int(rng.choice([1, 1, 3])),) * 2)), labels, rng) if rng.random() < 0.6 else lit


def _lamps(labels: U8, rng: np.random.Generator) -> U8:
    rows, columns = labels.shape
    lamps, sheen = (np.zeros((rows, columns, 3), np.uint8) for _ in range(2))
    in_town, on_objects = rng.uniform(0.03, 0.3), 0.6 / (1 + 12 * (labels == OBJECT).mean())  # a near car has no more
    for _ in range(labels.size // 900):
        x, y = int(rng.integers(columns)), int(rng.integers(rows))
        if rng.random() < {OBJECT: on_objects, GROUND: 0, SKY: in_town / 3}.get(int(labels[y, x]), in_town):
            colour, radius = _LAMP_COLOURS[rng.integers(len(_LAMP_COLOURS))], round(log_uniform(rng, 1, 4))
            cv2.circle(lamps, (x, y), radius, colour, -1)
            cv2.line(sheen, (x, y), (x, y + int(rng.integers(rows // 2 + 1))), colour, radius)
    flare = cv2.blur(cv2.blur(lamps, (15, 15)), (15, 15))
    wet = _scale(_bytes(cv2.blur(sheen, (9, 15))), rng.uniform(-0.5, 1.2) * _soft_mask(labels, GROUND))
    return _bytes(cv2.add(cv2.addWeighted(cv2.blur(lamps, (3, 3)), 1.3, flare, rng.uniform(1, 7), 0), wet))


def wet_glass(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    """Drops on a windscreen: each bends the view behind it, and has a dark rim above and a bright one below."""
    rows, columns = labels.shape
    unit = (rows * columns) ** 0.5 / 250
    drops = np.zeros(labels.shape, np.float32)
    count = int(log_uniform(rng, 20, 350))
    centres = rng.random((count, 2)) * (columns, rows)
    radii = 1 + unit * rng.exponential(rng.uniform(1, 2.5), (count, 1)) * rng.uniform(0.6, 1.5, (count, 2))
    for (x, y), (wide, tall) in zip(centres.astype(int).tolist(), radii.astype(int).tolist(), strict=True):
        cv2.ellipse(drops, (x, y), (wide, tall), 0, 0, 360, (1.0,), -1)
    slope_y, slope_x = (cv2.Sobel(cv2.blur(drops, (3, 3)), -1, dx, 1 - dx, scale=0.3) for dx in (0, 1))
    y, x = np.indices(labels.shape, np.float32)
    bend = unit * rng.uniform(2, 9)
    seen = cv2.blur(bgr, (3, 3)) if rng.random() < 0.6 else bgr
    bent = cv2.remap(seen, x + bend * slope_x, y + bend * slope_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return _scale(_bytes(bent), rng.uniform(0.6, 1.0) * (1 - rng.uniform(0.2, 0.7) * slope_y))


def blur(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    """Poor focus, a sideways smear, or a camera's own sharpening."""
    soft = cv2.GaussianBlur(bgr, (0, 0), rng.uniform(0.5, 1.5))
    draw = rng.random()
    if draw < 0.35:
        return _bytes(cv2.addWeighted(bgr, 2, soft, -1, 0))
    return _bytes(soft if draw < 0.75 else cv2.blur(bgr, (int(rng.choice([3, 5, 7])), 1)))


def exposure(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    """Saturation, hue, white balance, gain, gamma and black level."""
    saturation = log_uniform(rng, 0.55, 1.8)
    mixing = saturation * np.eye(3) + (1 - saturation) * GREY_WEIGHTS
    mixing += rng.normal(0, 0.08) * np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
    levels = np.linspace(0, 1, 256)[:, None] ** log_uniform(rng, 0.6, 1.6)
    levels = levels * log_uniform(rng, 0.65, 1.6) * np.exp(rng.normal(0, 0.06, 3)) + rng.uniform(-0.06, 0.06)
    return _bytes(cv2.LUT(cv2.transform(bgr, mixing), (255 * levels.clip(0, 1)).round().astype(np.uint8)[None]))


def grey(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    return _bytes(cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR))


def noise(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    grain = rng.standard_normal(labels.shape, np.float32) * log_uniform(rng, 2, 10)
    return _bytes(cv2.add(bgr, cv2.merge([grain] * 3), dtype=cv2.CV_8U))


def compression(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 85))])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)
