"""Model-labels the things in a picture: their boxes, their kinds within the labels, and cutouts to paste elsewhere."""

from collections.abc import Sequence

import cv2
import numpy as np

from skyground.arrays import F32, U8, U16, Bool
from skyground.models.boxes import areas, intersections, ious, window
from skyground.models.kinds import ALWAYS_BOXED, BOXED_KINDS
from skyground.tools.training.encoder.hints import Hint
from skyground.tools.training.encoder.pasting import Cutout
from skyground.tools.training.encoder.targets import ANY, DOUBTFUL, Example, kind_set, narrowed
from skyground.tools.training.encoder.teachers import COCO_GROUPS, Teachers

SURE, LIKELY = 0.85, 0.5  # the detector's scores for a box that is a target, and one that is doubtful
SMALLEST_CUTOUT = 700  # pixels
WIDEST = 0.85  # of the picture, for a vehicle that the labels do not vouch for
LEAST_AGREEMENT = 0.12  # the share of a box in which the labels must allow its kind

_KIND_OF_GROUP = {"cycle": "vehicle", "animal": "other", "sign": "pole", "hydrant": "other"}
_BOXED_GROUPS = ("person", "vehicle", "cycle", "animal")
_NEEDS_A_BOX, _OBJECTS = kind_set(ALWAYS_BOXED), kind_set(BOXED_KINDS)
_BACKGROUND = kind_set(["road", "building", "vegetation", "pavement"])


def label_things(teachers: Teachers, given: Example, hint: Hint, stem: str) -> tuple[Example, list[Cutout]]:
    bgr, sets = given.bgr, _hinted(given.sets, hint)
    boxes, groups, scores = _find(teachers, bgr, sets, hint, stem)
    kinds = [_KIND_OF_GROUP.get(group, group) for group in groups]
    sure_kinds = [kind if score >= SURE else None for kind, score in zip(kinds, scores, strict=True)]
    masks = _masks(teachers, bgr, sets, boxes, sure_kinds, hint)

    # Nothing is a person or a vehicle outside every box, however faint. That is what keeps posts from being people.
    boxed, named = np.zeros_like(sets), np.zeros_like(sets)
    for box, kind, mask in zip(boxes, kinds, masks, strict=True):
        boxed[window(box + np.array([-2, -2, 2, 2]))] |= kind_set([kind])
        named[mask] |= kind_set([kind])
    sets = narrowed(narrowed(sets, named), np.uint16(ANY & ~_NEEDS_A_BOX) | boxed)

    places = [
        BOXED_KINDS.index(kind) if group in _BOXED_GROUPS else DOUBTFUL
        for group, kind in zip(groups, kinds, strict=True)
    ]
    targets = np.column_stack([boxes, np.where(scores >= SURE, places, DOUBTFUL)]).astype(np.float32)
    likely = np.not_equal(places, DOUBTFUL) & (scores >= LIKELY)
    alone = intersections(boxes, boxes[likely]).sum(axis=1) < (likely + 0.1) * areas(boxes)
    whole = ((boxes[:, :2] > 2) & (boxes[:, 2:] < np.array(sets.shape[::-1]) - 2)).all(axis=1) | ~likely
    usable = np.flatnonzero(alone & whole & (masks.sum(axis=(1, 2)) >= SMALLEST_CUTOUT))
    cutouts = [_cutout(bgr, masks[index], groups[index], kinds[index]) for index in usable]
    return Example(bgr, sets, targets[likely]), cutouts


def _hinted(sets: U16, hint: Hint) -> U16:
    careful = np.isin(sets, [kind_set([kind]) for kind in ("sky", "water", *BOXED_KINDS)])  # in every set
    sets = np.where(careful, sets, sets | kind_set(hint.overlooked)) & ~np.uint16(kind_set(hint.absent))
    for region in hint.regions:
        (top, bottom), (left, right) = np.rint([region.rows, region.columns] * np.c_[list(sets.shape)]).astype(int)
        sets[top:bottom, left:right] = kind_set(region.kinds)
    return sets


def _find(teachers: Teachers, bgr: U8, sets: U16, hint: Hint, stem: str) -> tuple[F32, list[str], F32]:
    """The boxes that the labels allow, with each one's group and score. A prompt's group is its kind."""
    boxes, scores = np.zeros((0, 4), np.float32), np.zeros((0, len(COCO_GROUPS)), np.float32)
    if (sets == ANY).mean() > 0.5 or ((sets & _OBJECTS != 0) & (sets != ANY)).sum() > 50:
        boxes, scores = teachers.detect(bgr)
    found: list[tuple[F32, str, float]] = []
    labelled_vehicle = (sets & ~np.uint16(_OBJECTS | kind_set(hint.overlooked)) == 0).mean() > 0.1
    for index in np.argsort(-scores.max(axis=1), kind="stable"):
        group, box = list(COCO_GROUPS)[scores[index].argmax()], boxes[index]
        allowed = sets[window(box)] & kind_set([_KIND_OF_GROUP.get(group, group)]) != 0
        twice = any(group == other and ious(box[None], at[None]) > 0.7 for at, other, _ in found)
        # The detector can take an empty road, or a row of windows, for one huge vehicle.
        whole_scene = group == "vehicle" and box[2] - box[0] > WIDEST * sets.shape[1] and not labelled_vehicle
        if allowed.size and not twice:
            denied = whole_scene or allowed.mean() < LEAST_AGREEMENT
            found.append((box, group, LIKELY if denied else scores[index].max()))
    percent = np.tile(sets.shape[::-1], 2) / 100
    found += [(np.array(box) * percent, kind, 1.0) for kind, *box in hint.prompts.get(stem, ())]
    boxes = np.array([box for box, _, _ in found], np.float32).reshape(-1, 4)
    return boxes, [group for _, group, _ in found], np.array([score for _, _, score in found], np.float32)


def _masks(teachers: Teachers, bgr: U8, sets: U16, boxes: F32, kinds: Sequence[str | None], hint: Hint) -> Bool:
    """NxHxW, and empty for a box of no kind."""
    masks = np.zeros((len(boxes), *sets.shape), bool)
    cut = [index for index, kind in enumerate(kinds) if kind and kind not in hint.outlined]
    masks[cut] = teachers.cut(bgr, boxes[cut])
    for mask, box, kind in zip(masks, boxes, kinds, strict=True):
        if kind and kind in hint.outlined:
            inside = sets[window(box)]
            mask[window(box)] = (inside & kind_set([kind]) != 0) & (inside & _BACKGROUND == 0)
    return masks


def _cutout(bgr: U8, mask: Bool, group: str, kind: str) -> Cutout:
    alpha = mask * np.uint8(255)
    left, top, width, height = cv2.boundingRect(alpha)
    return Cutout(np.dstack([bgr, alpha])[top : top + height, left : left + width].copy(), group, kind)
