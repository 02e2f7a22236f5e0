"""Files written by released versions stand for those that users hold. They must always open: never write them again.

The bundle, the recording and the message come from one run at 6085494. `labels.png` stacks that run's labels.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from skyground import Labeler, Recording
from skyground.configs.settings import DEPLOYMENT_TABLES, Settings
from skyground.models.migration import from_format_1
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.transport.wire import decode_result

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
    assert labeler.model_hash == MODEL
    assert (np.array([result.labels for result in results]) == labels).mean() > 0.96


@pytest.mark.parametrize(("preset", "interval", "recent"), [("default", 12, 1), ("fast", 20, 1), ("paper", 12, 5)])
def test_a_bundle_of_format_1_gets_every_setting_of_its_day(preset, interval, recent):
    manifest = json.loads((HERE / "bundle-1/manifest.json").read_text()) | {"preset": preset}
    settings = from_format_1(manifest)["settings"]
    assert (settings["key_frames"]["interval"], settings["window"]["recent"]) == (interval, recent)
    # A setting that is added later needs a value for these bundles too, or they would take the new default.
    for table, names in Settings().model_dump(exclude=set(DEPLOYMENT_TABLES)).items():
        assert settings[table].keys() == names.keys() or settings[table] == {"tokens_per_frame": 0}
