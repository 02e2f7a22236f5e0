"""What annotating does to labels (Geometric Context from Videos, section 4.2), apart from any page.

A frame with a mask is a key frame, and shows that mask. In any other frame a segment takes its label from the nearest
key frame that holds the same lasting id, and failing that from the model. So the masks are all the state there is.
"""

from collections import deque

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.errors import InputError, OutputError
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, UNKNOWN
from skyground.models.kinds import Kinds
from skyground.models.labelsets.legend import Legend
from skyground.stream.result import Result
from skyground.tools.pages.clip import Clip, ClipFrame
from skyground.tools.pages.key_folder import KeyFiles, KeyFolder
from skyground.tools.pages.marks import Mark

MIX = UNKNOWN
MIX_BELOW = 0.5  # a segment of which no one class covers this share in a key mask is carried on as mix
DOUBT_BELOW = 0.1  # the posterior under which a label that was only accepted, not corrected, stops following
UNDO_STEPS = 500

_Change = tuple[int, KeyFiles, KeyFiles]  # a frame's position, and its masks before and after


class Annotation:
    """Every change is on disk before its method returns. One thread at a time may use a folder.

    Each tab has its own, so that it undoes only its own changes.
    """

    def __init__(self, clip: Clip, folder: KeyFolder) -> None:
        self._clip, self._folder = clip, folder
        self.done: deque[_Change] = deque(maxlen=UNDO_STEPS)
        self.undone: deque[_Change] = deque()

    def keys(self) -> list[int]:
        """The positions of the key frames, in order."""
        masks = self._folder.names()
        return [position for position, name in enumerate(self._clip.names) if name in masks]

    def labels(self, position: int, legend: Legend) -> U8:
        """HxW ids of `legend`."""
        stored = self._clip[position]
        mask = self._mask(stored, legend)
        return stored.result.paint(self._carried(position, stored.result, legend)) if mask is None else mask

    def paint(self, position: int, mark: Mark, kind: str | None) -> None:
        """Makes the frame a key frame, as it looks now but with `kind` under the mark. None is mix."""
        legend = self._folder.legend()
        labels, ids = self.labels(position, legend), {title: number for number, title in [*legend.titles.items()][::-1]}
        if kind is not None and kind not in ids:
            raise InputError(f"there is no kind {kind!r}")
        labels[mark.cover(self._clip[position].result)] = MIX if kind is None else ids[kind]
        self._change(position, self._folder.encode(labels, legend))

    def remove(self, position: int) -> None:
        self._mask(self._clip[position], self._folder.legend())  # a mask of some other clip is not ours to remove
        self._change(position, (None, None))

    def undo(self) -> int | None:
        """Takes back the last change, if there is one, and returns the position of its frame."""
        return self._revert(self.done, self.undone)

    def redo(self) -> int | None:
        return self._revert(self.undone, self.done)

    def _change(self, position: int, after: KeyFiles) -> None:
        name = self._clip.names[position]
        before = self._folder.load(name)
        if before != after:
            self._folder.store(name, *after)
            self.done.append((position, before, after))
            self.undone.clear()

    def _revert(self, source: deque[_Change], target: deque[_Change]) -> int | None:
        if not source:
            return None
        position, before, after = source[-1]
        name = self._clip.names[position]
        if self._folder.load(name) != after:
            raise OutputError(f"another tab or program has changed the mask of {name} since, so it is left as it is")
        self._folder.store(name, *before)
        source.pop()
        target.append((position, after, before))
        return position

    def _mask(self, stored: ClipFrame, legend: Legend) -> U8 | None:
        return self._folder.read(stored.name, legend, (stored.result.height, stored.result.width))

    def _carried(self, position: int, result: Result, legend: Legend) -> U8:
        """A label for each segment. An id is never used again, so only the next key on either side can matter."""
        keys = self.keys()
        neighbours = [key for key in keys if key > position][:1] + [key for key in keys if key < position][-1:]
        from_model = legend.ids_of(Legend.of(self._folder.model))
        own, classes = from_model[result.segment_kinds], legend.classes()
        vague = vague_ids(legend, self._folder.model)
        labels = own.copy()
        for key in sorted(neighbours, key=lambda key: -abs(key - position)):  # the nearer has the last word
            stored = self._clip[key]
            mask = self._mask(stored, legend)
            if mask is not None:
                _, here, there = np.intersect1d(result.segment_ids, stored.result.segment_ids, return_indices=True)
                then = from_model[stored.result.segment_kinds]
                carried, corrected = own.copy(), np.zeros(len(own), bool)
                carried[here] = _segment_labels(mask, stored.result, then, classes)[there]
                corrected[here] = ~_allows(carried[here], then[there], classes, vague)
                # An id can slip off a car onto the road. The model notices, so it may overrule its own earlier label.
                follows = corrected | (_belief(classes[carried], result) >= DOUBT_BELOW)
                labels[here] = np.where(follows & ~_allows(carried, own, classes, vague), carried, own)[here]
        return labels


def vague_ids(legend: Legend, model: Kinds) -> list[int]:
    """Those that say only a class, where the model would say more."""
    return [number for number, title in legend.titles.items() if title in CLASS_NAMES and title not in model]


def _allows(labels: U8, kinds: U8, classes: U8, vague: list[int]) -> Bool:
    """Whether each label is that kind, or says no more than that kind's class."""
    return np.asarray((labels == kinds) | (np.isin(labels, vague) & (classes[labels] == classes[kinds])))


def _belief(classes: U8, result: Result) -> F32:
    """The most that the model can be giving to a label of each of `classes`, where that is not its own."""
    of_class = np.sum(result.segment_posteriors * (classes[:, None] == np.arange(CLASS_COUNT)), axis=1)
    return np.asarray(of_class - result.segment_kind_confidence * (classes == result.segment_labels), np.float32)


def _segment_labels(mask: U8, result: Result, own: U8, classes: U8) -> U8:
    """The class that covers most of each segment, and then its commonest kind. One too small to show keeps its own."""
    count = len(result.segment_ids)
    pairs = result.paint(np.arange(count, dtype=np.int32) * 256) + mask
    votes = np.bincount(pairs.ravel(), minlength=count * 256).reshape(count, 256)
    class_votes = np.zeros_like(votes)
    for label in np.unique(classes):
        class_votes[:, label] = votes[:, classes == label].sum(axis=1)
    best = (votes * (classes == class_votes.argmax(axis=1)[:, None])).argmax(axis=1)
    labels = np.where(class_votes.max(axis=1) >= MIX_BELOW * votes.sum(axis=1), best, MIX)
    return np.where(votes.any(axis=1), labels, own).astype(np.uint8)
