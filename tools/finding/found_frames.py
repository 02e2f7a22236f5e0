"""From moments in the index back to their results and pictures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.stream.recording import Recording
from skyground.stream.result import Result
from skyground.tools.finding.search import Moment
from skyground.tools.provenance import SourceFrames, origin_of


def read_results(moments: Iterable[Moment]) -> Iterator[tuple[Moment, Result]]:
    """A recording at a time."""
    query = "SELECT first_stamp_ns, last_stamp_ns + 1 FROM seconds WHERE camera = ? AND second = ?"
    for recording, camera, own in _by_camera(moments):
        with own[0].index.connect() as database:
            for moment in own:
                place = camera, moment.frame
                results = recording.read(*database.execute(query, [camera, moment.second]).fetchone())
                if not (result := next((each for each in results if (each.camera, each.index) == place), None)):
                    raise InputError(f"{recording.path} has changed since it was indexed; delete {moment.index.path}")
                yield moment, result


def locate_sources(moments: Iterable[Moment], places: Sequence[Path], problems: list[str]) -> dict[Moment, Path]:
    """One that is gone or has changed is named in `problems`."""
    sources: dict[Moment, Path] = {}
    for recording, camera, own in _by_camera(moments):
        try:
            sources |= dict.fromkeys(own, origin_of(recording, camera).locate(places))
        except InputError as error:
            problems.append(str(error))
    return sources


def read_pictures(
    results: Mapping[Moment, Result], places: Sequence[Path], problems: list[str]
) -> Iterator[tuple[Moment, U8]]:
    """In the order that reads each source once. Those that cannot be read are in `problems`."""
    with tqdm(total=len(results), unit=" frames", disable=None, leave=False) as bar:
        for recording, camera, own in _by_camera(results):
            try:
                with SourceFrames(origin_of(recording, camera), places) as footage:
                    for moment in own:
                        yield moment, footage.frame(results[moment]).bgr
                        bar.update()
            except InputError as error:
                problems.append(str(error))


def _by_camera(moments: Iterable[Moment]) -> Iterator[tuple[Recording, str, list[Moment]]]:
    """Each camera's moments, in the order of their frames."""
    ordered = sorted(moments, key=lambda at: (at.index.recording, at.view.camera, at.frame))
    for (path, camera), own in groupby(ordered, lambda at: (at.index.recording, at.view.camera)):
        with Recording(path) as recording:
            yield recording, camera, list(own)
