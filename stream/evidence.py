"""Whether a picture shows anything, and whether it continues the last one."""

import cv2
import numpy as np

from skyground.arrays import U8, Bool
from skyground.kernels.contrast import survey, unexplained_share
from skyground.kernels.pooling import sum_values
from skyground.kernels.warping import warp_grey
from skyground.stream.flow import Flow
from skyground.stream.picture import Picture
from skyground.stream.segmenter import Segments

_BLACK, _WHITE = 16, 245  # grey levels
_OUTLYING_SHARE = 0.003  # of the picture at each end of the grey scale: hot pixels, a lamp, a time stamp
_LEAST_DETAIL = 1.2  # grey levels of band-passed contrast
_NOISE_IN_BAND = 1.2  # the peak band-passed contrast of white noise, over its mean pixel-scale contrast
_MOST_NOISE = 6.0  # contrast above this is texture, however white its spectrum
_PLAIN_STEP = 60  # grey levels between nearby points, which no noise makes
_RECOVERY = 1.25  # a blank view must pass the tests by this factor, so that dusk does not chatter
_DARK_PATCH = 25  # flow-grid pixels: the side of the smallest black square that counts as unseen
_DARK_LEVEL = 5


def is_blank(picture: Picture, was_blank: bool) -> bool:
    """True for night black, full glare, and a covered lens: a picture with no detail above its own noise."""
    half = picture.half_grey
    margin = _RECOVERY if was_blank else 1.0
    darkest, brightest, plain_steps = survey(half, _OUTLYING_SHARE, _PLAIN_STEP)
    if brightest < _BLACK * margin or 255 - darkest < (255 - _WHITE) * margin:
        return True
    if plain_steps > half.size / 1000:
        return False  # the usual case, found cheaply
    grey = half.astype(np.float32)
    fine = cv2.GaussianBlur(grey, (5, 5), 1)
    band = np.abs(cv2.Laplacian(cv2.resize(fine, None, fx=0.5, fy=0.5), -1, scale=1 / 4))[2:-2, 2:-2].ravel()
    peak = np.partition(band, -8)[-8]
    noise = cv2.norm(grey, fine, cv2.NORM_L1) / grey.size
    return bool(peak < margin * max(_LEAST_DETAIL, min(_NOISE_IN_BAND * noise, _MOST_NOISE)))


def unlit_segments(picture: Picture, segments: Segments) -> Bool:
    """Those that lie mostly in a large patch of pure black, as beyond the headlights or under a half-covered lens."""
    black = (picture.half_grey <= _DARK_LEVEL).astype(np.uint8)
    if np.count_nonzero(black) < _DARK_PATCH**2:
        return np.zeros(len(segments), np.bool_)
    square = np.ones((_DARK_PATCH, _DARK_PATCH), np.uint8)
    cores = cv2.erode(black, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    patches: U8 = np.asarray(cv2.dilate(cores, square))
    return np.asarray(4 * sum_values(segments.half_map, len(segments), patches[..., None])[:, 0] > segments.areas / 2)


def changed_share(last: Picture, picture: Picture, flow: Flow) -> float:
    """How much of this picture the last one does not explain, when followed along the flow and matched in exposure."""
    return unexplained_share(picture.quarter_grey, warp_grey(last.quarter_grey, flow.coarse.vectors))
