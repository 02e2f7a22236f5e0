import csv
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

pytest.importorskip("distributed")

import cv2
import distributed
import numpy as np
import psutil
from support.media import assert_same_results, cut, write_video

from skyground import Labeler
from skyground.errors import SkygroundError, StreamError
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.recording import Recording
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.batch import cluster
from skyground.tools.batch.drives import Drive
from skyground.tools.batch.job import Job
from skyground.tools.batch.runner import Batch
from skyground.tools.finding.index import stored_index


@pytest.fixture(scope="module")
def pictures():
    return [frame.bgr for frame in RenderedDrive(160, 120, count=30)]


def table(out):
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["drive"]: row for row in csv.DictReader(file)}


def results(path):
    with Recording(path) as recording:
        return list(recording)


def test_a_batch_with_a_bad_file_is_labelled_once_and_as_run_would(tmp_path, cli_process, pictures):
    drives, out = tmp_path.resolve() / "drives", tmp_path / "out"
    first, second, short, bad = (drives / name for name in ("a/drive.mkv", "b/drive.mkv", "=short.mkv", "bad.mp4"))
    for path, part in [(first, pictures[:12]), (second, pictures[12:18]), (short, pictures[:20])]:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, part)
    cut(short, 0.7)
    bad.write_text("not a video")

    def batch(*options):
        process = cli_process("batch", drives, "--out", out, "--workers", 1, "--threads", 2, *options)
        return process, {path.name: path.stat().st_mtime_ns for path in out.glob("*.mcap")}

    process, made = batch()
    assert process.returncode == 1
    assert f"{bad}: not a video" in process.stderr
    assert "Traceback" not in process.stderr
    assert "tcp://" not in process.stderr  # none of Dask's own chatter
    assert "of disk" in process.stdout
    rows = table(out)
    assert [rows[str(path)]["status"] for path in (first, second, short, bad)] == ["done", "done", "partial", "failed"]
    assert (len(made), len(list(out.iterdir()))) == (3, 10)  # with a table and an index each, and the summary
    with Recording(out / rows[str(short)]["recording"]) as recording:
        assert recording.partial

    # The shortest drive came last, to a worker that had labelled others.
    assert cli_process("run", second, "--threads", 1, "--record", tmp_path / "run.mcap").returncode == 0
    assert_same_results(results(out / rows[str(second)]["recording"]), results(tmp_path / "run.mcap"))

    bad.unlink()
    process, again = batch()
    assert (process.returncode, again) == (3, made)
    assert "3 done already" in process.stdout and "1 of 3 drives lost frames" in process.stderr
    assert table(out) == rows

    with reserve_folder(out):
        process, _ = batch()
    assert process.returncode == 1 and process.stderr.count("\n") == 1 and str(out) in process.stderr

    write_video(second, pictures[:3])
    _, again = batch()
    assert [name for name in made if again[name] != made[name]] == [rows[str(second)]["recording"]]
    assert [table(out)[str(path)]["frames"] for path in (first, second)] == ["12", "3"]

    (config := tmp_path / "short-window.toml").write_text("[window]\nframes = 3\n")
    process, unchanged = batch("--config", config, "--dry-run")
    assert "To label: 3 drives" in process.stdout
    assert unchanged == again


def plain_job(out, **options):
    choice = {"topic": None, "track": None, "fps": None, "start": None, "end": None, "stride": 1, "rotate": 0}
    labeler = Labeler("fast")
    settings = labeler.settings.model_dump(mode="json")
    return Job(out, {"preset": "fast"}, choice | options, False, labeler.model_hash, settings)


def test_a_failed_drive_stays_in_the_table_until_it_is_labelled(tmp_path, pictures):
    drives = [Drive(tmp_path / name) for name in ("a.mkv", "b\udce9.mkv")]
    job = plain_job(tmp_path)
    for drive in [*drives, drives[1]]:
        batch = Batch(job, [drive])
        batch._fail(drive, StreamError("=broken"))
        batch.write_table()
    assert [(row["status"], row["problem"]) for row in table(tmp_path).values()] == [("failed", "'=broken")] * 2
    assert (tmp_path / "summary.csv").read_text().count(",failed,") == 2

    write_video(drives[0].path, pictures[:2])
    job.label(drives[0], lambda frames: None)
    Batch(job, drives[:1]).write_table()
    assert [row["status"] for row in table(tmp_path).values()] == ["done", "failed"]


def test_a_track_is_among_a_drives_terms_only_when_one_is_chosen(tmp_path, pictures):
    drive, job = Drive(write_video(tmp_path / "a.mkv", pictures[:2])), plain_job(tmp_path)
    job.label(drive, lambda frames: None)
    with Recording(job.recording_path(drive)) as recording:  # as stored before there was a --track
        assert set(recording.notes["job"]) == {"source", "ros", "topic", "fps", "start", "end", "stride", "rotate"}
    assert job.finished_row(drive) and not plain_job(tmp_path, track=0).finished_row(drive)
    with pytest.raises(SkygroundError, match="track"):
        plain_job(tmp_path, track=1).count_frames(drive)


def test_a_body_mask_is_hidden_and_a_changed_one_labels_again(tmp_path, pictures):
    drive, plain = Drive(write_video(tmp_path / "a.mkv", pictures[:2])), plain_job(tmp_path)
    job = replace(plain, labeler_options={"preset": "fast", "body_mask": tmp_path / "body.png"})
    body = np.zeros((120, 160), np.uint8)
    body[90:] = 255
    cv2.imwrite(tmp_path / "body.png", body)
    job.label(drive, lambda frames: None)
    assert [(result.labels[90:] == 255).all() for result in results(job.recording_path(drive))] == [True, True]
    assert job.finished_row(drive) and not plain.finished_row(drive)
    cv2.imwrite(tmp_path / "body.png", body[::-1])
    assert not job.finished_row(drive)


def test_a_calibration_gives_ranges_and_a_changed_one_labels_again(tmp_path, pictures):
    drive, plain = Drive(write_video(tmp_path / "a.mkv", pictures[:3])), plain_job(tmp_path)

    def mounted(height_m):
        calibration = Calibration(FieldOfView(fov_deg=60), Mounting(height_m=height_m, pitch_deg=5))
        return replace(plain, labeler_options={"preset": "fast", "calibration": calibration})

    assert mounted(1.5).sample(drive).size > 0
    row = mounted(1.5).label(drive, lambda frames: None)
    ranges = np.array([result.scan.ranges for result in results(plain.recording_path(drive))])
    assert row["nearest_m"] == pytest.approx(np.nanmin(ranges), abs=0.1)  # or the map's cell that holds it
    assert mounted(1.5).finished_row(drive) and not mounted(1.6).finished_row(drive) and not plain.finished_row(drive)
    (view,) = stored_index(plain.recording_path(drive)).views
    assert view.range_min > 0 and view.drive == str(drive.path)


def test_no_output_is_a_source_or_joins_one(tmp_path):
    job, drive = plain_job(tmp_path), Drive(tmp_path / "a.mkv")
    (tmp_path / "metadata.yaml").touch()
    (tmp_path / "bag_0.mcap").touch()
    for path in (*job.outputs(drive), tmp_path / "summary.csv", tmp_path):
        with pytest.raises(SkygroundError, match="choose another --out"):
            Batch(job, [drive, Drive(path)])


def test_killing_a_worker_mid_drive_loses_and_duplicates_nothing(tmp_path, start_cli, pictures):
    (drives := tmp_path / "drives").mkdir()
    shutil.copy(write_video(drives / "a.mkv", pictures * 2), drives / "b.mkv")
    out, note = tmp_path / "out", tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def dask(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment))
            stack.callback(process.kill)
            return process

        # The scheduler takes its own port, since one that is chosen for it may be taken while it starts.
        dask("scheduler", "--port", 0, "--scheduler-file", note)
        with distributed.Client(scheduler_file=str(note), timeout=120) as client:
            address = client.scheduler.address
            workers = [psutil.Process(dask("worker", address, "--nthreads", 1, "--no-nanny").pid) for _ in range(2)]
            client.wait_for_workers(2, timeout=120)

        def is_mid_drive(worker):
            drafts = {str(draft) for draft in out.resolve().glob(".*.part") if draft.stat().st_size > 10_000}
            return any(file.path in drafts for file in worker.open_files())

        batch = start_cli("batch", drives, "--out", out, "--scheduler", address)
        while not (busy := next(filter(is_mid_drive, workers), None)):
            assert batch.poll() is None, batch.stderr.read()
            time.sleep(0.02)
        busy.kill()
        _, errors = batch.communicate(timeout=240)

    assert batch.returncode == 0, errors
    assert sorted(path.suffix for path in out.iterdir()) == [".csv"] * 3 + [".mcap"] * 2 + [".sqlite"] * 2
    one, other = map(results, out.glob("*.mcap"))
    assert [result.index for result in one] == list(range(60))
    assert_same_results(one, other)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StreamError, match=address), cluster.connect(address, None, threads=1, drives=1):
            pass


def test_the_local_cluster_listens_on_loopback_only():
    with cluster.connect(None, workers=1, threads=1, drives=1):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
