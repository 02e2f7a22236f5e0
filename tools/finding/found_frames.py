"""From moments in the index back to their results and pictures."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.stream.recording import Recording
from skyground.stream.result import Result
from skyground.tools.finding.search import Moment
from skyground.tools.provenance import SourceFrames, origin_of


class FoundFrame(NamedTuple):
    moment: Moment
    result: Result


def read_found(moments: Sequence[Moment]) -> list[FoundFrame]:
    results = dict(read_results(moments))
    return [FoundFrame(moment, results[number]) for number, moment in enumerate(moments)]


def read_results(moments: Sequence[Moment]) -> Iterator[tuple[int, Result]]:
    """Each moment's number and its result, a recording at a time."""
    for recording, numbers in _by_camera(moments):
        with moments[numbers[0]].index.connect() as database:
            for number in numbers:
                moment = moments[number]
                place = moment.view.camera, moment.frame
                query = "SELECT first_stamp_ns, last_stamp_ns + 1 FROM seconds WHERE camera = ? AND second = ?"
                results = recording.read(*database.execute(query, [moment.view.camera, moment.second]).fetchone())
                if not (result := next((each for each in results if (each.camera, each.index) == place), None)):
                    raise InputError(f"{recording.path} has changed since it was indexed; delete {moment.index.path}")
                yield number, result


def locate_sources(moments: Sequence[Moment], places: Sequence[Path], problems: list[str]) -> dict[int, Path]:
    """The source of each moment, by its number. One that is gone or has changed is named in `problems`."""
    sources: dict[int, Path] = {}
    for recording, numbers in _by_camera(moments):
        try:
            sources |= dict.fromkeys(numbers, origin_of(recording, moments[numbers[0]].view.camera).locate(places))
        except InputError as error:
            problems.append(str(error))
    return sources


def read_pictures(
    frames: Sequence[FoundFrame], places: Sequence[Path], problems: list[str]
) -> Iterator[tuple[int, U8]]:
    """Each frame's number and its picture, in the order that reads each source once. The rest are in `problems`."""
    with tqdm(total=len(frames), unit=" frames", disable=None, leave=False) as bar:
        for recording, numbers in _by_camera([frame.moment for frame in frames]):
            try:
                with SourceFrames(origin_of(recording, frames[numbers[0]].result.camera), places) as footage:
                    for number in numbers:
                        yield number, footage.frame(frames[number].result).bgr
                        bar.update()
            except InputError as error:
                problems.append(str(error))


def _by_camera(moments: Sequence[Moment]) -> Iterator[tuple[Recording, list[int]]]:
    """The numbers of each camera's moments, in the order of their frames."""
    keys = sorted((at.index.recording, at.view.camera, at.frame, number) for number, at in enumerate(moments))
    for (path, _), group in groupby(keys, lambda key: key[:2]):
        with Recording(path) as recording:
            yield recording, [key[3] for key in group]
