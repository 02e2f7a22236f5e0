"""Exact marginals of the paper's tree-structured model, and the updates of its tables.

Along time, pixel i of a patch links to pixel i of its parent patch, so each place in the patch has a forest of its
own. Every node Z has a fused node A, and A has a classifier node C, whose prior is the same for all the patches over
one pixel. So C and A fold into evidence on Z, and their marginals follow linearly from Z's mean over those patches.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyground.arrays import F32, F64, I32
from skyground.kernels.propagation.tree_marginals import believe, collect, distribute

_LEAST_ENTRY = 1e-4  # of a learnt table, so that no transition becomes impossible


@dataclass(frozen=True)
class Links:
    """Each whole patch's parent in the neighbouring frame, and how far that link is trusted, from 0 to 1."""

    parents: I32
    trust: F32


@dataclass(frozen=True)
class Tables:
    """The paper's mu, each LxL with rows that sum to 1: Z's parent to Z, Z to A, and A to C."""

    zz: F32
    za: F32
    ac: F32

    def evidence(self, prior: F32) -> F32:
        """What the classifier's `prior` (LxHxW) tells Z."""
        return _apply(self.za @ self.ac, prior)

    def fused(self, z: F32, prior: F32) -> F32:
        """A's marginals, from Z's."""
        return _apply(self.za.T, z / self.evidence(prior)) * _apply(self.ac, prior)

    def classifier(self, z: F32, prior: F32) -> F32:
        """C's marginals, from Z's."""
        return _apply((self.za @ self.ac).T, z / self.evidence(prior)) * prior

    def pairs(self, z: F32, prior: F32) -> F64:
        """The pairwise marginals of Z with A, and of A with C, summed over a frame (2xLxL)."""
        cavity = z / self.evidence(prior)
        za = self.za * np.tensordot(cavity, _apply(self.ac, prior), ((1, 2), (1, 2)))
        ac = self.ac * np.tensordot(_apply(self.za.T, cavity), prior, ((1, 2), (1, 2)))
        return np.array([za, ac], np.float64)


def uniform_table(classes: int, diagonal: float) -> F32:
    table = np.full((classes, classes), (1 - diagonal) / (classes - 1), np.float32)
    np.fill_diagonal(table, diagonal)
    return table


def learnt_table(pairs: F64) -> F32:
    """The most likely table. Rows are normalised, or every link would count the classes' frequencies again."""
    table = np.maximum(pairs / np.maximum(pairs.sum(1, keepdims=True), 1e-30), _LEAST_ENTRY)
    return np.asarray(table / table.sum(1, keepdims=True), np.float32)


def infer(
    evidence: Sequence[F32], links: Sequence[Links], table: F32, step: int = 1, pairs: F64 | None = None
) -> list[F32]:
    """Each frame's marginals of Z (LxHxW), averaged over the patches that cover a pixel.

    `evidence` holds every frame's likelihoods (LxHxW), and `links[k]` ties frame k + 1 to frame k. Only every
    `step`-th row and column of the patch is used. `pairs` (LxL) gains the summed marginals of parent and child.
    """
    classes, height, width = evidence[0].shape
    rows, columns = links[0].parents.shape
    places = range(0, height - rows + 1, step)
    means = [np.zeros((classes, height, width), np.float32) for _ in evidence]
    cover = np.zeros((height, width), np.float32)
    beliefs = np.empty((len(evidence), classes, rows * columns), np.float32)
    inbox = np.empty(beliefs.shape[1:], np.float64)
    by_column = np.zeros((0 if pairs is None else classes, classes, columns), np.float64)
    for top in places:
        for left in places:
            inbox[:] = 1
            for k in reversed(range(len(evidence))):
                believe(inbox, evidence[k], top, left, columns, beliefs[k])
                if k:
                    collect(beliefs[k], links[k - 1].parents, links[k - 1].trust, table, inbox)
            for k, mean in enumerate(means):
                if k:
                    distribute(beliefs[k - 1], links[k - 1].parents, links[k - 1].trust, table, beliefs[k], by_column)
                mean[:, top : top + rows, left : left + columns] += beliefs[k].reshape(classes, rows, columns)
            cover[top : top + rows, left : left + columns] += 1
    for mean in means:
        mean /= cover
    if pairs is not None:
        pairs += by_column.sum(2)
    return means


def _apply(table: F32, planes: F32) -> F32:
    return np.asarray(np.einsum("ab,bhw->ahw", table, planes), np.float32)
