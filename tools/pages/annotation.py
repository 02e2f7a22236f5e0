"""What annotating does to labels (Geometric Context from Videos, section 4.2), apart from any page.

A frame with a mask is a key frame, and shows that mask. In any other frame a segment takes its label from the nearest
key frame that holds the same lasting id, and failing that from the model. So the masks are all the state there is.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError, OutputError
from skyground.models.classes import CLASS_COUNT, UNKNOWN
from skyground.stream.result import Result
from skyground.tools.pages.clip import Clip, ClipFrame
from skyground.tools.pages.key_folder import KeyFolder, encode_mask

MIX = UNKNOWN
MIX_BELOW = 0.5  # a segment of which no one label covers this share in a key mask is carried on as mix
DOUBT_BELOW = 0.1  # the posterior under which a label that was only accepted, not corrected, stops following
UNDO_STEPS = 500


@dataclass(frozen=True)
class _Change:
    position: int
    before: bytes | None  # the mask's file, or None for no file
    after: bytes | None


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

    def labels(self, position: int) -> U8:
        """HxW class ids, with 255 for mix."""
        stored = self._clip[position]
        mask = self._mask(stored)
        return stored.result.paint(self._carried(position, stored.result)) if mask is None else mask

    def paint(self, position: int, segments: Sequence[int], label: int) -> None:
        """Makes the frame a key frame, as it looks now but with `label` on these rows of its segment table."""
        result = self._clip[position].result
        if label != MIX and not 0 <= label < CLASS_COUNT:
            raise InputError(f"a label is a class id from 0 to {CLASS_COUNT - 1}, or {MIX} for mix, not {label}")
        if not all(0 <= segment < len(result.segment_ids) for segment in segments):
            raise InputError(f"this frame has segments 0 to {len(result.segment_ids) - 1} only")
        labels = self.labels(position)
        labels[result.paint(np.isin(np.arange(len(result.segment_ids)), segments))] = label
        self._change(position, encode_mask(labels))

    def remove(self, position: int) -> None:
        self._mask(self._clip[position])  # a mask that belongs to some other clip is not ours to remove
        self._change(position, None)

    def undo(self) -> int:
        """Takes back the last change, and returns the position of its frame."""
        return self._revert(self.done, self.undone)

    def redo(self) -> int:
        return self._revert(self.undone, self.done)

    def _change(self, position: int, after: bytes | None) -> None:
        name = self._clip.names[position]
        before = self._folder.load(name)
        if before != after:
            self._folder.store(name, after)
            self.done.append(_Change(position, before, after))
            self.undone.clear()

    def _revert(self, source: deque[_Change], target: deque[_Change]) -> int:
        if not source:
            raise InputError("there is no such step to take")
        change = source[-1]
        name = self._clip.names[change.position]
        if self._folder.load(name) != change.after:
            source.pop()
            raise OutputError(f"another tab or program has changed the mask of {name} since, so it is left as it is")
        self._folder.store(name, change.before)
        source.pop()
        target.append(_Change(change.position, change.after, change.before))
        return change.position

    def _mask(self, stored: ClipFrame) -> U8 | None:
        mask, result = self._folder.read(stored.name), stored.result
        if mask is not None and mask.shape != (result.height, result.width):
            raise InputError(
                f"the mask of {stored.name} in {self._folder.path} is {mask.shape[1]}x{mask.shape[0]} and its frame is "
                f"{result.width}x{result.height}; move it away, or choose another folder with --keys"
            )
        return mask

    def _carried(self, position: int, result: Result) -> U8:
        """A label for each segment. An id is never used again, so only the next key on either side can matter."""
        keys = self.keys()
        neighbours = [key for key in keys if key > position][:1] + [key for key in keys if key < position][-1:]
        labels = result.segment_labels.copy()
        for key in sorted(neighbours, key=lambda key: -abs(key - position)):  # the nearer has the last word
            stored = self._clip[key]
            mask = self._mask(stored)
            if mask is not None:
                _, here, there = np.intersect1d(result.segment_ids, stored.result.segment_ids, return_indices=True)
                carried = _segment_labels(mask, stored.result)[there]
                corrected = carried != stored.result.segment_labels[there]
                # An id can slip off a car onto the road. The model notices, so it may overrule its own earlier label.
                belief = np.sum(result.segment_posteriors[here] * (carried[:, None] == np.arange(CLASS_COUNT)), axis=1)
                labels[here] = np.where(corrected | (belief >= DOUBT_BELOW), carried, result.segment_labels[here])
        return labels


def _segment_labels(mask: U8, result: Result) -> U8:
    """The label that covers most of each segment. One too small to show in the mask keeps the model's."""
    count = len(result.segment_ids)
    pairs = result.paint(np.arange(count, dtype=np.int32) * 256) + mask
    votes = np.bincount(pairs.ravel(), minlength=count * 256).reshape(count, 256)
    labels = np.where(votes.max(axis=1) >= MIX_BELOW * votes.sum(axis=1), votes.argmax(axis=1), MIX)
    return np.where(votes.any(axis=1), labels, result.segment_labels).astype(np.uint8)
