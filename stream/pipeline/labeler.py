"""The labeler: frames in, results out."""

import itertools
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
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
from skyground.stream.geometry.thing import Thing
from skyground.stream.pipeline.body import BodyMask
from skyground.stream.pipeline.hierarchy import Hierarchy
from skyground.stream.pipeline.look_ahead import run_ahead
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.stages import Stages
from skyground.stream.pipeline.warm_up import ANY_CAMERA, QUICK_SETTINGS, rehearse
from skyground.stream.result import Result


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
        self.calibration = load_calibration(calibration) if isinstance(calibration, (Path, str)) else calibration
        self._helper = ThreadPoolExecutor(1, "encoder") if threads > 1 else None
        spare = max(threads - 1, 1)  # for a library, beside the caller's own thread
        cv2.setNumThreads(spare)
        self.encoder = Encoder(bundle.encoder, spare, self.settings.runtime.provider) if bundle.encoder else None
        self._classifier = Classifier(bundle.trees, self.settings.runtime.scorer)
        self._body = BodyMask(Path(body_mask)) if body_mask else None
        self._lock = threading.RLock()
        self._ahead: Generator[tuple[Frame, Scene], None, None] | None = None
        self._start()

    def update(self, bgr: U8, stamp_ns: int) -> Result:
        """Labels a uint8 HxWx3 frame. History resets by itself at a cut, a new size, or a stamp that jumps."""
        with self._exclusive() as stage:
            picture = stage.picture(bgr, stamp_ns)
            scene = stage.flow(picture)
            scene = stage.encoder(scene, self._helper)
            scene = stage.second_look(scene)
            segments = stage.segmenter(scene)
            hierarchy = stage.hierarchy(segments, scene)
            features = stage.features(hierarchy.regions, scene)
            posteriors = stage.trees(features, hierarchy.regions.members)
            staleness = stage.staleness(hierarchy.regions, scene, features)
            blindness = stage.evidence(segments, scene)
            posteriors = stage.window(segments.overlaps, blindness.discount(posteriors))
            # Rounded here, once, so that subscribers and recordings hold exactly what the caller does.
            weights = blindness.as_weights(staleness.limit_ground(posteriors))
            kinds = stage.kinds(segments, scene, weights)
            in_view = stage.body(segments, weights)
            moving = stage.motion(picture, scene.flows, segments, in_view)
            things, owners = stage.things(segments, in_view, kinds[:, 0], moving, scene.flow, picture.frame_size)
            result = self._result(scene, hierarchy, weights, kinds, moving, things)
            return stage.scan(result, scene, owners, staleness.unseen, self.calibration)

    def update_all(self, frames: Iterable[Frame]) -> Generator[tuple[Frame, Result], None, None]:
        """Each frame of a recorded source with the result that `update` gives it.

        With two threads or more, flow and the encoder work some frames ahead of the other stages. So frames must not
        share a buffer. To stop early, or to make another call before the end, ends the run and forgets its history.
        """
        if self._helper is None:
            yield from ((frame, self.update(frame.bgr, frame.stamp_ns)) for frame in frames)
            return
        with self._exclusive() as stage:
            scenes = self._ahead = run_ahead(
                frames, lambda frame: stage.picture.work(frame.bgr, frame.stamp_ns), stage.flow.work, stage.encoder.work
            )
        try:
            while True:
                with self._lock:
                    if self._ahead is not scenes:
                        raise InputError("another call on this labeler ended update_all; use one labeler for each")
                    if (step := next(scenes, None)) is None:
                        self._ahead = None
                        return
                    frame, scene = step
                    stage.picture.done_ahead = [scene.picture]
                    stage.flow.done_ahead, stage.encoder.done_ahead = [scene], [scene]
                    result = self.update(frame.bgr, frame.stamp_ns)
                yield frame, result
        finally:
            with self._lock:
                if self._ahead is scenes:
                    self._stop_ahead()

    def reset(self) -> None:
        """Forgets all history: the next frame is labelled as a single picture."""
        with self._exclusive() as stages:
            stages.reset()

    def warm_up(self, regions: bool = False) -> None:
        """Compiles or loads every kernel, so that the first real frames are on time. It leaves a new labeler.

        With `regions`, it also readies those that build a result's hierarchy when it is asked for, as by the live view.
        """
        with self._exclusive():
            twin = copy(self)
            twin._body, twin.calibration = None, ANY_CAMERA  # the user's have another frame's shape
            twin.settings = self.settings.changed(QUICK_SETTINGS)
            twin._start()
            rehearse(twin.stages, twin.update, regions)
            self._start()

    def _result(
        self, scene: Scene, hierarchy: Hierarchy, weights: U8, kinds: U8, moving: F32, things: tuple[Thing, ...]
    ) -> Result:
        width, height = scene.picture.frame_size
        result = Result(
            index=next(self._indices),
            stamp_ns=scene.picture.stamp_ns,
            width=width,
            height=height,
            segment_map=hierarchy.segments.map.astype(np.uint16),
            segment_ids=hierarchy.segments.ids.copy(),
            segment_weights=weights,
            kind_names=tuple(self.kinds),
            kind_classes=tuple(self.kinds.values()),
            segment_kind_weights=kinds,
            segment_moving_weights=np.rint(255 * moving).astype(np.uint8) if scene.flows else None,
            things=things,
            model=self.model_hash,
            regions=hierarchy,
        )
        return self._body.hide(result) if self._body else result

    @contextmanager
    def _exclusive(self) -> Iterator[Stages]:
        with self._lock:
            if not self.stages.picture.done_ahead:
                self._stop_ahead()
            yield self.stages

    def _stop_ahead(self) -> None:
        if self._ahead is not None:
            self._ahead.close()
            self._ahead = None
            self.stages.reset()  # the early stages have seen frames that the later ones have not

    def _start(self) -> None:
        self.stages = Stages(self.settings, self.encoder, self._classifier, self._body)
        self._indices = itertools.count()
