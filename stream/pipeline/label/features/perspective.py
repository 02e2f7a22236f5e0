"""Long straight lines, where they cross, and the horizon that they imply."""

import cv2
import numpy as np

from skyground.arrays import F32, F64, U8
from skyground.stream.pipeline.label.hierarchy import Regions
from skyground.stream.pipeline.observe.scene import Scene

_SHORTEST = 10  # pixels
_MOST_LINES = 120
_ORIENTATIONS = 12
_SAMPLES = 16  # points along a line that say which segments it touches
_AIM = np.sin(np.radians(2.5))  # how closely a line must point at the vanishing point
_NEARLY_PARALLEL = np.sin(np.pi / 8)
_FAR = 1.5  # picture diagonals


def perspective(regions: Regions, scene: Scene) -> list[F32]:
    size = np.array(scene.picture.size)
    starts, ends = _long_lines(scene.picture.grey)
    lengths = np.hypot(*(ends - starts).T)
    middles, directions = (starts + ends) / 2, (ends - starts) / lengths[:, None]
    sines = _cross(directions[:, None], directions[None])
    crossings = (
        middles[:, None]
        + (_cross(middles[None] - middles[:, None], directions[None]) / sines)[..., None] * directions[:, None]
    )
    vanishing = _vanishing_point(middles, directions, lengths, crossings, size)

    angles = np.arctan2(directions[:, 1], directions[:, 0])
    traits = np.column_stack(
        [
            np.ones(len(lengths)),
            np.eye(_ORIENTATIONS)[np.round(angles / np.pi * _ORIENTATIONS).astype(int) % _ORIENTATIONS],
            _aims_at(vanishing[None], middles, directions)[0],
            np.abs(directions[:, 0]) < 0.1,
            _crossing_histograms(crossings - size / 2, sines, _FAR * np.hypot(*size)),
        ]
    )
    totals = regions.total(_spread_over_segments(traits * lengths[:, None], starts, ends, regions))
    shares = totals[1:] / totals[0]
    orientations, (converging, upright), crossing_shares = np.split(shares, [_ORIENTATIONS, _ORIENTATIONS + 2])
    x, y = regions.positions - (vanishing / size).astype(np.float32)[:, None, None]
    return [
        y,
        np.abs(x[0]),
        np.arctan2(y[0], np.abs(x[0])),
        totals[0] / regions.areas,
        orientations,
        -(orientations * np.log(orientations + 1e-9)).sum(axis=0),
        converging,
        upright,
        (orientations * (orientations + 2 * np.roll(orientations, 1, axis=0))).sum(axis=0),
        crossing_shares,
    ]


def _long_lines(grey: U8) -> tuple[F64, F64]:
    """The two ends (Lx2 each) of the longest lines."""
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE).detect(grey)[0]
    lines = np.empty((0, 4)) if found is None else found.reshape(-1, 4).astype(np.float64)
    lengths = np.hypot(*(lines[:, 2:] - lines[:, :2]).T)
    longest = np.argsort(-lengths, kind="stable")[:_MOST_LINES]
    lines = lines[longest[lengths[longest] >= _SHORTEST]]
    return lines[:, :2], lines[:, 2:]


def _cross(first: F64, second: F64) -> F64:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _aims_at(points: F64, middles: F64, directions: F64) -> F64:
    """Points x lines: 1 where the line points at the point, falling to 0 as it misses."""
    offsets = points[:, None] - middles[None]
    misses = _cross(offsets, directions[None]) / (np.hypot(offsets[..., 0], offsets[..., 1]) + 1)
    return np.asarray(np.exp(-((misses / _AIM) ** 2)))


def _vanishing_point(middles: F64, directions: F64, lengths: F64, crossings: F64, size: F64) -> F64:
    """A mean of the crossings that slanted lines aim at, drawn to the centre where the evidence is weak."""
    slanted = np.flatnonzero((np.abs(directions) > 0.12).all(axis=1))[:30]
    candidates = crossings[np.ix_(slanted, slanted)][np.triu_indices(len(slanted), 1)]
    candidates = candidates[(np.abs(candidates / size - 0.5) < (1, 0.4)).all(axis=1)]
    support = (_aims_at(candidates, middles[slanted], directions[slanted]) * lengths[slanted]).sum(axis=1)
    centrality = np.exp(-(((candidates[:, 1] / size[1] - 0.5) / 0.3) ** 2))
    weights = (support * centrality / (0.4 * size[0])) ** 4
    return np.asarray(((candidates * weights[:, None]).sum(axis=0) + size / 2) / (weights.sum() + 1))


def _crossing_histograms(crossings: F64, sines: F64, far: float) -> F64:
    """For each line, where it meets the lines nearly parallel to it: near or far, in eight bearings from the centre."""
    line, other = np.nonzero((np.abs(sines) < _NEARLY_PARALLEL) & (np.abs(sines) > 1e-6))
    x, y = crossings[line, other].T
    bins = np.round(np.arctan2(y, x) * 4 / np.pi).astype(int) % 8 + 8 * (np.hypot(x, y) > far)
    counts = np.bincount(line * 16 + bins, minlength=16 * len(sines)).reshape(-1, 16)
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def _spread_over_segments(values: F64, starts: F64, ends: F64, regions: Regions) -> F32:
    """Shares each line's `values` among the segments on both its sides, since lines lie along boundaries."""
    segments, spans = regions.segments, ends - starts
    normals = 1.5 * spans[:, ::-1] * (1, -1) / np.hypot(*spans.T)[:, None]
    points = starts + np.linspace(0, 1, _SAMPLES)[:, None, None] * spans
    points = np.clip(np.round([points + normals, points - normals]), 0, np.array(segments.map.shape[::-1]) - 1).astype(
        int
    )
    sums = np.zeros((len(segments), values.shape[1]))
    np.add.at(sums, segments.map[points[..., 1], points[..., 0]], values / _SAMPLES)
    return sums.astype(np.float32)
