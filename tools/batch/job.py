"""The work on one drive. It runs in a worker, and may be killed and run again at any point."""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from skyground.errors import InputError, ModelError, OutputError
from skyground.stream.frame import Frame
from skyground.stream.loop import label_stream
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.recording import Recording, is_recording
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sinks.sink import drafting, writing
from skyground.stream.sources.files.timestamps import find_timestamps
from skyground.stream.sources.recorded import RecordedSource, is_bag, open_recorded
from skyground.stream.sources.source import Source
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.batch.drives import Drive
from skyground.tools.batch.summary import DriveSummary
from skyground.tools.finding.indexing import build_index
from skyground.tools.provenance import fingerprint, source_files, source_note

Row = dict[str, Any]  # of the table of drives

_SAMPLE_FRAMES = 16  # long enough to hold key frames in about their usual share


class Cost(NamedTuple):
    """Of one frame."""

    seconds: float
    size: float  # bytes


class _FirstFrames(Source):
    """A source's first few frames."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __iter__(self) -> Iterator[Frame]:
        for frame in islice(self._source, _SAMPLE_FRAMES):
            self.calibration = self._source.calibration
            yield frame


@dataclass(frozen=True)
class Job:
    """What is done to every drive. Paths are absolute, since workers have folders of their own."""

    out: Path
    labeler_options: dict[str, Any]
    source_options: dict[str, Any]
    ros: bool
    model: str
    settings: dict[str, Any]
    odometry: str | None = None  # a topic, or a file that counts from each drive's folder

    def recording_path(self, drive: Drive) -> Path:
        return self.out / f"{drive.name}.mcap"

    def outputs(self, drive: Drive) -> tuple[Path, Path]:
        return self.recording_path(drive), self.recording_path(drive).with_suffix(".csv")

    def finished_row(self, drive: Drive) -> Row | None:
        """The drive's summary, if its outputs are there and are what this job would make."""
        path = self.recording_path(drive)
        with suppress(InputError, OSError), Recording(path) as recording:
            made = (recording.model, recording.settings, recording.notes.get("job"))
            if made == (self.model, self.settings, self._terms(drive)) and path.with_suffix(".csv").exists():
                return dict(recording.notes["summary"])
        return None

    def count_frames(self, drive: Drive) -> int | None:
        with self._open(drive) as source:
            return source.count

    def sample(self, drive: Drive) -> Cost:
        """Labels the first few frames, and keeps nothing."""
        labeler = self._labeler()
        labeler.warm_up()
        with TemporaryDirectory() as folder, self._open(drive) as source:
            path, began = Path(folder, "sample.mcap"), time.perf_counter()
            with Recorder(path, settings={}, model="", ros=self.ros) as recorder:
                frames = label_stream(_FirstFrames(source), labeler, sinks=[recorder]).frames
            return Cost((time.perf_counter() - began) / frames, path.stat().st_size / frames)

    def label(self, drive: Drive, progress: Callable[[int], None]) -> Row:
        """Works on hidden drafts. The recording takes its name last, and that is what marks the drive as done."""
        path = self.recording_path(drive)
        if path.exists() and path.stat().st_size and not is_recording(path):
            raise OutputError(f"{path} exists and is not a recording; move it away")
        self.remove_drafts(drive)
        recording, table = (self.out / f".{drive.name}.{uuid.uuid4().hex[:8]}.part" for _ in range(2))
        with writing(path), drafting(path, recording), drafting(path.with_suffix(".csv"), table):
            row = self._label_into(drive, recording, table, progress)
        build_index(path)
        return row

    def remove_drafts(self, drive: Drive) -> None:
        """Those of a worker that was killed."""
        for draft in self.out.glob(f".{drive.name}.*.part"):
            draft.unlink(missing_ok=True)

    def _label_into(self, drive: Drive, recording: Path, table: Path, progress: Callable[[int], None]) -> Row:
        terms = self._terms(drive)  # first, so that a drive that grows meanwhile is labelled again next time
        labeler = self._labeler()  # a new one, so that segment ids start where those of `run` do
        done = count(1)
        with (
            self._open(drive) as source,
            Recorder(recording, settings=self.settings, model=self.model, ros=self.ros) as recorder,
            table.open("x", encoding="utf-8", newline="") as file,
        ):
            recorder.sources = {DEFAULT_CAMERA: source_note(drive.path, **self._options_for(drive))}
            with DriveSummary(file, labeler.kinds) as summary:
                label_stream(source, labeler, sinks=[recorder, summary], progress=lambda: progress(next(done)))
            row = {
                "drive": str(drive.path),
                "status": "partial" if source.partial else "done",
                "recording": self.recording_path(drive).name,
                **summary.totals(),
                "problem": source.damage,
            }
            recorder.partial, recorder.notes = source.partial, {"job": terms, "summary": row}
        return row

    def _labeler(self) -> Labeler:
        labeler = Labeler(**self.labeler_options)
        if (labeler.model_hash, labeler.settings.model_dump(mode="json")) != (self.model, self.settings):
            raise ModelError("a worker has another model or other settings; install the same Skyground on each")
        return labeler

    @contextmanager
    def _open(self, drive: Drive) -> Iterator[RecordedSource]:
        with open_recorded(drive.path, **self._options_for(drive)) as source:
            if self.odometry:
                source.use_odometry(self.odometry, drive.folder, "calibration" in self.labeler_options)
            yield source

    def _options_for(self, drive: Drive) -> dict[str, Any]:
        """One batch may mix bags, which have topics, with drives that need a rate and videos that have tracks."""
        bag = is_bag(drive.path)
        options = {**self.source_options, "fps" if bag else "topic": None}
        if bag or drive.path.is_dir() or options.get("track") is None:
            options.pop("track", None)  # and not None, which would differ from the terms of drives already done
        return options

    def _terms(self, drive: Drive) -> Any:
        """All that decides a recording besides the model and settings, as it reads back from one."""
        # The fingerprint only samples the bytes, so it would miss the last part of an upload.
        files = filter(None, [*source_files(drive.path), find_timestamps(drive.path)])
        written = [int(file.stat().st_mtime) for file in files if file.exists()]
        source = [fingerprint(drive.path), len(written), sum(written)]
        terms = {"source": source, "ros": self.ros, **self._options_for(drive)}
        # These are left out unless they are given, as from the terms of drives already done.
        if path := self.labeler_options.get("body_mask"):
            terms["body_mask"] = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        if calibration := self.labeler_options.get("calibration"):
            terms["calibration"] = [half and half.model_dump() for half in (calibration.lens, calibration.mounting)]
        if self.odometry:
            path = drive.folder / Path(self.odometry).expanduser()
            terms["odometry"] = hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else self.odometry
        return json.loads(json.dumps(terms))
