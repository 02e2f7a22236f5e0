"""Teaching a trained model one camera, from a few pictures and with none of its first training data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from skyground.arrays import U8
from skyground.configs.settings import Settings
from skyground.errors import InputError
from skyground.models.bundle import Bundle
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, UNKNOWN
from skyground.models.encoder import Encoder, Term
from skyground.models.propagation.keys import read_keys
from skyground.models.scaling import fit_size, resize
from skyground.models.training.boosting import extend_trees
from skyground.models.training.folders import labelled_pictures
from skyground.models.training.metrics import Confusion
from skyground.models.training.readout import fit_readout
from skyground.models.training.rows import join
from skyground.models.training.self_training import CONFIDENT, self_train
from skyground.stream.labeler import Labeler
from skyground.stream.sources.recorded import RecordedSource
from skyground.tools.fitting.clips import watch_footage
from skyground.tools.fitting.recipe import still_rows
from skyground.tools.fitting.sightings import Watcher
from skyground.tools.propagating import propagate_source

_LEAST_EXAMPLES = 3
_CLIP_EXAMPLES = 40  # frames of a clip, beside its keys; more would only repeat them
_STORED_PIXELS = 640 * 480


@dataclass(frozen=True, eq=False)
class Example:
    read: Callable[[], tuple[U8, U8]]  # a picture and its labels
    is_key: bool = False  # too scarce to hold out


def folder_examples(folder: Path) -> list[Example]:
    return [Example(picture.read) for picture in labelled_pictures(folder)]


def clip_examples(
    open_source: Callable[[], AbstractContextManager[RecordedSource]], key_folder: Path, threads: int
) -> list[Example]:
    """The key frames, and others spread over the clip with the propagated labels that are confident."""
    keys = read_keys(key_folder)
    for label in keys.classes:
        if label >= CLASS_COUNT or keys.names.get(label, CLASS_NAMES[label]).lower() != CLASS_NAMES[label]:
            ours = ", ".join(f"{number} {name}" for number, name in enumerate(CLASS_NAMES))
            raise InputError(f"the key masks hold class {keys.names.get(label, label)!r}; adapting needs ours: {ours}")
    with open_source() as frames:
        count = frames.count
    stride, examples = max((count or 0) // _CLIP_EXAMPLES, 1), []
    propagated = propagate_source(open_source, keys, threads=threads)
    for position, each in enumerate(tqdm(propagated, "Propagating", count, unit="frame", disable=None)):
        if each.is_key or position % stride == 0:
            labels = np.where(each.confidence >= CONFIDENT, each.labels, UNKNOWN).astype(np.uint8)
            examples.append(Example(partial(_given, *_shrunk(each.frame.bgr, labels)), each.is_key))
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
    watcher = Watcher(settings, Encoder(spec, threads, provider) if spec else None)
    rows = join(list(still_rows(_with_mirrors(examples), watcher, rng)))
    refit = partial(extend_trees, bundle.trees, settings=settings.training, threads=threads)
    trees = refit(rows)
    if clips:
        footage = watch_footage(clips, watcher, rng)
        *_, trees = self_train(trees, rows, footage.candidates, footage.predict, refit, settings.training)
    return replace(bundle, trees=trees, encoder=spec, digest="")


def judge(bundle: Bundle, examples: Sequence[Example], threads: int) -> dict[str, float]:
    labeler, confusion = Labeler(model=bundle, threads=threads), Confusion()
    for example in examples:
        bgr, labels = example.read()
        labeler.reset()
        confusion.add(labeler.update(bgr, 0).labels, labels)
    return confusion.figures()


def _adapting(bundle: Bundle) -> Settings:
    training = bundle.settings.adapting.model_dump(exclude={"penalty"})
    fixed = {"features": bundle.trees.groups, "augmented_copies": 0, "learn_from_mixed": True}
    return bundle.settings.changed({"training": training | fixed})


def _with_mirrors(examples: Sequence[Example]) -> Iterator[tuple[U8, U8]]:
    for example in tqdm(examples, "Learning", unit="picture", disable=None):
        bgr, labels = example.read()
        yield bgr, labels
        yield np.ascontiguousarray(bgr[:, ::-1]), np.ascontiguousarray(labels[:, ::-1])


def _shrunk(bgr: U8, labels: U8) -> tuple[U8, U8]:
    size = fit_size(bgr.shape[1], bgr.shape[0], min(labels.size, _STORED_PIXELS), multiple=1)
    return resize(bgr, size), np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT))


def _given(bgr: U8, labels: U8) -> tuple[U8, U8]:
    return bgr, labels
