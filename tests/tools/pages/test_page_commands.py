"""`demo` as users run it, with the shipped model."""

import re
import signal
import socket

import av
import pytest

from skyground import Subscriber
from skyground.models.classes import GROUND, SKY
from skyground.tools.commands import demo as demonstration

expect = pytest.importorskip("playwright.sync_api").expect
ANY_PORT = "tcp://127.0.0.1:*"


def announced(process, pattern):
    said = []
    for line in process.stderr:
        if found := re.search(pattern, line):
            return found[0]
        said.append(line)
    return pytest.fail("".join(said))


def frame_count(path):
    with av.open(str(path)) as video:
        return sum(1 for _ in video.decode(video=0))


def test_a_second_demo_leaves_the_first_one_s_video_alone(cli, tmp_path):
    first = cli("demo", "--seconds", 0.4, "--publish", ANY_PORT, cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    video = (tmp_path / "skyground-demo.mp4").read_bytes()
    second = cli("demo", "--seconds", 0.2, "--publish", ANY_PORT, cwd=tmp_path)
    assert second.stdout == "Labelled 5 frames. The overlay video is skyground-demo-2.mp4\n"
    assert (tmp_path / "skyground-demo.mp4").read_bytes() == video
    assert [frame_count(tmp_path / name) for name in ("skyground-demo.mp4", "skyground-demo-2.mp4")] == [10, 5]

    named = cli("demo", "--overlay", "skyground-demo.mp4", "--publish", ANY_PORT, cwd=tmp_path)
    assert (named.returncode, named.stderr.count("\n"), "exists already" in named.stderr) == (1, 1, True)
    assert (tmp_path / "skyground-demo.mp4").read_bytes() == video


def test_the_demo_gives_way_when_the_usual_endpoint_is_taken(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = f"tcp://127.0.0.1:{squatter.getsockname()[1]}"
        monkeypatch.setattr(demonstration, "DEFAULT_ENDPOINT", taken)
        with demonstration.open_publisher(None) as publisher:
            assert publisher.endpoint != taken


def test_the_demo_is_published_and_shown_until_it_is_stopped(start_cli, open_tab, tmp_path):
    demo = start_cli("demo", "--view", "--view-port", 0, "--publish", ANY_PORT, cwd=tmp_path)
    endpoint = announced(demo, r"tcp://\S+")
    tab = open_tab(announced(demo, r"http://\S+"))
    with Subscriber(endpoint) as results:
        result = next(iter(results))
    assert (result.labels[-20, 320], result.labels[20, 320]) == (GROUND, SKY)
    expect(tab["#top-down"]).to_be_visible()
    tab.point(0.5, 0.05)
    expect(tab["#posterior-sky"]).to_have_text(re.compile(r"([5-9]\d|100)%"))
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0
    assert frame_count(tmp_path / "skyground-demo.mp4") > 0
