"""`skyground find`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from skyground.errors import PartialError


def command(
    context: typer.Context,
    recordings: Annotated[list[Path], typer.Argument(help="Recordings, or folders of them.")],
    kind: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A kind or a class. Repeat it to find any of several.")
    ] = None,
    within: Annotated[
        float | None, typer.Option(metavar="METRES", help="That thing, or else any obstacle, is this near.")
    ] = None,
    contact: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="That thing, or else any thing, is this soon to be reached.")
    ] = None,
    moving: Annotated[bool, typer.Option("--moving", help="That thing, or else any thing, moves.")] = False,
    uncertain: Annotated[bool, typer.Option("--uncertain", help="Only the least certain tenth.")] = False,
    blind: Annotated[bool, typer.Option("--blind", help="Over a fifth of the picture is unknown.")] = False,
    form: Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to list the finds.")] = "table",
    limit: Annotated[int | None, typer.Option(help="Take only the best finds. A table or sheet shows 30.")] = None,
    sheet: Annotated[Path | None, typer.Option(metavar="OUT.jpg", help="Draw the finds on a contact sheet.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a sheet that exists already.")] = False,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a varied choice of frames with model-labelled masks.")
    ] = None,
    export_format: Annotated[
        Literal["folder", "cvat", "coco"] | None, typer.Option(help="By default, a labelled folder.")
    ] = None,
    frames: Annotated[int | None, typer.Option(help="The most frames to export; 100 by default.")] = None,
    source: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Where a moved drive, or its folder, is now. May be repeated."),
    ] = None,
) -> None:
    """Find moments in recordings, best first, and export their frames for correcting."""
    from skyground.tools.finding.finding import find
    from skyground.tools.finding.listing import listing

    report = find(**{name: value for name, value in context.params.items() if name != "form" and value is not None})
    typer.echo(listing(report.answer, form, limit), nl=False)
    typer.echo("\n".join(report.summary), err=True)
    if report.problems:
        *earlier, last = report.problems
        for problem in earlier:
            typer.echo(f"skyground: left out: {problem}", err=True)
        raise PartialError(f"left out: {last}")
