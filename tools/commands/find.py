"""`skyground find`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from skyground.errors import PartialError, SettingsError

_USUAL_FRAMES = 100


def command(
    recordings: Annotated[list[Path], typer.Argument(help="Recordings, or folders of them.")],
    kind: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A kind or a class. Repeat it to find any of several.")
    ] = None,
    within: Annotated[
        float | None, typer.Option(metavar="METRES", help="That thing, or else any obstacle, is this near.")
    ] = None,
    moving: Annotated[bool, typer.Option("--moving", help="That thing, or else any thing, moves.")] = False,
    uncertain: Annotated[bool, typer.Option("--uncertain", help="Only the least certain tenth.")] = False,
    blind: Annotated[bool, typer.Option("--blind", help="Over a fifth of the picture is unknown.")] = False,
    form: Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to list the finds.")] = "table",
    limit: Annotated[
        int | None, typer.Option(min=1, help="Take only the best finds. A table or sheet shows 30.")
    ] = None,
    sheet: Annotated[Path | None, typer.Option(metavar="OUT.jpg", help="Draw the finds on a contact sheet.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a sheet that exists already.")] = False,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a varied choice of frames with model-labelled masks.")
    ] = None,
    export_format: Annotated[
        Literal["folder", "cvat", "coco"] | None, typer.Option(help="By default, a labelled folder.")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(min=1, max=2000, help=f"The most frames to export; {_USUAL_FRAMES} by default.")
    ] = None,
    source: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Where a moved drive, or its folder, is now. May be repeated."),
    ] = None,
) -> None:
    """Find moments in recordings, best first, and export their frames for correcting."""
    from skyground.tools.finding.collection import open_indices
    from skyground.tools.finding.listing import conclusion, listing
    from skyground.tools.finding.search import Answer, Question

    if (export_format or frames) and not export:
        raise SettingsError("--export-format and --frames describe an export; name its folder with --export DIR")
    kinds = [name for names in kind or () for name in names.split(",")]  # no kind's name has a comma
    question, places = Question(kinds, within, moving, uncertain, blind), source or []
    if missing := next((place for place in places if not place.exists()), None):
        raise SettingsError(f"--source {missing}: no such file or folder")
    problems: list[str] = []
    answer = Answer(question, open_indices(recordings, problems), problems)
    with ExitStack() as resources:
        if export:
            from skyground.tools.finding.export import Export

            folder = Export(export, export_format or "folder", resources)
        if sheet:
            from skyground.tools.finding.sheet import Sheet, protect_drives

            protect_drives(sheet, answer, places)
            picture = Sheet(sheet, overwrite, resources)
        typer.echo(listing(answer, form, limit), nl=False)
        typer.echo(conclusion(answer) + ", so nothing is written" * bool((sheet or export) and not answer), err=True)
        if sheet and answer:
            typer.echo(picture.write(answer, limit, places, problems), err=True)
        if export and answer:
            typer.echo(folder.write(answer, frames or _USUAL_FRAMES, limit, places, problems), err=True)
    if problems:
        *earlier, last = dict.fromkeys(problems)
        for problem in earlier:
            typer.echo(f"skyground: left out: {problem}", err=True)
        raise PartialError(f"left out: {last}")
