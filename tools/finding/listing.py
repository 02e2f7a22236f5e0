"""Finds as a table, CSV or JSON."""

import io
import json
from collections.abc import Sequence
from typing import Any, Literal

from skyground.tools.cells import counted, printable, write_csv
from skyground.tools.finding.search import Answer, Find

Format = Literal["table", "csv", "json"]

_TABLE_ROWS = 30
_FIGURES = {
    "contact_s": ("contact", "{:.1f} s"),
    "nearest_m": ("nearest", "{:.1f} m"),
    "share": ("share", "{:.2%}"),
    "blind": ("blind", "{:.0%}"),
    "confidence": ("confidence", "{:.2f}"),
}


def listing(answer: Answer, form: Format, limit: int | None) -> str:
    if form == "table":
        return _table(answer.finds(limit or _TABLE_ROWS), answer.question.figure, len(answer))
    if form == "json":
        return json.dumps(rows_of(answer, limit)) + "\n"
    write_csv(file := io.StringIO(), _columns(answer), rows_of(answer, limit), end="\n")
    return file.getvalue()


def rows_of(answer: Answer, limit: int | None) -> list[dict[str, Any]]:
    columns = _columns(answer)
    values = (
        (at.view.drive, at.view.camera, start, end, at.second, at.frame, round(at.value, 4), str(at.index.recording))
        for start, end, at in answer.finds(limit)
    )
    return [dict(zip(columns, row, strict=True)) for row in values]


def _columns(answer: Answer) -> list[str]:
    return ["drive", "camera", "start", "end", "second", "frame", answer.question.figure, "recording"]


def conclusion(answer: Answer) -> str:
    partial = {index.recording: index.partial for index, _ in answer.views}
    searched = f"{counted(len(partial), 'recording')} ({clock(sum(view.seconds for _, view in answer.views))})"
    lacking = sum(partial.values())
    return f"{counted(len(answer), 'find')} in {searched}" + f"; frames are missing from {lacking}" * bool(lacking)


def clock(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours}:{minutes:02d}:{seconds % 60:02d}" if hours else f"{minutes}:{seconds % 60:02d}"


def shown(figure: str, value: float) -> str:
    return _FIGURES[figure][1].format(value)


def _table(finds: Sequence[Find], figure: str, total: int) -> str:
    from tabulate import tabulate

    rows = []
    for rank, (start, end, best) in enumerate(finds, 1):
        drive = best.view.drive + f" ({best.view.camera})" * (len(best.index.views) > 1)
        rows.append([rank, start, end, best.frame, shown(figure, best.value), printable(drive)])
    if not rows:
        return ""
    headers = ["", "start s", "end s", "frame", _FIGURES[figure][0], "drive"]
    table = tabulate(rows, headers, disable_numparse=True, colalign=["right"] * 5)
    return table + f"\n... and {total - len(rows):,} more; see --limit" * (total > len(rows)) + "\n"
