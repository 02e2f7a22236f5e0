"""`skyground find`"""

from typing import Annotated, Any

import typer

from skyground.errors import PartialError
from skyground.tools import options
from skyground.tools.finding.finding import find
from skyground.tools.finding.listing import Format, listing


@options.taken_from(find)
def command(
    form: Annotated[Format, typer.Option("--format", help="How to list the finds.")] = "table", **given: Any
) -> None:
    """Find moments in recordings, best first, and export their frames for correcting."""
    report = find(**given)
    typer.echo(listing(report.answer, form, report.limit), nl=False)
    typer.echo("\n".join(report.summary), err=True)
    if report.problems:
        *earlier, last = report.problems
        for problem in earlier:
            typer.echo(f"skyground: left out: {problem}", err=True)
        raise PartialError(f"left out: {last}")
