"""What `adapt` learns from: the pictures of a labelled folder, or the frames of a clip with key masks."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from skyground.arrays import F64, U8, U64
from skyground.configs.propagation.settings import load_settings
from skyground.errors import InputError
from skyground.models.bundle import Bundle
from skyground.models.classes import UNKNOWN
from skyground.models.kinds import Kinds
from skyground.models.labelsets.folders import LabelledPicture
from skyground.models.labelsets.keys import Keys, read_keys
from skyground.models.labelsets.kind_sets import KindSets
from skyground.models.labelsets.legend import Legend, declare
from skyground.models.scaling import fit_size, resize
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.result import Result
from skyground.tools.propagation.plan import OpenSource, PropagationPlan
from skyground.tools.training.trees.self_training import CONFIDENT

_log = logging.getLogger(__name__)

_LEAST_EXAMPLES = 3
_CLIP_EXAMPLES = 24  # frames of a clip, beside its keys; more would only repeat them
_FEW_KEYS = 24
_STORED_PIXELS = 640 * 480
_MOST_GROWTH = 2  # a mistake that is this many times its size in any key is likelier something the keys never saw
_MOST_DISAGREEMENT = 0.05  # of a picture; data sets that have both masks draw small things differently in each


@dataclass(frozen=True, eq=False)
class Example:
    read: Callable[[], tuple[U8, U64]]  # a picture, and the kinds that each pixel may be
    is_key: bool = False  # too scarce to hold out
    weight: float = 1


@dataclass(frozen=True)
class TrainingSet:
    examples: list[Example]
    sets: KindSets  # over the model's kinds, and then the new ones

    def split(self) -> tuple[list[Example], list[Example]]:
        """Those to learn from, and about a quarter to judge by: in blocks, since neighbouring frames look alike."""
        examples, block = self.examples, max(len(self.examples) // 8, 1)
        if len(examples) < _LEAST_EXAMPLES:
            raise InputError(f"adapting needs at least {_LEAST_EXAMPLES} labelled frames, so that one can be held out")
        held_out = [each for index, each in enumerate(examples) if index // block % 4 == 1 and not each.is_key]
        held_out = held_out or [each for each in examples[1::3] if not each.is_key] or examples[1:2]
        return [each for each in examples if each not in held_out], held_out


def folder_training_set(pictures: Sequence[LabelledPicture], bundle: Bundle) -> TrainingSet:
    """Reads every mask once, so that a bad one is refused before the long work starts."""
    legend, own = pictures[0].legend, KindSets(bundle.kinds)
    used: set[int] = set()
    at_odds = []
    for picture in tqdm(pictures, "Reading", unit="picture", disable=None) if legend else ():
        assert legend
        bgr, labels = picture.read()
        ids = picture.read_kinds(bgr)
        used.update(np.unique(ids).tolist())
        disagreement = (own.by_id(legend)[ids] & own.by_label[labels] == 0).mean()
        if disagreement > (0 if picture.both_edited else _MOST_DISAGREEMENT) and not picture.labels_win:
            at_odds.append(picture.label_path)
    if at_odds:
        found = f"Classes and kinds disagree in {len(at_odds)} of the pictures"
        _log.warning("%s, such as %s, and the kinds are believed; make any correction in kinds/", found, at_odds[0])
    sets = _sets_for(bundle, legend, used) if legend else own
    return TrainingSet([Example(partial(picture.read_sets, sets)) for picture in pictures], sets)


class Corrections:
    """How the keys overrule a model, which bounds how far labels propagated from them may.

    Propagation gives every pixel one of the keys' ids, and confidently, even on things that no key labels.
    """

    def __init__(self, keys: Sequence[tuple[U8, U8]], sets: KindSets, by_id: U64) -> None:
        """`keys` are the model's kinds in each key frame, with the key's own ids, which stand for the sets `by_id`."""
        shares = np.array([_pair_shares(*key) for key in keys])  # keys x the model's kind x the key's id
        total, kinds = shares.sum(axis=0), len(sets.kinds)
        in_keys = np.bitwise_or.reduce(by_id[:UNKNOWN][total[:, :UNKNOWN].any(axis=0)])
        class_painted = np.ones(256, bool)
        class_painted[:kinds] = sets.by_label[list(sets.kinds.values())] & in_keys != 0
        # Where the keys more often leave a kind void than correct it, the "correction" may be that void filled in.
        shown = class_painted[:, None] & (total > total[:, UNKNOWN, None])
        self._most = _MOST_GROWTH * shares.max(axis=0) * shown
        self._most[:kinds][sets.allowed(by_id)] = 1

    def trusted(self, predicted: U8, propagated: U8) -> U8:
        """`propagated`, made void where it overrules the model's kinds as the keys do not."""
        allowed = _pair_shares(predicted, propagated) <= self._most
        return np.where(allowed[predicted, propagated], propagated, UNKNOWN).astype(np.uint8)


def clip_training_set(
    open_source: OpenSource, key_folder: Path, bundle: Bundle, known: Kinds, threads: int
) -> TrainingSet:
    """The key frames as painted, and others spread over the clip with the propagated labels that can be trusted."""
    keys, legend = _read_keys(key_folder, known)
    sets = _sets_for(bundle, legend, keys.classes)
    by_id = sets.by_id(legend)
    plan = PropagationPlan(open_source, keys, load_settings())
    stride, few_keys = -(-len(plan.indices) // _CLIP_EXAMPLES), len(keys) <= _FEW_KEYS
    kept: dict[int, tuple[U8, U8]] = {}
    with closing(plan.run(threads)) as propagated:
        for position, each in enumerate(tqdm(propagated, "Propagating", len(plan.indices), unit="frame", disable=None)):
            if each.is_key:
                picture = each.frame.bgr, plan.keys[position].mask.read()
                kept[position] = picture if few_keys else _shrunk(*picture)
            elif position % stride == 0:
                ids = np.where(each.confidence >= CONFIDENT, each.labels, UNKNOWN).astype(np.uint8)
                kept[position] = _shrunk(each.frame.bgr, ids)

    labeler = Labeler(model=bundle, threads=threads)
    predicted = {position: label_still(labeler, bgr).kinds for position, (bgr, _) in kept.items()}
    corrections = Corrections([(predicted[position], kept[position][1]) for position in plan.keys], sets, by_id)
    weight = min(len(keys) / max(len(kept) - len(keys), 1), 1)  # together, no more than the keys that they come from
    examples = [
        Example(partial(_looked_up, bgr, ids, by_id), is_key=few_keys)
        if position in plan.keys
        else Example(partial(_looked_up, bgr, corrections.trusted(predicted[position], ids), by_id), weight=weight)
        for position, (bgr, ids) in kept.items()
    ]
    return TrainingSet(examples, sets)


def label_still(labeler: Labeler, bgr: U8) -> Result:
    labeler.reset()
    return labeler.update(bgr, 0)


def _read_keys(folder: Path, known: Kinds) -> tuple[Keys, Legend]:
    keys = read_keys(folder, known, classless=False)
    legend = keys.named(folder)
    if len(keys.classes) == 1 and legend.kinds_of(keys.classes):
        # The void gets an id, so that one kind painted alone has something to be told from.
        spare = int(keys.classes == [0])
        filled = np.append(np.arange(UNKNOWN), spare).astype(np.uint8)
        keys = Keys({name: mask.mapped(filled.take) for name, mask in keys.items()})
        return keys, replace(legend, names={**legend.names, spare: ()})
    if keys and len(keys.classes) < 2:
        found = f"only {legend.titles[keys.classes[0]]}" if keys.classes else "no class"
        raise InputError(f"the key masks hold {found}, since 255 and transparent are void; label at least two classes")
    return keys, legend


def _sets_for(bundle: Bundle, legend: Legend, ids: Iterable[int]) -> KindSets:
    """A kind that is listed but never painted is not added."""
    kinds, painted = bundle.kinds, legend.kinds_of(ids)
    if bundle.encoder is None:
        if painted:
            _log.warning("This model has no encoder, and so no kinds: it learns only the classes of those painted")
        return KindSets(kinds)
    for name, label in painted.items():
        kinds = declare(kinds, name, label, kinds)
    return KindSets(kinds)


def _pair_shares(predicted: U8, labels: U8) -> F64:
    """256x256: the share of the picture that has each pair of ids."""
    pairs = predicted.astype(np.intp) * 256 + labels
    return np.bincount(pairs.ravel(), minlength=256 * 256).reshape(256, 256) / labels.size


def _shrunk(bgr: U8, labels: U8) -> tuple[U8, U8]:
    size = fit_size(bgr.shape[1], bgr.shape[0], min(labels.size, _STORED_PIXELS), multiple=1)
    return resize(bgr, size), np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT))


def _looked_up(bgr: U8, ids: U8, by_id: U64) -> tuple[U8, U64]:
    return bgr, by_id[ids]
