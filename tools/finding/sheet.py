"""The best finds on one picture."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.errors import OutputError
from skyground.stream.result import Result
from skyground.stream.sinks.drawing import draw_result
from skyground.stream.sinks.lettering import draw_text
from skyground.stream.sinks.reservation import empty, reserve_file
from skyground.stream.sinks.sink import protect_source, real_path, writing
from skyground.tools.cells import counted, printable
from skyground.tools.finding.found_frames import locate_sources, read_pictures, read_results
from skyground.tools.finding.listing import shown
from skyground.tools.finding.search import Answer, Moment, Question

_USUAL_TILES, _MOST_TILES = 30, 400
_MOST_THINGS = 3
_WIDTH, _HEIGHT, _CAPTION, _GAP = 400, 225, 24, 6  # pixels


class Sheet:
    """Its file is reserved until `resources` close."""

    def __init__(self, path: Path, overwrite: bool, resources: ExitStack) -> None:
        if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise OutputError(f"{path}: a sheet's name must end in .jpg or .png")
        self._path = path
        self._file = resources.enter_context(reserve_file(path, overwrite))

    def write(self, answer: Answer, limit: int | None, places: Sequence[Path], problems: list[str]) -> str:
        """A find whose source is missing shows its labels alone."""
        finds = answer.finds(min(limit or _USUAL_TILES, _MOST_TILES))
        results = read_results(find.best for find in finds)
        frames = {moment: _uncluttered(result, moment, answer.question) for moment, result in results}
        columns = math.ceil(math.sqrt(len(finds) * 0.8))
        pitch_x, pitch_y = _WIDTH + _GAP, _HEIGHT + _CAPTION + _GAP
        sheet = np.full((math.ceil(len(finds) / columns) * pitch_y + _GAP, columns * pitch_x + _GAP, 3), 24, np.uint8)
        tiles = {moment: _tile(bgr, frames[moment]) for moment, bgr in read_pictures(frames, places, problems)}
        for number, (start, end, best) in enumerate(finds):
            left, top = _GAP + number % columns * pitch_x, _GAP + number // columns * pitch_y
            cell = sheet[top : top + _HEIGHT + _CAPTION, left : left + _WIDTH]
            tile = tiles[best] if best in tiles else _tile(None, frames[best])
            inset = (_WIDTH - tile.shape[1]) // 2
            cell[_HEIGHT - len(tile) : _HEIGHT, inset : inset + tile.shape[1]] = tile
            figure, name = shown(answer.question.figure, best.value), printable(Path(best.view.drive).name)
            draw_text(cell, f"{number + 1} · {figure} · {start}-{end} s · {name}", 2, _HEIGHT + 4, 14)
        with writing(self._path):
            empty(self._file)
            self._file.write(cv2.imencode(self._path.suffix.lower(), sheet)[1].tobytes())
            self._file.flush()
        return f"Sheet: {self._path}, {counted(len(finds), 'find')}"


def protect_drives(path: Path, answer: Answer, places: Sequence[Path]) -> None:
    """A sheet must neither replace a drive's picture nor become one more of them."""
    moments = [find.best for find in answer.finds(_MOST_TILES)] if places else []
    drives = {Path(view.drive) for _, view in answer.views} | set(locate_sources(moments, places, []).values())
    for drive in drives:
        if real_path(path).parent == real_path(drive):
            raise OutputError(f"{path} would be one of the pictures of the source {drive}; choose another folder")
        protect_source(drive, path)
    for index, _ in answer.views:
        protect_source(index.recording, path)


def _uncluttered(result: Result, moment: Moment, question: Question) -> Result:
    """With only the few tallest of the things that were asked for."""
    things = [thing for thing in result.things if question.is_about(thing, moment.view)]
    things.sort(key=lambda thing: thing.box[1] - thing.box[3])
    return replace(result, things=tuple(things[:_MOST_THINGS]))


def _tile(bgr: U8 | None, result: Result) -> U8:
    scale = min(_WIDTH / result.width, _HEIGHT / result.height)
    size = max(round(result.width * scale), 1), max(round(result.height * scale), 1)
    picture = np.full((1, 1, 3), 64, np.uint8) if bgr is None else bgr
    small: U8 = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
    return draw_result(small, result, key=False, inset=False)
