import io
import time

import numpy as np
import pytest
from PIL import Image

from skyground.stream.frame import Frame
from skyground.stream.result import Result

CHROMIUM_OPTIONS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
GRID_LABELS = (0, 0, 0, 0, 2, 2, 3, 4, 1, 1, 1, 1)


@pytest.fixture(scope="session")
def grid():
    """`grid(index)` is a frame of 160x120 with its result: 4x3 square segments, joined by row at level 0.2."""

    def make(index=0, *, labels=GRID_LABELS, ids=range(100, 112), **header):
        weights = np.full((12, 5), 10, np.uint8)
        weights[np.arange(12), labels] = 160
        result = Result(
            index=index,
            stamp_ns=index * 10**8,
            width=160,
            height=120,
            segment_map=np.arange(12, dtype=np.uint16).reshape(3, 4).repeat(20, axis=0).repeat(20, axis=1),
            segment_ids=np.array(ids, np.int64),
            segment_weights=weights,
            regions={0.1: np.arange(12, dtype=np.int32) // 2, 0.2: np.arange(12, dtype=np.int32) // 4},
            **header,
        )
        bgr = np.full((120, 160, 3), 100, np.uint8)
        return Frame(bgr=bgr, index=index, stamp_ns=result.stamp_ns, clock="media", name=f"{index:06d}"), result

    return make


@pytest.fixture(scope="module")  # not longer: its event loop would get in the way of other tests
def browser(program):
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    chromium = program("chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS)


class Tab:
    """A browser tab, with the stage addressed by fractions of the picture's sides."""

    def __init__(self, page):
        self.page = page

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def point(self, x, y):
        box = self["#stage"].bounding_box()
        self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])

    def drag(self, *points):
        self.point(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.point(*point)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def look(self, target="#stage"):
        """HxWx3 RGB, as the browser shows it."""
        self[target].scroll_into_view_if_needed()
        shot = self.page.screenshot(clip=self[target].bounding_box(), scale="css")
        return np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int)

    def wait_for_colour(self, x, y, rgb, target="#stage"):
        end = time.monotonic() + 30
        while True:
            shown = self.look(target)
            seen = shown[int(y * shown.shape[0]), int(x * shown.shape[1])]
            if np.abs(seen - rgb).max() <= 3:
                return
            assert time.monotonic() < end, f"{target} shows {seen} at {x}, {y}, not {rgb}"


@pytest.fixture
def open_tab(browser):
    """`open_tab(url)` is a Tab; keywords, as of a browser context, give it a device of its own.

    A script error fails the test. So does a request to any other address, which the page's policy blocks.
    """
    contexts, faults = {}, []

    def open_(url, **device):
        if repr(device) not in contexts:
            contexts[repr(device)] = browser.new_context(**{"viewport": {"width": 1100, "height": 760}} | device)
        page = contexts[repr(device)].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(url)
        return Tab(page)

    yield open_
    for context in contexts.values():
        context.close()
    assert not faults
