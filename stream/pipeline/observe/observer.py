"""The first half of the labeler: from a frame to a scene."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor

from skyground.arrays import U8
from skyground.configs.settings import Settings
from skyground.models.encoder import Encoder
from skyground.stream.frame import Frame
from skyground.stream.pipeline.observe.key_frames import KeyFrames
from skyground.stream.pipeline.observe.look_ahead import run_ahead
from skyground.stream.pipeline.observe.picture import prepare
from skyground.stream.pipeline.observe.scene import Scene, SceneTracker

Lap = Callable[[str], None]


def no_lap(stage: str) -> None:
    pass


class Observer:
    def __init__(self, settings: Settings, encoder: Encoder | None) -> None:
        self._settings = settings
        self._key_frames = KeyFrames(encoder, settings)
        self.reset()

    def reset(self) -> None:
        self._scenes = SceneTracker(self._settings.flow)

    def observe(self, bgr: U8, stamp_ns: int, helper: Executor | None, lap: Lap) -> Scene:
        picture = prepare(bgr, stamp_ns, self._settings.picture)
        lap("picture")
        scene = self._scenes.advance(picture)
        lap("flow")
        scene = self._key_frames.advance(scene, helper)
        lap("key frames")
        return scene

    def observe_ahead(self, frames: Iterable[Frame]) -> Generator[tuple[Frame, Scene], None, None]:
        """The same three stages, each as far ahead of the caller as it can get."""
        sizes = self._settings.picture
        return run_ahead(
            frames,
            lambda frame: prepare(frame.bgr, frame.stamp_ns, sizes),
            self._scenes.advance,
            self._key_frames.advance,
        )
