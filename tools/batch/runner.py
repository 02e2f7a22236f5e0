"""Plans a batch, runs it and sums it up."""

import logging
import shutil
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from skyground.errors import InputError, OutputError, SkygroundError
from skyground.stream.recording import Recording
from skyground.stream.sources.recorded import is_bag
from skyground.tools.batch import cluster
from skyground.tools.batch.drives import Drive
from skyground.tools.batch.job import Cost, Job, Row
from skyground.tools.batch.summary import failed_rows, is_drive_table, write_drive_table
from skyground.tools.cells import counted, printable

log = logging.getLogger(__name__)


class Batch:
    """The caller holds the reservation of the job's folder, unless it only asks for the estimate."""

    def __init__(self, job: Job, drives: Sequence[Drive]) -> None:
        self._job = job
        self.table = job.out / "summary.csv"
        self._protect(drives)
        if self.table.exists() and not is_drive_table(self.table):
            raise OutputError(f"{self.table} exists and is not a batch's table; move it, or choose another --out")
        self.rows: dict[Drive, Row] = {drive: row for drive in drives if (row := job.finished_row(drive))}
        self.waiting = [drive for drive in drives if drive not in self.rows]
        self._counts: dict[Drive, int] = {}

    def estimate(self, client: Any) -> str:
        """Opens every drive, which weeds out most bad ones, and labels a few frames on each worker."""
        for drive, count in cluster.run_each(client, self._job.count_frames, list(self.waiting)):
            if isinstance(count, SkygroundError):
                self._fail(drive, count)
            else:
                self._counts[drive] = count or 0
        self.waiting.sort(key=lambda drive: -self._counts[drive])  # a long drive that starts last leaves the rest idle
        slots = min(sum(client.nthreads().values()), len(self.waiting))
        samples = cluster.run_each(client, self._job.sample, self.waiting[:slots])
        costs = [cost for _, cost in samples if isinstance(cost, Cost)]
        frames = sum(self._counts.values())
        text = f"To label: {counted(len(self.waiting), 'drive')}, {counted(frames, 'frame')}"
        if costs:
            seconds, size = map(statistics.mean, zip(*costs, strict=True))
            duration = timedelta(seconds=round(max(frames / slots, *self._counts.values()) * seconds))
            home = next(folder for folder in (self._job.out, *self._job.out.parents) if folder.exists())
            needed, free = frames * size, shutil.disk_usage(home).free
            text += f"; about {duration} on {counted(slots, 'worker')}"
            text += f", and {_bytes(needed)} of disk ({_bytes(free)} free)"
            text += ", which is more than there is" * (needed > free)
        if unknown := list(self._counts.values()).count(0):
            text += f"; not counting {unknown} of unstated length"
        return text

    def label(self, client: Any) -> None:
        done: dict[str, int] = {}
        total = sum(self._counts.values()) or None
        with logging_redirect_tqdm(), tqdm(total=total, unit="frame", smoothing=0, disable=None) as bar:

            def progress(name: str, frames: int) -> None:
                before = done.get(name, 0)
                done[name] = max(before, frames)  # a drive starts again when its worker dies
                bar.update(done[name] - before)

            drives = list(self.waiting)
            for number, (drive, row) in enumerate(cluster.label_each(client, self._job, drives, progress), 1):
                if isinstance(row, SkygroundError):
                    self._fail(drive, row)
                    continue
                self.rows[drive] = row
                self.waiting.remove(drive)
                progress(drive.name, row["frames"])
                frames = counted(row["frames"], "frame")
                log.info("[%d/%d] %s: %s, %s", number, len(drives), drive.path, frames, row["status"])

    def remove_drafts(self) -> None:
        """Those of drives that were interrupted, or whose workers all died."""
        for drive in [*self.waiting, *self.with_status("failed")]:
            self._job.remove_drafts(drive)

    def write_table(self) -> None:
        """Covers the drives of earlier batches in the same folder too."""
        ours = {self._job.recording_path(drive) for drive in self.rows}
        others = _stored_rows(path for path in self._job.out.glob("*.mcap") if path not in ours)
        failed = failed_rows(self.table) if self.table.exists() else []
        # The last word on each drive, by its path as the table spells it.
        rows = {printable(row["drive"]): row for row in [*others, *failed, *self.rows.values()]}
        if rows:
            write_drive_table(self.table, [rows[drive] for drive in sorted(rows)])

    def with_status(self, status: str) -> list[Drive]:
        return [drive for drive, row in self.rows.items() if row["status"] == status]

    def _protect(self, drives: Sequence[Drive]) -> None:
        """All paths are resolved already, and an output replaces a link and not what it leads to."""
        outputs = {self.table, *(path for drive in drives for path in self._job.outputs(drive))}
        for path in (drive.path for drive in drives):
            if path in outputs:
                raise OutputError(f"writing to {path} would replace a source; choose another --out")
            if path == self._job.out and path.is_dir() and is_bag(path):
                raise OutputError(f"recordings in {path} would be read as parts of that bag; choose another --out")

    def _fail(self, drive: Drive, error: SkygroundError) -> None:
        log.error("failed: %s", error)
        self.waiting.remove(drive)
        problem = str(error).removeprefix(f"{drive.path}: ")
        self.rows[drive] = {"drive": str(drive.path), "status": "failed", "problem": problem}


def _stored_rows(paths: Iterator[Path]) -> Iterator[Row]:
    for path in paths:
        with suppress(InputError), Recording(path) as recording:
            if "summary" in recording.notes:
                yield recording.notes["summary"]


def _bytes(size: float) -> str:
    return str(tqdm.format_sizeof(size, "B"))
