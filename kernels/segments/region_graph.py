"""Regions as a graph: finding connected pieces, and merging them into segments and up the hierarchy.

`edges` is Ex2 and lists each touching pair once.
"""

import numpy as np

from skyground.arrays import F32, I32, Bool
from skyground.kernels.jit import inline, kernel
from skyground.kernels.lanes import Lanes, load, repeat, total
from skyground.kernels.segments.boundaries import AREA


@inline
def find_root(parents: I32, node: int) -> int:
    root = np.uint32(node)
    while np.uint32(parents[root]) != root:
        parents[root] = parents[np.uint32(parents[root])]
        root = np.uint32(parents[root])
    return int(root)


@kernel
def _number_roots(parents: I32) -> tuple[I32, int]:
    """Each node's set, numbered in order of first appearance, and the number of sets."""
    numbers = np.full(len(parents), -1, np.int32)
    count = 0
    for node in range(len(parents)):
        root = find_root(parents, node)
        if numbers[root] < 0:
            numbers[root] = count
            count += 1
        numbers[node] = numbers[root]
    return numbers, count


@kernel
def contract(edges: I32, groups: I32, count: int) -> I32:
    """The edges between different groups, each pair once."""
    kept = np.empty_like(edges)
    latest = np.full(count, -1, np.int32)  # heads of linked lists: the edges kept for each lower end
    earlier = np.empty(len(edges), np.int32)
    total = 0
    for edge in range(len(edges)):
        first, second = groups[edges[edge, 0]], groups[edges[edge, 1]]
        low, high = min(first, second), max(first, second)
        if low == high:
            continue
        known = latest[low]
        while known >= 0 and kept[known, 1] != high:
            known = earlier[known]
        if known < 0:
            kept[total, 0], kept[total, 1] = low, high
            earlier[total], latest[low] = latest[low], total
            total += 1
    return kept[:total]


@kernel
def connected_pieces(ends: I32, keys: I32, width: int) -> tuple[I32, I32, I32]:
    """The 4-connected areas of equal key in a map given as runs: each run's piece, each piece's key, and the edges."""
    parents = np.arange(len(ends), dtype=np.int32)
    touching = np.empty((3 * len(ends), 2), np.int32)
    pairs = upper = 0
    row_end = width
    for run in range(len(ends)):
        if ends[run] < row_end:
            touching[pairs, 0], touching[pairs, 1] = run, run + 1
            pairs += 1
        else:
            row_end += width
        while ends[run] > width:
            if keys[upper] == keys[run]:
                old, new = find_root(parents, upper), find_root(parents, run)
                parents[max(old, new)] = min(old, new)
            else:
                touching[pairs, 0], touching[pairs, 1] = upper, run
                pairs += 1
            upper_end = ends[upper] + width
            upper += upper_end <= ends[run]
            if upper_end >= ends[run]:
                break
    pieces, count = _number_roots(parents)
    piece_keys = np.empty(count, np.int32)
    for run in range(len(ends)):
        piece_keys[pieces[run]] = keys[run]
    return pieces, piece_keys, contract(touching[:pairs], pieces, count)


@kernel
def _cheapest_first(costs: F32) -> I32:
    """A stable order of non-negative costs, bucketed to about 3% by the top bits of the float."""
    buckets = costs.view(np.int32) >> 18
    starts = np.zeros(2**13 + 1, np.int32)
    lowest, highest = 2**13, 0
    for bucket in buckets:
        starts[bucket + 1] += 1
        lowest, highest = min(lowest, bucket), max(highest, bucket)
    for bucket in range(lowest, highest):
        starts[bucket + 1] += starts[bucket]
    order = np.empty(len(costs), np.int32)
    for index in range(len(costs)):
        order[starts[buckets[index]]] = index
        starts[buckets[index]] += 1
    return order


@inline
def _merge_cost(moments: F32, first: int, second: int, scales: Lanes, extra: float, least_area: int) -> float:
    a, b = np.uint32(first), np.uint32(second)
    area_a, area_b = moments[a, AREA], moments[b, AREA]
    apart = load(moments, a) * repeat(area_b) - load(moments, b) * repeat(area_a)
    cost = (np.sqrt(total(scales * apart * apart)) + extra * area_a * area_b) / (area_a + area_b)
    # A speck always merges, with the neighbour that it resembles most.
    return float(cost / 64 if min(area_a, area_b) < least_area else cost)


@kernel
def merge_pieces(
    moments: F32,
    edges: I32,
    settled: Bool,
    owned: I32,
    weights: F32,
    limit: float,
    settled_limit: float,
    size_cost: float,
    foreign_cost: float,
    least_area: int,
) -> tuple[I32, int, I32]:
    """Merges touching pieces, cheapest first, while that costs under `limit`. Returns each one's group, their
    number, and the panoptic id that each group has `owned`, which is that of its larger part.

    The cost is (distance between the means + `size_cost` + `foreign_cost` if the ids differ) * area_a * area_b /
    (area_a + area_b). Two `settled` pieces must cost under `settled_limit`, which is lower, so that a split is not
    undone in the next frame.
    """
    moments, edges, settled, owned = moments.copy(), edges.copy(), settled.copy(), owned.copy()
    parents = np.arange(len(moments), dtype=np.int32)
    changed = np.ones(len(moments), np.bool_)
    costs = np.empty(len(edges), np.float32)
    pairs, scales = np.empty_like(edges), load(weights, 0)
    while True:
        found = kept = 0
        for edge in range(len(edges)):
            a, b = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
            edges[kept, 0], edges[kept, 1] = a, b
            kept += a != b
            if a != b and (changed[a] or changed[b]):
                cost = _merge_cost(moments, a, b, scales, size_cost + foreign_cost * (owned[a] != owned[b]), least_area)
                if cost < (settled_limit if settled[a] and settled[b] else limit):
                    costs[found], pairs[found, 0], pairs[found, 1] = cost, a, b
                    found += 1
        if not found:
            groups, count = _number_roots(parents)
            group_ids = np.empty(count, np.int32)
            for piece in range(len(groups)):
                group_ids[groups[piece]] = owned[find_root(parents, piece)]
            return groups, count, group_ids
        edges, changed[:] = edges[:kept], False
        waiting = np.zeros(len(moments), np.bool_)  # passed over in this round, so it must not settle for worse
        for pair in _cheapest_first(costs[:found]):
            a, b = find_root(parents, pairs[pair, 0]), find_root(parents, pairs[pair, 1])
            if a == b:
                continue
            cost = _merge_cost(moments, a, b, scales, size_cost + foreign_cost * (owned[a] != owned[b]), least_area)
            allowed = cost < (settled_limit if settled[a] and settled[b] else limit)
            changed[a] = changed[b] = True
            if allowed and cost <= 1.25 * costs[pair] and not (waiting[a] or waiting[b]):
                parents[b], owned[a] = a, owned[a if moments[a, AREA] >= moments[b, AREA] else b]
                settled[a] |= settled[b]
                for column in range(moments.shape[1]):
                    moments[a, column] += moments[b, column]
            elif allowed:
                waiting[a if moments[a, AREA] < moments[b, AREA] else b] = True


@kernel
def region_distances(histograms: F32, bounds: I32, areas: F32, edges: I32) -> F32:
    """(1 - the product of (1 - chi-square)) squared, for each edge, lowered for regions of under the mean area.

    Columns `bounds[k]:bounds[k + 1]` of `histograms` count one cue. A cue that either region lacks is left out.
    """
    cues = len(bounds) - 1
    shares = np.empty_like(histograms)
    present = np.empty((len(histograms), cues), np.bool_)
    for region in range(len(histograms)):
        for cue in range(cues):
            total = np.float32(0)
            for column in range(bounds[cue], bounds[cue + 1]):
                total += histograms[region, np.uint32(column)]
            present[region, cue] = total > 0
            scale = np.float32(1) / max(total, np.float32(1e-9))
            for column in range(bounds[cue], bounds[cue + 1]):
                shares[region, np.uint32(column)] = histograms[region, np.uint32(column)] * scale
    mean_area = areas.sum() / len(areas)
    terms = np.empty(histograms.shape[1], np.float32)
    distances = np.empty(len(edges), np.float32)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        for column in range(len(terms)):
            p, q = shares[a, column], shares[b, column]
            terms[column] = (p - q) ** 2 / (p + q + np.float32(1e-9))
        likeness = 1.0
        for cue in range(cues):
            if present[a, cue] and present[b, cue]:
                total = np.float32(0)
                for column in range(bounds[cue], bounds[cue + 1]):
                    total += terms[np.uint32(column)]
                likeness *= max(1 - float(total) / 2, 0.0)
        distances[edge] = (1 - likeness) ** 2 * min(min(areas[a], areas[b]) / mean_area, 1.0) ** 0.25
    return distances


@kernel
def merge_nearest(distances: F32, edges: I32, count: int, target: int) -> tuple[I32, int]:
    """Joins regions along the shortest edges until `target` remain. Returns each one's group, and a count."""
    parents = np.arange(count, dtype=np.int32)
    for edge in _cheapest_first(distances):
        if count <= target:
            break
        a, b = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
        if a != b:
            parents[b] = a
            count -= 1
    return _number_roots(parents)
