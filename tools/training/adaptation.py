"""Teaching a trained model one camera and new kinds, from a few pictures while it holds on to what it knew."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from skyground.arrays import U8, U64
from skyground.errors import InputError
from skyground.models.bundle import Bundle, check_destination, load_bundle, open_model, save_bundle
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.models.encoder import WEIGHTS, Encoder, EncoderSpec, ReadoutTerm
from skyground.models.kinds import Kinds
from skyground.models.labelsets.exports import is_zip, open_labelled, unzipped
from skyground.models.labelsets.legend import with_new_kinds
from skyground.models.propagation.thin_things import least_width, thin_parts, widened
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.selection import SourceOptions
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import protect_source
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.evaluation.metrics import Confusion
from skyground.tools.propagation.key_source import check_source
from skyground.tools.training.examples import Example, TrainingSet, clip_training_set, folder_training_set, label_still
from skyground.tools.training.readout import Points, anchor_points, fit_readout, points_for, sample_points
from skyground.tools.training.trees.boosting import extend_trees, load_lightgbm
from skyground.tools.training.trees.clips import find_clips, sample_footage
from skyground.tools.training.trees.recipe import still_rows
from skyground.tools.training.trees.rows import join
from skyground.tools.training.trees.samples import FeatureExtractor
from skyground.tools.training.trees.self_training import self_train

_FINEST = 1.75  # pixels of the encoder's input, to each of its outputs
_TITLES = {"mIoU": "miou", "Main accuracy": "main_accuracy", "Object IoU": "object_iou"}
_MOST_VOID = 0.1  # of a picture; more is filled with the model's own labels, or the painted classes would spread


@dataclass(frozen=True)
class Adaptation:
    bundle: Bundle  # as it was written, for `Labeler(model=)`
    new_kinds: Kinds
    frames: int  # that it learnt from
    held_out: int  # those that a trial left out, and was scored on
    before: dict[str, float]  # percentages by their titles, NaN where the labels hold nothing to count
    after: dict[str, float]


def adapt(
    source: Annotated[Path, typer.Argument(help="A labelled folder or an export; with --keys, a recorded source.")]
    | str,
    out: options.BundleOut | str,
    *,
    keys: Annotated[Path | None, typer.Option(help="Key masks for some of the source's frames.")] | str = None,
    new_kind: options.NewKind | Sequence[str] = (),
    clips: options.Clips | Sequence[Path | str] | Path = (),
    preset: options.Preset = "accurate",
    model: options.Model | str = None,
    config: options.Config | str = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
    **source_options: Any,
) -> Adaptation:
    """Teaches a model the labelled folder or export `source`, and writes a bundle to the folder `out`.

    With `keys`, a folder of key masks, `source` is a recording and `source_options` are those of `open_recorded`.
    The other arguments are the options of `skyground adapt`. Bad input raises a `SkygroundError`.
    """
    source, out, bundle = Path(source), Path(out), open_model(preset, model)
    bundle = replace(bundle, settings=bundle.settings.configured(config))
    clips = [clips] if isinstance(clips, Path | str) else clips
    known, unlabelled = with_new_kinds(bundle.kinds, new_kind), find_clips(clips)
    if keys:
        check_source(Path(keys), source, **source_options)
    elif source.is_file() and not is_zip(source):
        raise InputError(f"{source} has no labels of its own; give its key masks with `keys`")
    else:
        SourceOptions(**source_options).refuse("a source without `keys`")
    load_lightgbm()
    for read in filter(None, (source, keys, model or WEIGHTS / preset, *(clips or ()))):
        protect_source(Path(read), out)
    with reserve_folder(out), ExitStack() as stack:
        check_destination(out, overwrite)
        if keys:
            frames, key_folder = partial(open_recorded, source, **source_options), unzipped(Path(keys))
            training_set = clip_training_set(frames, stack.enter_context(key_folder), bundle, known, threads)
        else:
            training_set = folder_training_set(stack.enter_context(open_labelled(source, known)), bundle)
        learning, held_out = training_set.split()
        tuner = FineTuner(bundle, training_set, unlabelled, threads)
        before, after = (tuner.evaluate(each, held_out) for each in (bundle, tuner.fit(learning)))
        save_bundle(tuner.fit(training_set.examples), out, overwrite)
        new = {name: label for name, label in training_set.sets.kinds.items() if name not in bundle.kinds}
        return Adaptation(load_bundle(out), new, len(training_set.examples), len(held_out), before, after)


class FineTuner:
    """Fits on any of a set's examples. The encoder's view of each is taken once, for the trial and the final fit."""

    def __init__(self, bundle: Bundle, training_set: TrainingSet, clips: Sequence[Path], threads: int) -> None:
        self._bundle, self._sets, self._clips, self._threads = bundle, training_set.sets, clips, threads
        training = bundle.settings.adapting.model_dump(exclude={"penalty", "hold"})
        fixed = {"features": bundle.trees.groups, "augmented_copies": 0, "learn_from_mixed": True}
        self._settings = bundle.settings.changed({"training": training | fixed})
        self._inputs: list[ReadoutTerm] = []
        self._anchors: list[Points] = []
        self._points: dict[Example, list[Points]] = {}
        if bundle.encoder:
            self._encode(bundle.encoder, training_set.examples)

    def fit(self, examples: Sequence[Example]) -> Bundle:
        """Corrects the encoder's readout, boosts a few more trees, and self-trains them on the clips."""
        settings, spec, rng = self._settings, self._bundle.encoder, np.random.default_rng(0)
        if spec:
            points = [view for example in examples for view in self._points[example]]
            total = sum(view.shares.sum() for view in points)
            points += [replace(anchors, shares=anchors.shares * total) for anchors in self._anchors]
            with threadpool_limits(self._threads):
                spec = fit_readout(spec, self._inputs, points, self._sets, settings.adapting.penalty)
        corrected = replace(self._bundle, encoder=spec, digest="")
        labeler = Labeler(model=corrected, threads=self._threads)
        extractor = FeatureExtractor(settings, spec, self._threads)
        progress = tqdm(examples, "Learning", unit="picture", disable=None)
        views = ((view, each.weight) for each in progress for view in self._for_trees(each, labeler))
        rows = join([part.scaled(weight) for view, weight in views for part in still_rows([view], extractor, rng)])
        refit = partial(extend_trees, corrected.trees, settings=settings.training, threads=self._threads)
        trees = refit(rows)
        if self._clips:
            footage = sample_footage(self._clips, extractor, rng)
            *_, trees = self_train(trees, rows, footage.candidates, footage.predict, refit, settings.training)
        return replace(corrected, trees=trees)

    def evaluate(self, bundle: Bundle, examples: Sequence[Example]) -> dict[str, float]:
        labeler, sets, confusion = Labeler(model=bundle, threads=self._threads), self._sets, Confusion()
        new = {f"IoU of {name}": sets.of([name]) for name in sets.kinds if name not in self._bundle.kinds}
        counts = {title: np.zeros(2) for title in ("Kind accuracy", *new)}  # pixels that are right, and those at stake
        for bgr, truth in (example.read() for example in examples):
            result = label_still(labeler, bgr)
            confusion.add(result.labels, sets.labels(truth))
            said = np.pad([sets.of([name]) for name in result.kind_names], (0, 256))[result.kinds]
            counts["Kind accuracy"] += ((said & truth != 0) & (truth != sets.any)).sum(), (truth != sets.any).sum()
            for title, kind in new.items():  # strictly, so that spreading over what is not painted shows
                counts[title] += ((said == kind) & (truth == kind)).sum(), ((said == kind) | (truth == kind)).sum()
        figures = confusion.figures(true_classes_only=True)  # so that any two models are judged on the same classes
        classes = {title: figures[name] for title, name in _TITLES.items()}
        kinds = {title: float(100 * right / total) if total else np.nan for title, (right, total) in counts.items()}
        return classes | (kinds if bundle.encoder else {})

    def _encode(self, spec: EncoderSpec, examples: Sequence[Example]) -> None:
        sizes, rng = self._settings.encoder, np.random.default_rng(0)
        encoder = Encoder(spec, self._threads, self._settings.runtime.provider)
        # Patch features, where the encoder has them, can tell apart what its scores cannot.
        terms = dict.fromkeys([*((term.output, term.softmax) for term in spec.readout), ("tokens", False)])
        self._inputs = [ReadoutTerm(output=name, softmax=soft) for name, soft in terms if name in encoder.outputs]
        self._anchors = anchor_points(encoder, self._inputs, self._sets, self._settings.adapting.hold)
        sample = partial(sample_points, encoder, self._inputs, count=points_for(2 * len(examples)), rng=rng)
        for example in tqdm(examples, "Encoding", unit="picture", disable=None):
            bgr, sets = self._targets(example)
            views = sample(bgr, sets, sizes.first_pixels), sample(bgr[:, ::-1].copy(), sets[:, ::-1], sizes.pixels)
            self._points[example] = [replace(view, shares=view.shares * example.weight) for view in views]

    def _targets(self, example: Example) -> tuple[U8, U64]:
        """Upright things and new kinds that are too thin for the model are learnt wider, or they would vanish."""
        bgr, given = example.read()
        sets, own = given.copy(), self._sets.of(self._bundle.kinds)
        side, nowhere = least_width(given.shape, self._settings.encoder.pixels, _FINEST), np.zeros(given.shape, bool)
        for value in np.unique(given):
            if not (value & own and value & ~self._sets.by_label[VERTICAL]):
                sets[widened(thin_parts(given == value, nowhere, side), side)] = value
        return bgr, sets

    def _for_trees(self, example: Example, corrected: Labeler) -> Iterator[tuple[U8, U8]]:
        """Void is filled by a model that has the new readout, since the old one's labels would undo a new kind."""
        bgr, sets = self._targets(example)
        labels = self._sets.labels(sets)
        if (labels == UNKNOWN).mean() > _MOST_VOID:
            labels = np.where(labels == UNKNOWN, label_still(corrected, bgr).labels, labels)
        yield bgr, labels
        yield np.ascontiguousarray(bgr[:, ::-1]), np.ascontiguousarray(labels[:, ::-1])
