"""Teaching a trained model one camera, from a few pictures and with none of its first training data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from skyground.arrays import F64, U8
from skyground.configs.propagation.settings import load_settings
from skyground.configs.settings import Settings
from skyground.errors import InputError
from skyground.models.bundle import Bundle
from skyground.models.classes import CLASS_NAMES, SOLID, UNKNOWN, VERTICAL
from skyground.models.encoder import Encoder, Term
from skyground.models.propagation.key_masks import read_keys
from skyground.models.scaling import fit_size, resize
from skyground.models.training.folders import labelled_pictures
from skyground.stream.pipeline.labeler import Labeler
from skyground.tools.evaluation.scoring import label_each, score
from skyground.tools.propagation.plan import OpenSource, follow_plan, make_plan
from skyground.tools.training.readout import fit_readout
from skyground.tools.training.trees.boosting import extend_trees
from skyground.tools.training.trees.clips import sample_footage
from skyground.tools.training.trees.recipe import still_rows
from skyground.tools.training.trees.rows import join
from skyground.tools.training.trees.samples import FeatureExtractor
from skyground.tools.training.trees.self_training import CONFIDENT, self_train

_LEAST_EXAMPLES = 3
_CLIP_EXAMPLES = 40  # frames of a clip, beside its keys; more would only repeat them
_STORED_PIXELS = 640 * 480
_KEY_NAMES = (*CLASS_NAMES, "vertical")
_MOST_GROWTH = 2  # a mistake that is this many times its size in any key is likelier something the keys never saw


@dataclass(frozen=True, eq=False)
class Example:
    read: Callable[[], tuple[U8, U8]]  # a picture and its labels
    is_key: bool = False  # too scarce to hold out
    predicted: U8 | None = None  # the starting model's labels, for a frame of a clip

    def targets(self) -> tuple[U8, U8]:
        """What is learnt. Where the labels leave it open the model keeps its view, or painted classes would spread."""
        bgr, labels = self.read()
        if self.predicted is None:
            return bgr, labels
        left_open = (labels == UNKNOWN) | (labels == VERTICAL) & (self.predicted >= SOLID) & (self.predicted < VERTICAL)
        return bgr, np.where(left_open, self.predicted, labels)


def folder_examples(folder: Path) -> list[Example]:
    return [Example(picture.read) for picture in labelled_pictures(folder)]


class Corrections:
    """How the keys overrule a model, which bounds how far labels propagated from them may.

    Propagation gives every pixel one of the keys' classes, and confidently, even on things that no key labels.
    """

    def __init__(self, keys: Sequence[tuple[U8, U8]]) -> None:
        """`keys` are the model's labels of each key frame, with the key's own."""
        shares = np.array([_pair_shares(*key) for key in keys])  # keys x the model's label x the key's
        total = shares.sum(axis=0)
        painted = total.any(axis=0)
        painted[SOLID:VERTICAL] |= painted[VERTICAL]
        painted[UNKNOWN] = True
        # Where the keys more often leave a class void than correct it, the "correction" may be that void filled in.
        shown = painted[:, None] & (total > total[:, UNKNOWN, None])
        self._most = _MOST_GROWTH * shares.max(axis=0) * shown
        np.fill_diagonal(self._most, 1)
        self._most[SOLID:VERTICAL, VERTICAL] = 1

    def trusted(self, predicted: U8, propagated: U8) -> U8:
        """`propagated`, made void where it overrules the model's labels as the keys do not."""
        allowed = _pair_shares(predicted, propagated) <= self._most
        return np.where(allowed[predicted, propagated], propagated, UNKNOWN).astype(np.uint8)


def clip_examples(open_source: OpenSource, key_folder: Path, bundle: Bundle, threads: int) -> list[Example]:
    """The key frames as painted, and others spread over the clip with the propagated labels that can be trusted."""
    keys, ours = read_keys(key_folder), ", ".join(f"{number} {name}" for number, name in enumerate(_KEY_NAMES))
    for label in keys.classes:
        if label > VERTICAL or keys.names.get(label, _KEY_NAMES[label]).lower() != _KEY_NAMES[label]:
            raise InputError(f"the key masks hold class {keys.names.get(label, label)!r}; adapting needs ours: {ours}")
    if keys and len(keys.classes) < 2:
        found = f"only {_KEY_NAMES[keys.classes[0]]}" if keys.classes else "no class"
        raise InputError(
            f"the key masks hold {found}, since 255 and transparent are void; label at least two of {ours}"
        )
    plan = make_plan(open_source, keys, load_settings())
    stride = max(len(plan.indices) // _CLIP_EXAMPLES, 1)
    kept: dict[int, tuple[U8, U8]] = {}
    with closing(follow_plan(plan, threads)) as propagated:
        for position, each in enumerate(tqdm(propagated, "Propagating", len(plan.indices), unit="frame", disable=None)):
            if each.is_key:
                kept[position] = _shrunk(each.frame.bgr, plan.keys[position].mask.read())
            elif position % stride == 0:
                labels = np.where(each.confidence >= CONFIDENT, each.labels, UNKNOWN).astype(np.uint8)
                kept[position] = _shrunk(each.frame.bgr, labels)

    results = label_each(Labeler(model=bundle, threads=threads), kept.values())
    predicted = {position: result.labels for position, (*_, result) in zip(kept, results, strict=True)}
    corrections = Corrections([(predicted[position], kept[position][1]) for position in plan.keys])
    examples = []
    for position, (bgr, labels) in kept.items():
        is_key = position in plan.keys
        trusted = labels if is_key else corrections.trusted(predicted[position], labels)
        examples.append(Example(partial(_given, bgr, trusted), is_key, predicted[position]))
    return examples


def split_examples(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Those to learn from, and about a quarter to judge by: in blocks, since neighbouring frames look alike."""
    block = max(len(examples) // 8, 1)
    held_out = [each for index, each in enumerate(examples) if index // block % 4 == 1 and not each.is_key]
    held_out = held_out or [each for each in examples[1::3] if not each.is_key] or list(examples[1:2])
    if len(examples) < _LEAST_EXAMPLES:
        raise InputError(f"adapting needs at least {_LEAST_EXAMPLES} labelled frames, so that one can be held out")
    return [each for each in examples if each not in held_out], held_out


def adapt(bundle: Bundle, examples: Sequence[Example], clips: Sequence[Path], threads: int) -> Bundle:
    """Corrects the encoder's readout, boosts a few more trees, and self-trains them on `clips`."""
    settings, rng = _adapting(bundle), np.random.default_rng(0)
    spec, provider = bundle.encoder, settings.runtime.provider
    if spec:
        encoder = Encoder(spec, threads, provider)
        # Patch features, where the encoder has them, can tell apart what its class scores cannot.
        names = dict.fromkeys([spec.readout[0].output, *({"tokens"} & set(encoder.outputs))])
        inputs = [Term(output=name, weights=()) for name in names]
        spec = fit_readout(
            encoder,
            inputs,
            _with_mirrors(examples),
            2 * len(examples),
            settings.encoder.pixels,
            settings.adapting.penalty,
        )
    extractor = FeatureExtractor(settings, spec, threads)
    rows = join(list(still_rows(_with_mirrors(examples), extractor, rng)))
    refit = partial(extend_trees, bundle.trees, settings=settings.training, threads=threads)
    trees = refit(rows)
    if clips:
        footage = sample_footage(clips, extractor, rng)
        *_, trees = self_train(trees, rows, footage.candidates, footage.predict, refit, settings.training)
    return replace(bundle, trees=trees, encoder=spec, digest="")


def judge(bundle: Bundle, examples: Sequence[Example], threads: int) -> dict[str, float]:
    """Percentages, NaN where the labels hold nothing to count. So any two models are judged on the same classes."""
    confusion = score(Labeler(model=bundle, threads=threads), (example.read() for example in examples))
    return confusion.figures(true_classes_only=True)


def _pair_shares(predicted: U8, labels: U8) -> F64:
    """256x256: the share of the picture that has each pair of ids."""
    pairs = predicted.astype(np.intp) * 256 + labels
    return np.bincount(pairs.ravel(), minlength=256 * 256).reshape(256, 256) / labels.size


def _adapting(bundle: Bundle) -> Settings:
    training = bundle.settings.adapting.model_dump(exclude={"penalty"})
    fixed = {"features": bundle.trees.groups, "augmented_copies": 0, "learn_from_mixed": True}
    return bundle.settings.changed({"training": training | fixed})


def _with_mirrors(examples: Sequence[Example]) -> Iterator[tuple[U8, U8]]:
    for example in tqdm(examples, "Learning", unit="picture", disable=None):
        bgr, labels = example.targets()
        yield bgr, labels
        yield np.ascontiguousarray(bgr[:, ::-1]), np.ascontiguousarray(labels[:, ::-1])


def _shrunk(bgr: U8, labels: U8) -> tuple[U8, U8]:
    size = fit_size(bgr.shape[1], bgr.shape[0], min(labels.size, _STORED_PIXELS), multiple=1)
    return resize(bgr, size), np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT))


def _given(bgr: U8, labels: U8) -> tuple[U8, U8]:
    return bgr, labels
