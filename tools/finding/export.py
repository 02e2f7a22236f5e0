"""A varied choice of the found frames, with the model's masks, for a person to correct."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.errors import InputError, OutputError
from skyground.models.kinds import kind_palette
from skyground.models.labelsets.exports import WRITERS
from skyground.models.labelsets.kinds_txt import legend_text
from skyground.models.labelsets.legend import KINDS_FILE, Legend, declare
from skyground.models.labelsets.samples import Sample
from skyground.stream.result import Result
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import writing
from skyground.tools.cells import counted, save_csv
from skyground.tools.finding.found_frames import locate_sources, read_pictures, read_results
from skyground.tools.finding.search import Answer, Moment

_CANDIDATES = 4  # for each frame that is wanted
_COLUMNS = "name", "drive", "camera", "second", "frame", "model"
_GRID = (16, 12)
_ALIKE = 3  # levels of colour, as a root mean square over the grid; a camera that stands still differs by less


class Export:
    """Its folder is reserved until `resources` close. Nothing is ever replaced: it may hold a person's corrections."""

    def __init__(self, path: Path, layout: str, resources: ExitStack) -> None:
        self._path, self._layout = path, layout
        self._folder = resources.enter_context(reserve_folder(path))
        if any(not entry.name.startswith(".") for entry in self._folder.iterdir()):
            raise OutputError(f"{path} is not empty, and may hold corrections; choose another folder")
        for draft in self._folder.glob(".*.part"):  # of an export that was killed
            shutil.rmtree(draft, ignore_errors=True)

    def write(self, answer: Answer, count: int, limit: int | None, places: Sequence[Path], problems: list[str]) -> str:
        candidates = answer.spread(_CANDIDATES * count, limit)
        sources = locate_sources(candidates, places, problems)
        frames = dict(read_results(_varied([moment for moment in candidates if moment in sources], count)))
        legend = Legend.of(_all_kinds(frames))
        rows: list[Sequence[object]] = []

        def samples() -> Iterator[Sample]:
            for moment, bgr in read_pictures(frames, places, problems):
                result, stem = frames[moment], _stem(moment)
                ids = legend.ids_of(Legend.of(dict(zip(result.kind_names, result.kind_classes, strict=True))))
                rows.append([stem, moment.view.drive, moment.view.camera, moment.second, moment.frame, result.model])
                yield Sample(stem, bgr, result.paint(ids[_kinds_by_things(result)]), result.instances)

        with writing(self._path), TemporaryDirectory(".part", ".", self._folder) as scratch:
            draft = Path(scratch)
            for name, content in WRITERS[self._layout](samples(), legend):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            if not rows:
                raise InputError(f"no frame can be exported: {'; also '.join(dict.fromkeys(problems))}")
            (draft / KINDS_FILE).write_text(legend_text(legend), encoding="utf-8")
            save_csv(draft / "frames.csv", _COLUMNS, (dict(zip(_COLUMNS, row, strict=True)) for row in rows))
            for entry in list(draft.iterdir()):
                entry.rename(self._folder / entry.name)
        fewer = "; the other frames found are too alike" * (len(frames) < count)
        advice = '\nIn CVAT, turn off "Convert masks to polygons" as you import it.' * (self._layout != "folder")
        return f"Export: {self._path}, {counted(len(rows), 'frame')} with model-labelled masks{fewer}{advice}"


def _varied(moments: Sequence[Moment], count: int) -> list[Moment]:
    """The first, and then always the one least like any that was taken."""
    coarse = {moment: _coarse(result) for moment, result in read_results(moments)}
    looks = np.array([coarse[moment] for moment in moments])
    distances = np.full(len(moments), np.inf)
    taken: list[Moment] = []
    while len(taken) < count and distances.max(initial=0) > _ALIKE:
        taken.append(moments[farthest := int(distances.argmax())])
        distances = np.minimum(distances, np.sqrt(np.square(looks - looks[farthest]).mean(axis=1)))
    return taken


def _kinds_by_things(result: Result) -> U8:
    """Each segment's kind, where every part of a thing has the thing's, so that it is exported whole."""
    if result.segment_things is None:
        return result.segment_kinds
    kinds = np.array([0, *(result.kind_names.index(thing.kind) for thing in result.things)], np.uint8)
    return np.where(result.segment_things > 0, kinds[result.segment_things], result.segment_kinds)


def _coarse(result: Result) -> F32:
    """Where its kinds lie, by their colours."""
    colours = kind_palette(result.kind_names)[result.segment_kinds][result.segment_map]
    return cv2.resize(colours, _GRID, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()


def _all_kinds(frames: Mapping[Moment, Result]) -> dict[str, int]:
    """Those of every model, by name. With one model, they keep its ids."""
    kinds: dict[str, int] = {}
    for moment, result in frames.items():
        for name, label in zip(result.kind_names, result.kind_classes, strict=True):
            try:
                kinds = kinds if kinds.get(name) == label else declare(kinds, name, label, known={})
            except InputError as error:
                raise InputError(f"{moment.index.recording} cannot be exported with the rest: {error}") from error
    return kinds


def _stem(moment: Moment) -> str:
    """The same in every export, so that exports can be put together."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", Path(moment.view.drive).stem)[:48]
    mark = hashlib.sha256(os.fsencode(f"{moment.index.recording}\0{moment.view.camera}")).hexdigest()[:8]
    return f"{readable}-{mark}-{moment.frame:06d}"
