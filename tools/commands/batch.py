"""`skyground batch`"""

import signal
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from skyground.errors import PartialError, SettingsError, SkygroundError, needs_extra
from skyground.tools import options
from skyground.tools.cells import counted


@options.taken_from(options.source_options)
def command(
    sources: Annotated[list[Path], typer.Argument(help="Videos, picture folders, bags, and folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for the recordings and tables.")],
    scheduler: Annotated[str | None, typer.Option(help="An existing Dask scheduler, such as tcp://host:8786.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local worker processes. By default, one a core.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Stop after the estimate of time and disk.")] = False,
    record_ros: options.RecordRos = False,
    body_mask: options.BodyMask = None,
    calibration: options.Calibration = None,
    odometry: Annotated[
        str | None,
        typer.Option(metavar="FILE_OR_TOPIC", help="A TUM file in each drive's folder, or each bag's topic."),
    ] = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
    **source_options: Any,
) -> None:
    """Label many drives into one recording each. Run it again to do only what is missing."""
    with needs_extra("batch"):
        from skyground.tools.batch import cluster
    from skyground.stream.geometry.calibration import load_calibration
    from skyground.stream.pipeline.labeler import Labeler
    from skyground.stream.selection import SourceOptions
    from skyground.stream.sinks.reservation import reserve_folder
    from skyground.tools.batch.drives import find_drives
    from skyground.tools.batch.job import Job
    from skyground.tools.batch.runner import Batch

    if scheduler and workers:
        raise SettingsError("--workers sizes a local cluster; leave it out with --scheduler")
    SourceOptions(**source_options)  # refuses what can be checked without a source
    files = {"model": model, "config": config, "body_mask": body_mask}
    labeler_options: dict[str, Any] = {"preset": preset, "threads": threads}
    labeler_options |= {option: path.resolve() for option, path in files.items() if path}
    if calibration:  # read here, once, so that workers need neither it nor a file that it names
        labeler_options["calibration"] = load_calibration(calibration)
    labeler = Labeler(**labeler_options)
    job = Job(
        out=out.resolve(),
        labeler_options=labeler_options,
        source_options=source_options,
        ros=record_ros,
        model=labeler.model_hash,
        settings=labeler.settings.model_dump(mode="json"),
        odometry=odometry,
    )
    drives = find_drives(sources, out)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with nullcontext() if dry_run else reserve_folder(job.out):
        batch = Batch(job, drives)
        earlier = len(batch.rows)
        try:
            if batch.waiting:
                if not scheduler:
                    labeler.warm_up()  # once and aloud, where each worker would compile in silence
                with cluster.connect(scheduler, workers, threads, len(batch.waiting)) as client:
                    typer.echo(batch.estimate(client))
                    if batch.waiting and not dry_run:
                        batch.label(client)
        except KeyboardInterrupt:
            raise SkygroundError("stopped before the end; run it again to carry on") from None
        finally:
            if not dry_run:
                batch.remove_drafts()
                batch.write_table()

    failed, partial = len(batch.with_status("failed")), len(batch.with_status("partial"))
    labelled = len(batch.rows) - earlier - failed
    typer.echo(f"{labelled} labelled, {earlier} done already, {failed} failed" + f"; {partial} partial" * bool(partial))
    if batch.table.exists():
        typer.echo(f"Summary: {batch.table}")
    if failed:
        raise SkygroundError(f"{failed} of {counted(len(drives), 'drive')} failed")
    if partial and not dry_run:
        raise PartialError(f"{partial} of {counted(len(drives), 'drive')} lost frames; the summary says why")
