from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from skyground.models.classes import GROUND, OBJECT, PALETTE, POROUS, SKY, SOLID
from skyground.tools.pages.annotate import AnnotationPage
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import KeyFolder

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def serve(grid, tmp_path):
    @contextmanager
    def start(title="drive.mp4", port=0):
        folder = KeyFolder(tmp_path)
        frames = [grid(index, ids=np.arange(100, 112) - index) for index in range(12)]
        with (
            closing(Clip(frames, 12, tmp_path, folder.names())) as clip,
            closing(AnnotationPage(title, clip, folder, port)) as page,
        ):
            yield page.url

    return start


@pytest.fixture
def saved(tmp_path):
    def read(tab, name="000000"):
        expect(tab["#state"]).to_have_text("saved")
        return np.array(Image.open(tmp_path / f"{name}.png"))[20::40, 20::40].ravel().tolist()

    return read


def at_frame(tab, index):
    expect(tab["#place"]).to_have_text(f"{index:06d} · {index + 1} of 12")
    return tab


def tinted(label):
    return 55 + 0.45 * PALETTE[label]


def test_clicks_drags_levels_and_undo(serve, open_tab, saved, tmp_path):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        tab.press("5")
        tab.drag((0.1, 0.1))
        assert saved(tab)[:2] == [OBJECT, SKY]
        tab.wait_for_colour(0.1, 0.1, tinted(OBJECT))

        tab["#classes button:has-text('porous')"].click()
        tab.drag((0.1, 0.9), (0.6, 0.9))  # one jump, over the square between
        assert saved(tab)[8:] == [POROUS, POROUS, POROUS, GROUND]

        tab.press("]", "]", "m")
        tab.drag((0.1, 0.5))
        assert saved(tab)[3:9] == [SKY, 255, 255, 255, 255, POROUS]

        tab.press("Control+z")
        assert saved(tab)[4:8] == [SOLID, SOLID, POROUS, OBJECT]
        tab.press("Control+Shift+z")
        assert saved(tab)[4:8] == [255] * 4
        tab.press(*["Control+z"] * 3)
        expect(tab["#saved"]).to_contain_text("None saved")
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        assert not list(tmp_path.iterdir())


def test_labels_follow_through_time_and_key_frames_are_kept_and_removed(serve, open_tab, saved, tmp_path):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press("5")
        tab.drag((0.1, 0.1))
        tab.press("ArrowRight", "ArrowRight")
        at_frame(tab, 2).wait_for_colour(0.6, 0.1, tinted(OBJECT))
        tab.press("Enter")
        assert saved(tab, "000002")[:4] == [SKY, SKY, OBJECT, SKY]
        expect(tab["#marks button"]).to_have_count(2)

        tab.press("Space")
        at_frame(tab, 11).press("p")
        at_frame(tab, 2).press("Delete")
        expect(tab["#marks button"]).to_have_count(1)
        assert [path.name for path in tmp_path.iterdir()] == ["000000.png"]
        tab.press("Home")
        at_frame(tab, 0)["#undo"].click()
        assert saved(at_frame(tab, 2), "000002")[2] == OBJECT


def test_closing_the_tab_straight_after_a_stroke_loses_nothing(serve, open_tab):
    with serve() as url:
        tab = at_frame(open_tab(f"{url}#4"), 4)
        tab.press("2")
        tab.drag((0.1, 0.1))
        tab.page.close()
        at_frame(open_tab(f"{url}#4"), 4).wait_for_colour(0.1, 0.1, tinted(GROUND))


def test_a_stroke_while_the_process_is_gone_is_reported_and_work_goes_on_after_a_restart(serve, open_tab, saved):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press("2")
        tab.drag((0.1, 0.1))
        assert saved(tab)[0] == GROUND
    expect(tab["#state"]).to_have_text("disconnected")
    tab.drag((0.4, 0.1))
    expect(tab["#state"]).not_to_have_text("saving")
    with serve("<i>again</i>.mp4", urlsplit(url).port):
        expect(tab["#title"]).to_have_text("<i>again</i>.mp4")
        expect(tab["#notice"]).to_contain_text("not saved")
        tab.wait_for_colour(0.4, 0.1, tinted(SKY))
        tab.drag((0.9, 0.1))
        assert saved(tab)[:4] == [GROUND, SKY, SKY, GROUND]


def test_an_edit_must_come_from_this_run_s_own_page(serve, open_tab, tmp_path):
    with serve() as url:
        client = open_tab(url).page.request
        edit = {"run": client.get(f"{url}api/clip").json()["run"], "action": "paint", "segments": [0]}
        assert client.get(f"{url}api/frames/0").ok
        assert client.post(f"{url}api/edit", data=edit, headers={"Origin": "http://site.example"}).status == 403
        assert client.post(f"{url}api/edit", form={"run": edit["run"], "action": "paint"}).status == 415
        assert client.post(f"{url}api/edit", data=edit | {"run": "earlier"}).status == 409
        assert "segments" in client.post(f"{url}api/edit", data=edit | {"segments": ["all"]}).json()["error"]
        assert not list(tmp_path.iterdir())
        assert client.post(f"{url}api/edit", data=edit).ok
        assert (tmp_path / "000000.png").exists()


@contextmanager
def held(tab, pattern):
    """The tab's matching requests wait until the block ends."""
    routes, released = [], []
    tab.page.route(pattern, lambda route: route.continue_() if released else routes.append(route))
    yield
    released.append(True)
    for route in routes:
        route.continue_()


def with_keys(tab, *indices):
    for index in indices:
        tab.press("Home", *["ArrowRight"] * index)
        at_frame(tab, index).press("Enter")
        expect(tab["#state"]).to_have_text("saved")
    return tab


def names(folder):
    return sorted(int(path.stem) for path in folder.glob("*.png"))


def test_a_second_tab_follows_the_first_and_undoes_only_its_own(serve, open_tab, saved):
    with serve() as url:
        one = with_keys(at_frame(open_tab(url), 0), 0)
        other = at_frame(open_tab(url), 0)
        one.press("5")
        one.drag((0.1, 0.1))
        other.wait_for_colour(0.1, 0.1, tinted(OBJECT))
        expect(other["#undo"]).to_be_disabled()
        other.press("Control+z", "2")
        other.drag((0.4, 0.1))
        assert saved(other)[:2] == [OBJECT, GROUND]
        one.press("Control+z")
        expect(one["#notice"]).to_contain_text("another tab")

        other.page.reload()
        at_frame(other, 0)["#undo"].click()
        assert saved(other)[:2] == [OBJECT, SKY]


def test_a_tab_cannot_remove_a_stroke_that_it_has_not_shown(serve, open_tab, saved):
    with serve() as url:
        one = with_keys(at_frame(open_tab(url), 0), 0)
        other = at_frame(open_tab(url), 0)
        with held(other, "**/api/frames/*"):
            one.drag((0.1, 0.9))
            assert saved(one)[8] == SKY
            with other.page.expect_response("**/api/edit*") as answer:
                other.press("Delete")
        assert (answer.value.status, saved(one)[8]) == (409, SKY)


@pytest.mark.parametrize(("move", "action"), [("n", "Delete"), ("Control+z", "Delete"), ("End", "Enter")])
def test_an_action_that_races_a_move_changes_neither_frame(serve, open_tab, tmp_path, move, action):
    with serve() as url:
        tab = with_keys(at_frame(open_tab(url), 0), 0, 3)
        tab.drag((0.1, 0.9))
        tab.press("Home")
        at_frame(tab, 0)
        if action == "Enter":
            tab.press("ArrowRight")
            at_frame(tab, 1)
        expect(tab["#state"]).to_have_text("saved")
        with held(tab, "**/api/**"):
            tab.press(move, action)
        at_frame(tab, 11 if move == "End" else 3)
        expect(tab["#notice"]).to_contain_text("Nothing was changed")
        assert names(tmp_path) == [0, 3]


def test_a_late_undo_does_not_overrule_a_newer_move(serve, open_tab, tmp_path):
    with serve() as url:
        tab = with_keys(at_frame(open_tab(url), 0), 0)
        with held(tab, "**/api/edit*"):
            tab.press("Control+z", "End")
            at_frame(tab, 11)
        expect(tab["#state"]).to_have_text("saved")
        at_frame(tab, 11).press("Enter")
        expect(tab["#state"]).to_have_text("saved")
        assert names(tmp_path) == [11]
