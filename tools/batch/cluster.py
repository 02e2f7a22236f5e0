"""Spreads drives over Dask's workers."""

import logging
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed, get_worker
from distributed.system import MEMORY_LIMIT

from skyground.errors import SkygroundError, StreamError
from skyground.tools.batch.drives import Drive
from skyground.tools.batch.job import Job, Row
from skyground.tools.signals import handling

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 15
_WORKER_BYTES = 1 << 30
_LOCAL_CONFIG = {
    # Dask's default makes malloc hand back every large array, which a labeler then faults in again each frame.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def connect(scheduler: str | None, workers: int | None, threads: int, drives: int) -> Iterator[Any]:
    """A client of `scheduler`, or of a new cluster on loopback with a process for each worker."""
    logging.getLogger("distributed").setLevel(logging.ERROR)  # it narrates every connection
    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler is None:
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            fitting = max(1, min(CPU_COUNT // threads, MEMORY_LIMIT // _WORKER_BYTES))
            address = stack.enter_context(_start_locally(min(workers or fitting, drives)))
        try:
            client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise StreamError(f"no Dask scheduler answers at {scheduler}") from error
        if not client.nthreads():
            log.info("Waiting for a worker to join %s", scheduler)
            client.wait_for_workers(1)
        yield client


def run_each(client: Any, work: Callable[[Drive], Any], drives: Sequence[Drive]) -> Iterator[tuple[Drive, Any]]:
    """Each drive with what `work` returns for it, or with a SkygroundError. Drives start in the order given."""
    futures = {
        client.submit(_attempt, work, drive, pure=False, priority=-rank): drive for rank, drive in enumerate(drives)
    }
    for future in as_completed(futures, loop=client.loop):
        drive = futures[future]
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = SkygroundError(f"{drive.path}: every worker that took it died")
        except Exception as error:  # whatever one drive does, the others finish
            outcome = SkygroundError(f"{drive.path}: {error!r}")
        future.release()  # or Dask would label the drive again if the worker that holds this outcome died
        yield drive, outcome


def label_each(
    client: Any, job: Job, drives: Sequence[Drive], progress: Callable[[str, int], None]
) -> Iterator[tuple[Drive, Any]]:
    """`progress` gets a drive's name and its frames so far, on another thread."""
    topic = f"skyground-{client.id}"
    client.subscribe_topic(topic, lambda event: progress(*event[1]))
    return run_each(client, partial(_label, job, topic), drives)


def _start_locally(workers: int) -> LocalCluster:
    # Ctrl-C reaches every process of the terminal. Workers inherit this, and so wait to be closed in good order.
    with handling(signal.SIG_IGN, signal.SIGINT):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # its HTTP server starts even with no dashboard
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.CRITICAL,  # a heartbeat that meets the closing scheduler is logged as an error
        )


def _attempt(work: Callable[[Drive], Any], drive: Drive) -> Any:
    """Returns an expected failure, since Dask logs one that is raised with a page of detail."""
    try:
        return work(drive)
    except (SkygroundError, OSError) as error:
        return SkygroundError(str(error) if str(drive.path) in str(error) else f"{drive.path}: {error}")


def _label(job: Job, topic: str, drive: Drive) -> Row:
    reported = 0.0

    def progress(frames: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > 1:
            reported = time.monotonic()
            get_worker().log_event(topic, [drive.name, frames])

    # A worker may have died between finishing the drive and saying so.
    return job.finished_row(drive) or job.label(drive, progress)
