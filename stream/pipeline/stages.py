"""The labeler's stages, each built from the settings. A new stage goes here and in `Labeler.update`."""

from collections.abc import Callable
from functools import partial
from typing import Generic, ParamSpec, TypeVar

from skyground.configs.settings import Settings
from skyground.models.encoder import Encoder
from skyground.models.kinds import CLASSES_AS_KINDS
from skyground.models.trees.classifier import Classifier
from skyground.stream.pipeline.body import BodyMask, posteriors_in_view
from skyground.stream.pipeline.evidence import judge_segments
from skyground.stream.pipeline.features.describe import describe
from skyground.stream.pipeline.hierarchy import Hierarchy
from skyground.stream.pipeline.key_frames import KeyFrames
from skyground.stream.pipeline.kinds import KindTracker
from skyground.stream.pipeline.moving import Motion
from skyground.stream.pipeline.picture import prepare
from skyground.stream.pipeline.ranging import Ranging
from skyground.stream.pipeline.scene import SceneTracker
from skyground.stream.pipeline.second_looks import SecondLooks
from skyground.stream.pipeline.segmenter import Segmenter
from skyground.stream.pipeline.staleness import StalenessJudge
from skyground.stream.pipeline.tracker import Tracker
from skyground.stream.pipeline.window import Window

Inputs = ParamSpec("Inputs")
Output = TypeVar("Output")


class Stage(Generic[Inputs, Output]):
    output: Output  # for the last frame; training and experiments read it

    def __init__(self, work: Callable[Inputs, Output]) -> None:
        self.work = work
        self.done_ahead: list[Output] = []  # the next call's output, if another thread has worked it out
        self.on_end: Callable[[], None] = lambda: None

    def __call__(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output:
        self.output = self.done_ahead.pop() if self.done_ahead else self.work(*args, **kwargs)
        self.on_end()
        return self.output


class Stages:
    """They share no state, so each may be on a different frame. Each starts afresh on a frame that has no flow."""

    def __init__(
        self, settings: Settings, encoder: Encoder | None, classifier: Classifier, body: BodyMask | None
    ) -> None:
        tracker = SceneTracker(settings.flow)
        kinds = encoder.spec.kinds if encoder else CLASSES_AS_KINDS
        kind_tracker = KindTracker(kinds)
        self.reset = tracker.reset

        self.picture = Stage(partial(prepare, settings=settings.picture))
        self.flow = Stage(tracker.advance)
        self.encoder = Stage(KeyFrames(encoder, settings).advance)
        judge, looks = StalenessJudge(settings, classifier, encoder), SecondLooks(encoder, settings)
        self.second_look = Stage(lambda scene: looks.advance(scene, judge.look))
        self.segmenter = Stage(Segmenter(settings.segmenter).advance)
        self.hierarchy = Stage(partial(Hierarchy, scored=settings.hierarchy.levels))
        self.features = Stage(partial(describe, groups=classifier.groups))
        self.trees = Stage(classifier.posteriors)
        self.staleness = Stage(judge.advance)
        self.evidence = Stage(judge_segments)
        self.window = Stage(Window(settings.window).advance)
        self.kinds = Stage(kind_tracker.advance)
        self.body = Stage(partial(posteriors_in_view, body=body))
        self.motion = Stage(Motion().advance)
        self.things = Stage(Tracker(tuple(kinds)).advance)
        self.scan = Stage(Ranging(settings.scan, kinds, kind_tracker).advance)

    def watch(self, on_end: Callable[[str], None]) -> None:
        """`on_end` is called with each stage's name as it ends."""
        for name, stage in vars(self).items():
            if isinstance(stage, Stage):
                stage.on_end = partial(on_end, name)
