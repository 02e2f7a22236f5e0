"""Running the early stages on later frames while the caller finishes earlier ones."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from skyground.stream.frame import Frame

Prepared = TypeVar("Prepared")
Followed = TypeVar("Followed")
Done = TypeVar("Done")

_MOST_FRAMES = 16  # enough that the caller has work throughout an encoder pass
_MOST_BYTES = 128 * 2**20


class _SharedStage(Generic[Prepared, Followed]):
    """A stage that runs on its inputs in order, in whichever thread has nothing else to do."""

    def __init__(self, stage: Callable[[Prepared], Followed]) -> None:
        self.inputs: deque[Prepared] = deque()
        self._outputs: deque[Followed] = deque()
        self._stage, self._turn = stage, threading.Lock()

    def step(self) -> None:
        with self._turn:
            if self.inputs:
                self._outputs.append(self._stage(self.inputs.popleft()))

    def take(self) -> Followed:
        if not self._outputs:
            self.step()
        return self._outputs.popleft()


def run_ahead(
    frames: Iterable[Frame],
    prepare: Callable[[Frame], Prepared],
    follow: Callable[[Prepared], Followed],
    encode: Callable[[Followed], Done],
) -> Generator[tuple[Frame, Done], None, None]:
    """Each frame with `encode(follow(prepare(frame)))`, in order.

    `prepare` runs in the caller's thread and `encode` in another. Which of them has time for `follow` depends on the
    model and the CPU, so they share it. An error in reading or preparing a frame is raised after the frames before it.
    """
    waiting: deque[tuple[Frame, Future[Done]]] = deque()
    source, shared, worker, failure = iter(frames), _SharedStage(follow), ThreadPoolExecutor(1, "ahead"), None

    def oldest() -> tuple[Frame, Done]:
        frame, work = waiting.popleft()
        while shared.inputs and not work.done():
            shared.step()
        return frame, work.result()

    try:
        while True:
            try:
                if (frame := next(source, None)) is None:
                    break
                shared.inputs.append(prepare(frame))
            except Exception as error:
                failure = error
                break
            waiting.append((frame, worker.submit(lambda: encode(shared.take()))))
            while len(waiting) > min(_MOST_FRAMES, max(_MOST_BYTES // frame.bgr.nbytes, 1)):
                yield oldest()
        while waiting:
            yield oldest()
        if failure:
            raise failure
    finally:
        worker.shutdown(cancel_futures=True)
