"""Bundles and settings: round trips, and the errors that damage and typing mistakes get."""

import itertools
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from skyground import Labeler
from skyground.configs.settings import PRESETS, load_preset
from skyground.errors import ModelError, OutputError, SettingsError
from skyground.models.bundle import load_bundle, open_model, save_bundle
from skyground.models.encoder import WEIGHTS


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "bundle"
    save_bundle(open_model("default", None), folder)
    return folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "moved")


def test_a_saved_bundle_is_whole_and_labels_alike(copy, frames):
    assert all(path.parent == copy for path in load_bundle(copy).encoder.files)
    moved, shipped = (labeler.update(frames[0].bgr, 0) for labeler in (Labeler(model=str(copy)), Labeler()))
    assert np.array_equal(moved.posteriors, shipped.posteriors)


def test_replacing_a_bundle_removes_its_files_and_no_others(copy):
    (copy / "mine.onnx").write_text("the user's")
    save_bundle(open_model("paper", None), copy, overwrite=True)
    assert [path.name for path in copy.iterdir() if path.suffix in (".onnx", ".npz")] == ["mine.onnx"]


@pytest.mark.parametrize("first", [True, False], ids=["first save", "overwrite"])
def test_a_kill_at_any_step_leaves_a_whole_bundle_and_lets_the_save_be_run_again(tmp_path, monkeypatch, first):
    """A copy of the folder, taken after each change to it, is what a kill there would leave."""
    old, folder, states = open_model("paper", None), tmp_path / "mine", []
    new = replace(old, trees=replace(old.trees, main=old.trees.sub_vertical, sub_vertical=old.trees.main))
    folder.mkdir() if first else save_bundle(old, folder)
    numbers = itertools.count()

    def watched(change):
        def run(*arguments, **options):
            outcome = change(*arguments, **options)
            states.append(shutil.copytree(folder, tmp_path / str(next(numbers)), copy_function=os.link))
            return outcome

        return run

    with monkeypatch.context() as patch:
        for owner, name in [(shutil, "copyfile"), *((Path, n) for n in ("write_bytes", "rename", "replace", "unlink"))]:
            patch.setattr(owner, name, watched(getattr(owner, name)))
        save_bundle(new, folder, overwrite=True)
    digest = load_bundle(folder).digest
    names = {"manifest.json", "main.tl", "sub_vertical.tl", "homogeneity.tl", "moving.tl"}
    assert len(states) > 10
    for state in states[:-1]:
        assert first or load_bundle(state).digest in (old.digest, digest)
        save_bundle(new, state, overwrite=not first)
        assert (load_bundle(state).digest, {path.name for path in state.iterdir()}) == (digest, names)


def test_a_bundle_brings_its_own_settings():
    assert Labeler(model=WEIGHTS / "paper").settings == Labeler("paper").settings


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_shipped_models_were_trained_with_their_presets(preset):
    bundle = open_model(preset, None)
    assert (bundle.settings, bundle.trees.groups) == (load_preset(preset), load_preset(preset).training.features)


def test_shipped_weights_are_under_37_mb():
    assert (
        sum(path.stat().st_size for path in WEIGHTS.rglob("*") if path.is_file()) < 37e6
    )  # leaves the code 3 MB of 40


def edit_manifest(**changes):
    def edit(folder):
        path = folder / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "has no manifest.json"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "damaged"),
        (lambda folder: (folder / "main.tl").unlink(), "main.tl is missing"),
        (lambda folder: (folder / "homogeneity.tl").write_bytes(b"x"), "homogeneity.tl does not match"),
        (lambda folder: (folder / "moving.tl").write_bytes(b"x"), "moving.tl does not match"),
        (lambda folder: (folder / "head.onnx").write_bytes(b""), "head.onnx does not match"),
        (edit_manifest(format=4), "format 4 bundle"),
        (edit_manifest(columns=["area"]), "columns"),
        (edit_manifest(temperature=0), "temperature"),
        (edit_manifest(encoder=None), "encoder"),
    ],
)
def test_damage_is_named_in_one_line(copy, damage, cause):
    damage(copy)
    with pytest.raises(ModelError, match=cause) as caught:
        Labeler(model=copy)
    assert "\n" not in str(caught.value)


def test_nothing_is_overwritten_unasked_and_only_bundles_ever(copy, tmp_path):
    paper, digest = open_model("paper", None), load_bundle(copy).digest
    with pytest.raises(OutputError, match="`overwrite`"):
        save_bundle(paper, copy)
    with pytest.raises(OutputError, match="not a model bundle"):
        save_bundle(paper, tmp_path, overwrite=True)
    assert load_bundle(copy).digest == digest
    save_bundle(paper, copy, overwrite=True)
    assert load_bundle(copy).digest == paper.digest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[window]\nframe = 3", "window.frame: no such setting"),
        ("[window]\nframes = 0", "window.frames: .* greater than or equal to 1"),
        ("[hierarchy]\nlevels = [0.15]", "hierarchy.levels.0: a level is"),
        ("[segmenter]\nmerge_limit = nan", "segmenter.merge_limit"),
        ('[runtime]\nprovider = "Abacus"', "runtime.provider: .* no Abacus"),
        ("[window", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(SettingsError, match=cause):
        Labeler(config=tmp_path / "mine.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_by_notepad_is_read(tmp_path, encoding):
    (tmp_path / "mine.toml").write_bytes("[window]\r\nframes = 3\r\n".encode(encoding))
    assert load_preset("paper").configured(tmp_path / "mine.toml").window.frames == 3


@pytest.mark.parametrize(
    ("arguments", "cause"), [({"preset": "best"}, "choose one of: accurate, default"), ({"threads": 0}, "threads")]
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(SettingsError, match=cause):
        Labeler(**arguments)


def test_a_bundle_records_its_schedule_and_not_the_machine(tmp_path):
    paper = open_model("paper", None)
    tuned = {"key_frames": {"every_s": 3}, "window": {"frames": 7}}
    save_bundle(replace(paper, settings=paper.settings.changed(tuned | {"runtime": {"scorer": "tl2cgen"}})), tmp_path)
    assert load_bundle(tmp_path).settings == paper.settings.changed(tuned)
    assert "memory" in json.loads((tmp_path / "manifest.json").read_text())["settings"]["key_frames"]


def test_the_motion_trees_are_part_of_the_hash(tmp_path):
    paper = open_model("paper", None)
    save_bundle(
        replace(paper, motion=shutil.copy(WEIGHTS / "fast/main.tl", tmp_path / "moving.tl")), tmp_path / "other"
    )
    assert load_bundle(tmp_path / "other").digest != paper.digest
