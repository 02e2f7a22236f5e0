"""The features that tell a mover from a static thing with parallax, against frames j-1, j-3 and j-5.

The camera's motion is fitted to the segments that are neither object nor sky. Each object segment, and the whole
thing that it belongs to, is then compared with the scene's affine flow, the scene nearby, its epipolar line, and the
ground at its foot. All are rates or ratios, so that cameras of any frame rate read alike.
"""

import numpy as np

from skyground.arrays import F32, I32, I64, U8
from skyground.kernels.geometry import motion_cues
from skyground.kernels.geometry.ego_motion import find_heading
from skyground.kernels.geometry.motion_cues import LAG_CUES, PLACE_CUES, VELOCITIES, WEIGHT, X, Y
from skyground.kernels.image.warping import warp_grey
from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.models.scaling import resize
from skyground.models.trees.schema import LAGS
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.observe.scene import Scene

COLUMNS = (*PLACE_CUES, *(f"{name}_{lag}" for lag in LAGS for name in LAG_CUES), "relighting", "in_a_thing")

_FLOW_NOISE = 0.03  # points of the grid
_STANDING = 0.002  # picture sizes a second; most of a fixed training clip is slower, and little of a moving one
_SMEARED_SAY = 0.3  # of a segment beside an object, since a mover's flow spills over its outline


def describe_motion(scene: Scene, segments: Segments, labels: I64, owners: I32) -> tuple[I64, F32]:
    """The object segments, and their features as COLUMNS x objects. A lag that the scene's flows lack is NaN.

    Each segment has its class in `labels`, and in `owners` the thing that it is part of, or -1.
    """
    assert scene.before
    grey, before, flows = scene.picture.quarter_reflectance, scene.before.quarter_reflectance, scene.flows
    is_object = labels == OBJECT
    objects = is_object.nonzero()[0]
    features = np.full((len(COLUMNS), len(objects)), np.nan, np.float32)
    if not len(objects):
        return objects, features
    features[-1] = owners[objects] >= 0

    lags, grid = [lag for lag in LAGS if lag in flows], segments.sampled(4)
    vectors = np.array(
        [(flows[lag] if len(flows[lag].vectors) == len(grid) else flows[lag].coarse).vectors for lag in lags]
    )
    seconds = np.array([flows[lag].seconds for lag in lags], np.float32)
    features[-2] = _relighting(scene.picture.quarter_grey, scene.before.quarter_grey, vectors[0]) / seconds[0]
    samples = motion_cues.sample_segments(
        grid, len(segments), grey, before, warp_grey(before, vectors[0]), vectors, seconds
    )
    smeared = np.zeros_like(is_object)
    smeared[segments.edges[is_object[segments.edges[:, ::-1]]]] = True
    wholes = motion_cues.connect(segments.edges, is_object & (owners < 0))
    _, firsts, places = np.unique(owners, return_index=True, return_inverse=True)
    wholes = np.where(owners < 0, wholes, firsts[places]).astype(np.int32)
    outlines = motion_cues.outline(grid, wholes).take(objects, axis=1)
    wholes = objects.searchsorted(wholes[objects]).astype(np.int32)

    static = ((labels != SKY) & ~is_object).nonzero()[0]
    samples = samples.take(np.concatenate((static, objects)), axis=1)
    still = samples[:, : len(static)]
    priors = still[WEIGHT].copy()
    priors[smeared[static]] *= _SMEARED_SAY
    on_ground, says = priors * (labels[static] == GROUND), motion_cues.nearness(samples, priors)

    floors = (_FLOW_NOISE / grid.size**0.5 / seconds).tolist()
    middle = len(lags) // 2  # long enough to show parallax, and short enough for its flow to hold
    us, vs = still[VELOCITIES + 2 * middle], still[VELOCITIES + 2 * middle + 1]
    if priors[np.hypot(us, vs) < _STANDING].sum() > priors.sum() / 2:
        still[VELOCITIES:] = 0  # the rest is movers' spill and shadows, which would pass for the camera's travel
    heading = find_heading(still[X], still[Y], us, vs, priors, floors[middle])
    motion_cues.place_cues(samples, outlines, wholes, heading, len(grid) / 2 / grid.size**0.5, features)
    for place, lag in enumerate(lags):
        cues = features[len(PLACE_CUES) + LAGS.index(lag) * len(LAG_CUES) :]
        nearby = motion_cues.lag_cues(
            samples, place, priors, on_ground, says, outlines, wholes, heading, floors[place], cues
        )
        if lag == 1:
            shifts, misfits = nearby * np.float32(-seconds[0] * grid.size**0.5), features[len(PLACE_CUES) - 2 :]
            motion_cues.misfit_at_rest(grid, grey, before, objects, wholes, shifts, samples, misfits)
    return objects, features


def _relighting(grey: U8, before: U8, flow: F32) -> float:
    """How unevenly the light has changed. Headlights and shadows make flow where nothing moves."""
    now, then = (resize(each, (10, 10)) + 8 for each in (grey.astype(np.float32), warp_grey(before, flow)))
    gains = np.sort(now / then, axis=None)
    return float(gains[-12] - gains[11])  # a mover fills fewer cells than these leave out
