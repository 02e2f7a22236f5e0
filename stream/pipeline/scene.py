"""A frame as it follows from the last one: its flow, and the encoder's view carried onto it."""

from collections.abc import Mapping
from dataclasses import dataclass

from skyground.arrays import U8
from skyground.configs.settings import FlowSettings
from skyground.stream.pipeline import evidence
from skyground.stream.pipeline.flow import Flow, FlowTracker
from skyground.stream.pipeline.picture import Picture
from skyground.stream.pipeline.view import CarriedView

_LONGEST_GAP_NS = 10**9  # from here on, flow cannot be trusted to bridge two frames
_SHORTEST_GAP_NS = 10**6  # stamps any closer are repeated, or are a counter, and tell no frame rate
_NOMINAL_SECONDS = 1 / 30  # between frames, until a real interval has been seen
_CUT_SHARE = 0.3  # of the picture, unexplained by the last one: a new scene
_ABRUPT_SHARE = 0.12  # the same scene, but too changed to carry the encoder's view into


@dataclass(frozen=True, eq=False)
class Scene:
    picture: Picture
    grades: U8  # of the evidence in each cell
    flow: Flow | None  # back to the last frame; None where history starts again
    flows: Mapping[int, Flow]  # by lag; one that the history does not reach is absent
    abrupt: bool  # too changed to carry the encoder's view into
    view: CarriedView | None = None  # the encoder's, once it has been carried here


class SceneTracker:
    """It knows nothing of the encoder or of segments, and so can run ahead of them."""

    def __init__(self, settings: FlowSettings) -> None:
        self._settings = settings
        self.reset()

    def reset(self) -> None:
        self._flow = FlowTracker(self._settings)
        self._last: Picture | None = None
        self._grades: U8 | None = None
        self._seconds, self._blank = _NOMINAL_SECONDS, False

    def advance(self, picture: Picture) -> Scene:
        same_size = self._last and self._last.original.shape == picture.original.shape
        last = self._grades if same_size else None
        grades = evidence.grade_cells(picture, last)
        blank = bool((grades == evidence.HIDDEN).all())
        flow, abrupt = self._follow(picture, blank)
        if last is not None and last.any() and not blank:
            if flow is None:
                grades = evidence.grade_cells(picture)  # as a single picture
            # A blur can clear with little change in level, and the encoder's view of it must not be carried on.
            abrupt |= bool(((last == evidence.HIDDEN) & (grades == evidence.SEEN)).mean() > _ABRUPT_SHARE)
        self._grades = grades
        return Scene(picture, grades, flow, self._flow.lagged(), abrupt)

    def _follow(self, picture: Picture, blank: bool) -> tuple[Flow | None, bool]:
        """The flow back to the last frame, which is None after a break, and whether the change was abrupt."""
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
        return flow, changed > _ABRUPT_SHARE
