"""A frame as it follows from the last one: its flow, and the encoder's view carried onto it."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass

from skyground.configs.settings import Settings
from skyground.models.encoder import Encoder
from skyground.stream import evidence
from skyground.stream.flow import Flow, FlowTracker
from skyground.stream.key_frames import CarriedView, KeyFrames
from skyground.stream.picture import Picture

_LONGEST_GAP_NS = 10**9  # from here on, flow cannot be trusted to bridge two frames
_SHORTEST_GAP_NS = 10**6  # stamps any closer are repeated, or are a counter, and tell no frame rate
_NOMINAL_SECONDS = 1 / 30  # between frames, until a real interval has been seen
_CUT_SHARE = 0.3  # of the picture, unexplained by the last one: a new scene
_JOLT_SHARE = 0.12  # the same scene, but too changed to carry the encoder's view into


@dataclass(frozen=True, eq=False)
class Scene:
    picture: Picture
    blank: bool  # it holds no evidence at all
    flow: Flow | None  # back to the last frame; None where history starts again
    flows: Mapping[int, Flow]  # by lag; one that the history does not reach is absent
    view: CarriedView | None  # None without an encoder


class SceneTracker:
    """It knows nothing of segments, and so can run ahead of them in a thread of its own."""

    def __init__(self, settings: Settings, encoder: Encoder | None, with_lags: bool) -> None:
        self._settings, self._encoder, self._with_lags = settings, encoder, with_lags
        self.reset()

    def reset(self) -> None:
        self._flow = FlowTracker(self._settings.flow)
        self._key_frames = KeyFrames(self._encoder, self._settings) if self._encoder else None
        self._last: Picture | None = None
        self._seconds, self._blank = _NOMINAL_SECONDS, False

    def advance(self, picture: Picture, helper: Executor | None, on_stage: Callable[[str], None]) -> Scene:
        blank = evidence.is_blank(picture, self._blank)
        flow, jolted = self._follow(picture, blank)
        flows = self._flow.lagged() if self._with_lags else {}
        on_stage("flow")
        view = self._key_frames.advance(picture, None if jolted else flow, helper) if self._key_frames else None
        on_stage("encoder")
        return Scene(picture, blank, flow, flows, view)

    def _follow(self, picture: Picture, blank: bool) -> tuple[Flow | None, bool]:
        """The flow back to the last frame, and whether it was a jolt. None, with history forgotten, after a break."""
        last, flow, changed = self._last, None, 0.0
        same_view = last and last.original.shape == picture.original.shape and blank == self._blank
        if last and same_view and 0 <= (gap_ns := picture.stamp_ns - last.stamp_ns) < _LONGEST_GAP_NS:
            self._seconds = gap_ns / 1e9 if gap_ns >= _SHORTEST_GAP_NS else self._seconds
            flow = self._flow.advance(picture, self._seconds)
            changed = evidence.changed_share(last, picture, flow) if flow and not blank else 0.0
        if flow is None or changed > _CUT_SHARE:
            flow = None
            self.reset()
            self._flow.advance(picture, 0)
        self._last, self._blank = picture, blank
        return flow, changed > _JOLT_SHARE
