"""Learning from unlabelled clips: with the encoder as teacher, or by self-training."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skyground.arrays import F32
from skyground.configs.settings import Settings
from skyground.errors import InputError
from skyground.kernels.segments.pooling import sum_values
from skyground.models.classes import VERTICAL
from skyground.models.encoder import Encoder
from skyground.models.scaling import resize
from skyground.models.trees.classifier import Classifier
from skyground.models.trees.schema import LAGS
from skyground.stream.pipeline.label.window import Window
from skyground.stream.pipeline.labeler import Trace
from skyground.stream.sources.bags.layout import is_ros2_folder
from skyground.stream.sources.recorded import drive_files, open_recorded, report_passed_over
from skyground.tools.training.trees.rows import Rows, draw, join
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample

_SPANS = (1, 2)  # each clip is sampled twice, taking every such frame: the second stands for a slow camera
_SAMPLE_EVERY = 3  # frames


def find_clips(paths: Sequence[Path | str] | None) -> list[Path]:
    """Each path is a recorded source, or a folder of videos."""
    clips = []
    for path in map(Path, paths or ()):
        if not path.exists():
            raise InputError(f"{path} does not exist")
        videos, others = drive_files(path) if path.is_dir() and not is_ros2_folder(path) else ([], [])
        report_passed_over(others)
        clips += videos or [path]
    for clip in clips:
        with open_recorded(clip):  # so that a bad one is refused before the long work
            pass
    return clips


def excerpts(clips: Sequence[Path], extractor: FeatureExtractor) -> Iterator[tuple[int, Trace]]:
    """Runs of frames from each clip: each one's position in its run, and its trace."""
    length = extractor.settings.training.clip_frames // len(_SPANS)
    for clip in tqdm(clips, "Clips", unit="clip", disable=None, leave=False):
        for number, stride in enumerate(_SPANS):
            with open_recorded(clip) as source:
                spare = max((source.count or 0) - stride * length, 0)
                start = spare * (number + 1) / (len(_SPANS) + 1) / source.rate
                step = stride if source.rate > 15 else 1
            extractor.labeler.reset()
            with open_recorded(clip, start=start, stride=step) as source:
                for position, frame in zip(range(length), source, strict=False):
                    yield position, extractor.labeler.trace(frame.bgr, frame.stamp_ns)


def pseudo_labelled_samples(
    clips: Sequence[Path], extractor: FeatureExtractor, teacher: Encoder
) -> Iterator[FrameSample]:
    """Frames whose truth is a fresh, finer pass: from these the trees learn when a carried view has gone stale."""
    for position, trace in excerpts(clips, extractor):
        if position % _SAMPLE_EVERY == _SAMPLE_EVERY - 1 and trace.result.segment_weights.any():
            yield extractor.sample(trace, teacher_counts(trace, teacher, extractor.settings.encoder.first_pixels))


def teacher_counts(trace: Trace, teacher: Encoder, pixels: int) -> F32:
    """Nx6: the teacher's posteriors, summed on each segment."""
    bgr, size, segment_map = trace.scene.picture.original, trace.scene.picture.size, trace.hierarchy.segments.map
    planes = resize(np.ascontiguousarray(teacher.posteriors(teacher.run(bgr, pixels)).transpose(1, 2, 0)), size)
    return np.pad(sum_values(segment_map, segment_map.max() + 1, planes), ((0, 0), (0, 1)))


class Footage:
    """Unlabelled frames in order, and the regions among them that self-training may label."""

    def __init__(self, frames: Iterable[tuple[int, FrameSample]], settings: Settings, rng: np.random.Generator) -> None:
        """`frames` come with their positions in their runs. Candidates are drawn once every lag is reached."""
        self._settings, candidates = settings, []
        self._samples: list[FrameSample] = []
        self._chosen = {}  # by place among the samples: the frame at every level, and its regions
        for position, sample in frames:
            if position > max(LAGS) and position % _SAMPLE_EVERY == 0:
                areas = sample.total(sample.areas[:, None])[:, 0]
                regions, weights = draw(areas, 1.0, settings.training.rows_per_picture, rng)
                self._chosen[len(self._samples)] = sample, regions
                no_labels = np.zeros((len(regions), VERTICAL + 1), np.float32)
                candidates.append(Rows(sample.groups, sample.features.T[regions], no_labels, weights))
            self._samples.append(sample.at(settings.hierarchy.levels))
        if not candidates:
            raise InputError(f"the clips are too short to learn from: they need over {max(LAGS) + 1} frames in a row")
        self.candidates = join(candidates)

    def predict(self, classifier: Classifier) -> tuple[F32, F32]:
        """The candidates' posteriors and homogeneity. The posteriors are the window's, so they know what one frame's
        appearance does not, and that is what the motion columns can learn from."""
        window, posteriors = Window(self._settings.window), []
        for place, seen in enumerate(self._samples):
            running = window.advance(seen.overlaps, classifier.posteriors(seen.features, seen.members))
            if place in self._chosen:
                sample, regions = self._chosen[place]
                sums = sample.total(running * sample.areas[:, None])[regions]
                posteriors.append(sums / sums.sum(axis=1, keepdims=True))
        return np.concatenate(posteriors), classifier.score(self.candidates.features.T)[1]


def sample_footage(clips: Sequence[Path], extractor: FeatureExtractor, rng: np.random.Generator) -> Footage:
    frames = ((position, extractor.sample(trace)) for position, trace in excerpts(clips, extractor))
    return Footage(frames, extractor.settings, rng)
