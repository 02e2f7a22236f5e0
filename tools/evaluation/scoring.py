"""Running a labeler over pictures whose labels are known."""

from collections.abc import Iterable, Iterator

from skyground.arrays import U8
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.result import Result
from skyground.tools.evaluation.metrics import Confusion


def label_each(
    labeler: Labeler, pictures: Iterable[tuple[U8, U8]], fps: float | None = None
) -> Iterator[tuple[U8, U8, Result]]:
    """Each picture and its labels, with the result: as one video at `fps`, or else of that picture alone."""
    for index, (bgr, truth) in enumerate(pictures):
        if fps is None or index == 0:
            labeler.reset()
        yield bgr, truth, labeler.update(bgr, round(index * 1e9 / (fps or 1)))


def score(labeler: Labeler, pictures: Iterable[tuple[U8, U8]], fps: float | None = None) -> Confusion:
    confusion = Confusion()
    for _, truth, result in label_each(labeler, pictures, fps):
        confusion.add(result.labels, truth)
    return confusion
