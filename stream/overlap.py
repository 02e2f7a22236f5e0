"""Running one stage on later frames while the caller finishes earlier ones."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from skyground.stream.frame import Frame

Prepared = TypeVar("Prepared")
Done = TypeVar("Done")

_MOST_FRAMES = 16  # more than lie between two key frames, so that the caller has work throughout an encoder pass
_MOST_BYTES = 128 * 2**20


def run_ahead(
    frames: Iterable[Frame], prepare: Callable[[Frame], Prepared], stage: Callable[[Prepared], Done]
) -> Generator[tuple[Frame, Done], None, None]:
    """Each frame with `stage(prepare(frame))`, in order. Only `stage` runs in another thread.

    An error in reading or preparing a frame is raised in its turn, after the frames before it.
    """
    waiting: deque[tuple[Frame, Future[Done]]] = deque()
    source, worker, failure = iter(frames), ThreadPoolExecutor(1, "ahead"), None
    try:
        while True:
            try:
                if (frame := next(source, None)) is None:
                    break
                waiting.append((frame, worker.submit(stage, prepare(frame))))
            except Exception as error:
                failure = error
                break
            while len(waiting) > min(_MOST_FRAMES, max(_MOST_BYTES // frame.bgr.nbytes, 1)):
                oldest, work = waiting.popleft()
                yield oldest, work.result()
        while waiting:
            oldest, work = waiting.popleft()
            yield oldest, work.result()
        if failure:
            raise failure
    finally:
        worker.shutdown(cancel_futures=True)
