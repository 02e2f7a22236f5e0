"""Stepping and seeking in a recorded source, and the page that outlasts its run."""

import os
import re
import signal
import socket
import threading
from types import SimpleNamespace

import pytest
from support.media import numbered, write_video
from support.samples import frames, full_result
from support.servers import wait_until

from skyground.errors import InputError
from skyground.stream.recording import Recording
from skyground.stream.sinks.recorder import Recorder
from skyground.tools.pages import open_tabs, picture_reader
from skyground.tools.pages import timeline as timeline_module
from skyground.tools.pages.open_tabs import OpenTabs
from skyground.tools.pages.picture_reader import PictureReader
from skyground.tools.pages.timeline import BufferedTimeline, RecordedTimeline
from skyground.tools.pages.view import LiveView
from skyground.tools.running.feeds import Feed
from skyground.tools.running.outputs import Outputs
from skyground.tools.running.watching import view_of_feeds, view_of_recording

expect = pytest.importorskip("playwright.sync_api").expect
SECONDS = (5, 5.1, 5.2, 9, 9.1, 300)


def walk(timeline, place, step):
    """The indices from `place` to the end, which is met twice."""
    indices = []
    while len(indices) < 2 or indices[-1] != indices[-2]:
        place, read = timeline.find(place, step if indices else 0)
        indices.append(read().index)
    return indices[:-1]


def test_steps_meet_every_kept_result_even_where_stamps_repeat_or_start_again(monkeypatch):
    timeline = BufferedTimeline(10)
    for index, seconds in enumerate([5, 5, 5.1, 90, 0, 0.1]):
        timeline.add(full_result(index, stamp_ns=round(seconds * 1e9)), None)
    assert walk(timeline, -1, 1) == [0, 1, 2, 3, 4, 5]
    assert walk(timeline, 10**18, -1) == [5, 4, 3, 2, 1, 0]
    assert timeline.find(80 * 10**9)[1]().index == 2

    monkeypatch.setattr(timeline_module, "KEPT_BYTES", round(2.5 * len(timeline_module.encode_result(full_result()))))
    timeline.add(full_result(6, stamp_ns=10**9), None)
    assert walk(timeline, 0, 1) == [5, 6]


@pytest.mark.parametrize("finished", [True, False])
def test_a_recording_s_timeline_holds_all_of_one_camera(tmp_path, finished):
    path = tmp_path / "rig.mcap"
    with Recorder(path, settings={}, model="") as recorder:
        for index, seconds in enumerate(SECONDS):
            for camera, offset in (("front", 0), ("rear", 100)):
                stamp_ns = round(seconds * 1e9) + offset
                recorder.write(full_result(index + offset, camera=camera, clock="unix", stamp_ns=stamp_ns), None)
    if not finished:
        path.write_bytes(path.read_bytes()[:-100])
    with RecordedTimeline(path, "rear") as timeline:
        assert timeline.span == (100, 295 * 10**9 + 100)
        assert walk(timeline, 0, 1) == [100, 101, 102, 103, 104, 105]
        assert walk(timeline, 200 * 10**9, -1) == [104, 103, 102, 101, 100]


def test_a_slow_picture_holds_nothing_up_and_steps_back_need_no_more_reading(monkeypatch):
    monkeypatch.setattr(picture_reader, "WAIT_SECONDS", 0.01)
    ready, read, pictures, results = threading.Event(), [], list(frames(4)), [full_result(n) for n in range(5)]

    def frame(result):
        ready.wait(60)
        read.append(result.index)
        if result.index == 4:
            raise InputError("it has changed")
        return pictures[result.index]

    showing = PictureReader(lambda: SimpleNamespace(frame=frame, close=lambda: read.append("closed")))
    assert showing.picture(results[3], lambda: results[:3]) is None
    ready.set()
    wait_until(lambda: showing.picture(results[3]) is not None)
    assert [showing.picture(results[index]).bgr.shape for index in (2, 1, 0)] == [(75, 101, 3)] * 3
    wait_until(lambda: showing.picture(results[4]) == "it has changed")
    showing.close()
    wait_until(lambda: read == [0, 1, 2, 3, 4, "closed"])


def test_no_tab_is_waited_for_for_ever(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(open_tabs, "time", clock)

    def lasts(*signs):
        clock.now, tabs = 0, OpenTabs()
        for tab, sign in signs:
            tabs.hear(tab, sign)
        while tabs.expected:
            clock.now += 1
        return clock.now

    assert lasts() == 20
    assert lasts(("a", "visible")) == 10
    assert lasts(("a", "hidden"), ("a", "visible")) == 600
    assert lasts(("a", "hidden"), ("a", "gone"), ("a", "visible")) == 3
    assert lasts(("a", "visible"), ("b", "visible"), ("a", "gone")) == 10


def test_a_live_camera_s_page_never_holds_the_process_and_a_pipe_is_not_read_twice(tmp_path, monkeypatch):
    stays, timelines = [], []
    monkeypatch.setattr(LiveView, "stay", lambda view, stop: stays.append(True))
    monkeypatch.setattr(
        LiveView, "add_timeline", lambda view, name, timeline, pictures: timelines.append((name, pictures))
    )
    os.mkfifo(tmp_path / "pipe")
    live = Feed("live", SimpleNamespace(live=True), None, {})
    piped = Feed("piped", SimpleNamespace(live=False, rate=10), tmp_path / "pipe", {}, {"path": "pipe"})
    with view_of_feeds([live, piped], 0, threading.Event()):
        assert timelines == [("piped", "a pipe is read only once")]
    assert not stays
    with pytest.raises(InputError), view_of_feeds([piped], 0, threading.Event()):
        raise InputError("cut short")
    assert stays


def test_a_recording_that_cannot_be_read_again_leaves_no_server(tmp_path, free_port):
    gone, port = SimpleNamespace(cameras=("",), path=tmp_path / "gone.mcap"), free_port()
    with pytest.raises(InputError, match=r"gone\.mcap"):
        view_of_recording(gone, [], Outputs(view_port=port), threading.Event())
    socket.create_server(("127.0.0.1", port)).close()


def test_pausing_while_the_run_goes_on_and_playing_on_to_catch_it_up(grid, open_tab):
    with LiveView(port=0) as view:
        view.add_timeline("", BufferedTimeline(10), "it is gone")
        view.write(*grid(0)[::-1])
        tab, other = open_tab(view.url), open_tab(view.url)
        tab["button:text('Pause')"].click()
        for index in range(1, 6):
            view.write(*grid(index)[::-1])
        expect(other["#index"]).to_have_text("5")
        expect(tab["#time"]).to_have_text("0:00.0 / 0:00.5")
        tab.press("ArrowRight", "ArrowRight")
        expect(tab["#index"]).to_have_text("2")
        expect(tab["#notice"]).to_contain_text("No picture: it is gone")
        tab.press("Space")
        expect(tab["#index"]).to_have_text("5")
        view.write(*grid(600)[::-1])
        expect(tab["#index"]).to_have_text("600")


def test_a_clip_and_then_its_recording_are_inspected_after_their_runs(start_cli, open_tab, tmp_path):
    clip, recording = write_video(tmp_path / "clip.mp4", numbered(20)), tmp_path / "clip.mcap"

    def start(*arguments):
        process = start_cli("run", *arguments, "--view-port", 0, "--threads", 1)
        url = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
        tab = open_tab(url)
        expect(tab["#state"]).to_have_text("ended")
        expect(tab["#index"]).to_have_text("19")  # until a frame is shown, there is none to step from
        return process, tab

    def shows(tab, index):
        expect(tab["#index"]).to_have_text(str(index))
        tab.wait_for_colour(0.5, 0.1, [20 + 5 * index] * 3)

    process, tab = start(clip, "--record", recording)
    with Recording(recording) as whole:
        assert ([result.index for result in whole], whole.partial) == (list(range(20)), False)
    tab.press("h", "ArrowLeft", "ArrowLeft")
    shows(tab, 17)
    other = open_tab(tab.page.url)
    other["#seek"].fill("550000000")
    other.press("h")
    shows(other, 5)
    tab["#forward"].click()
    shows(tab, 18)
    tab.page.close()
    other.page.reload()
    other["#back"].click()
    expect(other["#index"]).to_have_text("18")
    other.page.close()
    assert (process.wait(60), process.stdout.read().split()[:3]) == (0, ["Labelled", "20", "frames"])

    moved = clip.rename(tmp_path / "moved.mp4")
    process, tab = start(recording, "--start", 1.8, "--publish", "tcp://127.0.0.1:*")
    expect(tab["#notice"]).to_contain_text(f"No picture: the source {clip} is gone")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0

    process, tab = start(recording, "--start", 1.8, "--source", moved, "--record", tmp_path / "copy.mcap")
    tab.press("h")
    shows(tab, 19)
    tab["#seek"].fill("300000000")
    shows(tab, 3)
    with Recording(tmp_path / "copy.mcap") as copy:
        note = copy.sources["camera"]
        assert (copy.count, note["path"], note["options"]["start"]) == (2, str(clip), 1.8)
