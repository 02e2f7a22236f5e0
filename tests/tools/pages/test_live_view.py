import json
import threading
import time
from dataclasses import replace
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from skyground.models.classes import GROUND, OBJECT, PALETTE, SKY
from skyground.stream.transport.status import Status
from skyground.tools.pages import view as view_module
from skyground.tools.pages.view import LiveView

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def view():
    with LiveView(port=0) as view:
        yield view


def feed(view, frame_and_result):
    view.write(frame_and_result[1], frame_and_result[0])


def ask(view, query):
    with build_opener(ProxyHandler({})).open(f"{view.url}api/live?{query}", timeout=60) as response:
        return json.load(response)


def tinted(label, opacity=0.45):
    return (1 - opacity) * 100 + opacity * PALETTE[label]


def test_labelling_never_encodes_and_never_waits_for_a_browser(view, grid, monkeypatch):
    encoding, release, encoded = threading.Event(), threading.Event(), []

    def stuck(result, bgr):
        encoded.append(result.index)
        encoding.set()
        release.wait(60)
        return {}

    monkeypatch.setattr(view_module, "encode_snapshot", stuck)
    feed(view, grid(0))
    browser = threading.Thread(target=ask, args=(view, "camera="))
    browser.start()
    assert encoding.wait(60)
    for index in range(1, 50):
        feed(view, grid(index))
    assert browser.is_alive()
    release.set()
    browser.join()
    tag = ask(view, "camera=")["snapshot"]["tag"]
    assert ask(view, f"camera=&has={tag}")["snapshot"] is None
    assert encoded == [0, 49]


def test_the_rate_falls_to_nothing_and_the_age_grows_when_frames_stop(view, grid, monkeypatch):
    for index in range(5):
        feed(view, grid(index, received_ns=time.time_ns() - 3 * 10**9))
    assert ask(view, "")["cameras"][0]["rate"] > 0
    monkeypatch.setattr("skyground.stream.transport.health._RATE_SECONDS", 0)
    [camera] = ask(view, "")["cameras"]
    assert camera["rate"] == 0
    assert camera["age"] >= 3


def test_the_page_shows_the_overlay_the_maps_and_the_posteriors_under_the_pointer(view, grid, open_tab):
    tab = open_tab(view.url)
    expect(tab["#notice"]).to_have_text("Waiting for the first frame")
    feed(view, grid(7, drops=3))
    expect(tab["#index"]).to_have_text("7")
    expect(tab["#drops"]).to_have_text("3")
    expect(tab["#state"]).to_have_text("ok")
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab["#opacity"].fill("100")
    tab.wait_for_colour(0.1, 0.9, PALETTE[GROUND])

    tab.point(0.9, 0.5)
    expect(tab["#posterior-object"]).to_have_text("80%")
    expect(tab["#posterior-sky"]).to_have_text("5%")
    expect(tab["#pointed"]).to_contain_text("segment 107")

    tab.wait_for_colour(0.9, 0.5, 0.9 * np.array([232, 237, 244]), "#maps button:has-text('vertical') canvas")
    tab["#maps button:has-text('object')"].click()
    tab.wait_for_colour(0.9, 0.5, 0.8 * PALETTE[OBJECT])
    tab.wait_for_colour(0.1, 0.1, 0.05 * PALETTE[OBJECT])
    tab.press("h")
    tab.wait_for_colour(0.9, 0.5, (100, 100, 100))


def test_outlines_follow_the_level(view, grid, open_tab):
    feed(view, grid())
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    count_lines = """async (canvas) => {
        await new Promise(requestAnimationFrame);
        const row = canvas.getContext("2d").getImageData(0, 20, canvas.width, 1).data.filter((_, at) => at % 4 == 0);
        return row.filter((red, x) => red > row[0] + 10 && row[x - 1] <= row[0] + 10).length;
    }"""
    lines = []
    for key in ["o", "]", "]", "[", "o"]:
        tab.press(key)
        lines.append(tab["#stage"].evaluate(count_lines))
    assert lines == [3, 1, 0, 1, 0]


def test_a_frozen_picture_stays_until_it_is_released(view, grid, open_tab):
    feed(view, grid(1))
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab.press("Space")
    feed(view, grid(2, labels=[GROUND] * 12, drops=9))
    expect(tab["#drops"]).to_have_text("9")
    expect(tab["#index"]).to_have_text("1")
    tab.press("Space")
    tab.wait_for_colour(0.1, 0.1, tinted(GROUND))


def test_cameras_are_kept_apart_and_their_names_stay_text(view, grid, open_tab):
    name = '<img src="x"> &amp; rear/é?#'
    feed(view, grid(1, camera="0 front"))
    feed(view, grid(2, camera=name, labels=[GROUND] * 12))
    view.write_status(Status(camera=name, state="stale", reason="<b>no frames</b>"))
    tab = open_tab(view.url)
    expect(tab["#cameras .name"]).to_have_text(["0 front", name])
    expect(tab["#cameras .state"]).to_have_text(["ok", "stale"])
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab["#cameras button"].last.click()
    tab.wait_for_colour(0.1, 0.1, tinted(GROUND))
    expect(tab["#notice"]).to_have_text("<b>no frames</b>")
    expect(tab["#stage"]).to_have_class("old")
    assert tab["aside img, main b"].count() == 0


def test_a_result_with_no_picture_or_no_evidence_is_shown(view, grid, open_tab):
    result = replace(grid()[1], regions={})
    result.segment_weights[0] = 0
    view.write(result, None)
    tab = open_tab(view.url)
    tab.wait_for_colour(0.9, 0.1, PALETTE[SKY])
    tab.point(0.1, 0.1)
    expect(tab["#pointed"]).to_contain_text("unknown")
    tab.wait_for_colour(0.1, 0.1, (0, 0, 0))


def test_the_page_says_when_the_process_is_gone_and_resumes_with_the_next(grid, open_tab):
    with LiveView(port=0) as view:
        feed(view, grid(5))
        tab = open_tab(view.url)
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    expect(tab["#state"]).to_have_text("disconnected")
    expect(tab["#stage"]).to_have_class("old")
    with LiveView(port=urlsplit(view.url).port) as view:
        feed(view, grid(5, labels=[GROUND] * 12))
        tab.wait_for_colour(0.1, 0.1, tinted(GROUND))
        expect(tab["#notice"]).to_be_hidden()
