"""Propagating kinds, and things too thin for the working size."""

import shutil
from functools import partial

import cv2
import numpy as np
import pytest

from skyground import propagate
from skyground.configs.propagation.settings import load_settings
from skyground.errors import InputError, SettingsError
from skyground.models.classes import GROUND, OBJECT, SKY, SOLID, UNKNOWN
from skyground.models.kinds import SHIPPED_KINDS
from skyground.models.labelsets.folders import labelled_pictures
from skyground.models.labelsets.keys import read_keys
from skyground.models.labelsets.kinds_txt import legend_text
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.propagation.plan import PropagationPlan


def add_kind_keys(clip, legend):
    """Classes everywhere, and a kind on the ball alone."""
    (clip.keys / "kinds").mkdir()
    (clip.keys / "kinds.txt").write_text(legend)
    for k in (0, 4):
        truth = clip.truths[k]
        cv2.imwrite(str(clip.keys / f"{k}.png"), np.uint8([GROUND, 0, 0, SKY, 0, 0, 0, OBJECT])[truth])
        cv2.imwrite(str(clip.keys / f"kinds/{k}.png"), np.where(truth == 7, 1, UNKNOWN).astype(np.uint8))


def test_the_output_is_a_labelled_folder_and_a_key_folder(clip):
    add_kind_keys(clip, "0 road\n1 beach ball object")
    shutil.rmtree(clip.labels)
    for k in range(5, 14):
        (clip.images / f"{k}.png").unlink()
    propagate(clip.images, clip.keys, masks=clip.labels, kind_masks=clip.root / "kinds", config=clip.config, threads=1)

    picture = labelled_pictures(clip.root)[2]
    bgr, labels = picture.read()
    ids = picture.read_kinds(bgr)
    for truth, name, label in ((7, "beach ball", OBJECT), (3, "sky", SKY), (0, "ground", GROUND)):
        there = clip.truths[2] == truth
        assert picture.legend.names[np.bincount(ids[there]).argmax()] == (name,)
        assert (labels[there] == label).mean() > 0.85
    assert read_keys(clip.root / "kinds", SHIPPED_KINDS).legend.kinds["beach ball"] == OBJECT


def test_the_class_mask_counts_where_a_kind_mask_says_background(clip):
    add_kind_keys(clip, "0 background\n1 ball object")
    cv2.imwrite(str(clip.keys / "kinds/0.png"), (clip.truths[0] == 7).astype(np.uint8))
    keys = read_keys(clip.keys)
    assert np.array_equal(keys.legend.classes()[keys["0"].read()], cv2.imread(str(clip.keys / "0.png"), 0))


@pytest.mark.parametrize(("legend", "message"), [("1 ball", "needs a class"), ("0 road", "does not list")])
def test_keys_with_a_wrong_legend_are_refused(clip, legend, message):
    add_kind_keys(clip, legend)
    with pytest.raises(InputError, match=message):
        propagate(clip.images, clip.keys, masks=clip.root / "out")


def test_bare_numbers_are_given_no_names(clip):
    clip.add_keys(0, 13)
    assert read_keys(clip.keys, SHIPPED_KINDS).legend is None
    with pytest.raises(SettingsError, match="needs keys that have names"):
        propagate(clip.images, clip.keys, kind_masks=clip.root / "out")


def test_an_export_keeps_its_names_in_the_legend(clip):
    cv2.imwrite(str(clip.keys / "0.png"), np.uint8([[0, 1, 2]]))
    (clip.keys / "class_names.txt").write_text("_background_\ncow\nPerson\n")
    legend = legend_text(read_keys(clip.keys).legend)
    assert legend == "0 background\n1 cow\n2 person object\n"


def test_a_pole_narrower_than_a_working_pixel_survives(tmp_path):
    for name in ("images", "keys"):
        (tmp_path / name).mkdir()
    for k in range(5):
        truth = np.repeat(np.uint8([SKY, GROUND]), 180)[:, None].repeat(480, 1)
        truth[30:300, 200 + 4 * k : 202 + 4 * k] = SOLID
        cv2.imwrite(str(tmp_path / f"images/{k}.png"), np.uint8([(230, 190, 150), (90, 140, 100), (40, 40, 40)])[truth])
        if k in (0, 4):
            cv2.imwrite(str(tmp_path / f"keys/{k}.png"), truth)
    (tmp_path / "small.toml").write_text("pixels = 12000\nencoder.tokens = 100")
    settings = load_settings("default", tmp_path / "small.toml")
    plan = PropagationPlan(partial(open_recorded, tmp_path / "images"), read_keys(tmp_path / "keys"), settings)
    pole = list(plan.run())[2].labels == SOLID
    assert pole[30:300, 208:210].mean() > 0.9
    assert pole.sum() < 1.2 * 2 * 270
