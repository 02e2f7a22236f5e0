"""`run`, `subscribe`, `keys` and `info`, as processes with the shipped model."""

import json
import os
import resource
import signal
import socket
from itertools import islice
from unittest.mock import Mock
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import av
import cv2
import numpy as np
import pytest
from support.samples import pictures
from support.servers import MjpegServer, encode, unused_port, wait_until

from skyground import Labeler, Subscriber
from skyground.errors import StreamError
from skyground.stream.recording import Recording
from skyground.stream.sources.recorded import open_recorded
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.transport.sockets import DEFAULT_ENDPOINT
from skyground.tools.cli import main
from skyground.tools.running import labelling, outputs
from skyground.tools.signals import stop_on_signals

PATIENCE = 240  # seconds; the first run compiles
PASSWORD = "hun@ter#2 /x"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mkv"
    path.write_bytes(encode([frame.bgr for frame in RenderedDrive(160, 128, count=8)]))
    return path


@pytest.fixture(scope="module")
def street():
    """For a camera that must be `ok`. Most of `pictures` are too blurred to be labelled, and leave it `degraded`."""
    frames = [frame.bgr for frame in RenderedDrive(160, 128, count=30)]
    return lambda number: frames[number % 30]


@pytest.fixture
def endpoint():
    return f"tcp://127.0.0.1:{unused_port()}"


@pytest.fixture
def here(monkeypatch, capsys):
    """Runs a command in this process, which spares loading the libraries again. Gives its error, or its output."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["skyground", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or capsys.readouterr().out

    return run


def fetch(url):
    return build_opener(ProxyHandler({})).open(url, timeout=30).read().decode()


def test_run_delivers_every_frame_exactly_and_writes_its_files(clip, endpoint, start_cli, tmp_path):
    files = ("--masks", tmp_path / "masks", "--overlay", tmp_path / "o.mp4", "--record", tmp_path / "r.mcap")
    run = start_cli("run", clip, "--publish", endpoint, "--wait-for", 2, *files)
    printer = start_cli("subscribe", endpoint)
    with Subscriber(endpoint, lossless=True, timeout=PATIENCE) as subscriber:
        results = list(subscriber)
    printed, log = printer.communicate(timeout=PATIENCE)
    assert "Labelled 8 frames" in run.communicate(timeout=PATIENCE)[0]
    assert (run.returncode, printer.returncode) == (0, 0)
    assert [line.split()[2] for line in printed.splitlines()] == list("01234567")
    assert "Received 8 results; the run ended after 8" in log

    labeler = Labeler()
    with open_recorded(clip) as source, Recording(tmp_path / "r.mcap") as recording:
        for frame, result, recorded in zip(source, results, recording, strict=True):
            assert np.array_equal(result.posteriors, labeler.update(frame.bgr, frame.stamp_ns).posteriors)
            assert np.array_equal(result.labels, cv2.imread(tmp_path / "masks" / f"{frame.name}.png", -1))
            assert (result.index, result.stamp_ns, result.model) == (frame.index, frame.stamp_ns, labeler.model_hash)
            assert (recorded.run_id, recorded.published_ns) == (result.run_id, result.published_ns)
    with av.open(tmp_path / "o.mp4") as overlay:
        assert sum(1 for _ in overlay.decode()) == 8


def test_a_recording_is_republished_under_a_new_run(clip, endpoint, here, tmp_path):
    recording = tmp_path / "r.mcap"
    assert "Labelled 3 frames" in here("run", clip, "--record", recording, "--start", 0.05, "--stride", 2)
    with Subscriber(endpoint, lossless=True) as subscriber, Recording(recording) as originals:
        assert "Republished 3 frames" in here("run", recording, "--publish", endpoint, "--wait-for", 1)
        for result, original, index in zip(subscriber, originals, (2, 4, 6), strict=True):
            assert np.array_equal(result.posteriors, original.posteriors)
            assert (result.index, result.stamp_ns) == (index, original.stamp_ns)
            assert result.run_id != original.run_id
    assert "results       3" in here("info", recording)
    assert "names its own model" in here("info", recording, "--preset", "fast")
    assert "--fps does not apply to a recording" in here("run", recording, "--fps", 10)


def test_it_publishes_on_loopback_unless_only_files_are_named(tmp_path):
    assert DEFAULT_ENDPOINT == "tcp://127.0.0.1:5555"
    assert outputs.Outputs().publishes and outputs.Outputs(view=True).publishes
    assert outputs.Outputs(masks=tmp_path, wait_for=1).publishes
    assert not outputs.Outputs(masks=tmp_path).publishes


def test_several_cameras_go_on_when_one_fails_and_no_password_shows(street, endpoint, start_cli, tmp_path):
    body = np.zeros((160, 128), np.uint8)
    body[120:] = 255
    cv2.imwrite(tmp_path / "body.png", body)
    (tmp_path / "password").write_text(PASSWORD + "\n")
    view_port, metrics_port, absent = unused_port(), unused_port(), MjpegServer(None)
    with MjpegServer(street, PASSWORD) as server:
        login = server.url.replace("://", "://admin@")
        (tmp_path / "rig.toml").write_text(f"""
            [cameras]
            front = {{ source = "{login}", password_file = "password", rotate = 90, body_mask = "body.png" }}
            rear = {{ source = "{login}", password_env = "REAR" }}
            refused = {{ source = "{server.url.replace("://", f"://admin:{PASSWORD}x@")}" }}
            absent = {{ source = "{absent.url.replace("://", f"://admin:{PASSWORD}@")}" }}
        """)
        run = start_cli(
            *("run", tmp_path / "rig.toml", "--publish", endpoint, "--log-level", "debug"),
            *("--record", tmp_path / "r.mcap", "--masks", tmp_path / "masks"),
            *("--view-port", view_port, "--metrics-port", metrics_port),
            env=os.environ | {"REAR": PASSWORD},
        )
        with Subscriber(endpoint, camera="front", timeout=PATIENCE) as front, Subscriber(endpoint) as everything:
            result = next(front)
            wanted = {"front": "ok", "rear": "ok", "refused": "failed", "absent": "stale"}
            wait_until(lambda: {name: status.state for name, status in everything.statuses.items()} == wanted)
            statuses = everything.statuses
            page = fetch(f"http://127.0.0.1:{view_port}/api/live")
            metrics = fetch(f"http://127.0.0.1:{metrics_port}/metrics")
        run.send_signal(signal.SIGTERM)
        log = "".join(run.communicate(timeout=60))

    assert result.labels.shape == (160, 128) and result.transform == (0, 1, 0, -1, 0, 127)
    assert (result.labels[120:] == 255).all() and (result.labels[:118] != 255).any()
    assert run.returncode == 1 and f"refused failed: {server.url} refused the user name or password" in log
    assert f"{absent.url}: Connection refused" in log
    assert {camera["name"] for camera in json.loads(page)["cameras"]} == set(wanted)
    assert 'skyground_state{camera="refused",state="failed"} 1.0' in metrics
    assert 'skyground_latency_seconds_count{camera="rear"}' in metrics
    assert all(any((tmp_path / "masks" / name).glob("*.png")) for name in ("front", "rear"))
    with Recording(tmp_path / "r.mcap") as recording:
        assert (sorted(recording.cameras), recording.partial) == (["front", "rear"], True)
        stored = repr([recording.settings, *islice(recording, 5)])
    for secret in (PASSWORD, quote(PASSWORD, safe=""), "hun@", "hun%40"):
        assert secret not in log + page + metrics + repr(statuses) + stored


def test_a_change_of_size_gives_masks_of_that_size_and_a_covered_lens_is_degraded(
    street, endpoint, start_cli, tmp_path
):
    with MjpegServer(street) as server, Subscriber(endpoint, timeout=PATIENCE) as live:
        run = start_cli("run", server.url, "--publish", endpoint, "--masks", tmp_path)
        first = next(live)
        server.picture = lambda number: np.zeros((96, 64, 3), np.uint8)
        covered = next(result for result in live if result.width == 64)
        wait_until(lambda: live.status.state == "degraded")
        run.send_signal(signal.SIGINT)
        list(live)
        assert live.status.state == "ended"
    assert run.wait(60) == 0
    assert (covered.labels == 255).all()
    shapes = [cv2.imread(tmp_path / f"{result.index:06d}.png", -1).shape for result in (first, covered)]
    assert shapes == [(128, 160), (96, 64)]


def test_sigterm_ends_a_run_whose_server_says_nothing_on_a_machine_with_no_home(endpoint, start_cli, tmp_path):
    bare = {"HOME": str(tmp_path / "missing"), "PATH": ""}
    with socket.create_server(("127.0.0.1", 0)) as mute, Subscriber(endpoint) as subscriber:
        mute.settimeout(PATIENCE)
        run = start_cli("run", f"rtsp://127.0.0.1:{mute.getsockname()[1]}/cam", "--publish", endpoint, env=bare)
        with mute.accept()[0]:
            wait_until(lambda: subscriber.status.reason == "connecting")
            run.terminate()
            assert run.wait(60) == 0
    assert not (tmp_path / "missing").exists()


def test_a_stopped_replay_is_not_a_success(clip, endpoint, here, tmp_path, monkeypatch):
    def interrupt(self, result, frame):
        if result.index == 2:
            signal.raise_signal(signal.SIGINT)
            wait_until(lambda: stops[0].is_set())

    stops = []
    monkeypatch.setattr(labelling, "stop_on_signals", lambda stop: stops.append(stop) or stop_on_signals(stop))
    monkeypatch.setattr(outputs.MaskWriter, "write", interrupt)
    with Subscriber(endpoint, lossless=True, timeout=30) as subscriber:
        files = ("--masks", tmp_path, "--record", tmp_path / "r.mcap")
        assert "stopped before the end, after 3" in here("run", clip, "--publish", endpoint, "--wait-for", 1, *files)
        with pytest.raises(StreamError, match="stopped before the end"):
            list(subscriber)
    with Recording(tmp_path / "r.mcap") as recording:
        assert (recording.count, recording.partial) == (3, True)


def test_a_partial_source_has_its_own_exit_status_and_subscribers_hear_why(endpoint, here, start_cli, capsys, tmp_path):
    (folder := tmp_path / "drive").mkdir()
    for name, picture in zip("ac", pictures(), strict=False):
        cv2.imwrite(folder / f"{name}.png", picture)
    (folder / "b.png").touch()
    recording = tmp_path / "r.mcap"
    with Subscriber(endpoint, lossless=True, timeout=30) as subscriber:
        assert here("run", folder, "--publish", endpoint, "--wait-for", 1, "--record", recording) == 3
        assert [result.name for result in subscriber] == ["a", "c"]
        assert (subscriber.status.state, subscriber.status.partial) == ("ended", True)
        assert "b.png" in subscriber.status.reason
    assert "Labelled 2 frames" in capsys.readouterr().out

    printer = start_cli("subscribe", endpoint)
    assert here("run", recording, "--publish", endpoint, "--wait-for", 1) == 3
    assert "Republished 2 frames" in capsys.readouterr().out
    assert "the source is partial" in printer.communicate(timeout=60)[1] and printer.returncode == 3


def test_a_full_disk_leaves_a_service_publishing_and_fails_it_at_the_end(street, endpoint, start_cli, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    Labeler().warm_up()  # so that the child has no kernels to cache
    with (
        MjpegServer(street) as server,
        Subscriber(endpoint, timeout=PATIENCE) as live,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(str(tmp_path / "s"))
        systemd.settimeout(PATIENCE)
        run = start_cli(
            *("run", server.url, "--publish", endpoint, "--record", tmp_path / "r.mcap"),
            env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "s"), "WATCHDOG_USEC": "1000000"},
            preexec_fn=little_room,
        )
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        wait_until(lambda: live.status.state == "ok" and "cannot write" in live.status.reason)
        assert len(list(islice(live, 5))) == 5
        run.terminate()
        log = run.communicate(timeout=60)[1]
    assert run.returncode == 1 and "publishing goes on" in log
    assert log.splitlines()[-1].startswith(f"skyground: cannot write {tmp_path / 'r.mcap'}")


def test_subscribe_gives_up_at_its_timeout(endpoint, cli):
    waited = cli("subscribe", endpoint, "--timeout", 0.1)
    assert (waited.returncode, waited.stderr.count("\n")) == (1, 1) and "no publisher has been heard" in waited.stderr


def test_an_encrypted_run_reaches_a_subscriber_with_keys(clip, endpoint, here, start_cli, tmp_path):
    assert "Made keys" in here("keys", tmp_path / "keys")
    printer = start_cli("subscribe", endpoint, "--keys", tmp_path / "keys", "--json")
    assert "Labelled 8" in here("run", clip, "--publish", endpoint, "--wait-for", 1, "--keys", tmp_path / "keys")
    lines = [json.loads(line) for line in printer.communicate(timeout=60)[0].splitlines()]
    assert [line["index"] for line in lines] == list(range(8))
    assert sum(lines[0]["shares"].values()) == pytest.approx(1, abs=1e-3)


def test_threads_go_to_the_labeler_and_none_to_the_decoder(clip, here, tmp_path, monkeypatch):
    labeler, opener = Mock(wraps=Labeler), Mock(wraps=open_recorded)
    monkeypatch.setattr("skyground.Labeler", labeler)
    monkeypatch.setattr("skyground.tools.running.feeds.open_recorded", opener)
    assert "Labelled" in here("run", clip, "--masks", tmp_path, "--threads", 3, "--realtime")
    assert labeler.call_args.kwargs["threads"] == 3
    assert opener.call_args.kwargs.get("threads", 1) == 1


def test_a_full_disk_is_one_line(clip, cli_process, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    Labeler().warm_up()  # so that the child has no kernels to cache
    done = cli_process("run", clip, "--masks", tmp_path, preexec_fn=no_room)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_what_cannot_run_is_one_line_and_nothing_is_overwritten(clip, here, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.mp4").write_text("mine")
    (tmp_path / "rig.toml").write_text('[cameras.front]\nsource = "rtsp://admin:secret@127.0.0.1:1/"\nrotat = 90\n')
    with socket.create_server(("127.0.0.1", 0)) as taken, MjpegServer(None, "right") as server:
        port = taken.getsockname()[1]
        for arguments, cause in [
            (["missing.mp4"], "no such file"),
            ([clip, "--publish", f"tcp://127.0.0.1:{port}"], "already in use"),
            ([clip, "--masks", "m", "--metrics-port", port], "already in use"),
            ([clip, "--overlay", "kept.mp4"], "exists already"),
            ([clip, "--overlay", clip, "--overwrite"], "would replace the source"),
            ([clip, "--record-ros"], "--record OUT.mcap"),
            ([clip, "--rotate", 45], "0, 90, 180 or 270"),
            ([clip, "--camera", "../up"], "a camera's name"),
            (["rig.toml"], "cameras.front.rotat: no such setting"),
            ([server.url, "--stride", 2], "--stride does not apply to a live camera"),
            (["rtsp://admin:my", "secret@127.0.0.1:1/"], "one source"),
            ([server.url.replace("://", "://admin:secret@"), "--masks", "m"], "refused the user name or password"),
        ]:
            message = here("run", *arguments)
            assert message.startswith("skyground: ") and cause in message
            assert "\n" not in message and "secret" not in message
    assert (tmp_path / "kept.mp4").read_text() == "mine"


def test_info_describes_the_installation_a_file_and_a_camera(clip, here, monkeypatch):
    assert Labeler().model_hash in here("info")
    assert "160x128" in here("info", clip)
    monkeypatch.setenv("SKYGROUND_PASSWORD", PASSWORD)
    with MjpegServer(lambda number: pictures()[0], PASSWORD) as server:
        facts = here("info", server.url.replace("://", "://admin@"))
    assert facts.split()[:6] == ["source", server.url, "codec", "mjpeg", "size", "160x128"]


def test_info_shows_the_model_that_is_asked_for_beside_a_source(clip, here, tmp_path):
    alone, fast = here("info", clip), here("info", clip, "--preset", "fast")
    assert "preset" not in alone and fast.startswith(alone)
    assert fast.removeprefix(alone).split()[:4] == ["preset", "fast", "model", Labeler("fast").model_hash]
    assert "preset        default" in here("info", clip, "--preset", "default")
    assert "quick" in here("info", clip, "--preset", "quick")
    assert "not a model bundle" in here("info", clip, "--model", tmp_path)
