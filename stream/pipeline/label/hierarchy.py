"""The region hierarchy: segments merged, level by level, by the chi-square distance of their histograms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skyground.arrays import F32, I32
from skyground.kernels.segments import pooling, region_graph
from skyground.kernels.segments.runs import position_counts
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.observe.scene import Scene

HEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5)
_TOP_REGIONS = 10  # at height 1; with N segments, height f holds N * (10 / N)^f regions
_COLOUR_BINS, _POSITION_BINS = 12, 32
_STILL = 0.25  # grid pixels a frame; as much weight goes to a bin for no motion, so that noise has no direction

_BYTES = np.arange(256)
_CHROMA_BINS = np.clip((_BYTES - 125) // 6 + _COLOUR_BINS // 2, 0, _COLOUR_BINS - 1)  # grey is mid-bin
_LAB_BINS = np.array(
    [_BYTES * _COLOUR_BINS // 256, _COLOUR_BINS + _CHROMA_BINS, 2 * _COLOUR_BINS + _CHROMA_BINS], np.uint8
)


class Hierarchy(Mapping[float, I32]):
    """For each height, the region that each segment belongs to. A level is built when it is first asked for."""

    def __init__(self, segments: Segments, scene: Scene, scored: Sequence[float]) -> None:
        self.segments = segments
        self._lab, self._flow = scene.picture.half_lab, scene.flow
        self._levels: dict[int, tuple[I32, I32, int]] = {
            0: (np.arange(len(segments), dtype=np.int32), segments.edges, len(segments))
        }
        self.regions = self._regions(scored)

    def __iter__(self) -> Iterator[float]:
        return iter(HEIGHTS)

    def __len__(self) -> int:
        return len(HEIGHTS)

    def __getitem__(self, height: float) -> I32:
        if height != 0 and height not in HEIGHTS:
            raise KeyError(height)
        return self._level(round(10 * height))[0]

    def _regions(self, heights: Sequence[float]) -> "Regions":
        """The regions of several levels, numbered one after another. Height 0 is the segments themselves."""
        members, total = np.empty((len(heights), len(self.segments)), np.int32), 0
        for row, height in zip(members, heights, strict=True):
            regions, _, count = self._level(round(10 * height))
            np.add(regions, total, out=row)
            total += count
        return Regions(self.segments, members, total)

    def _level(self, tenths: int) -> tuple[I32, I32, int]:
        """Each segment's region, the regions' edges, and their number."""
        if tenths not in self._levels:
            members, edges, count = self._level(tenths - 1)
            histograms, bounds = self._histograms
            areas = np.bincount(members, self.segments.areas).astype(np.float32)
            histograms = pooling.add_upward(histograms, members[None], count)
            distances = region_graph.region_distances(histograms, bounds, areas, edges)
            target = round(len(members) * (_TOP_REGIONS / len(members)) ** (tenths / 10))
            groups, count = region_graph.merge_nearest(distances, edges, count, target)
            self._levels[tenths] = groups[members], region_graph.contract(edges, groups, count), count
        return self._levels[tenths]

    @cached_property
    def _histograms(self) -> tuple[F32, I32]:
        """Colour, flow, and the encoder's classes side by side, with the columns at which each starts."""
        segments = self.segments
        cues = [pooling.count_bins(segments.half_map, len(segments), self._lab, _LAB_BINS), segments.sums[:, 3:]]
        if self._flow is not None:
            directions = pooling.sum_directions(segments.half_map, len(segments), self._flow.vectors)
            cues.append(np.column_stack([directions, segments.areas * (_STILL / 4)]))
        return np.hstack(cues), np.cumsum([0, *(cue.shape[1] for cue in cues)], dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Regions:
    """The R regions that are described and scored in one frame."""

    segments: Segments
    members: I32  # levels x N: each segment's region at each level
    count: int

    def total(self, sums: F32) -> F32:
        """Sums on segments (NxD) added upward, one row a column: DxR."""
        if len(self.members) == 1 and self.count == len(sums):  # the regions are the segments
            return sums.T
        return pooling.add_upward(np.ascontiguousarray(sums), self.members, self.count).T

    def mean(self, sums: F32) -> F32:
        return self.total(sums) / self.areas

    def at_centres(self, planes: F32) -> F32:
        """Planes of any size (hxwxD) read at each region's centroid: DxR."""
        column, row = (self.centres * np.array(planes.shape[1::-1])[:, None]).astype(np.intp)
        return np.asarray(planes[row, column].T)

    @cached_property
    def areas(self) -> F32:
        return np.ascontiguousarray(self.total(self.segments.areas[:, None])[0])

    @cached_property
    def centres(self) -> F32:
        """2xR: x and y, as shares of the picture."""
        return self.mean(self.segments.position_sums)

    @cached_property
    def positions(self) -> F32:
        """2x3xR: of x and of y, as shares of the picture, the mean and the 10th and 90th percentiles."""
        segments = self.segments
        counts = self.total(position_counts(*segments.runs, len(segments), segments.map.shape[1], _POSITION_BINS))
        positions = np.empty((2, 3, self.count), np.float32)
        positions[:, 0] = self.centres
        for axis in range(2):
            histograms = counts[axis * _POSITION_BINS : (axis + 1) * _POSITION_BINS].T
            positions[axis, 1:] = pooling.percentiles(np.ascontiguousarray(histograms), 0.1, 0.9)
        return positions
