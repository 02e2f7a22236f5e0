import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest
from mcap.reader import make_reader
from support.media import assert_same_results, made_up_result, read

from skyground.errors import InputError
from skyground.stream import mcap_file
from skyground.stream.frame import Frame
from skyground.stream.recording import Recording, is_recording
from skyground.stream.sinks import recorder
from skyground.stream.sinks.recorder import Recorder

RESULTS = [made_up_result(index) for index in range(50)]  # five seconds


def record(path, results=RESULTS, log_times=None, **options):
    with Recorder(path, settings={"window": {"frames": 25}}, model="abc123", **options) as sink:
        for index, result in enumerate(results):
            frame = log_times and Frame(bgr=None, index=0, stamp_ns=0, clock="", name="", log_time_ns=log_times[index])
            sink.write(result, frame)
    return path


def times(path):
    """Log and publish time of each message in file order, by MCAP's own reader."""
    with path.open("rb") as file:
        messages = make_reader(file).iter_messages(log_time_order=False)
        return [(message.log_time, message.publish_time) for *_, message in messages]


def in_a_process(path, code):
    setup = f"""
import os, resource, signal, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from pathlib import Path
from support.media import made_up_result
from skyground.stream.sinks.recorder import Recorder
sink = Recorder(Path({str(path)!r}), settings={{}}, model="")
"""
    return subprocess.run([sys.executable, "-B", "-c", setup + code], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("name", ["format-1.mcap", "format-1-ros.mcap"])
def test_recordings_of_format_1_open_whole(name):
    """These files stand for those that users hold. Never write them again."""
    with Recording(Path(__file__).parents[1] / "released" / name) as recording:
        assert_same_results(recording, RESULTS[:12])
        assert (recording.model, recording.settings) == ("abc123", {"window": {"frames": 25}})
        assert not recording.partial
        assert_same_results(recording.read(RESULTS[3].stamp_ns, RESULTS[11].stamp_ns), RESULTS[3:11])
        assert_same_results(recording.select(start=1), RESULTS[10:12])


def test_a_recording_gives_back_its_results_and_description(tmp_path):
    with Recording(record(tmp_path / "a.mcap")) as recording:
        assert_same_results(recording, RESULTS)
        assert (recording.count, recording.rate, recording.cameras, recording.partial) == (50, 10, ("front",), False)
        assert (recording.model, recording.settings) == ("abc123", {"window": {"frames": 25}})


def test_mcaps_own_reader_opens_it(tmp_path):
    with record(tmp_path / "a.mcap").open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages("/skyground/front/result"))
    assert [msgpack.unpackb(message.data)["stamp_ns"] for *_, message in messages] == [r.stamp_ns for r in RESULTS]


@pytest.mark.parametrize("log_times", [None, [r.stamp_ns + 3600 * 10**9 + r.index % 3 for r in RESULTS]])
@pytest.mark.parametrize("finished", [True, False])
def test_seeking_reads_only_the_span(tmp_path, monkeypatch, finished, log_times):
    path = record(tmp_path / "a.mcap", log_times=log_times)
    if not finished:
        path.write_bytes(path.read_bytes().partition(b"skyground.end")[0])
    with Recording(path) as recording:
        chunks = []
        real = mcap_file.zstandard.ZstdDecompressor
        monkeypatch.setattr(mcap_file.zstandard, "ZstdDecompressor", lambda: chunks.append(1) or real())
        assert_same_results(recording.read(RESULTS[32].stamp_ns, RESULTS[36].stamp_ns), RESULTS[32:36])
        assert len(chunks) <= 4  # one, unless a busy machine split its second
        assert_same_results(recording.select(start=1, end=2, stride=4), RESULTS[10:20:4])


def test_cameras_share_a_file_and_stamps_may_go_back_or_below_zero(tmp_path):
    plan = [("a-1", -5), ("a_1", 9 * 10**9), ("a-1", 7), ("a_1", 3)]
    results = [made_up_result(index, camera=camera, stamp_ns=stamp) for index, (camera, stamp) in enumerate(plan)]
    with Recording(record(tmp_path / "a.mcap", results)) as recording:
        assert recording.cameras == ("a-1", "a_1")
        assert_same_results(recording, results)
        assert_same_results(recording.read(-9, 0), results[:1])


@pytest.mark.parametrize("ros", [False, True])
def test_a_bags_log_time_is_kept_and_so_it_is_in_a_copy(tmp_path, ros):
    logged = [1_800_000_000 * 10**9 + index * 99_000_000 for index in range(3)]
    path = record(tmp_path / "a.mcap", RESULTS[:3], logged, ros=ros)
    assert sorted(set(times(path))) == [(log, result.stamp_ns) for log, result in zip(logged, RESULTS, strict=False)]
    with Recording(path) as recording:
        assert times(record(tmp_path / "copy.mcap", recording, ros=ros)) == times(path)


def test_live_cameras_share_one_timeline_whatever_their_stamps_do(tmp_path):
    now, second = 1_800_000_000 * 10**9, 10**9
    plan = [("rtsp", 0), ("http", now), ("rtsp", 2 * second), ("http", now + 2 * second), ("rtsp", 0)]  # reconnected
    results = [made_up_result(0, camera=camera, stamp_ns=stamp, clock="media") for camera, stamp in plan]
    logged = [now + index * second for index in range(5)]
    path = record(tmp_path / "a.mcap", results, logged)
    assert [log for log, _ in times(path)] == logged
    with Recording(path) as recording:
        assert_same_results(recording.select(start=1.5, end=4.5), results[2:])
        assert_same_results(recording.read(0, second), [results[0], results[4]])
        assert_same_results(recording.read(now + 1), results[3:4])


@pytest.mark.parametrize("clock", ["media", "ros"])
def test_start_and_end_run_on_where_the_clock_starts_again(tmp_path, clock):
    tenth = 10**8
    results = [made_up_result(index, stamp_ns=index % 25 * tenth, clock=clock) for index in range(50)]
    with Recorder(tmp_path / "a.mcap", settings={}, model="") as sink:
        for index, result in enumerate(results):
            logged = 10**18 + index * tenth if clock == "ros" else None
            times = {"stamp_ns": result.stamp_ns, "elapsed_ns": index * tenth, "log_time_ns": logged}
            sink.write(result, Frame(bgr=None, index=index, clock=clock, name="", **times))
    with Recording(tmp_path / "a.mcap") as recording:
        assert_same_results(recording.select(start=2, end=4), results[20:40])


def test_a_video_is_logged_from_now_at_its_own_pace(tmp_path):
    results = [made_up_result(0, stamp_ns=seconds * 10**9, clock="media") for seconds in (5, 6, 8, 0, 1)]
    before = time.time_ns()
    logged = [log for log, _ in times(record(tmp_path / "a.mcap", results))]
    assert before <= logged[0] <= time.time_ns()
    assert [(log - logged[0]) / 1e9 for log in logged] == [0, 1, 3, 3, 4]


def test_kill_loses_at_most_a_second(tmp_path):
    code = "for index in range(45): sink.write(made_up_result(index), None)\nos.kill(os.getpid(), signal.SIGKILL)"
    assert in_a_process(tmp_path / "a.mcap", code).returncode == -9
    with Recording(tmp_path / "a.mcap") as recording:
        assert recording.partial
        assert recording.count >= 35
        assert_same_results(recording, RESULTS[: recording.count])


def test_a_full_disk_keeps_what_was_written(tmp_path):
    code = """
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
with sink:
    for index in range(500):
        print(index)
        sink.write(made_up_result(index), None)
"""
    process = in_a_process(tmp_path / "a.mcap", code)
    assert "OutputError: cannot write" in process.stderr.splitlines()[-1]
    with Recording(tmp_path / "a.mcap") as recording:
        assert recording.partial
        assert recording.count >= int(process.stdout.split()[-1]) - 10
        assert_same_results(recording, map(made_up_result, range(recording.count)))


def test_a_stalled_source_does_not_hold_results_back(tmp_path):
    count, deadline = 0, time.monotonic() + 60
    with Recorder(tmp_path / "a.mcap", settings={}, model="") as sink:
        sink.write(RESULTS[0], None)
        while not count and time.monotonic() < deadline:
            time.sleep(0.1)
            with suppress(InputError), Recording(tmp_path / "a.mcap") as recording:
                count = recording.count
    assert count == 1


def test_cut_or_damaged_anywhere_it_never_gives_a_wrong_result(tmp_path):
    path = record(tmp_path / "a.mcap")
    clean, counts = path.read_bytes(), set()
    for offset in range(0, len(clean), 131):
        for damaged in (clean[:offset], clean[:offset] + bytes(900), clean[:offset] + b"\xff" + clean[offset + 1 :]):
            path.write_bytes(damaged)
            with suppress(InputError), Recording(path) as recording:
                results = list(recording)
                assert_same_results(results, [RESULTS[result.index] for result in results])
                assert recording.partial or len(results) == 50
                counts.add(len(results))
    assert counts >= {10, 40, 50}


def test_an_exception_marks_the_recording_partial(tmp_path):
    with suppress(KeyboardInterrupt), Recorder(tmp_path / "a.mcap", settings={}, model="") as sink:
        sink.write(RESULTS[0], None)
        raise KeyboardInterrupt
    with Recording(tmp_path / "a.mcap") as recording:
        assert (recording.count, recording.partial) == (1, True)


def test_other_files_and_newer_formats_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "FORMAT_VERSION", 3)
    newer = record(tmp_path / "newer.mcap", RESULTS[:1])
    (text := tmp_path / "text.mcap").write_text("notes")
    assert [is_recording(path) for path in (newer, text, tmp_path, tmp_path / "none")] == [True, False, False, False]
    for path, cause in [(newer, "format 3; upgrade"), (text, "not an MCAP"), (tmp_path / "none", "No such file")]:
        with pytest.raises(InputError, match=cause):
            Recording(path)
    with pytest.raises(InputError, match="is a Skyground recording"):
        read(newer)
