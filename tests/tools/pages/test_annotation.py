import itertools
import os
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from PIL import Image

from skyground.errors import InputError, OutputError
from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID
from skyground.models.propagation.key_masks import read_keys
from skyground.tools.pages import clip as clip_module
from skyground.tools.pages.annotation import MIX, Annotation
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import KeyFolder


@pytest.fixture
def annotate(grid, tmp_path):
    """Ten frames in which the ids move one square to the right each frame, wrapping round as new ids."""

    def start():
        folder = KeyFolder(tmp_path)
        frames = [grid(index, ids=np.arange(100, 112) - index) for index in range(10)]
        clip = stack.enter_context(closing(Clip(frames, 10, tmp_path, folder.names())))
        assert clip.wait_for(9, 60)
        return Annotation(clip, folder)

    with ExitStack() as stack:
        yield start


def squares(labels):
    return labels[20::40, 20::40].ravel().tolist()


def test_it_starts_from_the_model_s_labels_and_writes_nothing(annotate, grid, tmp_path):
    assert np.array_equal(annotate().labels(4), grid()[1].labels)
    assert not list(tmp_path.iterdir())


def test_a_stroke_saves_a_key_mask_that_propagation_reads(annotate, grid, tmp_path):
    annotation = annotate()
    annotation.paint(3, [0, 1], POROUS)
    annotation.paint(3, [11], MIX)
    expected = grid()[1].labels
    expected[:40, :80], expected[80:, 120:] = POROUS, 255
    assert [path.name for path in tmp_path.iterdir()] == ["000003.png"]
    assert np.array_equal(cv2.imread(str(tmp_path / "000003.png"), cv2.IMREAD_UNCHANGED), expected)
    assert np.array_equal(read_keys(tmp_path)["000003"].read(), expected)


def test_a_label_follows_its_segment_both_ways_and_new_segments_are_the_model_s(annotate):
    annotation = annotate()
    annotation.paint(4, range(12), GROUND)
    annotation.paint(4, [2], MIX)
    assert squares(annotation.labels(6)) == [SKY, SKY, GROUND, GROUND, MIX] + [GROUND] * 7
    assert squares(annotation.labels(3))[:3] == [GROUND, MIX, GROUND]


def test_a_label_that_was_only_accepted_follows_until_the_model_is_sure_it_is_wrong(grid, tmp_path):
    frames = [grid(0, labels=[OBJECT] * 12), grid(1, labels=[GROUND] * 12)]
    frames[1][1].segment_weights[1, OBJECT] = 100
    with closing(Clip(frames, 2, tmp_path, [])) as clip:
        assert clip.wait_for(1, 60)
        annotation = Annotation(clip, KeyFolder(tmp_path))
        annotation.paint(0, [0], SOLID)
        assert squares(annotation.labels(1))[:3] == [SOLID, OBJECT, GROUND]


def test_the_nearer_key_frame_wins_and_no_stroke_changes_another_key_frame(annotate, tmp_path):
    annotation = annotate()
    annotation.paint(1, [1], OBJECT)
    first = (tmp_path / "000001.png").read_bytes()
    annotation.paint(6, [6], SOLID)
    assert [squares(annotation.labels(at))[at] for at in range(9)] == [OBJECT] * 4 + [SOLID] * 5
    assert (tmp_path / "000001.png").read_bytes() == first


def test_a_later_run_goes_on_where_the_first_stopped(annotate):
    first = annotate()
    first.paint(2, [2, 3], OBJECT)
    second = annotate()
    assert second.keys() == [2]
    assert all(np.array_equal(first.labels(at), second.labels(at)) for at in range(10))


def test_a_mask_made_elsewhere_keeps_every_pixel_that_is_not_painted(annotate, tmp_path):
    mask = np.random.default_rng(0).integers(0, 6, (120, 160), np.uint8)
    Image.fromarray(mask).save(tmp_path / "000005.PNG")
    annotation = annotate()
    assert squares(annotation.labels(6))[1:] == [MIX] * 11
    annotation.paint(5, [0], SKY)
    mask[:40, :40] = SKY
    assert [path.name for path in tmp_path.iterdir()] == ["000005.PNG"]
    assert np.array_equal(Image.open(tmp_path / "000005.PNG"), mask)


def test_undo_and_redo_walk_the_files_back_and_forth(annotate, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    annotation, states = annotate(), [{}]
    for position, label in [(0, GROUND), (7, MIX), (0, OBJECT), (7, None)]:
        annotation.remove(position) if label is None else annotation.paint(position, [1], label)
        states.append(files())
    assert [(annotation.undo(), files()) for _ in range(4)] == list(zip([7, 0, 7, 0], states[3::-1], strict=True))
    assert [(annotation.redo(), files()) for _ in range(4)] == list(zip([0, 7, 0, 7], states[1:], strict=True))
    with pytest.raises(InputError):
        annotation.redo()


def test_a_second_tab_loses_nothing(annotate):
    one, other = annotate(), annotate()
    one.paint(0, [0], OBJECT)
    other.paint(0, [1], POROUS)
    with pytest.raises(OutputError, match="another tab"):
        one.undo()
    assert squares(one.labels(0))[:3] == [OBJECT, POROUS, SKY]


def test_a_full_disk_leaves_the_old_mask(annotate, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    annotation = annotate()
    annotation.paint(0, [0], OBJECT)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OutputError, match=r"000000\.png: No space left"):
        annotation.paint(0, [0], GROUND)
    assert squares(annotation.labels(0))[0] == OBJECT
    assert (len(annotation.done), len(list(tmp_path.iterdir()))) == (1, 1)


@pytest.mark.parametrize(("position", "segments", "label"), [(10, [], 0), (-1, [], 0), (0, [12], 0), (0, [0], 7)])
def test_a_stroke_that_makes_no_sense_is_refused(annotate, tmp_path, position, segments, label):
    with pytest.raises(InputError):
        annotate().paint(position, segments, label)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("mode", "value", "cause"), [("RGB", 1, "not plain grey"), ("P", 1, "grey"), ("L", 9, "9")])
def test_a_folder_of_other_masks_is_refused(tmp_path, mode, value, cause):
    Image.new(mode, (160, 120), value).save(tmp_path / "000000.png")
    with pytest.raises(InputError, match=rf"000000\.png .*{cause}"):
        KeyFolder(tmp_path)


def test_a_mask_of_another_size_is_never_changed(annotate, tmp_path):
    Image.new("L", (80, 60)).save(tmp_path / "000000.png")
    annotation = annotate()
    for change in (lambda: annotation.paint(0, [0], GROUND), lambda: annotation.remove(0)):
        with pytest.raises(InputError, match="80x60 and its frame is 160x120"):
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
