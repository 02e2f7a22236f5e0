"""Where a picture shows nothing, and whether it continues the last one.

A cover, a blur and smooth asphalt look alike in any one cell. So a cell is blind only as part of a large window with
next to no detail: real surfaces have faint texture, or sharp edges near by.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.kernels.image.contrast import unexplained_share
from skyground.kernels.image.detail import CELL, cell_energies, covered_by_windows
from skyground.kernels.image.warping import warp_grey
from skyground.kernels.segments.pooling import count_bins
from skyground.models.classes import CLASS_COUNT, GROUND, SKY
from skyground.models.scaling import fit_size, resize
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.picture import Picture

if TYPE_CHECKING:
    from skyground.stream.pipeline.scene import Scene
    from skyground.stream.pipeline.segmenter import Segments

# A cell's grade. DOUBTFUL is not to be called ground, PLAIN can only be sky, and HIDDEN can be nothing.
SEEN, DOUBTFUL, PLAIN, HIDDEN = range(4)
_GRADE_BINS = np.minimum(np.arange(256), HIDDEN).astype(np.uint8)[None]
_BARRING_SHARES = {DOUBTFUL: 0.3, PLAIN: 0.6, HIDDEN: 0.5}  # of a segment, at that grade or worse

_PIXELS, _LEAST_PIXELS = 320 * 240, 64 * 48  # the limits below hold at the first, whatever the working size
_BLACK, _WHITE = 12, 245  # grey levels that no cell passes in night black, and in full glare
_DARK_LEVEL = 5
_DARK_PATCH = 25  # flow-grid pixels: the side of the smallest black square that counts as unseen
_MOST_NOISE = 10.0  # energy in the second octave; more is texture, however white its spectrum
_RECOVERY = 1.3  # a blind cell must pass the tests by this factor, so that a marginal view does not chatter

_PATCHES = (11, 11), (7, 22)  # rows and columns of the smallest blind windows
_PATCH_DETAIL, _PATCH_EDGE = 0.09, 5  # the share of cells that may have texture, and how many an edge counts for
_HALVES = (0.45, 0.9), (0.9, 0.45)  # of the picture; one so large with no sharp edge needs more texture
_HALF_DETAIL, _HALF_EDGE, _HALF_TEXTURE = 0.12, 18, 1.4
_CAPTION_ROWS, _CAPTION_COLUMNS, _UPRIGHT = 4, 4, 0.55  # the most, the least, and its energy along x over the mean
_SLIVER = 3  # cells; what is narrower, between blind ones, is blind too
_BLIND_VOTE = 1e-3  # of a frame's usual weight in the window
_AROUND = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Blindness:
    barred: Bool  # Nx5: the classes for which each segment has no evidence

    def hides(self, posteriors: F32) -> Bool:
        """The segments whose likeliest class is barred."""
        return np.asarray(self.barred[np.arange(len(posteriors)), posteriors.argmax(axis=1)])

    def discount(self, posteriors: F32) -> F32:
        """What was guessed while blind must not outvote what is seen when the view returns."""
        return np.where(self.hides(posteriors)[:, None], posteriors * np.float32(_BLIND_VOTE), posteriors)


def grade_cells(picture: Picture, last: U8 | None = None) -> U8:
    """The grade of each cell of a grid over the picture, given the `last` frame's grades if it follows that."""
    energies, levels = cell_energies(_judged_grey(picture))
    margin = np.float32(1) if last is None else np.where(last != SEEN, np.float32(_RECOVERY), np.float32(1))
    if (levels < _BLACK * margin).all() or (255 - levels < (255 - _WHITE) * margin).all():
        return np.full(levels.shape, HIDDEN, np.uint8)
    octaves = (energies[:, 0] + energies[:, 1]) / 2
    texture, edges = _texture(octaves) / margin, _sharpness(octaves) > margin
    counted = ~_captions(edges, upright=energies[1, 0] >= _UPRIGHT * octaves[1])
    lit = levels > _DARK_LEVEL  # black earns a window no tolerance, or it would swallow the road in the headlights

    rows, columns = levels.shape
    scale = (levels.size * CELL**2 / _PIXELS) ** 0.5
    detail = np.where(edges, _PATCH_EDGE, texture > 1) * counted
    costs = (detail - _PATCH_DETAIL * lit).astype(np.float32)
    windows = [(costs, max(round(scale * tall), 3), max(round(scale * wide), 3)) for tall, wide in _PATCHES]
    costs = (np.where(edges, _HALF_EDGE, texture > _HALF_TEXTURE) * counted - _HALF_DETAIL * lit).astype(np.float32)
    windows += [(costs, max(int(tall * rows), 3), max(int(wide * columns), 3)) for tall, wide in _HALVES]
    blind: U8 = np.bitwise_or.reduce([covered_by_windows(*window) for window in windows])
    if not blind.any():
        return blind
    for _ in range(2):  # into the corners that no window reaches
        blind |= np.asarray(cv2.dilate(blind, _AROUND), np.uint8) & (detail == 0)

    seen = _solid(blind == 0, _SLIVER, _SLIVER)
    over_seen = np.logical_or.accumulate(seen[::-1])[::-1]  # only there can a plain part be the sky
    grades = np.where((texture <= 1) & ~edges, blind * PLAIN, blind * DOUBTFUL)
    return np.where(over_seen, grades, HIDDEN).astype(np.uint8)


def judge_segments(segments: "Segments", scene: "Scene") -> Blindness:
    picture, grades = scene.picture, scene.grades
    barred = np.zeros((len(segments), CLASS_COUNT), np.bool_)
    black = _black_patches(picture.half_grey)
    if black is None and not grades.any():
        return Blindness(barred)
    spread = np.asarray(cv2.resize(grades, picture.half_grey.shape[::-1], interpolation=cv2.INTER_NEAREST), np.uint8)
    if black is not None:
        spread[black] = HIDDEN
    counts = count_bins(segments.half_map, len(segments), spread[..., None], _GRADE_BINS)
    for segment in np.flatnonzero(~counts.any(axis=1)):  # too small to be on the flow grid
        x, y = segments.position_sums[segment] / segments.areas[segment] * spread.shape[::-1]
        counts[segment, spread[int(y), int(x)]] = 1
    or_worse = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    mostly = {grade: or_worse[:, grade] > share * or_worse[:, SEEN] for grade, share in _BARRING_SHARES.items()}
    barred[:] = (mostly[PLAIN] | mostly[HIDDEN])[:, None]
    barred[:, SKY], barred[:, GROUND] = mostly[HIDDEN], mostly[DOUBTFUL]
    return Blindness(barred)


def changed_share(last: Picture, picture: Picture, flow: Flow) -> float:
    """How much of this picture the last one does not explain, when followed along the flow and matched in exposure."""
    return unexplained_share(picture.quarter_grey, warp_grey(last.quarter_grey, flow.coarse.vectors))


def _judged_grey(picture: Picture) -> U8:
    """A small frame is judged at its own size, since scaling it up would blur it."""
    height, width = picture.original.shape[:2]
    size = fit_size(width, height, min(max(width * height, _LEAST_PIXELS), _PIXELS), multiple=CELL)
    if size == picture.size:
        return picture.grey
    return np.asarray(cv2.cvtColor(resize(picture.original, size), cv2.COLOR_BGR2GRAY))


# From one octave to the next, the energy of noise falls fourfold, that of a blur rises up to sixteenfold, and that of a
# real surface stays about level. So each test sets an octave against a floor for compression's traces, a finer octave
# for noise, and the coarsest for blur. Over 1 is a pass. The weights were fitted on training pictures, as they are and
# with covers and blurs laid on them.


def _texture(octaves: F32) -> F32:
    """From geometric means over 3x3 cells, which steady a faint texture and do not spread an edge."""
    finest, fine, coarse, coarsest = np.exp([cv2.blur(octave, (3, 3)) for octave in np.log(octaves + 0.01)])
    noise = np.minimum(fine, _MOST_NOISE)
    grain = fine / (0.17 + 0.37 * np.minimum(finest, 3 * _MOST_NOISE) + 0.1 * coarsest)
    lasting = (coarse + coarsest) / (0.7 * noise)  # compressed noise passes for grain, but fades as noise does
    blur = coarsest * np.minimum(0.6 * coarsest, 0.8)  # faint shading is that of asphalt, not of a blurred scene
    mottle = coarse / (0.06 + 0.37 * noise + blur)
    return np.asarray(np.maximum(np.minimum(grain, lasting), mottle))


def _sharpness(octaves: F32) -> F32:
    finest, fine, _, coarsest = octaves
    return np.asarray(fine / (1.2 + 1.75 * np.minimum(finest, 3 * _MOST_NOISE) + 0.09 * coarsest))


def _captions(edges: Bool, upright: Bool) -> Bool:
    """The cells in and beside a low row of upright strokes. A burnt-in clock is sharp whatever the lens sees."""
    text = _solid(edges & upright, 1, _CAPTION_COLUMNS) & ~_solid(edges, _CAPTION_ROWS + 1, 1)
    return np.asarray(cv2.dilate(text.view(np.uint8), _AROUND)).view(np.bool_)


def _black_patches(grey: U8) -> Bool | None:
    """Large patches of pure black, as beyond the headlights."""
    black = grey <= _DARK_LEVEL
    return _solid(black, _DARK_PATCH, _DARK_PATCH) if np.count_nonzero(black) >= _DARK_PATCH**2 else None


def _solid(mask: Bool, rows: int, columns: int) -> Bool:
    """The part of `mask` that whole rectangles of this size cover."""
    return covered_by_windows((~mask).astype(np.float32), rows, columns).view(np.bool_)
