import cv2
import numpy as np
import pytest
import treelite

from skyground.configs.loading import read_toml, validate
from skyground.errors import SettingsError
from skyground.models.classes import GROUND, OBJECT
from skyground.stream.pipeline.objects.motion_features import COLUMNS
from skyground.stream.sources.rendered.textures import noise
from skyground.tools.commands import train_motion
from skyground.tools.training.moving.cutouts import pasted
from skyground.tools.training.moving.footage import HINTS, Hint
from skyground.tools.training.moving.shots import MOVING, STILL, Shot


def test_the_command_writes_trees_and_replaces_none_unasked(tmp_path):
    labels = np.full((120, 160), GROUND, np.uint8)
    labels[30:90, 40:100] = OBJECT
    for name, picture in (
        ("images", np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)),
        ("labels", labels),
    ):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "a.png"), picture)
    train_motion.command([tmp_path], tmp_path / "moving.tl", takes=1, streets=1)
    assert treelite.Model.deserialize(tmp_path / "moving.tl").num_feature == len(COLUMNS)
    with pytest.raises(SettingsError, match="--overwrite"):
        train_motion.command([tmp_path], tmp_path / "moving.tl")


def test_a_pasted_thing_is_called_still_only_if_it_keeps_to_the_ground():
    rng = np.random.default_rng(0)
    grass = (120 + 30 * noise(rng, 256, 32)).clip(0, 255).astype(np.uint8).repeat(3, 2)
    ground = np.full((256, 256), GROUND, np.uint8)
    shot = Shot([np.roll(grass, 4 * i, 1) for i in range(4)], [ground] * 4, [0 * ground] * 4, 10, False, False)
    slips = {STILL: [], MOVING: []}
    for _ in range(25):
        truths = pasted(shot, [np.full((60, 60, 4), 255, np.uint8)], rng).truths
        for truth, found in slips.items():
            before, after = np.roll(truths[1] == truth, 8, 1)[:, 20:-20], (truths[3] == truth)[:, 20:-20]
            if after.any():
                found.append((before != after).sum() / (before | after).sum())
    assert np.median(slips[STILL]) < 0.03 < 0.1 < np.median(slips[MOVING])


def test_the_shipped_hints_are_valid():
    assert all(validate(Hint, hint, HINTS).starts for hints in read_toml(HINTS).values() for hint in hints)
