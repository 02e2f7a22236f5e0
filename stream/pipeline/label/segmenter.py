"""The causal over-segmentation, with ids that last.

Last frame's segments are carried along the flow and their boundaries settle on the new picture. A segment that has
become too varied, or too large, is split into blocks; then pieces merge, cheapest first. A first frame is all
blocks. The encoder's posteriors count as five more colours, so segments part where only it sees a boundary.
Each fresh pass also cuts them where it changes its mind about the kind, or about which box holds a pixel. Two
passes seldom put a boundary in quite the same place, so a pixel changes class only when the odds are clear.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skyground.arrays import F32, I32, I64, U64, Bool
from skyground.configs.settings import SegmenterSettings
from skyground.kernels.segments import boundaries, region_graph
from skyground.kernels.segments.boundaries import AREA, CHANNELS, COLOURS
from skyground.kernels.segments.hysteresis import apply_hysteresis
from skyground.kernels.segments.lineage import find_ancestors, sum_overlaps
from skyground.kernels.segments.pooling import add_upward
from skyground.kernels.segments.runs import find_runs, paint_runs, position_sums
from skyground.models.classes import CLASS_COUNT, GROUND, OBJECT
from skyground.stream.pipeline.observe.detail import HIDDEN
from skyground.stream.pipeline.observe.scene import Scene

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
    runs: tuple[I32, I32]  # the same map, as `kernels.segments.runs` holds one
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
    def position_sums(self) -> F32:
        """Nx2, of x and y as shares of the picture."""
        return position_sums(*self.runs, len(self), self.map.shape[1])

    def sampled(self, stride: int) -> I32:
        """The map on a coarser grid. A very small segment may be absent from it."""
        if stride not in self._samples:
            self._samples[stride] = np.ascontiguousarray(self.map[stride // 2 :: stride, stride // 2 :: stride])
        return self._samples[stride]


@dataclass(frozen=True, eq=False)
class _Partition:
    map: I32
    runs: tuple[I32, I32]
    moments: F32
    edges: I32
    overlaps: Overlaps
    rebuilt: Bool  # holds blocks of a segment that was split
    owned: I32  # each one's panoptic id


class Segmenter:
    def __init__(self, settings: SegmenterSettings, classes: I64) -> None:
        """`classes` has the class of each kind."""
        self._next_id = 0
        self._settings, self._classes = settings, classes
        # From the row's class to the column's. Objects take ground at once, so they return it readily or keep a halo.
        self._odds = np.full((CLASS_COUNT, CLASS_COUNT), settings.hysteresis, np.float32)
        self._odds[[GROUND, OBJECT]] = self._odds[:, OBJECT] = settings.hysteresis**0.5
        self._odds[GROUND, OBJECT], self._odds[OBJECT, GROUND] = 1, settings.hysteresis**0.25
        scales = [1, _CHROMA_WEIGHT, _CHROMA_WEIGHT] + [settings.encoder_weight] * (CHANNELS - COLOURS)
        self._weights = np.square(scales, dtype=np.float32)
        self._last: Segments | None = None
        self._usual_variances = np.empty(0, np.float32)  # the least that each segment has shown since it was built
        self._owned = np.empty(0, np.int32)

    def advance(self, scene: Scene) -> Segments:
        picture, flow = scene.picture, scene.flow
        view = scene.view.channels if scene.view else np.zeros(picture.half_grey.shape, np.uint64)
        channels = boundaries.pack_channels(picture.lab, view)
        panoptic = scene.view.panoptic if scene.view else np.zeros(channels.shape, np.int32)
        if scene.grid_visibility.any():  # or a segment could reach from dark into light, and be unknown in both
            blind, kinds = scene.grid_visibility.repeat(2, axis=0).repeat(2, axis=1) > 0, len(self._classes)
            panoptic = np.where(blind & (panoptic < kinds), panoptic + np.int32(kinds), panoptic)
        last = self._last if flow else None
        if last is None or flow is None:
            none = np.zeros_like(panoptic), np.zeros(1, np.int32)
            apply_hysteresis(channels, panoptic, *none, self._classes, np.zeros_like(self._odds))
            partition = self._start(channels, panoptic)
        else:
            carried = boundaries.carry_map(last.map, flow.vectors)
            if scene.view:
                apply_hysteresis(channels, panoptic, carried, self._owned, self._classes, self._odds)
            moments = self._refine(carried, self._owned, channels, panoptic, self._settings.inertia)
            # The edge of the dark stays where it is in the picture, while segments flow across it.
            recut = bool(scene.view and scene.view.fresh) or bool((scene.grid_visibility == HIDDEN).any())
            partition = self._rebuild(carried, self._owned, self._outgrown(moments), channels, panoptic, recut)
        self._last, self._owned = self._identify(partition, last), partition.owned
        return self._last

    def _identify(self, partition: _Partition, last: Segments | None) -> Segments:
        """Hands the old ids on to the segments that continue them, and gives new ids to the rest."""
        overlaps, variances = partition.overlaps, boundaries.variances(partition.moments, self._weights)
        ids, least = np.full(len(variances), -1), variances
        if last:
            ancestors = find_ancestors(overlaps.new, overlaps.old, overlaps.areas, len(variances), len(last))
            ids = np.where(ancestors < 0, -1, last.ids[ancestors])
            least = np.where((ancestors < 0) | partition.rebuilt, variances, self._usual_variances[ancestors])
        self._usual_variances, born = np.minimum(least, variances), np.flatnonzero(ids < 0)
        ids[born], self._next_id = self._next_id + np.arange(len(born)), self._next_id + len(born)
        return Segments(
            map=partition.map,
            runs=partition.runs,
            ids=ids,
            areas=partition.moments[:, AREA].copy(),
            sums=partition.moments[:, :CHANNELS].copy(),
            variances=variances,
            edges=partition.edges,
            overlaps=None if last is None else overlaps,
        )

    def _start(self, channels: U64, panoptic: I32) -> _Partition:
        whole, owned = find_runs(np.zeros(channels.shape, np.int32)), np.zeros(1, np.int32)
        ends, keys = boundaries.split_into_blocks(*whole, np.ones(1, np.bool_), owned, panoptic, False)
        blocks, block_keys, _ = region_graph.connected_pieces(ends, keys, channels.shape[1])
        segments, owned = paint_runs(ends, blocks, channels.shape[1]), (block_keys - 1) // 4
        for _round in range(_FIRST_FRAME_ROUNDS):
            self._refine(segments, owned, channels, panoptic, inertia=0.5)
            self._refine(segments, owned, channels, panoptic, inertia=0.5)
            partition = self._rebuild(segments, owned, None, channels, panoptic, recut=False)
            segments, owned = partition.map, partition.owned
        return partition

    def _refine(self, segments: I32, owned: I32, channels: U64, panoptic: I32, inertia: float) -> F32:
        moments = boundaries.run_moments(*find_runs(segments), len(owned), channels, self._weights)
        costs = float(self._settings.smoothness), float(self._settings.kind_cost), float(inertia)
        boundaries.refine_boundaries(segments, moments, channels, self._weights, owned, panoptic, costs)
        return moments

    def _outgrown(self, moments: F32) -> Bool:
        limit, areas = self._settings.merge_limit, moments[:, AREA]
        growth = boundaries.variances(moments, self._weights) - self._usual_variances
        # Merging cannot join two halves of more than 4 * limit / size_cost, so such a segment has grown.
        too_large = areas > 8 * limit / self._settings.size_cost
        return np.asarray(too_large | (areas * growth > self._settings.drift * limit))

    def _rebuild(
        self, segments: I32, owned: I32, broken: Bool | None, channels: U64, panoptic: I32, recut: bool
    ) -> _Partition:
        """Cuts `segments` into connected pieces, and the `broken` ones into blocks, then merges what is alike.

        On a first frame `broken` is None: nothing is, and nothing has settled.
        """
        settings, first = self._settings, broken is None
        broken = np.zeros(len(owned), np.bool_) if broken is None else broken
        ends, run_keys = boundaries.split_into_blocks(*find_runs(segments), broken, owned, panoptic, recut)
        pieces, keys, edges = region_graph.connected_pieces(ends, run_keys, segments.shape[1])
        moments = boundaries.run_moments(ends, pieces, len(keys), channels, self._weights)
        origins, areas = keys % len(broken), moments[:, AREA].copy()
        blocks = keys >= len(broken)
        settled = np.zeros_like(blocks) if first else ~blocks & (areas >= settings.least_area)
        piece_ids = np.where(blocks, (keys // len(broken) - 1) // 4, owned[origins])
        limit, count = float(settings.merge_limit), settings.most_segments + 1
        while count > settings.most_segments:
            groups, count, owned = region_graph.merge_pieces(
                moments, edges, settled, piece_ids, self._weights, limit, _SETTLED_SHARE * limit,
                float(settings.size_cost), float(settings.kind_cost), settings.least_area,
            )  # fmt: skip
            limit *= 1.5
        runs, rebuilt = (ends, groups.take(pieces)), np.zeros(count, np.bool_)
        rebuilt[groups[broken[origins]]] = True
        return _Partition(
            paint_runs(*runs, segments.shape[1]),
            runs,
            add_upward(moments, groups[None], count),
            region_graph.contract(edges, groups, count),
            Overlaps(*sum_overlaps(groups, origins, areas, count)),
            rebuilt,
            owned,
        )
