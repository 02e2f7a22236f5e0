"""Optical flow from the present frame back to frames j-1, j-3 and j-5.

A flow is on the present frame's flow grid, half the working size, and in that grid's pixels: the point at (x, y)
was at (x, y) + flow[y, x].
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import cast

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import FlowSettings
from skyground.kernels.image.warping import chain, correct_flow
from skyground.models.scaling import resize
from skyground.models.trees.schema import LAGS
from skyground.stream.pipeline.observe.picture import Picture

_STEADY_FLOW = 0.25  # grid pixels a frame, on average


@dataclass(frozen=True, eq=False)
class Flow:
    vectors: F32
    seconds: float  # between the two frames

    @cached_property
    def coarse(self) -> "Flow":
        rows, columns = self.vectors.shape[:2]
        return Flow(resize(self.vectors, (columns // 2, rows // 2)) / np.float32(2), self.seconds)

    def then(self, earlier: "Flow | None") -> "Flow":
        """This flow followed further back along `earlier`, which starts in the frame where this one ends."""
        if earlier is None:
            return self
        return Flow(chain(self.vectors, earlier.vectors), self.seconds + earlier.seconds)


class FlowTracker:
    """Farneback measures each lag directly, as the paper does. DIS measures one step, and chains the others."""

    def __init__(self, settings: FlowSettings) -> None:
        self._method = settings.method
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._dis.setFinestScale(settings.finest_scale)
        self._dis.setPatchStride(settings.patch_stride)
        self._dis.setGradientDescentIterations(settings.descents)
        self._dis.setVariationalRefinementIterations(settings.refinements)
        self._blur = (2 * settings.blur + 1,) * 2
        self._pictures: deque[tuple[U8, U8]] = deque(maxlen=max(LAGS) + 1)  # newest first, as are the steps
        self._steps: deque[Flow] = deque(maxlen=max(LAGS))

    def advance(self, picture: Picture, seconds: float) -> Flow | None:
        """The flow back to the last frame, which came `seconds` ago. The first frame has none."""
        farneback = self._method == "farneback"
        self._pictures.appendleft((picture.grey,) * 2 if farneback else (picture.half_grey, picture.reflectance))
        if len(self._pictures) == 1:
            return None
        self._steps.appendleft(Flow(self._measure(1), seconds))
        return self._steps[0]

    def lagged(self) -> dict[int, Flow]:
        """The flow for each lag that the history reaches. DIS's come on a grid half as fine, all that it resolves."""
        steps = list(self._steps)
        if self._method == "farneback":
            reached = [lag for lag in LAGS if lag <= len(steps)]
            return {
                lag: Flow(self._measure(lag), sum(step.seconds for step in steps[:lag])) if lag > 1 else steps[0]
                for lag in reached
            }
        chained = accumulate((step.coarse for step in steps), Flow.then)
        return {lag: flow for lag, flow in enumerate(chained, 1) if lag in LAGS}

    def _measure(self, lag: int) -> F32:
        # Reflectance ignores a passing light, but lacks the coarse shading by which large motion is found.
        steady = not self._steps or bool(np.abs(self._steps[0].vectors[::8, ::8]).mean() < _STEADY_FLOW)
        now, then = self._pictures[0][steady], self._pictures[lag][steady]
        no_guess = cast(F32, None)
        if self._method == "farneback":
            flow = cast(F32, cv2.calcOpticalFlowFarneback(now, then, no_guess, 0.5, 3, 15, 3, 5, 1.2, 0))
            return resize(flow, (now.shape[1] // 2, now.shape[0] // 2)) / np.float32(2)
        flow = cast(F32, cv2.blur(self._dis.calc(now, then, no_guess), self._blur))
        return correct_flow(now, then, flow) if self._method == "dis-lk" else flow
