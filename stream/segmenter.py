"""The causal over-segmentation, with ids that last.

Last frame's segments are carried along the flow and their boundaries settle on the new picture. A segment that has
become too varied, or too large, is shattered into blocks; then pieces merge, cheapest first. A first frame is all
blocks. The encoder's posteriors count as five more colours, so segments part where only it sees a boundary.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from skyground.arrays import F32, F64, I32, I64, U8, Bool
from skyground.configs.settings import SegmenterSettings
from skyground.kernels import boundaries, region_graph
from skyground.kernels.boundaries import AREA, CHANNELS, SQUARES
from skyground.kernels.lineage import find_ancestors
from skyground.kernels.pooling import add_upward
from skyground.stream.flow import Flow
from skyground.stream.picture import Picture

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
    ids: I64  # N lasting ids
    areas: F32  # N, in pixels
    sums: F32  # Nx8, of Lab and of the encoder's posteriors, each from 0 to 255
    edges: I32  # Ex2 touching pairs
    overlaps: Overlaps | None  # None on a first frame

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def half_map(self) -> I32:
        """The map on the flow grid. A very small segment may be absent from it."""
        return np.ascontiguousarray(self.map[::2, ::2])


@dataclass(frozen=True, eq=False)
class _Partition:
    map: I32
    moments: F64
    edges: I32
    overlaps: Overlaps
    rebuilt: Bool  # holds blocks of a shattered segment


class Segmenter:
    def __init__(self, settings: SegmenterSettings, first_id: int = 0) -> None:
        self.next_id = first_id
        self._settings = settings
        scales = [1, _CHROMA_WEIGHT, _CHROMA_WEIGHT] + [settings.encoder_weight] * (CHANNELS - 3)
        self._weights = np.square(scales, dtype=np.float32)
        self._last: Segments | None = None
        self._usual_variances = np.empty(0)  # the least that each segment has shown since it was built

    def advance(self, picture: Picture, flow: Flow | None, posteriors: list[U8]) -> Segments:
        """`posteriors` are the encoder's five planes, spread over any number of arrays; or none."""
        channels = _stack_channels([picture.lab, *posteriors])
        if self._last is None or flow is None:
            partition, overlaps = self._start(channels), None
            ancestors = np.full(len(partition.moments), -1, np.int32)
        else:
            carried = boundaries.carry_map(self._last.map, flow.fine_source)
            moments = self._settle(carried, len(self._last), channels)
            partition = self._rebuild(carried, self._outgrown(moments), channels)
            overlaps = partition.overlaps
            ancestors = find_ancestors(
                overlaps.new, overlaps.old, overlaps.areas, len(partition.moments), len(self._last)
            )
        ids = np.empty(len(ancestors), np.int64)
        born = ancestors < 0
        ids[born] = self.next_id + np.arange(born.sum())
        self.next_id += int(born.sum())
        variances = self._variances(partition.moments)
        if self._last is not None:
            ids[~born] = self._last.ids[ancestors[~born]]
            kept = ~born & ~partition.rebuilt
            variances[kept] = np.minimum(variances[kept], self._usual_variances[ancestors[kept]])
        moments32 = partition.moments.astype(np.float32)
        self._usual_variances = variances
        self._last = Segments(
            partition.map, ids, moments32[:, AREA].copy(), moments32[:, :CHANNELS].copy(), partition.edges, overlaps
        )
        return self._last

    def _start(self, channels: U8) -> _Partition:
        whole = np.zeros(channels.shape[:2], np.int32)
        segments, keys, _ = region_graph.connected_pieces(boundaries.shatter(whole, np.ones(1, np.bool_), channels))
        count = len(keys)
        for _ in range(_FIRST_FRAME_ROUNDS):
            self._settle(segments, count, channels)
            self._settle(segments, count, channels)
            partition = self._rebuild(segments, np.zeros(count, np.bool_), channels, fresh=True)
            segments, count = partition.map, len(partition.moments)
        return partition

    def _settle(self, segments: I32, count: int, channels: U8) -> F64:
        moments = boundaries.segment_moments(segments, count, channels, self._weights)
        settings = self._settings
        boundaries.settle_boundaries(
            segments, moments, channels, self._weights, float(settings.smoothness), float(settings.inertia)
        )
        return moments

    def _outgrown(self, moments: F64) -> Bool:
        limit, areas = self._settings.merge_limit, moments[:, AREA]
        drifted = areas * (self._variances(moments) - self._usual_variances) > self._settings.drift * limit
        # Merging cannot join two halves of more than 4 * limit / size_cost, so such a segment has grown.
        return np.asarray(drifted | (areas > 8 * limit / self._settings.size_cost))

    def _variances(self, moments: F64) -> F64:
        areas = np.maximum(moments[:, AREA], 1)
        squared_sums = np.einsum("nc,nc,c->n", moments[:, :CHANNELS], moments[:, :CHANNELS], self._weights)
        return np.asarray((moments[:, SQUARES] - squared_sums / areas) / areas)

    def _rebuild(self, segments: I32, broken: Bool, channels: U8, fresh: bool = False) -> _Partition:
        """Cuts `segments` into connected pieces, and the `broken` ones into blocks, then merges what is alike."""
        settings = self._settings
        piece_map, keys, edges = region_graph.connected_pieces(boundaries.shatter(segments, broken, channels))
        moments = boundaries.segment_moments(piece_map, len(keys), channels, self._weights)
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
        pairs, pair_of_piece = np.unique(groups.astype(np.int64) * len(broken) + origins, return_inverse=True)
        new, old = np.array(np.divmod(pairs, len(broken)), np.int32)
        return _Partition(
            groups.take(piece_map),
            add_upward(moments, groups[None], count),
            region_graph.contract(edges, groups, count),
            Overlaps(new, old, np.bincount(pair_of_piece, moments[:, AREA]).astype(np.float32)),
            np.bincount(groups[blocks], minlength=count) > 0,
        )


def _stack_channels(planes: list[U8]) -> U8:
    channels = np.zeros((*planes[0].shape[:2], CHANNELS), np.uint8)
    count = min(sum(plane.shape[2] for plane in planes), CHANNELS)
    cv2.mixChannels(planes, [channels], [index for index in range(count) for _ in range(2)])
    return channels
