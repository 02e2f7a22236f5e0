"""The segmenter's kernels against plain versions, on seeded random maps."""

from collections import Counter

import cv2
import numpy as np
import pytest

from skyground.kernels.segments import boundaries, lineage, region_graph
from skyground.kernels.segments.runs import find_runs, paint_runs, position_counts, position_sums

WEIGHTS = np.array([1, 4, 4, 0.2, 0.2, 0.2, 0.2, 0.2], np.float32)


def random_map(rng, count=5):
    cells = rng.integers(0, count, rng.integers(1, 9, 2)).astype(np.int32)
    return np.ascontiguousarray(cells.repeat(rng.integers(1, 4), 0).repeat(rng.integers(1, 5), 1))


def packed(values):
    return np.ascontiguousarray(values).view(np.uint64)[..., 0], WEIGHTS


def plain_moments(segments, count, values):
    values = values.astype(float)
    rows = [values[segments == segment] for segment in range(count)]
    return np.array([[*row.sum(axis=0), len(row), (row**2 * WEIGHTS).sum()] for row in rows], np.float32)


def touching(segments):
    pairs = [(segments[:, :-1], segments[:, 1:]), (segments[:-1], segments[1:])]
    return {tuple(sorted(pair)) for a, b in pairs for pair in zip(a.flat, b.flat, strict=True) if pair[0] != pair[1]}


def test_pieces_are_the_connected_components(rng):
    keys = random_map(rng, 3)
    ends, run_keys = find_runs(keys)
    pieces, piece_keys, edges = region_graph.connected_pieces(ends, run_keys, keys.shape[1])
    piece_map = np.repeat(pieces, np.diff(ends, prepend=0)).reshape(keys.shape)
    expected = set()
    for key in range(3):
        count, components = cv2.connectedComponents((keys == key).astype(np.uint8), connectivity=4)
        expected |= {(components == component).tobytes() for component in range(1, count)}
    assert {(piece_map == piece).tobytes() for piece in range(len(piece_keys))} == expected
    assert np.array_equal(piece_keys[piece_map], keys)
    assert sorted(map(tuple, edges)) == sorted(touching(piece_map))


def test_painting_undoes_finding_runs(rng):
    values = random_map(rng).repeat(rng.integers(1, 12), 1)
    assert np.array_equal(paint_runs(*find_runs(values), values.shape[1]), values)


def test_overlaps_are_summed_by_pair(rng):
    new, old, areas = rng.integers(0, 6, (3, 40), np.int32)
    expected = Counter()
    for pair, area in zip(zip(new, old, strict=True), areas, strict=True):
        expected[pair] += area
    summed = lineage.sum_overlaps(new, old, areas.astype(np.float32), 6)
    assert list(zip(*summed, strict=True)) == [(*pair, area) for pair, area in expected.items()]


def test_moments_are_plain_sums(rng):
    segments = random_map(rng)
    values = rng.integers(0, 256, (*segments.shape, 8), np.uint8)
    moments = boundaries.run_moments(*find_runs(segments), 5, *packed(values))
    np.testing.assert_allclose(moments, plain_moments(segments, 5, values), rtol=1e-5)


def test_variances_are_weighted_over_the_channels(rng):
    segments = np.arange(4, dtype=np.int32).repeat(30).reshape(10, 12)
    values = rng.integers(0, 256, (10, 12, 8), np.uint8)
    expected = [values[segments == segment].var(axis=0) @ WEIGHTS for segment in range(4)]
    np.testing.assert_allclose(boundaries.variances(plain_moments(segments, 4, values), WEIGHTS), expected, rtol=1e-4)


def test_packing_joins_the_colours_to_the_doubled_view(rng):
    rows, columns = rng.integers(1, 20, 2)
    lab, view = (rng.integers(0, 256, shape, np.uint8) for shape in ((2 * rows, 2 * columns, 3), (rows, columns, 8)))
    channels = boundaries.pack_channels(lab, packed(view)[0])[..., None].view(np.uint8)
    assert np.array_equal(channels[..., :3], lab)
    np.testing.assert_allclose(channels[..., 3:], cv2.resize(view[..., 3:] / 1, None, fx=2, fy=2), atol=0.5)


@pytest.mark.parametrize("recut", [False, True])
def test_shattering_cuts_broken_segments_by_block_and_kind_and_a_fresh_pass_cuts_the_rest(rng, recut):
    segments, broken = random_map(rng).repeat(3, 1), rng.random(5) < 0.5
    panoptic, owned = rng.integers(0, 3, segments.shape, np.int32), rng.integers(0, 3, 5, np.int32)
    y, x = np.indices(segments.shape)
    cut = broken[segments] | (recut & (panoptic != owned[segments]))
    part = 1 + 4 * panoptic + (y // 4 % 2 * 2 + x // 4 % 2) * broken[segments]
    expected = find_runs((segments + 5 * part * cut).astype(np.int32))
    assert np.array_equal(boundaries.split_into_blocks(*find_runs(segments), broken, owned, panoptic, recut), expected)


def test_carrying_is_a_nearest_remap(rng):
    segments, flow = rng.integers(0, 99, (10, 14), np.int32), rng.uniform(-4, 4, (5, 7, 2)).astype(np.float32)
    steps = np.rint(2 * flow).astype(int).repeat(2, 0).repeat(2, 1)
    y, x = np.mgrid[:10, :14]
    expected = segments[np.clip(y + steps[..., 1], 0, 9), np.clip(x + steps[..., 0], 0, 13)]
    assert np.array_equal(boundaries.carry_map(segments, flow), expected)


def test_settling_moves_a_boundary_onto_the_edge_and_keeps_the_moments(rng):
    values = rng.integers(0, 6, (12, 20, 8), np.uint8)
    values[:, 10:, 0] += 100
    segments = np.tile((np.arange(20) >= 11).astype(np.int32), (12, 1))
    moments = plain_moments(segments, 2, values)
    boundaries.refine_boundaries(
        segments, moments, *packed(values), np.zeros(2, np.int32), 0 * segments, (4.0, 9.0, 2.0)
    )
    assert (segments == (np.arange(20) >= 10)).all()
    np.testing.assert_allclose(moments, plain_moments(segments, 2, values), rtol=1e-5)


def test_settling_is_the_stated_rule(rng):
    segments = random_map(rng).repeat(2, 0).repeat(2, 1)
    values = rng.integers(0, 60, (*segments.shape, 8), np.uint8)
    moments, expected = plain_moments(segments, 5, values), segments.copy()
    means = moments[:, :8] / np.maximum(moments[:, 8:9], 1)
    panoptic, owned = rng.integers(0, 2, segments.shape, np.int32), rng.integers(0, 2, 5, np.int32)
    flat, width = segments.ravel(), segments.shape[1]
    for y, x in np.ndindex(segments.shape):
        at = y * width + x
        if all(flat[near] == flat[at] for near in (at - width, at - 1, at + 1, at + width) if 0 <= near < flat.size):
            continue
        around = np.pad(expected, 1, "edge")[y : y + 3, x : x + 3]
        own, north, west, east, south = around.flat[[4, 1, 3, 5, 7]]
        rivals = [own, west if west != own else east, north if north != own else south]
        misfits = np.sqrt((values[y, x] - means[rivals]) ** 2 @ WEIGHTS)
        company = np.array([(around == rival).sum() - (rival == own) for rival in rivals])
        expected[y, x] = rivals[np.argmin(misfits + 7 * (owned[rivals] != panoptic[y, x]) - 1.5 * company - (2, 0, 0))]
    boundaries.refine_boundaries(segments, moments, *packed(values), owned, panoptic, (1.5, 7.0, 2.0))
    assert np.array_equal(segments, expected)


def test_merging_stops_only_when_no_pair_is_cheap(rng):
    segments = np.arange(64, dtype=np.int32).reshape(8, 8).repeat(2, 0).repeat(2, 1)
    values = rng.integers(0, 40, (8, 8, 8), np.uint8).repeat(2, 0).repeat(2, 1)
    edges = np.array(sorted(touching(segments)), np.int32)
    halves = np.arange(64, dtype=np.int32) // 32
    groups, count, owned = region_graph.merge_pieces(
        plain_moments(segments, 64, values), edges, np.zeros(64, bool), halves, WEIGHTS, 150.0, 75.0, 2.0, 99.0, 1
    )
    assert np.array_equal(owned[groups], halves)
    merged = groups[segments]
    moments = plain_moments(merged, count, values)
    means, areas = moments[:, :8] / moments[:, 8:9], moments[:, 8]
    assert 1 < count < 64
    for a, b in touching(merged):
        distance = np.sqrt((WEIGHTS * (means[a] - means[b]) ** 2).sum())
        assert (distance + 2 + 99 * (owned[a] != owned[b])) * areas[a] * areas[b] / (areas[a] + areas[b]) >= 150
    assert all(cv2.connectedComponents((merged == group).astype(np.uint8), connectivity=4)[0] == 2 for group in groups)


def test_region_distance_is_the_stated_formula(rng):
    histograms, areas = rng.random((4, 9)).astype(np.float32), rng.uniform(1, 9, 4).astype(np.float32)
    histograms[3, 5:] = 0
    edges = np.array([[0, 1], [1, 2], [2, 3]], np.int32)

    def chi_square(p, q):
        p, q = p / p.sum(), q / q.sum()
        return ((p - q) ** 2 / (p + q)).sum() / 2

    expected = []
    for a, b in edges:
        colour = chi_square(histograms[a, :5], histograms[b, :5])
        flow = chi_square(histograms[a, 5:], histograms[b, 5:]) if b != 3 else 0
        expected.append((1 - (1 - colour) * (1 - flow)) ** 2 * min(min(areas[[a, b]]) / areas.mean(), 1) ** 0.25)
    distances = region_graph.region_distances(histograms, np.array([0, 5, 9], np.int32), areas, edges)
    np.testing.assert_allclose(distances, expected, rtol=1e-3)


def test_nearest_regions_merge_first():
    edges = np.array([[0, 1], [1, 2], [2, 3], [3, 4]], np.int32)
    groups, count = region_graph.merge_nearest(np.array([0.5, 0.01, 0.9, 0.1], np.float32), edges, 5, 3)
    assert (groups.tolist(), count) == ([0, 1, 1, 2, 2], 3)


def test_position_counts_are_histograms_and_sums(rng):
    segments = np.ascontiguousarray(cv2.resize(random_map(rng), (24, 16), interpolation=cv2.INTER_NEAREST))
    counts = position_counts(*find_runs(segments), 5, 24, 8)
    for segment in range(5):
        y, x = np.nonzero(segments == segment)
        sums = ((x + 0.5) / 24).sum(), ((y + 0.5) / 16).sum()
        expected = [*np.bincount(x // 3, minlength=8), *np.bincount(y // 2, minlength=8)]
        np.testing.assert_allclose(counts[segment], expected, atol=1e-3)
        np.testing.assert_allclose(position_sums(*find_runs(segments), 5, 24)[segment], sums, atol=1e-3)


def test_an_id_goes_to_the_largest_part_and_only_once():
    # Old 0 splits into new 0 and 1; old 1 and 2 merge into new 2.
    new, old = np.array([0, 1, 2, 2], np.int32), np.array([0, 0, 1, 2], np.int32)
    assert lineage.find_ancestors(new, old, np.array([3, 7, 2, 5], np.float32), 3, 3).tolist() == [-1, 0, 2]
