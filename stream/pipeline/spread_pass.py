"""An encoder pass that ends on a fixed frame, whichever thread does the work."""

from concurrent.futures import Executor

from skyground.models.encoder import Pass


class SpreadPass:
    """Takes `pace` steps a frame. A `helper` takes them all in the meantime instead, and the last frame waits."""

    def __init__(self, work: Pass, pace: int, helper: Executor | None) -> None:
        self.tensors = work.tensors
        self._work, self._pace, self._steps_left = work, pace, len(work.steps)
        self._handed_over = [helper.submit(work.step) for _ in range(self._steps_left)] if helper else []

    def advance(self) -> bool:
        """A frame goes by. Says whether `tensors` is complete."""
        steps = min(self._pace, self._steps_left)
        self._steps_left -= steps
        if not self._handed_over:
            for _ in range(steps):
                self._work.step()
        elif not self._steps_left:
            for step in self._handed_over:
                step.result()
        return not self._steps_left

    def abandon(self) -> None:
        for step in reversed(self._handed_over):
            step.cancel()
