"""Where a picture shows nothing.

A cover, a blur and smooth asphalt look alike in any one cell. So a cell is blind only as part of a large window with
next to no detail: real surfaces have faint texture, or sharp edges near by. A sensor at high gain gives a cover a
texture too, but one that has no direction, fades at coarse scales, and does not follow the flow.
"""

import cv2
import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.kernels.image.contrast import lasting_detail
from skyground.kernels.image.detail import CELL, cell_energies, covered_by_windows
from skyground.models.scaling import fit_size, resize
from skyground.stream.pipeline.observe.picture import Picture

# A cell's visibility. DOUBTFUL is not to be called ground, PLAIN can only be sky, and HIDDEN can be nothing.
SEEN, DOUBTFUL, PLAIN, HIDDEN = range(4)

_PIXELS, _LEAST_PIXELS = 320 * 240, 64 * 48  # the limits below hold at the first, whatever the working size
_BLACK, _WHITE = 12, 245  # grey levels that no cell passes in night black, and in full glare
_DARK_LEVEL = 5
_DARK_PATCH = 25  # flow-grid pixels: the side of the smallest black square that counts as unseen
_MOST_NOISE = 10.0  # energy in the second octave; more is texture, however white its spectrum
_LASTS = np.float32(0.75)  # of the texture that it needed to be seen, by which a cell stays so
_RECOVERY = 1.3  # a blind cell must pass the tests by this factor, so that a marginal view does not chatter

_PATCHES = (11, 11), (7, 22)  # rows and columns of the smallest blind windows
_PATCH_DETAIL, _PATCH_EDGE = 0.09, 5  # the share of cells that may have texture, and how many an edge counts for
_HALVES = (0.45, 0.9), (0.9, 0.45)  # of the picture; one so large with no sharp edge needs more texture
_HALF_DETAIL, _HALF_EDGE, _HALF_TEXTURE = 0.12, 18, 1.4
_CAPTION_ROWS, _CAPTION_COLUMNS, _UPRIGHT = 4, 4, 0.55  # the most, the least, and its energy along x over the mean
_STROKE = 25  # a caption's least energy along x, in the second octave; strong noise has less
_SLIVER = 3  # cells; what is narrower, between blind ones, is blind too
_AROUND = np.ones((3, 3), np.uint8)

_NOISE_WINDOW = 4, 7  # rows and columns of cells, over which a faint spectrum is steady
_FADING, _SLANT = 0.65, 1.5  # noise's most: the coarsest octave over the one before, and one direction over the other
_NOISE_FLOOR, _NOISE_CEILING = 0.03, 12  # energy in the third octave
_NOISE_DETAIL, _CAPTION_COST = 0.06, 0.08  # the share of a cover that may not be noise, and what text counts for
_LASTING = 0.6  # correlation with the last frame: fresh noise has about 0.1, and a surface 0.8 or more
_DIM = 50  # grey level; in a brighter picture, only time tells noise from fine gravel
_HELD = 1.0  # energy in the third octave: an encoder holds only faint noise still
_BLOB, _DARK_BLOB = 7, 0.4  # its side in cells, and its most level over the picture's
_BAND, _BAND_REACH = 4, 0.35  # rows right across the picture, and how far up it they may lie


def cell_visibility(picture: Picture, last: U8 | None = None, before: F32 | None = None) -> U8:
    """The visibility of each cell of a grid over the picture.

    In a stream, `last` is the last frame's answer, and `before` is its `quarter_grey` carried along the flow.
    """
    energies, levels = cell_energies(_judged_grey(picture))
    margin = np.float32(1) if last is None else np.where(last != SEEN, np.float32(_RECOVERY), np.float32(1))
    if (levels < _BLACK * margin).all() or (255 - levels < (255 - _WHITE) * margin).all():
        return np.full(levels.shape, HIDDEN, np.uint8)
    octaves = (energies[:, 0] + energies[:, 1]) / 2
    texture, edges = (
        _texture(octaves) / (margin if last is None else np.where(last == SEEN, _LASTS, margin)),
        _sharpness(octaves) > margin,
    )
    counted = ~_captions(edges, upright=energies[1, 0] >= np.maximum(_UPRIGHT * octaves[1], _STROKE))
    # Black earns a window no tolerance, or it would swallow the road in the headlights.
    lit = (levels > _DARK_LEVEL).astype(np.float32)

    scale = (levels.size * CELL**2 / _PIXELS) ** 0.5
    detail = np.maximum(edges * np.float32(_PATCH_EDGE), texture > 1) * counted
    strong = np.maximum(edges * np.float32(_HALF_EDGE), texture > _HALF_TEXTURE) * counted
    blind = _halves((strong - _HALF_DETAIL * lit)[None])
    costs = (detail - _PATCH_DETAIL * lit)[None]
    for tall, wide in _PATCHES:
        blind |= covered_by_windows(costs, max(round(scale * tall), 3), max(round(scale * wide), 3))

    noise, covers = _noise(energies, octaves, counted, margin), np.zeros_like(blind)
    if np.count_nonzero((noise > blind)[len(noise) // 3 :]) > (scale * _BLOB) ** 2 / 2:  # above, it is mostly sky
        lasting = None
        if before is not None:
            lasting = resize(lasting_detail(picture.quarter_grey, before, _LASTING), (levels.shape[1], len(levels)))
            lasting = (lasting - np.float32(_NOISE_FLOOR / 4)) * noise
        costs = np.where(counted, ~noise, np.float32(_CAPTION_COST)) - _NOISE_DETAIL * lit
        covers = _covers(costs, levels, octaves[2], lasting, scale) & (noise | ~counted) & (blind == 0)
        covers |= np.asarray(cv2.dilate(covers & (lit > 0), _AROUND), np.uint8)  # a cover's own rim is not noise
    if not (blind | covers).any():
        return blind
    for _ in range(2):  # into the corners that no window reaches
        blind |= np.asarray(cv2.dilate(blind, _AROUND), np.uint8) & (detail == 0)

    seen = _opening((blind | covers) == 0, _SLIVER, _SLIVER)
    over_seen = np.logical_or.accumulate(seen[::-1])[::-1]  # only there can a plain part be the sky
    blinded = np.where((texture <= 1) & ~edges, blind * PLAIN, blind * DOUBTFUL)
    return np.where(over_seen, np.maximum(blinded, covers * DOUBTFUL), HIDDEN).astype(np.uint8)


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
    finest, fine, coarse, coarsest = np.exp([cv2.blur(plane, (3, 3)) for plane in np.log(octaves + 0.01)])
    noise = np.minimum(fine, _MOST_NOISE)
    grain = fine / (0.17 + 0.37 * np.minimum(finest, 3 * _MOST_NOISE) + 0.1 * coarsest)
    lasting = (coarse + coarsest) / (0.7 * noise)  # compressed noise passes for grain, but fades as noise does
    blur = coarsest * np.minimum(0.6 * coarsest, 0.8)  # faint shading is that of asphalt, not of a blurred scene
    mottle = coarse / (0.06 + 0.37 * noise + blur)
    return np.asarray(np.maximum(np.minimum(grain, lasting), mottle))


def _sharpness(octaves: F32) -> F32:
    finest, fine, _, coarsest = octaves
    return np.asarray(fine / (1.2 + 1.75 * np.minimum(finest, 3 * _MOST_NOISE) + 0.09 * coarsest))


def _noise(energies: F32, octaves: F32, counted: Bool, margin: F32 | np.float32) -> Bool:
    """The cells whose spectrum could be a sensor's noise. So could that of grass, or of a smooth road at dusk."""
    directions = energies[1] + energies[2]
    excess = np.empty((4, *octaves.shape[1:]), np.float32)
    excess[0] = octaves[3] - _FADING * margin * octaves[2]
    excess[1:3] = directions - _SLANT * margin * directions[::-1]
    excess[3] = octaves[2] - _NOISE_CEILING
    return covered_by_windows((excess - _NOISE_FLOOR) * counted, *_NOISE_WINDOW).view(np.bool_) & counted


def _covers(costs: F32, levels: F32, coarse: F32, lasting: F32 | None, scale: float) -> U8:
    """The windows of noise that are no surface: nothing in them lasts, or they are dim, since an encoder can hold noise
    still. The smaller a window, the darker it must be."""
    rows, columns = levels.shape
    blob, band = (max(round(scale * cells), 3) for cells in (_BLOB, _BAND))
    low, mean, dim = rows - int(_BAND_REACH * rows), levels.mean(), levels - _DIM

    def windows(tall: int, wide: int, *limits: F32, top: int = 0) -> U8:
        return covered_by_windows(np.array([layer[top:] for layer in (costs, *limits)]), tall, wide)

    covers = _halves(np.array([costs, dim])) | windows(blob, blob, levels - _DARK_BLOB * mean, coarse - _HELD)
    covers[low:] |= windows(band, int(0.9 * columns), dim, top=low)
    if lasting is not None:
        covers |= _halves(np.array([costs, lasting]))  # no smaller: a stretch of smooth asphalt is all noise too
        covers[low:] |= windows(band, int(0.9 * columns), lasting, top=low)
    return covers


def _halves(costs: F32) -> U8:
    _, rows, columns = costs.shape
    level, upright = ((max(int(tall * rows), 3), max(int(wide * columns), 3)) for tall, wide in _HALVES)
    return covered_by_windows(costs, *level) | covered_by_windows(costs, *upright)


def _captions(edges: Bool, upright: Bool) -> Bool:
    """The cells in and beside a low row of upright strokes. A burnt-in clock is sharp whatever the lens sees."""
    text = _opening(edges & upright, 1, _CAPTION_COLUMNS) & ~_opening(edges, _CAPTION_ROWS + 1, 1)
    return np.asarray(cv2.dilate(text.view(np.uint8), _AROUND)).view(np.bool_)


def black_patches(grey: U8) -> Bool | None:
    """Large patches of pure black, as beyond the headlights."""
    black = grey <= _DARK_LEVEL
    return _opening(black, _DARK_PATCH, _DARK_PATCH) if np.count_nonzero(black) >= _DARK_PATCH**2 else None


def _opening(mask: Bool, rows: int, columns: int) -> Bool:
    """The part of `mask` that whole rectangles of this size cover."""
    return covered_by_windows((~mask).astype(np.float32)[None], rows, columns).view(np.bool_)
