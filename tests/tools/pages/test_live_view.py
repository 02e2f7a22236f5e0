import json
import re
import threading
import time
from dataclasses import replace
from fractions import Fraction
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from support.samples import full_result, make_map

from skyground.errors import InputError
from skyground.models.classes import GROUND, OBJECT, PALETTE, SKY
from skyground.models.kinds import kind_palette
from skyground.stream.geometry.local_map import OBSTACLE
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.sinks.top_down import FREE, MOVING, UNSEEN
from skyground.stream.transport.status import Status
from skyground.tools.pages import view as view_module
from skyground.tools.pages.timeline import BufferedTimeline
from skyground.tools.pages.view import LiveView

expect = pytest.importorskip("playwright.sync_api").expect
NO_FIGURE = "\N{EN DASH}"


@pytest.fixture(autouse=True)
def never_stale(monkeypatch):
    monkeypatch.setattr(view_module, "SILENT_SECONDS", 600)


@pytest.fixture
def view():
    with LiveView(port=0) as view:
        yield view


def feed(view, frame_and_result):
    view.write(frame_and_result[1], frame_and_result[0])


def ask(view, path):
    with build_opener(ProxyHandler({})).open(f"{view.url}api/{path}", timeout=60) as response:
        return json.load(response)


def tinted(label, opacity=0.45):
    return (1 - opacity) * 100 + opacity * PALETTE[label]


def greyed(rgb):
    """As a picture is shown when it is not live."""
    return [0.5 * np.dot(rgb, (0.2126, 0.7152, 0.0722))] * 3


def test_labelling_never_encodes_and_never_waits_for_a_browser(view, grid, monkeypatch):
    encoding, release, encoded = threading.Event(), threading.Event(), []

    def stuck(result, bgr):
        encoded.append(result.index)
        encoding.set()
        release.wait(60)
        return {}

    monkeypatch.setattr(view_module, "encode_snapshot", stuck)
    feed(view, grid(0))
    browser = threading.Thread(target=ask, args=(view, "snapshot?camera="))
    browser.start()
    assert encoding.wait(60)
    for index in range(1, 50):
        feed(view, grid(index))
    assert browser.is_alive()
    release.set()
    browser.join()
    tag = ask(view, "snapshot?camera=")["snapshot"]["tag"]
    assert ask(view, f"snapshot?camera=&has={tag}")["snapshot"] is None
    assert encoded == [0, 49]


def test_the_rate_falls_to_nothing_and_the_age_grows_when_frames_stop(view, grid, monkeypatch):
    for index in range(5):
        feed(view, grid(index, received_ns=time.time_ns() - 3 * 10**9))
    assert ask(view, "live")["cameras"][0]["rate"] > 0
    monkeypatch.setattr("skyground.stream.transport.health._RATE_SECONDS", 0)
    [camera] = ask(view, "live")["cameras"]
    assert camera["rate"] == 0
    assert camera["age"] >= 3
    monkeypatch.setattr(view_module, "SILENT_SECONDS", 0)
    assert (camera["state"], ask(view, "live")["cameras"][0]["state"]) == ("ok", "stale")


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
    expect(tab["#key b"]).to_have_text(["object 100%", "object 50%", "object 0%"])
    tab.press("h")
    tab.wait_for_colour(0.9, 0.5, (100, 100, 100))
    expect(tab["#overlay"]).not_to_be_checked()
    tab.press("Escape")
    expect(tab["#key"]).to_contain_text(re.compile("solid.*blocks the view.*porous.*gaps.*unknown"))
    expect(tab["#layers button:visible"]).to_have_text(["Classes"])


def test_outlines_follow_the_level(view, grid, open_tab):
    feed(view, grid())
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    lines = []
    for key in ["o", "]", "]", "[", "o"]:
        tab.press(key)
        reds = tab.look()[20, 1:-1, 0]
        lines.append(np.count_nonzero(np.diff((reds > reds[0] + 10).astype(int)) > 0))
    assert lines == [3, 1, 0, 1, 0]


def test_a_frozen_picture_stays_until_it_is_released(view, grid, open_tab):
    feed(view, grid(1))
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab.press("Space")
    feed(view, grid(2, labels=[GROUND] * 12, drops=9))
    view.write_status(Status(camera="", state="stale", reason="unplugged"))
    expect(tab["#notice"]).to_have_text("unplugged")
    expect(tab["#state"]).to_have_text("frozen")
    expect(tab[".figures dd"]).to_have_text(["1", NO_FIGURE, NO_FIGURE, NO_FIGURE])
    expect(tab["#stage"]).not_to_have_class("old")
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab.press("Space")
    tab.wait_for_colour(0.1, 0.1, greyed(tinted(GROUND)))


def test_cameras_are_kept_apart_and_their_names_stay_text(view, grid, open_tab):
    name = '<img src="x"> &amp; rear/é?#'
    feed(view, grid(1, camera="0 front"))
    feed(view, grid(2, camera=name, labels=[GROUND] * 12))
    view.write_status(Status(camera=name, state="stale", reason="<b>no frames</b>"))
    tab = open_tab(view.url)
    expect(tab["#cameras .name"]).to_have_text(["0 front", name])
    expect(tab["#cameras .state"]).to_have_text(["ok", "stale"])
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    expect(tab["#alerts button"]).to_have_text([f"{name} is stale: <b>no frames</b>"])
    assert name in tab.page.title()
    tab["#alerts button"].click()
    tab.wait_for_colour(0.1, 0.1, greyed(tinted(GROUND)))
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
    tab.press("h", "]")
    expect(tab["main :is(input, button):visible:enabled:not(#maps *, #layers *)"]).to_have_count(2)  # freeze, outlines
    tab.wait_for_colour(0.9, 0.1, PALETTE[SKY])


def test_the_page_keeps_its_picture_says_how_a_run_ended_and_resumes_with_the_next(grid, open_tab, monkeypatch):
    monkeypatch.setattr(view_module, "FAREWELL_SECONDS", 60)
    with LiveView(port=0) as view:
        feed(view, grid(5))
        tab = open_tab(view.url)
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    expect(tab["#notice"]).to_contain_text(re.compile("has ended.*has exited", re.DOTALL))
    expect(tab["#state"]).to_have_text("ended")
    expect(tab["#stage"]).not_to_have_class("old")
    tab.point(0.9, 0.5)
    expect(tab["#posterior-object"]).to_have_text("80%")

    with pytest.raises(InputError), LiveView(port=urlsplit(view.url).port) as view:
        feed(view, grid(5, labels=[GROUND] * 12))
        tab.wait_for_colour(0.1, 0.1, tinted(GROUND))
        raise InputError("the disk is full")
    expect(tab["#notice"]).to_contain_text("failed: the disk is full")
    expect(tab["#state"]).to_have_text("failed")
    expect(tab["#stage"]).not_to_have_class("old")


def test_a_hung_process_is_not_shown_as_live_while_its_answer_is_awaited(view, grid, open_tab):
    feed(view, grid())
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab.page.evaluate("() => void (AbortSignal.timeout = () => new AbortController().signal)")  # it never gives up
    with view._lock:
        expect(tab["#state"]).to_have_text("disconnected")
        expect(tab["#stage"]).to_have_class("old")
        expect(tab["#rate"]).to_have_text(NO_FIGURE)
    expect(tab["#state"]).to_have_text("ok")


def test_a_still_page_asks_for_nothing_but_status_and_draws_nothing(view, grid, open_tab):
    feed(view, grid())
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    watch = """async () => {
        const seen = [], sleep = () => new Promise((go) => setTimeout(go, 1000));
        await sleep();
        new MutationObserver(() => seen.push("drawn")).observe(frame, { attributes: true, subtree: true });
        for (const name of ["fetch", "requestAnimationFrame"]) {
            const real = window[name];
            window[name] = (first, ...rest) => (seen.push(String(first).split("?")[0]), real(first, ...rest));
        }
        return sleep().then(() => seen);
    }"""
    seen = tab.page.evaluate(watch)
    assert seen == ["api/live"] * len(seen)
    assert len(seen) <= 5


def test_kinds_motion_things_and_the_scan_are_shown(view, grid, open_tab):
    names = ("sky", "road", "<i>kerb</i>", "wall", "hedge", "person")
    kinds = np.column_stack([[0, 0, 0, 0, 3, 3, 4, 5, 1, 1, 2, 2], [255] * 11 + [128]]).astype(np.uint8)
    bearings = np.radians(np.arange(-44.5, 45)).astype(np.float32)
    frame, result = grid(
        kind_names=names,
        kind_classes=(0, 1, 1, 2, 3, 4),
        segment_kind_weights=kinds,
        segment_moving_weights=np.uint8(255) * (kinds[:, 0] == 5),
        things=(
            Thing(8, "person", 0.9, np.nan, (0, 50, 9, 70)),
            Thing(7, "person", 0.9, 1.0, (120, 40, 160, 80), (4.0, -3.0), True, (-2.0, 0.0)),
            Thing(6, "person", 0.9, 0.0, (20, 50, 29, 60), (15.0, 0.0)),
        ),
        scan=Scan(bearings, np.repeat(np.float32([5, np.inf, np.inf]), 30), 2.0),
        map=make_map((1, 2, 14, 4, 8), (OBSTACLE, 0, 0.4, 3, 3.4)),
    )
    view.write(result, frame)
    tab = open_tab(view.url)
    tab["#opacity"].fill("100")
    tab.wait_for_colour(0.6, 0.9, kind_palette(names)[2])
    expect(tab["#key .chips span"]).to_have_text(list(names[1:]))
    tab.point(0.9, 0.9)
    expect(tab["#pointed"]).to_contain_text("<i>kerb</i> 40% · moving 0%")
    expect(tab["#things li"]).to_have_text(
        ["person 75.0 m · closing 2.0 m/s · moving", "person 615 m · still", "person 8"]
    )
    expect(tab["#nearest"]).to_have_text("3.1 m left")
    moving, clear, nothing = MOVING[::-1], FREE[::-1], UNSEEN[::-1]
    tab.wait_for_colour(0.997, 0.32, moving)  # the label above its box
    tab.press("t")
    tab.wait_for_colour(0.997, 0.32, PALETTE[SKY])

    for forward, left, colour in [(4, -3, moving), (11, 6, clear), (11, -6, nothing), (12, 1, nothing)]:
        tab.wait_for_colour(0.5 - 0.8 * 0.8 * left / 20, 0.8 * (1 - forward / 20), colour, "#top-down")

    tab["#layers button:text('Motion')"].click()
    tab.wait_for_colour(0.9, 0.5, moving)
    tab["#layers button:text('Classes')"].click()
    tab.wait_for_colour(0.6, 0.9, PALETTE[GROUND])


def test_posteriors_are_read_by_keyboard(view, grid, open_tab):
    feed(view, grid())
    tab = open_tab(view.url)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    tab.press("Tab", *["ArrowRight"] * 7)
    expect(tab["#posterior-object"]).to_have_text("80%")
    tab.press(*["ArrowDown"] * 5)
    expect(tab["#posterior-ground"]).to_have_text("80%")
    tab.press("Tab", "Enter")
    expect(tab["#state"]).to_have_text("frozen")


@pytest.mark.parametrize(("width", "height"), [(360, 640), (640, 360)])
def test_a_phone_reads_posteriors_by_touch_and_has_each_control_with_the_picture(view, grid, open_tab, width, height):
    view.add_timeline("front", BufferedTimeline(10), "")
    frame, result = grid(camera="front")
    view.write(replace(result, scan=full_result().scan), frame)
    view.write_status(Status(camera="rear" * 30, state="failed", reason="why" * 60))
    tab = open_tab(view.url, viewport={"width": width, "height": height}, has_touch=True, is_mobile=True)
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))
    box = tab["#stage"].bounding_box()
    tab.page.touchscreen.tap(box["x"] + 0.9 * box["width"], box["y"] + 0.5 * box["height"])
    tab["#freeze"].tap()
    expect(tab["#state"]).to_have_text("paused")
    expect(tab["#posterior-object"]).to_have_text("80%")
    find_hidden = """() => {
        const shows = (node) => {
            const { left, top, width, height } = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(left + width / 2, top + height / 2));
        };
        const controls = [...document.querySelectorAll("button, input")].filter((node) => node.checkVisibility());
        return controls.filter((node) => {
            node.scrollIntoView({ block: "end" });
            return !(shows(node) && shows(document.getElementById("stage")));
        }).map((node) => node.outerHTML);
    }"""
    assert tab.page.evaluate(find_hidden) == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") == width

    find_misplaced = """() => {
        const box = (node) => {
            const range = document.createRange();
            range.selectNodeContents(node);
            return range.getBoundingClientRect();
        };
        const apart = (a, b) => Math.hypot(
            Math.max(a.left - b.right, b.left - a.right, 0), Math.max(a.top - b.bottom, b.top - a.bottom, 0));
        const names = [...document.querySelectorAll("#posteriors span")].map(box);
        return [...document.querySelectorAll("#posteriors output")].map(box).filter(
            (figure, own) => names.some((name, at) => at !== own && apart(figure, name) <= apart(figure, names[own])));
    }"""
    assert tab.page.evaluate(find_misplaced) == []


def test_one_cameras_end_is_named_and_pictures_outlast_the_process(grid, open_tab, monkeypatch):
    monkeypatch.setattr(view_module, "FAREWELL_SECONDS", 60)
    with LiveView(port=0) as view:
        for camera, label in (("front", SKY), ("rear", GROUND), ("side", OBJECT)):
            feed(view, grid(camera=camera, labels=[label] * 12))
        view.write_status(Status(camera="rear", state="failed", reason="unplugged"))
        tab = open_tab(view.url)
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        tab["#cameras [title=rear]"].click()
        expect(tab["#notice"]).to_have_text("The camera rear failed: unplugged")
        tab.wait_for_colour(0.1, 0.1, tinted(GROUND))
    expect(tab["#notice"]).to_contain_text("has exited")
    expect(tab["#cameras [title=side]"]).to_be_disabled()
    tab["#cameras [title=front]"].click()
    expect(tab["#notice"]).to_contain_text("The camera front has ended")
    tab.wait_for_colour(0.1, 0.1, tinted(SKY))


def test_a_paused_frame_has_its_own_warning_and_its_own_levels(view, grid, open_tab):
    view.add_timeline("", BufferedTimeline(10), "")
    frame, blind = grid(1)
    blind.segment_weights[:6] = 0
    feed(view, grid(0))
    view.write(replace(blind, regions={}), frame)
    feed(view, grid(2))
    view.write_status(Status(camera="", state="degraded", reason="the newest is covered"))
    tab = open_tab(view.url)
    expect(tab["#notice"]).to_have_text("the newest is covered")
    tab["#levels button:text('0.2')"].click()
    tab.press("ArrowLeft")
    expect(tab["#notice"]).to_contain_text("50% of the picture shows nothing")
    expect(tab["#levels [aria-pressed=true]"]).to_have_text("base")
    tab.press("ArrowLeft")
    expect(tab["#notice"]).to_be_hidden()
    expect(tab["#levels [aria-pressed=true]"]).to_have_text("0.2")
    expect(tab["#levels button:enabled"]).to_have_count(3)


def test_the_sliders_arrows_step_through_a_short_drive(view, grid, open_tab):
    view.add_timeline("", BufferedTimeline(10), "")
    for index in range(5):
        feed(view, grid(index))
    tab = open_tab(view.url)
    expect(tab["#index"]).to_have_text("4")
    for key, index in [("Home", 0), ("ArrowRight", 1), ("ArrowRight", 2), ("ArrowLeft", 1)]:
        tab["#seek"].press(key)
        expect(tab["#index"]).to_have_text(str(index))


def test_a_tab_that_opens_in_the_background_is_waited_for(view, open_tab):
    page = open_tab("about:blank").page
    page.add_init_script("""Object.defineProperties(document, {
        hidden: { value: true }, visibilityState: { value: "hidden" } })""")
    with page.expect_response("**/api/tab*is=hidden"):
        page.goto(view.url)
    assert max(view._tabs._until.values()) > time.monotonic() + 500


def test_a_crowd_is_counted_and_pixels_keep_their_shape(view, grid, open_tab):
    frame, result = grid(things=tuple(Thing(n, "object", 0.9, np.nan, (n, 50, 40, 70)) for n in range(9)))
    view.write(result, replace(frame, pixel_aspect=Fraction(3, 2)))
    tab = open_tab(view.url)
    expect(tab["#thing-count"]).to_have_text("9")
    expect(tab["#things li"].last).to_be_in_viewport(ratio=1)
    box = tab["#stage"].bounding_box()
    assert box["width"] / box["height"] == pytest.approx(2, 0.01)
