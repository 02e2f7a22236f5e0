from dataclasses import replace

import numpy as np
import pytest
from support.media import card
from support.samples import full_result

from skyground.models.kinds import CLASSES_AS_KINDS, kind_palette
from skyground.stream.geometry.thing import Thing
from skyground.stream.sinks import drawing
from skyground.stream.sinks.drawing import caption, draw_result
from skyground.stream.sinks.lettering import draw_text
from skyground.stream.sinks.top_down import FREE, MOVING, STANDING


def street(**fields):
    """Sky over pavement, and a few cells of grass."""
    cells = np.repeat(np.uint16([0, 1]), 90 * 320).reshape(180, 320)
    cells[100:102, :2] = 2
    return replace(
        full_result(segments=3, width=1280, height=720, things=0),
        segment_map=cells,
        segment_weights=np.uint8([[255, 0, 0, 0, 0], [0, 255, 0, 0, 0], [0, 255, 0, 0, 0]]),
        segment_kind_weights=np.uint8([[0, 255], [2, 255], [4, 255]]),
        **fields,
    )


@pytest.fixture
def written(monkeypatch):
    texts = []
    monkeypatch.setattr(
        drawing, "draw_text", lambda bgr, text, *rest: texts.append(text) or draw_text(bgr, text, *rest)
    )
    return texts


def test_a_frame_of_any_size_is_tinted_by_kind_and_its_key_names_what_is_there(written):
    frame, result = card(640, 360), street(scan=None)
    picture = draw_result(frame, result)
    pavement = kind_palette(result.kind_names)[2, ::-1]
    np.testing.assert_allclose(picture[220:], 0.55 * frame[220:] + 0.45 * pavement, atol=1)
    assert written == ["sky", "pavement"]
    assert (picture[:25] == pavement).all(axis=2).any()
    assert np.array_equal(frame, card(640, 360))


def test_things_have_boxes_and_captions_and_a_scan_has_a_map(written):
    things = (
        Thing(4, "person", 0.9, 0.9, (100, 300, 200, 500), (3.0, 4.0), True, (-0.9, -1.2)),
        Thing(5, "vehicle", 0.9, 0.1, (700, 400, 900, 480), (12.2, 0.0)),
    )
    picture = draw_result(card(640, 360), street(things=things))
    assert {"person 4 · 5.0 m · closing 1.5 m/s · moving", "vehicle 5 · 12 m · still", "person"} < set(written)
    assert (tuple(picture[200, 50]), tuple(picture[220, 350])) == (MOVING, STANDING)
    assert (picture[:140, 450:] == FREE).all(axis=2).any()
    assert not (draw_result(card(640, 360), street(), inset=False) == FREE).all(axis=2).any()


def test_a_caption_says_nothing_of_what_is_not_known():
    assert caption(Thing(1, "other", 0.9, np.nan, (0, 0, 1, 1))) == ["other 1"]


@pytest.mark.parametrize(
    ("velocity", "words"), [((0.0, 2.0), ["passing 2.0 m/s"]), ((3.0, 0.0), ["leaving 3.0 m/s"]), ((0.1, 0.0), [])]
)
def test_a_caption_tells_the_speed_against_the_camera(velocity, words):
    assert caption(Thing(1, "other", 0.9, np.nan, (0, 0, 1, 1), (8.0, 1.0), velocity=velocity))[2:] == words


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (300, 7), (140, 140), (180, 320)])
def test_a_crowded_result_is_drawn_at_any_size(size):
    kinds = CLASSES_AS_KINDS | {f"縁石 trottoir élevé {n} " * 9: n % 5 for n in range(59)}
    assert draw_result(card(*size), full_result(kinds=kinds, things=40)).shape == (*size[::-1], 3)


def test_names_in_any_script_look_different():
    pictures = set()
    for name in ("chaussee", "chaussée", "chaussèe", "縁石", "歩道", "трава", "глина", "🐕", "🐈"):
        draw_text(picture := np.zeros((20, 200, 3), np.uint8), name, -1, -1, 14)
        pictures.add(picture.tobytes())
    assert len(pictures) == 9
