"""The labeler: frames in, results out."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.configs.settings import LEAST_ENCODER_PIXELS
from skyground.errors import InputError, SettingsError
from skyground.models.bundle import Bundle, open_model
from skyground.models.encoder import Encoder
from skyground.models.trees.classifier import Classifier
from skyground.stream.frame import Frame
from skyground.stream.pipeline.body import BodyMask
from skyground.stream.pipeline.look_ahead import run_ahead
from skyground.stream.pipeline.observer import Observation, Observer
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.window import Window
from skyground.stream.result import Result

_BLIND_VOTE = 1e-3  # of a frame's usual weight in the window


class Labeler:
    """Labels one camera's frames in order. It never looks ahead, and its output does not depend on `threads`.

    `model` is a bundle, which brings the settings it was trained with and so takes the place of `preset`. `config` is a
    TOML file laid over those. From two `threads` up, the encoder works beside the caller. `threads` also limits
    OpenCV's threads, for the whole process.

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
    ) -> None:
        if not isinstance(threads, int) or threads < 1:
            raise SettingsError(f"threads must be a whole number of at least 1, not {threads!r}")
        bundle = model if isinstance(model, Bundle) else open_model(preset, model)
        self.settings = bundle.settings.configured(config)
        self.model_hash = bundle.digest
        self._helper = ThreadPoolExecutor(1, "encoder") if threads > 1 else None
        spare = max(threads - 1, 1)  # for a library, beside the caller's own thread
        cv2.setNumThreads(spare)
        self._encoder = Encoder(bundle.encoder, spare, self.settings.runtime.provider) if bundle.encoder else None
        self._classifier = Classifier(bundle.trees, self.settings.runtime.scorer)
        self._groups = bundle.trees.groups
        self._body = BodyMask(Path(body_mask)) if body_mask else None
        self._turn = threading.RLock()
        self._ahead: Generator[tuple[Frame, Scene], None, None] | None = None
        self._start()

    def update(self, bgr: U8, stamp_ns: int) -> Result:
        """Labels a uint8 HxWx3 frame. History resets by itself at a cut, a new size, or a stamp that jumps."""
        with self._alone():
            return self._conclude(self._observer.observe(bgr, stamp_ns, self._helper))

    def update_all(self, frames: Iterable[Frame]) -> Generator[tuple[Frame, Result], None, None]:
        """Each frame of a recorded source with the result that `update` would give it.

        With two threads or more, flow and the encoder work some frames ahead of the other stages. So frames must not
        share a buffer. To stop early, or to make another call before the end, ends the run and forgets its history.
        """
        if self._helper is None:
            yield from ((frame, self.update(frame.bgr, frame.stamp_ns)) for frame in frames)
            return
        with self._alone():
            observer = self._observer
            scenes = self._ahead = run_ahead(
                frames, lambda frame: observer.prepare(frame.bgr, frame.stamp_ns), observer.follow, observer.encode
            )
        try:
            while True:
                with self._turn:
                    if self._ahead is not scenes:
                        raise InputError("another call on this labeler ended update_all; use one labeler for each")
                    if (step := next(scenes, None)) is None:
                        self._ahead = None
                        return
                    result = self._conclude(observer.divide(step[1]))
                yield step[0], result
        finally:
            with self._turn:
                if self._ahead is scenes:
                    self._stop_ahead()

    def reset(self) -> None:
        """Forgets all history: the next frame is labelled as a single picture."""
        with self._alone():
            self._observer.reset()

    def warm_up(self, regions: bool = False) -> None:
        """Compiles or loads every kernel, so that the first real frames are on time. It leaves a new labeler.

        With `regions`, it also readies those that build a result's hierarchy when it is asked for, as by the live view.
        """
        tiles = np.random.default_rng(0).integers(0, 256, (15, 20, 3), np.uint8)
        tiles[:5, :5] = 0  # a black patch, for the kernels that only blindness needs
        picture: U8 = np.asarray(cv2.resize(tiles, (320, 240), interpolation=cv2.INTER_NEAREST))
        glance = self.settings.changed({"encoder": {"pixels": LEAST_ENCODER_PIXELS}})  # the encoder needs no compiling
        with self._alone():
            body, self._body = self._body, None
            self._observer = Observer(glance, self._groups, self._encoder)
            for index in range(3):  # the third is the first to chain two flows
                result = self.update(picture, index * 10**8)
            if regions:
                dict(result.regions)
            self._body = body
            self._start()

    def watch_stages(self, on_stage: Callable[[str], None]) -> None:
        """`on_stage` is called with each stage's name as it ends."""
        self._observer.on_stage = on_stage

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._turn:
            self._stop_ahead()
            yield

    def _stop_ahead(self) -> None:
        if self._ahead is not None:
            self._ahead.close()
            self._ahead = None
            self._observer.reset()  # the early stages have seen frames that the later ones have not

    def _conclude(self, seen: Observation) -> Result:
        posteriors = self._classifier.posteriors(seen.features, seen.regions.members)
        self._observer.on_stage("trees")
        # What was guessed while blind must not outvote what is seen when the view returns.
        posteriors[seen.blindness.hides(posteriors)] *= _BLIND_VOTE
        posteriors = self._window.add(seen.segments.overlaps, posteriors)
        self._observer.on_stage("window")
        # Rounded here, once, so that subscribers and recordings hold exactly what the caller does.
        weights = np.rint(255 * posteriors * ~seen.blindness.hides(posteriors)[:, None]).astype(np.uint8)
        picture = seen.scene.picture
        self._frames += 1
        result = Result(
            index=self._frames - 1,
            stamp_ns=picture.stamp_ns,
            width=picture.original.shape[1],
            height=picture.original.shape[0],
            segment_map=seen.segments.map.astype(np.uint16),
            segment_ids=seen.segments.ids.copy(),
            segment_weights=weights,
            model=self.model_hash,
            regions=seen.hierarchy,
        )
        return self._body.hide(result) if self._body else result

    def _start(self) -> None:
        self._observer = Observer(self.settings, self._groups, self._encoder)
        self._window = Window(self.settings.window)
        self._frames = 0
