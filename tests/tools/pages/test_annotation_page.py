from contextlib import closing, contextmanager
from dataclasses import replace
from fractions import Fraction
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from support.annotating import KINDS, PAVEMENT, masks, with_kinds

from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID
from skyground.models.kinds import kind_palette
from skyground.tools.pages.annotate import AnnotationPage
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import KeyFolder

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def serve(grid, tmp_path):
    @contextmanager
    def start(title="drive.mp4", port=0, damage=str, **frame_fields):
        folder = KeyFolder(tmp_path, KINDS)
        frames = [with_kinds(grid(index, ids=np.arange(100, 112) - index)) for index in range(12)]
        frames = [(replace(frame, **frame_fields), result) for frame, result in frames]
        frames[7][1].segment_kind_weights[0, 1] = 40  # the one place where the model is unsure
        with (
            closing(Clip(frames, 12, tmp_path, folder.names(), damage)) as clip,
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


def with_segments(tab):
    tab.press("f")
    return tab


def tinted(label):
    return 55 + 0.45 * kind_palette([*KINDS, "kerb"])[label]


def test_clicks_drags_levels_and_undo(serve, open_tab, saved, tmp_path):
    with serve() as url:
        tab = with_segments(at_frame(open_tab(url), 0))
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        tab.press("5")
        tab.drag((0.1, 0.1))
        assert saved(tab)[:2] == [OBJECT, SKY]
        tab.wait_for_colour(0.1, 0.1, tinted(OBJECT))

        tab["#kinds button:has-text('vegetation')"].click()
        tab.drag((0.1, 0.9), (0.6, 0.9))  # one jump, over the square between
        assert saved(tab)[8:] == [POROUS, POROUS, POROUS, GROUND]

        tab.press("]", "]", "m")
        tab.drag((0.1, 0.5))
        assert saved(tab)[3:9] == [SKY, 255, 255, 255, 255, POROUS]

        tab.press("Control+z")
        assert saved(tab)[4:8] == [SOLID, SOLID, POROUS, OBJECT]
        tab.press("Control+Shift+z")
        assert saved(tab)[4:8] == [255] * 4
        tab.press(*["Control+z"] * 5)
        expect(tab["#notice"]).to_have_text("Nothing more to undo.")
        expect(tab["#state"]).to_have_text("saved")
        expect(tab["#saved"]).to_contain_text("None saved")
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        assert not masks(tmp_path)


def test_labels_follow_through_time_and_key_frames_are_kept_and_removed(serve, open_tab, saved, tmp_path):
    with serve() as url:
        tab = with_segments(at_frame(open_tab(url), 0))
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
        assert sorted(masks(tmp_path)) == ["000000.png", "kinds/000000.png"]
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
        tab = with_segments(at_frame(open_tab(url), 0))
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
        edit = {"run": client.get(f"{url}api/frames/0").json()["clip"]["run"], "action": "paint"}
        assert client.get(f"{url}api/frames/0").ok
        assert client.post(f"{url}api/edit", data=edit, headers={"Origin": "http://site.example"}).status == 403
        assert client.post(f"{url}api/edit", form={"run": edit["run"], "action": "paint"}).status == 415
        assert client.post(f"{url}api/edit", data=edit | {"run": "earlier"}).status == 409
        for mark in ({"tool": "segments", "segments": ["all"]}, {"tool": "brush", "points": [[0, 0]], "width": 1e9}):
            assert mark["tool"] in client.post(f"{url}api/edit", data=edit | {"mark": mark}).json()["error"]
        assert client.post(f"{url}api/kinds", data={"run": "earlier", "name": "kerb", "label": 1}).status == 409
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
        one = with_keys(with_segments(at_frame(open_tab(url), 0)), 0)
        other = with_segments(at_frame(open_tab(url), 0))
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
        one = with_keys(with_segments(at_frame(open_tab(url), 0)), 0)
        other = with_segments(at_frame(open_tab(url), 0))
        with held(other, "**/api/frames/*"):
            one.drag((0.1, 0.9))
            assert saved(one)[8] == SKY
            with other.page.expect_response("**/api/edit*") as answer:
                other.press("Delete")
        assert (answer.value.status, saved(one)[8]) == (409, SKY)


@pytest.mark.parametrize(("move", "action"), [("n", "Delete"), ("Control+z", "Delete"), ("End", "Enter")])
def test_an_action_that_races_a_move_changes_neither_frame(serve, open_tab, tmp_path, move, action):
    with serve() as url:
        tab = with_keys(with_segments(at_frame(open_tab(url), 0)), 0, 3)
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
        tab = with_keys(with_segments(at_frame(open_tab(url), 0)), 0)
        with held(tab, "**/api/edit*"):
            tab.press("Control+z", "End")
            at_frame(tab, 11)
        expect(tab["#state"]).to_have_text("saved")
        at_frame(tab, 11).press("Enter")
        expect(tab["#state"]).to_have_text("saved")
        assert names(tmp_path) == [11]


@pytest.fixture
def painted(tmp_path):
    """The left, top, right and bottom pixels of a kind in the first frame's saved mask, and its area."""

    def read(tab, kind):
        expect(tab["#state"]).to_have_text("saved")
        rows, columns = np.nonzero(np.array(Image.open(tmp_path / "kinds/000000.png")) == kind)
        return columns.min(), rows.min(), columns.max(), rows.max(), len(rows)

    return read


def pixel(x, y):
    return (x + 0.5) / 160, (y + 0.5) / 120


def test_a_stroke_down_a_pole_paints_the_pole_and_a_click_a_dot(serve, open_tab, painted, tmp_path):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press("2", "2")
        tab.drag(pixel(50, 10), pixel(50, 60))
        assert painted(tab, PAVEMENT) == (49, 9, 51, 61, 3 * 53)
        assert Image.open(tmp_path / "000000.png").getpixel((50, 30)) == GROUND
        tab.press("Control+z", "[", "[")
        tab.drag(pixel(100, 20))
        assert painted(tab, PAVEMENT) == (100, 20, 100, 20, 1)
        expect(tab["#under"]).to_have_text("100, 20 · pavement · model: sky 80%")


def test_the_wheel_zooms_about_the_pointer_and_a_right_drag_pans(serve, open_tab, painted):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        mouse = tab.page.mouse
        tab.press("2", "2", "[", "[")
        tab.point(*pixel(100, 50))
        for _ in range(2):
            mouse.wheel(0, -231)
        expect(tab["#zoom-fit"]).to_have_text("4\N{MULTIPLICATION SIGN}")
        mouse.down()
        mouse.up()
        assert painted(tab, PAVEMENT) == (100, 50, 100, 50, 1)

        tab.point(0.3, 0.3)
        expect(tab["#under"]).not_to_contain_text("100, 50")
        held = tab["#under"].inner_text()
        mouse.down(button="right")
        tab.point(0.6, 0.6)
        mouse.up(button="right")
        tab.point(0.9, 0.9)
        expect(tab["#under"]).not_to_have_text(held)
        tab.point(0.6, 0.6)
        expect(tab["#under"]).to_have_text(held)
        assert painted(tab, PAVEMENT)[-1] == 1


def test_keys_pan_the_zoomed_picture_and_it_follows_the_pen(serve, open_tab):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press("=", "=", "=", "=", *"ddddddddww")
        tab.wait_for_colour(0.5, 0.9, tinted(OBJECT))
        tab.press("t", *["Shift+ArrowLeft"] * 130)
        tab.wait_for_colour(0.5, 0.9, tinted(SOLID))
        expect(tab["#under"]).to_contain_text("pole")
        tab.press("0")
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))


def test_a_polygon_is_filled_when_it_is_closed_and_holds_the_frame_until_then(serve, open_tab, painted):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press("g", "2", "2")
        for x, y in [(20, 10), (60, 10), (150, 100)]:
            tab.drag((x / 160, y / 120))
        tab.press("Control+z", "ArrowRight")
        expect(tab["#notice"]).to_contain_text("Finish what you are drawing")
        for x, y in [(60, 30), (20, 30), (20, 10)]:
            tab.drag((x / 160, y / 120))
        assert painted(at_frame(tab, 0), PAVEMENT) == (20, 10, 59, 29, 40 * 20)


def test_nothing_is_saved_unseen(serve, open_tab, tmp_path):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        for act in (lambda: tab.drag((0.5, 0.9)), lambda: tab.press("Enter")):
            tab.press("h")
            tab.wait_for_colour(0.1, 0.1, (100, 100, 100))
            act()
            expect(tab["#notice"]).to_contain_text("labels were hidden")
            tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        expect(tab["#state"]).to_have_text("saved")
        assert not masks(tmp_path)


def test_a_kind_is_added_and_painted_by_keyboard_alone_and_another_tab_learns_it(serve, open_tab, painted, tmp_path):
    with serve() as url:
        other, tab = at_frame(open_tab(url), 0), at_frame(open_tab(url), 0)
        tab.press("k", *"pole", "Tab", "g", "Tab", "Tab", "Enter")
        expect(tab["#kind-error"]).to_contain_text("'pole' is a kind of solid")
        tab.press("Escape", "k", *"kerb", "Tab", "g", "Tab", "Tab", "Enter")
        expect(tab["#kinds [aria-pressed=true]"]).to_have_text("kerb")
        assert (tmp_path / "kinds.txt").read_text().endswith("5 pavement ground\n6 kerb ground\n")

        tab.press("t", "+", "+", "Space", *["ArrowDown"] * 9, "Space")
        assert painted(tab, 6) == (79, 59, 81, 70, 3 * 12)
        other.wait_for_colour(*pixel(80, 65), tinted(6))
        expect(other["#kinds"]).to_contain_text("kerb")

        tab.press("Control+z", "g", "Space", *["ArrowRight"] * 4, "Space", *["ArrowUp"] * 3, "Space")
        tab.press(*["ArrowLeft"] * 4, "Space", "Enter")
        assert painted(tab, 6) == (80, 66, 83, 68, 12)
        tab.press("Escape", "ArrowRight")
        at_frame(tab, 1)


def test_on_a_phone_one_finger_paints_and_two_zoom(serve, open_tab, painted, tmp_path):
    with serve() as url:
        tab = at_frame(open_tab(url, viewport={"width": 360, "height": 680}, has_touch=True, is_mobile=True), 0)
        device = tab.page.context.new_cdp_session(tab.page)
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        scale = 4 * tab["#stage"].bounding_box()["width"] / 160  # screen pixels to one of the frame's, once zoomed
        assert scale > 7
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
        for control in ("#stage", "#tools", "#width", "#zoom", "#undo", "#position", "#kinds [title=pavement]"):
            expect(tab[control]).to_be_in_viewport(ratio=1)

        def touch(target, *steps):
            """Each step has the offset of each finger from the target's middle."""
            box = tab[target].bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            for before, fingers in zip([(), *steps], [*steps, ()], strict=True):
                kind = "touchStart" if len(fingers) > len(before) else "touchMove" if fingers else "touchEnd"
                points = [{"x": x + dx, "y": y + dy, "id": finger} for finger, (dx, dy) in enumerate(fingers)]
                device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        touch("#kinds [title=pavement]", [(0, 0)])
        expect(tab["#kinds [aria-pressed=true]"]).to_have_text("pavement")
        touch("#stage", [(-30, 0)], [(-30, 0), (30, 0)], [(-120, 0), (120, 0)])
        expect(tab["#zoom-fit"]).to_have_text("4\N{MULTIPLICATION SIGN}")
        assert not masks(tmp_path)
        touch("#stage", [(scale / 2, scale / 2)], [(scale / 2, 10.5 * scale)])
        assert painted(tab, PAVEMENT) == (79, 59, 81, 71, 3 * 13)


def test_it_leads_to_where_the_model_is_least_sure(serve, open_tab):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        expect(tab["#next"]).to_contain_text("frame 8")
        tab.press("c", "u")
        at_frame(tab, 7).wait_for_colour(0.4, 0.1, tinted(SKY) * (1 - 0.7 * 0.6))
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        tab.press("Enter")
        expect(tab["#next"]).not_to_contain_text("frame 8")


def test_damage_and_keys_outside_the_clip_are_named(serve, open_tab, tmp_path):
    Image.new("L", (160, 120)).save(tmp_path / "000040.png")
    with serve(damage=lambda: "<b>5</b>.png is cut short") as url:
        warnings = open_tab(url)["#warnings"]
        expect(warnings).to_contain_text("<b>5</b>.png is cut short")
        expect(warnings).to_contain_text("outside the chosen frames are kept, but not shown: 000040")


def test_a_tab_that_opens_on_a_spoilt_mask_can_go_to_another_frame(serve, open_tab, tmp_path):
    with serve() as url:
        for name, size in [("000000", (80, 60)), ("000005", (160, 120))]:
            Image.new("L", size).save(tmp_path / f"{name}.png")
        tab = open_tab(url)
        expect(tab["#notice"]).to_contain_text("is 80x60")
        tab.press("End")
        at_frame(tab, 11)


def test_typing_in_a_form_that_the_mouse_opened_runs_no_shortcut(serve, open_tab, tmp_path):
    with serve() as url:
        tab = with_keys(at_frame(open_tab(url), 0), 0)
        before = masks(tmp_path)
        tab["#add-kind"].click(delay=50)
        tab.page.wait_for_timeout(100)
        tab.page.keyboard.type("gutter 2")
        expect(tab["#kind-name"]).to_have_value("gutter 2")
        tab["#kind-title"].click()
        tab.press("Delete", "ArrowRight", "Enter")
        tab["#kind-class"].select_option(label="ground")
        tab["#kind-save"].hover()
        for count in (1, 2):  # a double click, whose second half meets the picture
            tab.page.mouse.down(click_count=count)
            tab.page.mouse.up(click_count=count)
            tab["#kind-form"].wait_for(state="hidden")
        expect(tab["#kinds [aria-pressed=true]"]).to_have_text("gutter 2")
        expect(tab["#state"]).to_have_text("saved")
        assert at_frame(tab, 0) and masks(tmp_path) == before


def test_a_form_that_the_mouse_opened_gives_the_keys_back_to_the_page(serve, open_tab):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab["#add-kind"].click()
        tab.press("Escape")
        expect(tab["#kind-name"]).not_to_be_focused()
        tab.press("Enter")
        assert tab["#kind-form"].is_hidden()
        expect(tab["#remove"]).to_be_enabled()


def test_a_kind_is_renamed_moved_and_removed(serve, open_tab, saved, tmp_path):
    with serve() as url:
        tab = with_segments(at_frame(open_tab(url), 0))
        expect(tab["#edit-kind"]).to_be_disabled()
        tab.press("k", *"kerb", "Tab", "g", "Tab", "Tab", "Enter")
        expect(tab["#kinds [aria-pressed=true]"]).to_have_text("kerb")
        tab.drag((0.1, 0.1))
        assert saved(tab)[0] == GROUND
        tab["#edit-kind"].click()
        tab["#kind-name"].fill("<b>wall</b>")
        tab["#kind-class"].select_option(label="solid")
        tab["#kind-save"].click()
        expect(tab["#kinds [aria-pressed=true]"]).to_have_text("<b>wall</b>")
        assert saved(tab)[0] == SOLID
        tab.press("e")
        tab["#kind-remove"].click()
        expect(tab["#kinds"]).not_to_contain_text("wall")
        tab.point(0.1, 0.1)
        expect(tab["#under"]).to_contain_text("any solid")
        assert "wall" not in (tmp_path / "kinds.txt").read_text()


def test_a_polygon_is_filled_with_the_kind_that_the_picker_shows(serve, open_tab, painted):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press("g", "5")
        for x, y in [(20, 10), (60, 10), (60, 30), (20, 30)]:
            tab.drag((x / 160, y / 120))
        tab["#kinds [title=pavement]"].click()
        tab.press("Enter")
        assert painted(tab, PAVEMENT) == (20, 10, 59, 29, 40 * 20)


def test_a_second_click_on_keep_removes_nothing(serve, open_tab, tmp_path):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab["#keep"].click()
        expect(tab["#marks button"]).to_have_count(1)
        tab.page.mouse.down(click_count=2)
        tab.page.mouse.up(click_count=2)
        expect(tab["#state"]).to_have_text("saved")
        assert names(tmp_path) == [0]


@pytest.mark.parametrize("keys", [["Delete"], ["Control", "z"]])
def test_a_key_that_is_held_stops_at_the_last_corner(serve, open_tab, tmp_path, keys):
    with serve() as url:
        tab = with_keys(at_frame(open_tab(url), 0), 0)
        tab.press("g")
        for point in [(0.1, 0.1), (0.5, 0.1), (0.5, 0.5)]:
            tab.drag(point)
        expect(tab["#drop"]).to_be_enabled()
        for key in keys + keys[-1:] * 8:
            tab.page.keyboard.down(key)
        expect(tab["#drop"]).to_be_disabled()
        expect(tab["#state"]).to_have_text("saved")
        assert names(tmp_path) == [0]


@pytest.mark.parametrize("tool", ["b", "f"])
def test_a_drag_paints_nothing_outside_the_zoomed_view(serve, open_tab, painted, tool):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab.press(tool, "2", "2", "+", "+", "+")
        expect(tab["#zoom-fit"]).to_contain_text("2.8")
        tab.drag((0.4, 0.5), (1.35, 0.5))
        assert 105 < painted(tab, PAVEMENT)[2] < 120


def test_a_stroke_of_one_pixel_stays_in_sight_on_a_frame_larger_than_the_screen(grid, open_tab, tmp_path):
    frame, result = with_kinds(grid())
    large = replace(frame, bgr=np.full((1800, 2400, 3), 100, np.uint8)), replace(result, width=2400, height=1800)
    mask = np.full((1800, 2400), GROUND, np.uint8)
    mask[:, 100::201] = SKY
    (tmp_path / "kinds.txt").write_text("0 sky\n1 road\n")
    Image.fromarray(mask).save(tmp_path / "000000.png")
    folder = KeyFolder(tmp_path, KINDS)
    with closing(Clip([large], 1, tmp_path, [])) as clip, closing(AnnotationPage("", clip, folder, 0)) as page:
        tab = open_tab(page.url)
        tab.wait_for_colour(0.01, 0.5, tinted(GROUND))
        bluer = tab.look()[300, 1:-1, 2] > tinted(GROUND)[2] + 4
    assert np.count_nonzero(np.diff(bluer.astype(int)) > 0) == 12


def test_a_switch_that_was_clicked_gives_the_keys_back_to_the_page(serve, open_tab):
    with serve() as url:
        tab = at_frame(open_tab(url), 0)
        tab["label:has-text('Doubt')"].click()
        tab.press("Enter")
        expect(tab["#remove"]).to_be_enabled()
        expect(tab["#doubt"]).to_be_checked()


def test_pixels_that_are_not_square_are_shown_in_their_shape(serve, open_tab, painted):
    with serve(pixel_aspect=Fraction(3, 2)) as url:
        tab = at_frame(open_tab(url), 0)
        tab.wait_for_colour(0.1, 0.1, tinted(SKY))
        box = tab["#stage"].bounding_box()
        assert box["width"] / box["height"] == pytest.approx(2, 0.01)
        tab.press("2", "2", "[", "[")
        tab.drag(pixel(140, 20))
        assert painted(tab, PAVEMENT) == (140, 20, 140, 20, 1)
