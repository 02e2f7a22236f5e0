"""The paper's Algorithm 1, for the frames from one key to the next."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import F32, F64, U8
from skyground.configs.propagation.settings import PropagationSettings
from skyground.models.propagation.forest import Channels, Forest
from skyground.models.propagation.inference import Links, Tables, infer, learnt_table, uniform_table
from skyground.models.propagation.label_transfer import Transferred, enlarge
from skyground.models.propagation.links import link_pair

Marginals = Callable[[int], F32]  # a frame's class probabilities (LxHxW), by its place in the span


@dataclass(frozen=True)
class Span:
    pictures: Sequence[U8]  # BGR, at the working size
    given: dict[int, F32]  # the soft labels (LxHxW) of the first frame, the last or both
    transferred: Sequence[Transferred] = ()  # one a frame, when the encoder is in use


def infer_span(span: Span, settings: PropagationSettings, pool: Executor) -> Iterator[tuple[str, Marginals | None]]:
    """Yields each stage as it ends. A stage's marginals can be read until the next stage is asked for."""
    pictures, frames = span.pictures, range(len(span.pictures))
    pairs = list(pool.map(lambda k: link_pair(pictures[k - 1], pictures[k], k, settings.links), frames[1:]))
    forward, backward = [pair[0] for pair in pairs], [pair[1] for pair in pairs[::-1]]
    yield "links", None

    trees = [(forward, 1), (backward, -1)]
    models = [_Model(span, some, settings) for some in ([trees] if settings.forest.shared else [trees[:1], trees[1:]])]
    channels = Channels(lambda k: _planes(span, k), len(frames), settings.forest.patch)

    def infer_all(learn: bool = False) -> Marginals:
        for model in models:
            model.marginals = []  # the memory is needed
        jobs = [[pool.submit(model.infer_tree, *tree, learn) for tree in model.trees] for model in models]
        for model, results in zip(models, jobs, strict=True):
            model.accept([result.result() for result in results])
        return lambda k: np.mean([model.fused(k) for model in models], 0)

    def train_all() -> Marginals:
        for model in models:
            model.train(channels, pool)
        return lambda k: np.mean([model.prior(k) for model in models], 0)

    yield "S1", infer_all()
    yield "S2", train_all()
    yield "S3", infer_all(learn=settings.second_round)
    if settings.second_round:
        yield "S4", train_all()
        yield "S5", infer_all()


class _Model:
    """A classifier and the tables, with the trees that share them."""

    def __init__(self, span: Span, trees: list[tuple[list[Links], int]], settings: PropagationSettings) -> None:
        self.trees = trees  # each tree's links, and its direction in time
        self.marginals: list[F32] = []  # of Z
        self._span, self._settings = span, settings
        self._flat = np.full_like(next(iter(span.given.values())), 1)
        diagonals = settings.tables.time, settings.tables.fusion, settings.tables.classifier
        self._tables = Tables(*(uniform_table(len(self._flat), diagonal) for diagonal in diagonals))
        self._learnt: Tables | None = None
        frames = range(len(span.pictures))
        self._evidence = [self._flat for _ in frames]
        self._priors: list[NDArray[np.float16]] = []
        if span.transferred:
            self._set_priors(self._transferred(k) for k in frames)

    def prior(self, k: int) -> F32:
        return self._priors[k].astype(np.float32) if self._priors else self._flat / np.float32(len(self._flat))

    def fused(self, k: int) -> F32:
        return self._tables.fused(self.marginals[k], self.prior(k))

    def infer_tree(self, links: list[Links], direction: int, learn: bool) -> tuple[list[F32], F64 | None]:
        given = self._span.given
        evidence = [planes * given[k] if k in given else planes for k, planes in enumerate(self._evidence)]
        pairs = np.zeros(self._tables.zz.shape) if learn else None
        means = infer(evidence[::direction], links, self._tables.zz, self._settings.links.step, pairs)
        return means[::direction], pairs

    def accept(self, results: list[tuple[list[F32], F64 | None]]) -> None:
        """Averages the trees' marginals, and learns the next tables from any pairwise ones."""
        self.marginals = results[0][0]
        for means, _ in results[1:]:
            for mine, other in zip(self.marginals, means, strict=True):
                mine += other
                mine /= 2
        in_time = [pairs for _, pairs in results if pairs is not None]
        if in_time:
            za, ac = np.sum([self._tables.pairs(z, self.prior(k)) for k, z in enumerate(self.marginals)], 0)
            self._learnt = Tables(learnt_table(np.sum(in_time, 0)), learnt_table(za), learnt_table(ac))

    def train(self, channels: Channels, pool: Executor) -> None:
        frames = range(len(self.marginals))
        forest = Forest(channels, self._soft_labels, frames, self._settings.forest, pool)
        self.marginals, self._evidence, self._priors = [], [], []
        self._tables = self._learnt or self._tables

        def predict(k: int) -> F32:
            prior = forest.predict(k)
            if self._span.transferred:
                prior = (prior + 1e-3) ** self._settings.encoder.forest_weight * self._transferred(k)
            return np.asarray(prior / prior.sum(0), np.float32)

        self._set_priors(pool.map(predict, frames))

    def _soft_labels(self, k: int) -> F32:
        return self._tables.classifier(self.marginals[k], self.prior(k))

    def _transferred(self, k: int) -> F32:
        return self._span.transferred[k].probabilities.astype(np.float32)

    def _set_priors(self, priors: Iterator[F32]) -> None:
        self._priors = [prior.astype(np.float16) for prior in priors]
        self._evidence = [self._tables.evidence(self.prior(k)) for k in range(len(self._priors))]


def _planes(span: Span, k: int) -> U8:
    lab = np.asarray(cv2.cvtColor(span.pictures[k], cv2.COLOR_BGR2Lab), np.uint8)
    if not span.transferred:
        return lab
    transferred = span.transferred[k]
    probabilities = (255 * transferred.probabilities.astype(np.float32)).astype(np.uint8)
    return np.dstack([lab, enlarge(transferred.planes, lab.shape), *probabilities])
