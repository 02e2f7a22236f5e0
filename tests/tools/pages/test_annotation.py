import itertools
import os
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from PIL import Image
from support.annotating import KINDS, PAVEMENT, masks, with_kinds

from skyground.errors import InputError, OutputError
from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID
from skyground.models.labelsets.keys import read_keys
from skyground.tools.pages import clip as clip_module
from skyground.tools.pages.annotation import MIX, Annotation
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import KeyFolder
from skyground.tools.pages.marks import Segments, Stroke


@pytest.fixture
def annotate(grid, tmp_path):
    """Ten frames in which the ids move one square to the right each frame, wrapping round as new ids."""

    def start(frames=None):
        folder = KeyFolder(tmp_path, KINDS)
        frames = frames or [with_kinds(grid(index, ids=np.arange(100, 112) - index)) for index in range(10)]
        clip = stack.enter_context(closing(Clip(frames, len(frames), tmp_path, folder.names())))
        assert clip.wait_for(len(frames) - 1, 60)
        return Annotation(clip, folder)

    with ExitStack() as stack:
        yield start


def paint(annotation, position, segments, kind):
    annotation.paint(position, Segments(segments=segments), {**dict(enumerate(KINDS)), MIX: None}.get(kind, kind))


def labels(annotation, position):
    return annotation.labels(position, annotation._folder.legend())


def squares(mask):
    return mask[20::40, 20::40].ravel().tolist()


def test_it_starts_from_the_model_s_labels_and_writes_nothing(annotate, grid, tmp_path):
    assert np.array_equal(labels(annotate(), 4), grid()[1].labels)
    assert not list(tmp_path.iterdir())


def test_a_stroke_saves_a_key_mask_that_propagation_reads(annotate, grid, tmp_path):
    annotation = annotate()
    paint(annotation, 3, [0, 1], POROUS)
    paint(annotation, 3, [11], MIX)
    expected = grid()[1].labels
    expected[:40, :80], expected[80:, 120:] = POROUS, 255
    assert sorted(masks(tmp_path)) == ["000003.png", "kinds/000003.png"]
    assert np.array_equal(cv2.imread(str(tmp_path / "000003.png"), cv2.IMREAD_UNCHANGED), expected)
    assert np.array_equal(read_keys(tmp_path)["000003"].read(), expected)


def test_a_label_follows_its_segment_both_ways_and_new_segments_are_the_model_s(annotate):
    annotation = annotate()
    paint(annotation, 4, range(12), GROUND)
    paint(annotation, 4, [2], MIX)
    assert squares(labels(annotation, 6)) == [SKY, SKY, GROUND, GROUND, MIX] + [GROUND] * 7
    assert squares(labels(annotation, 3))[:3] == [GROUND, MIX, GROUND]


def test_a_label_that_was_only_accepted_follows_until_the_model_is_sure_it_is_wrong(annotate, grid):
    frames = [grid(0, labels=[OBJECT] * 12), grid(1, labels=[GROUND] * 12)]
    frames[1][1].segment_weights[1, OBJECT] = 100
    annotation = annotate([with_kinds(frame) for frame in frames])
    paint(annotation, 0, [0], SOLID)
    assert squares(labels(annotation, 1))[:3] == [SOLID, OBJECT, GROUND]


def test_so_does_a_kind_within_its_class(annotate, grid):
    later = with_kinds(grid(1, labels=[GROUND] * 12), [GROUND] + [PAVEMENT] * 11, [255, 150] + [250] * 10)
    annotation = annotate([with_kinds(grid(0, labels=[GROUND] * 12)), later])
    paint(annotation, 0, [0], PAVEMENT)
    assert squares(labels(annotation, 1))[:3] == [PAVEMENT, GROUND, PAVEMENT]


def test_a_released_key_corrects_classes_and_leaves_kinds_to_the_model(annotate, grid, tmp_path):
    mask = grid()[1].labels
    mask[:40, :40] = OBJECT
    Image.fromarray(mask).save(tmp_path / "000000.png")
    annotation = annotate([with_kinds(grid(index)) for index in range(2)])
    names = annotation._folder.legend().titles
    assert [names[label] for label in squares(labels(annotation, 0))[::8]] == ["object", "ground"]
    assert [names[label] for label in squares(labels(annotation, 1))[::8]] == ["object", "road"]


def test_a_thin_stroke_stays_on_its_key_frame_and_does_not_flood_its_segment(annotate):
    annotation = annotate()
    annotation.paint(0, Stroke(points=[(10.5, 0.5), (10.5, 39.5)], width=1), "pole")
    assert (labels(annotation, 0)[:40] == SOLID).sum() == 40
    assert not (labels(annotation, 1)[:40] == SOLID).any()


def test_the_nearer_key_frame_wins_and_no_stroke_changes_another_key_frame(annotate, tmp_path):
    annotation = annotate()
    paint(annotation, 1, [1], OBJECT)
    first = (tmp_path / "000001.png").read_bytes()
    paint(annotation, 6, [6], SOLID)
    assert [squares(labels(annotation, at))[at] for at in range(9)] == [OBJECT] * 4 + [SOLID] * 5
    assert (tmp_path / "000001.png").read_bytes() == first


def test_a_later_run_goes_on_where_the_first_stopped(annotate):
    first = annotate()
    paint(first, 2, [2, 3], OBJECT)
    second = annotate()
    assert second.keys() == [2]
    assert all(np.array_equal(labels(first, at), labels(second, at)) for at in range(10))


def test_a_mask_made_elsewhere_keeps_every_pixel_that_is_not_painted(annotate, tmp_path):
    mask = np.random.default_rng(0).integers(0, 6, (120, 160), np.uint8)
    Image.fromarray(mask).save(tmp_path / "000005.PNG")
    annotation = annotate()
    assert squares(labels(annotation, 6))[1:] == [MIX] * 11
    paint(annotation, 5, [0], SKY)
    mask[:40, :40] = SKY
    assert sorted(masks(tmp_path)) == ["000005.PNG", "kinds/000005.png"]
    assert np.array_equal(Image.open(tmp_path / "000005.PNG"), mask)


def test_undo_and_redo_walk_the_files_back_and_forth(annotate, tmp_path):
    def files():
        return masks(tmp_path)

    annotation, states = annotate(), [{}]
    for position, label in [(0, GROUND), (7, MIX), (0, OBJECT), (7, None)]:
        annotation.remove(position) if label is None else paint(annotation, position, [1], label)
        states.append(files())
    assert [(annotation.undo(), files()) for _ in range(4)] == list(zip([7, 0, 7, 0], states[3::-1], strict=True))
    assert [(annotation.redo(), files()) for _ in range(4)] == list(zip([0, 7, 0, 7], states[1:], strict=True))
    assert (annotation.redo(), annotate().undo(), files()) == (None, None, states[-1])


def test_a_second_tab_loses_nothing(annotate):
    one, other = annotate(), annotate()
    paint(one, 0, [0], OBJECT)
    paint(other, 0, [1], POROUS)
    with pytest.raises(OutputError, match="another tab"):
        one.undo()
    assert squares(labels(one, 0))[:3] == [OBJECT, POROUS, SKY]
    assert (other.undo(), one.undo(), one.keys()) == (0, 0, [])  # the step that was refused is still there


@pytest.mark.parametrize("name", ["7", "frame_000007"])
def test_a_key_goes_by_any_name_that_propagation_takes(annotate, tmp_path, name):
    Image.new("L", (160, 120), OBJECT).save(tmp_path / f"{name}.png")
    annotation = annotate()
    assert (annotation.keys(), annotation._clip.missing()) == ([7], set())
    paint(annotation, 7, [0], SKY)
    assert sorted(masks(tmp_path)) == [f"{name}.png", f"kinds/{name}.png"]
    assert np.array(Image.open(tmp_path / f"{name}.png"))[0, ::80].tolist() == [SKY, OBJECT]


def test_masks_with_their_own_legend_keep_their_meaning(annotate, tmp_path):
    (tmp_path / "kinds.txt").write_text("0 road\n1 sky\n2 background\n9 road|trail\n")
    mask = np.uint8([0, 1, 2, 9]).repeat(40)[None].repeat(120, 0)
    for name in ("000000", "000005"):
        Image.fromarray(mask).save(tmp_path / f"{name}.png")
    paint(annotate(), 0, [0], "person")
    keys = read_keys(tmp_path)
    titles = {name: [keys.titles[number] for number in squares(keys[name].read())[:5]] for name in keys}
    rest = ["sky", "background", "road|trail", "road"]
    assert titles == {"000000": ["person", *rest], "000005": ["road", *rest]}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["000000.png", "000005.png", "kinds.txt"]


def test_a_full_disk_leaves_the_old_mask(annotate, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    annotation = annotate()
    paint(annotation, 0, [0], OBJECT)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OutputError, match=r"000000.*No space left"):
        paint(annotation, 0, [0], GROUND)
    assert squares(labels(annotation, 0))[0] == OBJECT
    assert (len(annotation.done), len(list(tmp_path.rglob(".*")))) == (1, 0)


@pytest.mark.parametrize(("position", "segments", "label"), [(10, [], 0), (-1, [], 0), (0, [12], 0), (0, [0], "kerb")])
def test_a_stroke_that_makes_no_sense_is_refused(annotate, tmp_path, position, segments, label):
    with pytest.raises(InputError):
        paint(annotate(), position, segments, label)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("mode", "value", "cause"), [("RGB", 1, "not plain grey"), ("P", 1, "grey"), ("L", 9, "9")])
def test_a_folder_of_other_masks_is_refused(tmp_path, mode, value, cause):
    Image.new(mode, (160, 120), value).save(tmp_path / "000000.png")
    with pytest.raises(InputError, match=rf"000000\.png .*{cause}"):
        KeyFolder(tmp_path)


def test_a_mask_of_another_size_is_never_changed(annotate, tmp_path):
    Image.new("L", (80, 60)).save(tmp_path / "000000.png")
    annotation = annotate()
    for change in (lambda: paint(annotation, 0, [0], GROUND), lambda: annotation.remove(0)):
        with pytest.raises(InputError, match="80x60, but its picture is 160x120"):
            change()
    assert Image.open(tmp_path / "000000.png").size == (80, 60)


def test_a_long_clip_is_labelled_only_as_far_as_it_is_needed(grid, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_module, "LOOK_AHEAD", 5)
    with closing(Clip(map(grid, itertools.count()), None, tmp_path, ["000020"])) as clip:
        with clip._changed:
            assert clip._changed.wait_for(lambda: len(clip.names) > 20, 60)
        assert clip.wait_for(40, 60)
        assert clip[33].result.index == 33
    assert len(clip.names) <= 47


def test_a_key_outside_the_chosen_frames_is_known_as_soon_as_it_can_be(grid, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_module, "LOOK_AHEAD", 5)
    with closing(Clip(map(grid, itertools.count(10, 2)), None, tmp_path, ["000003", "000012", "000013"])) as clip:
        assert clip.wait_for(3, 60)
        assert clip.missing() == {"000003", "000013"}


def test_a_clip_past_the_limit_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="--stride"):
        Clip([], 20_001, tmp_path, [])


def test_frames_before_a_fault_stay_usable(grid, tmp_path):
    def frames():
        yield grid(0)
        raise InputError("the file is cut short")

    with closing(Clip(frames(), 9, tmp_path, [])) as clip:
        assert not clip.wait_for(1, 60)
        assert (clip.count, clip[0].name) == (1, "000000")
        assert "cut short" in clip.problem
