"""The labeler: frames in, results out."""

import itertools
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.errors import InputError, SettingsError
from skyground.models.bundle import Bundle, open_model
from skyground.models.encoder import Encoder
from skyground.models.trees.classifier import Classifier
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration, load_calibration
from skyground.stream.geometry.trajectory import Pose, checked_pose
from skyground.stream.pipeline.label.body import BodyMask, posteriors_in_view
from skyground.stream.pipeline.label.features.describe import describe
from skyground.stream.pipeline.label.hierarchy import Hierarchy
from skyground.stream.pipeline.label.kinds import KindPosteriors, likeliest_within
from skyground.stream.pipeline.label.segmenter import Segmenter
from skyground.stream.pipeline.label.visibility import judge_visibility
from skyground.stream.pipeline.label.window import Window
from skyground.stream.pipeline.objects.grouping import Grouping
from skyground.stream.pipeline.objects.motion import Motion
from skyground.stream.pipeline.observe.observer import Lap, Observer, no_lap
from skyground.stream.pipeline.observe.scene import Scene
from skyground.stream.pipeline.ranging import Ranging
from skyground.stream.pipeline.warm_up import ANY_CAMERA, QUICK_SETTINGS, rehearse
from skyground.stream.result import Result


@dataclass(frozen=True, eq=False)
class Trace:
    """A frame's result with the working behind it, for training and experiments."""

    scene: Scene
    hierarchy: Hierarchy
    features: F32  # columns x regions
    result: Result


class Labeler:
    """Labels one camera's frames in order. It never looks ahead, and its output does not depend on `threads`.

    `model` is a bundle, which brings the settings it was trained with and so takes the place of `preset`. `config` is a
    TOML file laid over those. From two `threads` up, the encoder works beside the caller. `threads` also limits
    OpenCV's threads, for the whole process. `body_mask` is a picture that is white on the vehicle's own body.
    With a `calibration`, results have a scan and things have positions; the attribute may be set between frames.

    Calls from several threads take turns, and their frames make one history: give each camera a labeler of its own.
    """

    def __init__(
        self,
        preset: str = "default",
        threads: int = 1,
        model: Path | str | Bundle | None = None,
        config: Path | str | None = None,
        *,
        body_mask: Path | str | None = None,
        calibration: Path | str | Calibration | None = None,
    ) -> None:
        if not isinstance(threads, int) or threads < 1:
            raise SettingsError(f"threads must be a whole number of at least 1, not {threads!r}")
        bundle = model if isinstance(model, Bundle) else open_model(preset, model)
        self.settings = bundle.settings.configured(config)
        self.model_hash, self.kinds = bundle.digest, bundle.kinds
        self.calibration = calibration
        self._helper = ThreadPoolExecutor(1, "encoder") if threads > 1 else None
        cv2.setNumThreads(max(threads - 1, 1))
        # A pass gets every thread: the caller has little to do meanwhile, and then waits for it.
        self.encoder = Encoder(bundle.encoder, threads, self.settings.runtime.provider) if bundle.encoder else None
        self._classifier = Classifier(bundle.trees, self.settings.runtime.scorer)
        self._motion_trees = bundle.motion_trees
        self._classes = np.array(list(self.kinds.values()))
        self._body = BodyMask(Path(body_mask)) if body_mask else None
        self._lock = threading.RLock()
        self._ahead: Generator[tuple[Frame, Scene], None, None] | None = None
        self._start()

    @property
    def calibration(self) -> Calibration | None:
        return self._calibration

    @calibration.setter
    def calibration(self, given: Path | str | Calibration | None) -> None:
        self._calibration = load_calibration(given) if isinstance(given, (Path, str)) else given

    def update(self, bgr: U8, stamp_ns: int, pose: Pose | None = None) -> Result:
        """Labels a uint8 HxWx3 frame. History resets by itself at a cut, a new size, or a stamp that jumps.

        `pose` is from odometry: x, y and yaw of the camera's foot, in metres and radians in any fixed frame.
        """
        return self.trace(bgr, stamp_ns, pose=pose).result

    def trace(
        self,
        bgr: U8,
        stamp_ns: int,
        calibration: Calibration | None = None,
        pose: Pose | None = None,
        lap: Lap = no_lap,
    ) -> Trace:
        """`update`, with its working. `lap` is told each stage's name as it ends."""
        pose = None if pose is None else checked_pose(pose)
        with self._lock:
            self._stop_ahead()
            return self._interpret(self._observer.observe(bgr, stamp_ns, self._helper, lap), calibration, pose, lap)

    def update_all(self, frames: Iterable[Frame]) -> Generator[tuple[Frame, Result], None, None]:
        """Each frame of a recorded source with the result that `update` gives it, under its own calibration if any.

        With two threads or more, flow and the encoder work some frames ahead of the other stages. So frames must not
        share a buffer. To stop early, or to make another call before the end, ends the run and forgets its history.
        """
        if self._helper is None:
            yield from (
                (frame, self.trace(frame.bgr, frame.stamp_ns, frame.calibration, frame.pose).result) for frame in frames
            )
            return
        with self._lock:
            self._stop_ahead()
            scenes = self._ahead = self._observer.observe_ahead(frames)
        try:
            while True:
                with self._lock:
                    if self._ahead is not scenes:
                        raise InputError("another call on this labeler ended update_all; use one labeler for each")
                    if (step := next(scenes, None)) is None:
                        self._ahead = None
                        return
                    frame, scene = step
                    result = self._interpret(scene, frame.calibration, frame.pose, no_lap).result
                yield frame, result
        finally:
            with self._lock:
                if self._ahead is scenes:
                    self._stop_ahead()

    def reset(self) -> None:
        """Forgets all history: the next frame is labelled as a single picture."""
        with self._lock:
            self._stop_ahead()
            self._observer.reset()

    def warm_up(self, regions: bool = False) -> None:
        """Compiles or loads every kernel, so that the first real frames are on time. It leaves a new labeler.

        With `regions`, it also readies those that build a result's hierarchy when it is asked for, as by the live view.
        """
        with self._lock:
            self._stop_ahead()
            twin = copy(self)
            twin._body, twin.calibration = None, ANY_CAMERA  # the user's have another frame's shape
            twin.settings = self.settings.changed(QUICK_SETTINGS)
            twin._start()
            rehearse(twin.trace, regions)
            self._start()

    def _start(self) -> None:
        """Each stage keeps only its own history, and starts afresh on a frame that has no flow."""
        settings = self.settings
        self._observer = Observer(settings, self.encoder)
        self._segmenter = Segmenter(settings.segmenter, self._classes)
        self._window = Window(settings.window)
        self._kinds = KindPosteriors()
        self._grouping = Grouping(self.kinds, has_boxes=bool(self.encoder and self.encoder.spec.boxes))
        self._motion = Motion(self._motion_trees)
        self._ranging = Ranging(settings.scan, self.kinds)
        self._indices = itertools.count()

    def _interpret(self, scene: Scene, calibration: Calibration | None, pose: Pose | None, lap: Lap) -> Trace:
        """The second half. A `calibration` that knows no mounting gives way to the labeler's own."""
        segments = self._segmenter.advance(scene)
        lap("segmenter")
        hierarchy = Hierarchy(segments, scene, self.settings.hierarchy.levels)
        features = describe(hierarchy.regions, scene, self._classifier.groups)
        lap("features")
        posteriors = self._classifier.posteriors(features, hierarchy.regions.members)
        lap("trees")
        visibility = judge_visibility(segments, scene)
        # Rounded here, once, so that subscribers and recordings hold exactly what the caller does.
        weights = visibility.as_weights(self._window.advance(segments.overlaps, visibility.discount(posteriors)))
        by_kind = self._kinds.advance(segments, scene)
        kinds = likeliest_within(by_kind, self._classes, weights)
        lap("window")
        in_view = posteriors_in_view(segments, weights, self._body)
        instances = self._grouping.advance(segments, scene, in_view, kinds[:, 0])
        lap("things")
        moving = self._motion.advance(scene, segments, in_view, instances.owners)
        lap("motion")
        width, height = scene.picture.frame_size
        result = Result(
            index=next(self._indices),
            stamp_ns=scene.picture.stamp_ns,
            width=width,
            height=height,
            segment_map=segments.map.astype(np.uint16),
            segment_ids=segments.ids.copy(),
            segment_weights=weights,
            kind_names=tuple(self.kinds),
            kind_classes=tuple(self.kinds.values()),
            segment_kind_weights=kinds,
            segment_moving_weights=np.rint(255 * moving).astype(np.uint8) if scene.flows else None,
            things=self._grouping.things(instances, segments, moving, (width, height)),
            segment_things=(instances.owners + 1).astype(np.uint8),
            model=self.model_hash,
            regions=hierarchy,
        )
        result = self._body.hide(result) if self._body else result
        if scene.first:  # a knock and old obstacles outlast a break in the flow, but not a reset
            self._ranging = Ranging(self.settings.scan, self.kinds)
        if calibration := calibration if calibration and calibration.mounting else self.calibration:
            result = self._ranging.advance(result, scene, by_kind, visibility.unseen, calibration, pose)
        lap("scan")
        return Trace(scene, hierarchy, features, result if scene.timed else result.untimed())

    def _stop_ahead(self) -> None:
        if self._ahead is not None:
            self._ahead.close()
            self._ahead = None
            self._observer.reset()  # it has seen frames that the second half has not
