"""`demo` and `annotate` as users run them, with the shipped model."""

import re
import signal
import socket

import av
import cv2
import numpy as np
import pytest

from skyground import Labeler, Subscriber
from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.running import demo as demonstration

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
        labels = next(iter(results)).labels
    assert (labels[-20, 320], labels[20, 320]) == (GROUND, SKY)
    tab.point(0.5, 0.05)
    expect(tab["#posterior-sky"]).to_have_text(re.compile(r"([5-9]\d|100)%"))
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0
    assert frame_count(tmp_path / "skyground-demo.mp4") > 0


def test_annotation_outlives_a_killed_process(cli, start_cli, open_tab, tmp_path):
    drive = RenderedDrive(count=6)
    for folder in ("day/drive", "night/drive"):
        (tmp_path / folder).mkdir(parents=True)
        for frame in drive:
            cv2.imwrite(str(tmp_path / folder / f"shot {frame.index}.png"), frame.bgr)
    keys = tmp_path / "drive-keys"

    def stroke(process, position, point):
        tab = open_tab(announced(process, r"http://\S+") + f"#{position}")
        expect(tab["#place"]).to_contain_text(f"shot {position}")
        tab.press("5")
        tab.drag(point)
        expect(tab["#state"]).to_have_text("saved")
        return cv2.imread(str(keys / f"shot {position}.png"), cv2.IMREAD_UNCHANGED)

    first = start_cli("annotate", "day/drive", "--port", 0, cwd=tmp_path)
    mask = stroke(first, 0, (0.503, 0.103))
    changed = mask != Labeler().update(drive.frame(0).bgr, 0).labels
    assert changed[24, 160]
    assert np.unique(mask[changed]).tolist() == [OBJECT]
    rival = cli("annotate", "day/drive", "--port", 0, cwd=tmp_path)
    assert (rival.returncode, rival.stderr.count("\n"), "drive-keys" in rival.stderr) == (1, 1, True)
    first.kill()
    first.wait(60)

    second = start_cli("annotate", "day/drive", "--port", 0, cwd=tmp_path)
    later = stroke(second, 1, (0.503, 0.903))
    assert later[216, 160] == OBJECT
    assert (later[changed] == OBJECT).mean() > 0.5
    second.terminate()
    assert second.communicate(timeout=60)[0] == "Key masks in drive-keys: 2\n"
    assert sorted(path.name for path in keys.iterdir()) == [".source", "shot 0.png", "shot 1.png"]
    assert np.array_equal(cv2.imread(str(keys / "shot 0.png"), cv2.IMREAD_UNCHANGED), mask)

    cv2.imwrite(str(tmp_path / "night/drive/shot 0.png"), drive.frame(0).bgr // 4)
    namesake = cli("annotate", "night/drive", cwd=tmp_path)
    assert (namesake.returncode, "not made from" in namesake.stderr) == (1, True)


def test_annotating_a_missing_source_makes_nothing(cli, tmp_path):
    done = cli("annotate", "absent.mp4", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "skyground: absent.mp4: no such file or folder\n")
    assert not list(tmp_path.iterdir())
