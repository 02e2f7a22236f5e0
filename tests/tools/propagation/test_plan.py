from contextlib import contextmanager
from functools import partial

import cv2
import numpy as np
import pytest

from skyground.configs.propagation.settings import load_settings
from skyground.errors import InputError, SettingsError
from skyground.models.labelsets.keys import read_keys
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.propagation.plan import PropagationPlan


def propagate(clip, preset="default", threads=1, source=None, **changes):
    settings = load_settings(preset, clip.config).model_copy(update=changes)
    return PropagationPlan(source or partial(open_recorded, clip.images), read_keys(clip.keys), settings).run(threads)


def ball_overlap(results, truths):
    balls = [(result.labels == 7, truth == 7) for result, truth in zip(results, truths, strict=True)]
    return np.array([(found & true).sum() / (found | true).sum() for found, true in balls])


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("second_round", [False, True])
def test_every_frame_is_labelled_before_between_and_after_the_keys(clip, preset, second_round):
    clip.add_keys(3, 9, 10)
    results = list(propagate(clip, preset, second_round=second_round))
    assert [result.frame.name for result in results] == [str(k) for k in range(14)]
    assert [k for k, result in enumerate(results) if result.is_key] == [3, 9, 10]
    assert ball_overlap(results, clip.truths).min() > 0.8
    assert np.unique([result.labels for result in results]).tolist() == [0, 3, 7]
    assert np.array_equal(results[9].labels, clip.truths[9])
    edges = cv2.morphologyEx(clip.truths[6], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    assert results[6].confidence[edges].mean() < results[6].confidence[~edges].mean()


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("size", [(2, 1), (700, 9), (11, 301)])
def test_odd_sizes_and_blank_frames(clip, preset, size):
    labels = (np.arange(size[0] * size[1]) < size[0] * size[1] / 2).astype(np.uint8).reshape(size[::-1])
    for path in clip.images.iterdir():
        path.unlink()
    for k in range(3):
        cv2.imwrite(str(clip.images / f"{k}.png"), np.zeros((*labels.shape, 3), np.uint8))
    for k in (0, 2):
        cv2.imwrite(str(clip.keys / f"{k}.png"), labels)
    middle = list(propagate(clip, preset))[1]
    assert (middle.labels == labels).mean() > 0.9
    assert np.isfinite(middle.confidence).all()


def test_void_is_filled_in_and_is_no_class(clip):
    clip.add_keys(0)
    half_void = clip.truths[6].copy()
    half_void[:, :55] = 255
    cv2.imwrite(str(clip.keys / "6.png"), half_void)
    cv2.imwrite(str(clip.keys / "13.png"), np.full_like(half_void, 255))
    results = list(propagate(clip))
    assert ball_overlap(results, clip.truths).min() > 0.75
    assert results[6].confidence[:, 55:].min() == 1 > results[6].confidence[:, :55].max()


def test_one_key_is_enough(clip):
    clip.add_keys(11)
    assert ball_overlap(list(propagate(clip)), clip.truths).min() > 0.75


def test_frames_larger_than_the_working_size_get_masks_of_their_own_size(clip):
    clip.add_keys(0, 13)
    assert ball_overlap(list(propagate(clip, pixels=64 * 64)), clip.truths).min() > 0.8


def test_threads_do_not_change_the_result(clip):
    clip.add_keys(0, 13)
    one, three = ([result.confidence for result in propagate(clip, threads=threads)] for threads in (1, 3))
    assert np.array_equal(one, three)


def test_no_more_than_one_span_is_read_ahead(clip):
    clip.add_keys(0, 4, 8)
    read = []

    @contextmanager
    def counting():
        with open_recorded(clip.images) as frames:
            yield (read.append(frame.index) or frame for frame in frames)

    results = propagate(clip, "paper", source=counting)
    read.clear()
    assert [max(read) for _ in results] == [4, 4, 4, 4, 4, 8, 8, 8, 8, 10, 10, 12, 12, 13]


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("5", np.zeros((36, 64), np.uint8), "5.png is 64x36, but its picture is 128x72"),
        ("14", np.zeros((72, 128), np.uint8), "14.png names no frame; the 14 frames read run from 0 to 13"),
        ("000005", np.zeros((72, 128), np.uint8), "000005.png names no frame"),
    ],
)
def test_a_key_that_does_not_fit_is_refused_before_any_work(clip, name, mask, message):
    clip.add_keys(0, 13)
    cv2.imwrite(str(clip.keys / f"{name}.png"), mask)
    with pytest.raises(InputError, match=message):
        propagate(clip)


def test_a_key_that_the_stride_skips_is_refused(clip):
    clip.add_keys(0, 13)
    with pytest.raises(InputError, match=r"13\.png names no frame.*`stride`"):
        propagate(clip, source=partial(open_recorded, clip.images, stride=2))


def test_keys_with_nothing_to_tell_apart_are_refused(clip):
    with pytest.raises(InputError, match="no key masks"):
        propagate(clip)
    cv2.imwrite(str(clip.keys / "0.png"), np.uint8(clip.truths[0] == 7) * 255)
    with pytest.raises(InputError, match=r"only one class.*`binary`"):
        propagate(clip)


def test_a_gap_too_long_for_memory_is_refused(clip):
    clip.add_keys(0, 2, 13)
    with pytest.raises(InputError, match="keys 2 and 13 are 11 frames apart"):
        propagate(clip, memory_gb=0.005)


def test_bad_settings_are_named(tmp_path):
    with pytest.raises(SettingsError, match="no preset 'fast'; choose one of: accurate, default, paper"):
        load_settings("fast")
    (tmp_path / "mine.toml").write_text("links.step = 4")
    with pytest.raises(SettingsError, match="links: patch must be odd and step must divide"):
        load_settings("paper", tmp_path / "mine.toml")
