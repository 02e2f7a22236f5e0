"""A rendered drive through the real loop, against stored results and against its true labels.

After a change that is meant to alter results, `make reference` stores them afresh.
"""

from pathlib import Path

import numpy as np
import pytest

from skyground import Labeler, Recording
from skyground.stream.loop import label_stream
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.evaluation.metrics import Confusion

# One machine repeats itself to the bit. Other CPUs and libraries round differently, which moves some boundaries.
LEAST_AGREEMENT = 0.97  # of labels
MOST_POSTERIOR_ERROR = 0.015  # mean absolute
FLOORS = {"default": (80, 70), "fast": (77, 59), "paper": (85, 78)}  # mIoU and object IoU, in percent

DRIVE = {"count": 30, "seed": 4, "car_enters_at": 10}


@pytest.fixture(scope="module", params=FLOORS)
def preset(request):
    return request.param


@pytest.fixture(scope="module")
def results(preset, tmp_path_factory):
    path = tmp_path_factory.mktemp(preset) / "replay.mcap"
    with Recorder(path, settings={}, model="") as recorder:
        label_stream(RenderedDrive(**DRIVE), Labeler(preset, threads=2), sinks=[recorder])
    with Recording(path) as recording:
        return list(recording)


def test_results_are_the_stored_ones(preset, results, request):
    path = Path(__file__).with_name(f"{preset}.npz")
    posteriors = np.array([result.posteriors[1::3, 1::3] for result in results[::5]])
    labels = np.array([result.labels[1::3, 1::3] for result in results])
    if request.config.getoption("--renew-reference"):
        np.savez_compressed(path, labels=labels, posteriors=np.rint(255 * posteriors).astype(np.uint8))
    with np.load(path) as stored:
        assert (labels == stored["labels"]).mean() >= LEAST_AGREEMENT
        assert np.abs(posteriors - stored["posteriors"] / 255).mean() <= MOST_POSTERIOR_ERROR


def test_accuracy_stays_above_its_floor(preset, results):
    drive, confusion = RenderedDrive(**DRIVE), Confusion()
    for result in results:
        confusion.add(result.labels, drive.labels(result.index))
    figures = confusion.figures()
    assert figures["miou"] >= FLOORS[preset][0]
    assert figures["object_iou"] >= FLOORS[preset][1]
