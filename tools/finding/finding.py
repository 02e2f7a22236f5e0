"""`find`: from recordings and a question to the finds, a sheet and an export."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from skyground.errors import SettingsError
from skyground.tools.finding.collection import open_indices
from skyground.tools.finding.listing import conclusion, rows_of
from skyground.tools.finding.search import Answer, Question

Names = str | Iterable[str]
Paths = Path | str | Iterable[Path | str]
Layout = Literal["folder", "cvat", "coco"]

_USUAL_FRAMES, _MOST_FRAMES = 100, 2000


@dataclass(frozen=True)
class FindReport:
    answer: Answer
    limit: int | None
    summary: list[str]  # for people: what was searched, and what was written
    problems: list[str]  # what was left out, and why

    @property
    def finds(self) -> list[dict[str, Any]]:
        """Best first, each as a row of `--format json`."""
        return rows_of(self.answer, self.limit)


def find(
    recordings: Annotated[list[Path], typer.Argument(help="Recordings, or folders of them.")] | Paths,
    *,
    kind: Annotated[list[str], typer.Option(metavar="NAME", help="A kind or a class. May be repeated.")] | Names = (),
    within: Annotated[float | None, typer.Option(metavar="METRES", help="It, or any obstacle, is this near.")] = None,
    contact: Annotated[float | None, typer.Option(metavar="SECONDS", help="The longest time to contact.")] = None,
    moving: Annotated[bool, typer.Option("--moving", help="That thing, or else any thing, moves.")] = False,
    uncertain: Annotated[bool, typer.Option("--uncertain", help="Only the least certain tenth.")] = False,
    blind: Annotated[bool, typer.Option("--blind", help="Over a fifth of the picture is unknown.")] = False,
    limit: Annotated[int | None, typer.Option(help="Take only the best finds. A table or sheet shows 30.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="Draw the finds on this sheet, a JPEG or PNG.")] | str = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a sheet that exists already.")] = False,
    export: Annotated[Path | None, typer.Option(help="A folder for varied frames, model-labelled.")] | str = None,
    export_format: Annotated[Layout | None, typer.Option(help="By default, a labelled folder.")] = None,
    frames: Annotated[int | None, typer.Option(help="The most frames to export; 100 by default.")] = None,
    source: Annotated[list[Path], typer.Option(help="Where a moved drive or folder is. May be repeated.")] | Paths = (),
) -> FindReport:
    """Finds moments in `recordings`, or folders of them. The keywords are the options of `skyground find`.

    `within` is in metres, and `contact` in seconds. It raises if no recording can answer.
    """
    if (export_format or frames) and not export:
        raise SettingsError("`export_format` and `frames` describe an export; name its folder with `export`")
    if export_format not in (None, *get_args(Layout)):
        raise SettingsError(f"`export_format` must be one of {', '.join(get_args(Layout))}, not {export_format!r}")
    if frames is not None and not 1 <= frames <= _MOST_FRAMES:
        raise SettingsError(f"`frames` must be from 1 to {_MOST_FRAMES}, not {frames}")
    if limit is not None and limit < 1:
        raise SettingsError(f"`limit` must be at least 1, not {limit}")
    # No kind's name has a comma.
    kinds = [name for names in ([kind] if isinstance(kind, str) else kind or ()) for name in names.split(",")]
    question, places = Question(kinds, within, contact, moving, uncertain, blind), _paths(source)
    if missing := next((place for place in places if not place.exists()), None):
        raise SettingsError(f"`source` {missing}: no such file or folder")
    if not (paths := _paths(recordings)):
        raise SettingsError("name at least one recording, or a folder of them")
    problems: list[str] = []
    answer = Answer(question, open_indices(paths, problems), problems)
    summary = [conclusion(answer) + ", so nothing is written" * bool((sheet or export) and not answer)]
    with ExitStack() as resources:  # the video libraries load only for pictures: they would take most of a search
        if export:
            from skyground.tools.finding.export import Export

            folder = Export(Path(export), export_format or "folder", resources)
        if sheet:
            from skyground.tools.finding.sheet import Sheet, protect_drives

            protect_drives(Path(sheet), answer, places)
            picture = Sheet(Path(sheet), overwrite, resources)
        if sheet and answer:
            summary.append(picture.write(answer, limit, places, problems))
        if export and answer:
            summary.append(folder.write(answer, frames or _USUAL_FRAMES, limit, places, problems))
    return FindReport(answer, limit, summary, list(dict.fromkeys(problems)))


def _paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, Path | str) else list(map(Path, paths or ()))
