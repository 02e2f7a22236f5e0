"""The causal over-segmentation, with ids that last.

Last frame's segments are carried along the flow and their boundaries settle on the new picture. A segment that has
become too varied, or too large, is shattered into blocks; then pieces merge, cheapest first. A first frame is all
blocks. The encoder's posteriors count as five more colours, so segments part where only it sees a boundary.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skyground.arrays import F32, F64, I32, I64, U8, U64, Bool
from skyground.configs.settings import SegmenterSettings
from skyground.kernels import boundaries, region_graph
from skyground.kernels.boundaries import AREA, CHANNELS, ENERGY
from skyground.kernels.lineage import find_ancestors, sum_overlaps
from skyground.kernels.pooling import add_upward
from skyground.kernels.runs import find_runs, paint_runs, position_counts
from skyground.models.scaling import resize
from skyground.stream.flow import Flow
from skyground.stream.picture import Picture

POSITION_BINS = 32
_CHROMA_WEIGHT = 2.0  # a and b span far less of a byte than L does
_SETTLED_SHARE = 0.5  # of the merge limit, for two segments that were apart in the last frame
_FIRST_FRAME_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Overlaps:
    """`areas[k]` pixels of segment `new[k]` were carried from last frame's segment `old[k]`."""

    new: I32
    old: I32
    areas: F32


@dataclass(frozen=True, eq=False)
class Segments:
    map: I32  # hxw row numbers
    runs: tuple[I32, I32]  # the same map, as `kernels.runs` holds one
    ids: I64  # N lasting ids
    areas: F32  # N, in pixels
    sums: F32  # Nx8, of Lab and of the encoder's posteriors, each from 0 to 255
    variances: F32  # N, over all eight as they are weighted
    edges: I32  # Ex2 touching pairs
    overlaps: Overlaps | None  # None on a first frame
    _samples: dict[int, I32] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def half_map(self) -> I32:
        """The map on the flow grid."""
        return self.sampled(2)

    @cached_property
    def position_counts(self) -> F32:
        """For each segment, histograms of x and of y, then the sums of x and y as shares of the picture."""
        return position_counts(*self.runs, len(self), self.map.shape[1], POSITION_BINS)

    def sampled(self, stride: int) -> I32:
        """The map on a coarser grid. A very small segment may be absent from it."""
        if stride not in self._samples:
            self._samples[stride] = np.ascontiguousarray(self.map[stride // 2 :: stride, stride // 2 :: stride])
        return self._samples[stride]


@dataclass(frozen=True, eq=False)
class _Partition:
    map: I32
    runs: tuple[I32, I32]
    moments: F64
    edges: I32
    overlaps: Overlaps
    rebuilt: Bool  # holds blocks of a shattered segment


class Segmenter:
    def __init__(self, settings: SegmenterSettings) -> None:
        self._next_id = 0
        self._settings = settings
        scales = [1, _CHROMA_WEIGHT, _CHROMA_WEIGHT] + [settings.encoder_weight] * (CHANNELS - 3)
        self._weights = np.square(scales, dtype=np.float32)
        self._last: Segments | None = None
        self._usual_variances = np.empty(0)  # the least that each segment has shown since it was built

    def advance(self, picture: Picture, flow: Flow | None, posteriors: tuple[U8, U8] | None = None) -> Segments:
        """`posteriors` are the encoder's, as four planes and one, of any size."""
        if posteriors:
            four, fifth = (resize(planes, picture.size) for planes in posteriors)
        else:
            four, fifth = np.zeros((*picture.grey.shape, 4), np.uint8), np.zeros_like(picture.grey)
        pixels = boundaries.pack_channels(picture.lab, four, fifth, self._weights)
        last = self._last if flow else None
        if last is None or flow is None:
            partition = self._start(pixels)
        else:
            carried = boundaries.carry_map(last.map, flow.vectors)
            moments = self._settle(carried, len(last), pixels, float(self._settings.inertia))
            partition = self._rebuild(carried, self._outgrown(moments), pixels)
        self._last = self._identify(partition, last)
        return self._last

    def _identify(self, partition: _Partition, last: Segments | None) -> Segments:
        """Hands the old ids on to the segments that continue them, and gives new ids to the rest."""
        count, overlaps = len(partition.moments), partition.overlaps
        variances = self._variances(partition.moments)
        ids, usual = np.full(count, -1, np.int64), variances
        if last is not None:
            ancestors = find_ancestors(overlaps.new, overlaps.old, overlaps.areas, count, len(last))
            ids = np.where(ancestors >= 0, last.ids[ancestors], -1)
            intact = (ancestors >= 0) & ~partition.rebuilt
            usual = np.where(intact, np.minimum(variances, self._usual_variances[ancestors]), variances)
        born = np.flatnonzero(ids < 0)
        ids[born] = self._next_id + np.arange(len(born))
        self._next_id += len(born)
        self._usual_variances = usual
        return Segments(
            map=partition.map,
            runs=partition.runs,
            ids=ids,
            areas=partition.moments[:, AREA].astype(np.float32),
            sums=partition.moments[:, :CHANNELS].astype(np.float32),
            variances=variances.astype(np.float32),
            edges=partition.edges,
            overlaps=None if last is None else overlaps,
        )

    def _start(self, pixels: tuple[U64, F32]) -> _Partition:
        shape = pixels[0].shape
        ends, keys = find_runs(boundaries.shatter(np.zeros(shape, np.int32), np.ones(1, np.bool_), pixels[0]))
        blocks, block_keys, _ = region_graph.connected_pieces(ends, keys, shape[1])
        segments, count = paint_runs(ends, blocks, shape[1]), len(block_keys)
        for _round in range(_FIRST_FRAME_ROUNDS):
            self._settle(segments, count, pixels, inertia=0.5)
            self._settle(segments, count, pixels, inertia=0.5)
            partition = self._rebuild(segments, np.zeros(count, np.bool_), pixels, fresh=True)
            segments, count = partition.map, len(partition.moments)
        return partition

    def _settle(self, segments: I32, count: int, pixels: tuple[U64, F32], inertia: float) -> F64:
        moments = boundaries.run_moments(*find_runs(segments), count, *pixels)
        smoothness = float(self._settings.smoothness)
        boundaries.settle_boundaries(segments, moments, *pixels, self._weights, smoothness, inertia)
        return moments

    def _outgrown(self, moments: F64) -> Bool:
        limit, areas = self._settings.merge_limit, moments[:, AREA]
        drifted = areas * (self._variances(moments) - self._usual_variances) > self._settings.drift * limit
        # Merging cannot join two halves of more than 4 * limit / size_cost, so such a segment has grown.
        return np.asarray(drifted | (areas > 8 * limit / self._settings.size_cost))

    def _variances(self, moments: F64) -> F64:
        areas = np.maximum(moments[:, AREA], 1)
        squared_sums = np.einsum("nc,nc,c->n", moments[:, :CHANNELS], moments[:, :CHANNELS], self._weights)
        return np.asarray((moments[:, ENERGY] - squared_sums / areas) / areas)

    def _rebuild(self, segments: I32, broken: Bool, pixels: tuple[U64, F32], fresh: bool = False) -> _Partition:
        """Cuts `segments` into connected pieces, and the `broken` ones into blocks, then merges what is alike."""
        settings = self._settings
        ends, run_keys = find_runs(boundaries.shatter(segments, broken, pixels[0]))
        pieces, keys, edges = region_graph.connected_pieces(ends, run_keys, segments.shape[1])
        moments = boundaries.run_moments(ends, pieces, len(keys), *pixels)
        origins = keys % len(broken)
        blocks = broken[origins]
        settled = ~blocks & (moments[:, AREA] >= settings.least_area) & (not fresh)
        limit, count = float(settings.merge_limit), settings.most_segments + 1
        while count > settings.most_segments:
            groups, count = region_graph.merge_pieces(
                moments, edges, settled, self._weights, limit, _SETTLED_SHARE * limit,
                float(settings.size_cost), settings.least_area,
            )  # fmt: skip
            limit *= 1.5
        runs = ends, groups.take(pieces)
        return _Partition(
            paint_runs(*runs, segments.shape[1]),
            runs,
            add_upward(moments, groups[None], count),
            region_graph.contract(edges, groups, count),
            Overlaps(*sum_overlaps(groups, origins, moments[:, AREA].astype(np.float32), count)),
            np.bincount(groups[blocks], minlength=count) > 0,
        )
