"""Files written by released versions stand for those that users hold. They must always open: never write them again.

Those numbered 1 come from one run at 6085494, and `labels.png` stacks its labels. Those numbered 2 are from 7082259.
"""

import hashlib
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from skyground import Labeler, Recording
from skyground.models.bundle import load_bundle, save_bundle
from skyground.models.encoder import WEIGHTS
from skyground.models.migration import from_format_1
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.transport.wire import decode_result
from skyground.tools.finding.index import stored_index

HERE = Path(__file__).parent
MODEL = "4941021e77506339"


@pytest.fixture
def labels():
    return cv2.imread(str(HERE / "labels.png"), cv2.IMREAD_UNCHANGED).reshape(6, 120, 160)


def test_a_recording_of_format_1(labels):
    with Recording(HERE / "recording-1.mcap") as recording:
        assert (recording.model, recording.partial) == (MODEL, False)
        assert np.array_equal([result.labels for result in recording], labels)
        assert [result.index for result in recording.read(10**8)] == [3, 4, 5]


def test_a_message_of_wire_version_1(labels):
    result = decode_result((HERE / "wire-1.msgpack").read_bytes())
    assert (result.index, result.model) == (5, MODEL)
    assert np.array_equal(result.labels, labels[5])


def test_a_bundle_of_format_1_labels_as_it_did(labels):
    labeler = Labeler(model=HERE / "bundle-1")
    results = [labeler.update(frame.bgr, frame.stamp_ns) for frame in RenderedDrive(160, 120, count=6, seed=1)]
    assert (np.array([result.labels for result in results]) == labels).mean() > 0.96


@pytest.mark.parametrize(("preset", "leaves", "recent"), [("default", 16, 1), ("fast", 16, 1), ("paper", 32, 5)])
def test_a_bundle_of_format_1_gets_the_settings_of_its_day(preset, leaves, recent):
    manifest = json.loads((HERE / "bundle-1/manifest.json").read_text()) | {"preset": preset}
    settings = from_format_1(manifest)["settings"]
    assert (settings["training"]["leaves"], settings["window"]["recent"]) == (leaves, recent)


@pytest.fixture
def bundle_2(tmp_path):
    """The released `default`'s manifest and trees. Its 22 MB of graphs are not kept here, so today's stand in."""
    folder = shutil.copytree(HERE / "bundle-2", tmp_path / "bundle")
    manifest = json.loads((folder / "manifest.json").read_text())
    for (name,) in manifest["encoder"]["steps"]:
        graph = Path(shutil.copy(WEIGHTS / "encoder" / name, folder))
        manifest["sha256"][name] = hashlib.sha256(graph.read_bytes()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def test_a_bundle_of_format_2_labels_and_finds_things_and_can_be_saved_again(bundle_2, tmp_path):
    drive, labeler = RenderedDrive(count=14, seed=1), Labeler(model=bundle_2)
    *_, result = (labeler.update(frame.bgr, frame.stamp_ns) for frame in drive)
    assert (result.labels == drive.labels(13)).mean() > 0.9
    assert "vehicle" in {thing.kind for thing in result.things}
    assert labeler.settings.encoder.first_pixels == pytest.approx(260 * 14**2 * 2.6, abs=2)
    assert labeler.settings.encoder.obstacle_odds == pytest.approx(12 ** (1 / 1.8))
    save_bundle(load_bundle(bundle_2), tmp_path / "again")
    assert load_bundle(tmp_path / "again").settings == labeler.settings


def test_only_a_bundle_with_an_old_encoder_is_warned_of(bundle_2, caplog):
    load_bundle(HERE / "bundle-1")
    assert not caplog.records
    load_bundle(bundle_2)
    assert "has an old encoder" in caplog.text


def test_a_recording_of_format_2_keeps_its_things_and_its_index():
    with Recording(HERE / "recording-2.mcap") as recording:
        *_, last = recording
    assert last.scan and last.things
    assert [thing.is_moving for thing in last.things] == [thing.moving > 0.5 for thing in last.things]
    assert (last.instances == -1).all()
    (view,) = stored_index(HERE / "recording-2.mcap").views
    assert view.has_motion and "vehicle" in view.kinds
