"""The marginals are exact: they equal sums over every labelling of small models."""

from itertools import product

import numpy as np
import pytest

from skyground.models.propagation.inference import Links, Tables, infer, learnt_table, uniform_table


def random_table(rng, classes):
    return rng.dirichlet(np.ones(classes), classes).astype(np.float32)


def random_links(rng, shape):
    return Links(rng.integers(shape[0] * shape[1], size=shape, dtype=np.int32), rng.random(shape, np.float32))


def enumerate_model(unaries, edges):
    """Marginals of the nodes and of the edges, given `unaries` (NxL) and (a, b, LxL potential) `edges`."""
    nodes, classes = unaries.shape
    states = np.array(list(product(range(classes), repeat=nodes)))
    weights = unaries[np.arange(nodes), states].prod(1, dtype=np.float64)
    for a, b, potential in edges:
        weights *= potential[states[:, a], states[:, b]]
    weights /= weights.sum()
    singles = np.array([np.bincount(column, weights, classes) for column in states.T])
    doubles = [np.bincount(states[:, a] * classes + states[:, b], weights, classes**2) for a, b, _ in edges]
    return singles, np.reshape(doubles, (-1, classes, classes))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("classes", "frames", "grid", "patch", "step"),
    [(2, 3, (2, 2), 3, 1), (3, 3, (1, 3), 3, 1), (2, 3, (2, 2), 3, 2), (4, 4, (2, 1), 1, 1)],
)
def test_marginals_equal_enumeration(seed, classes, frames, grid, patch, step):
    rng = np.random.default_rng(seed)
    rows, columns = grid
    nodes, size = rows * columns, (rows + patch - 1, columns + patch - 1)
    evidence = rng.random((frames, classes, *size), np.float32) + 0.01
    evidence[0] = np.arange(classes)[:, None, None] == rng.integers(classes, size=size)  # a key frame
    links, table = [random_links(rng, grid) for _ in range(frames - 1)], random_table(rng, classes)
    edges = [
        (k * nodes + parent, (k + 1) * nodes + child, trust * table + (1 - trust) / classes)
        for k, link in enumerate(links)
        for child, (parent, trust) in enumerate(zip(link.parents.ravel(), link.trust.ravel(), strict=True))
    ]
    expected, cover, expected_pairs = np.zeros(evidence.shape), np.zeros(size), 0
    for top, left in product(range(0, patch, step), repeat=2):
        window = np.s_[..., top : top + rows, left : left + columns]
        singles, doubles = enumerate_model(evidence[window].transpose(0, 2, 3, 1).reshape(-1, classes), edges)
        expected[window] += singles.reshape(frames, rows, columns, classes).transpose(0, 3, 1, 2)
        cover[window] += 1
        expected_pairs += np.tensordot(np.ravel([link.trust for link in links]), doubles, 1)

    pairs = np.zeros((classes, classes))
    np.testing.assert_allclose(infer(list(evidence), links, table, step, pairs), expected / cover, atol=2e-5)
    np.testing.assert_allclose(pairs, expected_pairs, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_fused_and_classifier_nodes_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    classes, frames = 3, 3
    tables = Tables(*(random_table(rng, classes) for _ in range(3)))
    priors = rng.dirichlet(np.ones(classes), frames).astype(np.float32)
    # Nodes 0 to 2 are Z, 3 to 5 are A, and 6 to 8 are C.
    edges = [(k, k + 3, tables.za) for k in range(3)] + [(k + 3, k + 6, tables.ac) for k in range(3)]
    edges += [(0, 1, tables.zz), (1, 2, tables.zz)]
    singles, doubles = enumerate_model(np.vstack([np.ones((6, classes)), priors]), edges)

    chain = [Links(np.zeros((1, 1), np.int32), np.ones((1, 1), np.float32))] * 2
    planes = priors[..., None, None]
    for k, z in enumerate(infer([tables.evidence(prior) for prior in planes], chain, tables.zz)):
        np.testing.assert_allclose(tables.fused(z, planes[k]).ravel(), singles[k + 3], atol=1e-5)
        np.testing.assert_allclose(tables.classifier(z, planes[k]).ravel(), singles[k + 6], atol=1e-5)
        np.testing.assert_allclose(tables.pairs(z, planes[k]), doubles[[k, k + 3]], atol=1e-5)


def test_a_parent_of_a_thousand_children_who_disagree_does_not_underflow():
    children = 1001
    leaves = np.array([np.arange(children) < 501, np.arange(children) >= 501], np.float32)[:, None]
    links = [Links(np.zeros((1, children), np.int32), np.ones((1, children), np.float32))]
    root, _ = infer([np.ones_like(leaves), leaves], links, uniform_table(2, 0.9))
    np.testing.assert_allclose(root[:, 0, 0], [0.9, 0.1], atol=1e-3)  # all but one child cancel


def test_a_key_frame_is_not_outvoted():
    zeros, ones = np.zeros((1, 900), np.float32), np.ones((1, 900), np.float32)
    links = [Links(zeros.astype(np.int32), ones)]
    root, leaves = infer([np.array([ones, zeros]), np.array([zeros, ones])], links, uniform_table(2, 0.9999))
    np.testing.assert_allclose([root[0], leaves[1]], 1, atol=1e-3)


def test_a_learnt_table_is_conditional_and_forbids_nothing():
    table = learnt_table(np.array([[900.0, 100, 0], [1, 3, 0], [0, 0, 0]]))
    np.testing.assert_allclose(table, [[0.9, 0.1, 0], [0.25, 0.75, 0], [1 / 3] * 3], atol=1e-3)
    assert table.min() > 0
