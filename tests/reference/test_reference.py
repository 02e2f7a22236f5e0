"""A rendered drive through the real loop, against stored results and against its true labels.

After a change that is meant to alter results, `make reference` stores them afresh.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from skyground import Labeler, Recording
from skyground.kernels.segments import region_graph
from skyground.models.trees.classifier import Classifier
from skyground.stream.geometry.kinematics import Kinematics
from skyground.stream.geometry.mapping import Mapper
from skyground.stream.geometry.odometry import Odometer
from skyground.stream.geometry.pitch import PitchFollower
from skyground.stream.loop import label_stream
from skyground.stream.pipeline import labeler as stages
from skyground.stream.pipeline import ranging
from skyground.stream.pipeline.label.kinds import KindPosteriors
from skyground.stream.pipeline.label.segmenter import Segmenter
from skyground.stream.pipeline.label.window import Window
from skyground.stream.pipeline.objects.grouping import Grouping
from skyground.stream.pipeline.objects.motion import Motion
from skyground.stream.pipeline.objects.tracking import Track, Tracker
from skyground.stream.pipeline.observe.flow import FlowTracker
from skyground.stream.pipeline.observe.schedule import Schedule
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.evaluation.metrics import Confusion

# The most that each figure of `differences` may be. One machine repeats itself to the bit. Other CPUs and libraries
# round differently, which moves some boundaries.
LIMITS = {
    "labels": 0.03,
    "kinds": 0.04,
    "posteriors": 0.015,
    "steadiness": 0.1,
    "outlines": 0.05,
    "motion": 0.1,
    "things": 0.25,
    "scan": 0.1,
    "speed": 0.05,
    "map": 0.1,
    "positions": 0.1,
    "closing": 0.2,
}
FLOORS = {"default": (80, 70), "fast": (77, 59), "accurate": (80, 70), "paper": (85, 78)}  # mIoU and object IoU

DRIVE = RenderedDrive(count=30, seed=4, car_enters_at=10)
COVERED = slice(24, 27)  # frames in which a third of the lens is


def replay(preset, path):
    frames = list(DRIVE)
    frames[COVERED] = [replace(frame, bgr=frame.bgr * (np.arange(320) > 100)[:, None]) for frame in frames[COVERED]]
    with Recorder(path, settings={}, model="") as recorder:
        label_stream(frames, Labeler(preset, threads=2, calibration=DRIVE.calibration), sinks=[recorder])
    with Recording(path) as recording:
        return list(recording)


def summary(results):
    def maps(name, scale=1):
        return np.array([np.nan_to_num(scale * getattr(result, name)[1::4, 1::4]) for result in results])

    posteriors, things = maps("posteriors"), [thing for result in results for thing in result.things[:2]]
    things = [thing for thing in things if thing.velocity and thing.time_to_contact]
    return {
        **{name: maps(name).astype(np.int16) for name in ("labels", "kinds", "instances")},
        "posteriors": np.rint(255 * posteriors[::5]).astype(np.uint8),
        "unsteadiness": np.median(np.abs(np.diff(np.log(posteriors.max(axis=3)), axis=0)).clip(max=0.02).mean((1, 2))),
        "outline": np.mean([np.diff(result.segment_map) != 0 for result in results]),
        "moving": maps("moving", 255).astype(np.uint8),
        "ranges": np.array([result.scan.ranges for result in results], np.float16),
        "speeds": np.array([result.ego.speed if result.ego else 0 for result in results], np.float16),
        "map": results[COVERED.start - 1].map.occupancy,
        "positions": np.median([np.hypot(*thing.position) for thing in things] or 0),
        "closing": np.median([(thing.velocity[0], 1 / thing.time_to_contact) for thing in things] or 0, axis=0),
    }


def differences(ours, stored):
    """Shares, of which 0 is the same. Things may be numbered otherwise, as long as each keeps to one number."""
    objects = (ours["instances"] >= 0) | (stored["instances"] >= 0)
    pairs, areas = np.unique([ours["instances"][objects], stored["instances"][objects]], axis=1, return_counts=True)
    alike = min(sum(areas[side == number].max() for number in set(side) - {-1}) for side in pairs)
    return {
        **{name: (ours[name] != stored[name]).mean() for name in ("labels", "kinds")},
        "posteriors": np.abs(ours["posteriors"] / 255 - stored["posteriors"] / 255).mean(),
        "steadiness": abs(ours["unsteadiness"] / stored["unsteadiness"] - 1),
        "outlines": abs(ours["outline"] / stored["outline"] - 1),
        "motion": np.abs(ours["moving"] / 255 - stored["moving"] / 255)[objects].mean(),
        "things": 1 - alike / objects.sum(),
        "scan": 1 - np.isclose(ours["ranges"], stored["ranges"], rtol=0.1, equal_nan=True).mean(),
        "speed": np.median(np.abs(ours["speeds"] - stored["speeds"])) / stored["speeds"].max(),
        "map": (ours["map"] != stored["map"]).sum() / (stored["map"] >= 0).sum(),
        **{name: np.abs(ours[name] / stored[name] - 1).max() for name in ("positions", "closing")},
    }


def astray(preset, results):
    with np.load(Path(__file__).with_name(f"{preset}.npz")) as stored:
        return {name: value for name, value in differences(summary(results), stored).items() if value > LIMITS[name]}


@pytest.fixture(scope="module", params=FLOORS)
def preset(request):
    return request.param


@pytest.fixture(scope="module")
def results(preset, tmp_path_factory):
    return replay(preset, tmp_path_factory.mktemp(preset) / "replay.mcap")


def test_results_are_the_stored_ones(preset, results, request):
    if request.config.getoption("--renew-reference"):
        np.savez_compressed(Path(__file__).with_name(f"{preset}.npz"), **summary(results))
    assert astray(preset, results) == {}


def test_accuracy_stays_above_its_floor(preset, results):
    confusion = Confusion()
    for result in results[: COVERED.start]:
        confusion.add(result.labels, DRIVE.labels(result.index))
    figures = confusion.figures()
    assert figures["miou"] >= FLOORS[preset][0]
    assert figures["object_iou"] >= FLOORS[preset][1]


# For each stage: what is patched, what stands in for it given the real one, and a figure that must then show it.
FAULTS = {
    "flow": (FlowTracker, "_measure", lambda real, *args: 0 * real(*args), "motion"),
    "key frames": (Schedule, "is_due", lambda *_, **__: False, "positions"),
    "segmenter": (Segmenter, "_outgrown", lambda real, *args: real(*args) | True, "outlines"),
    "features": (stages, "describe", lambda real, *args: np.roll(real(*args), 1, axis=1), "labels"),
    "trees": (Classifier, "class_margins", lambda real, *args: tuple(0.5 * part for part in real(*args)), "posteriors"),
    "visibility": (
        stages,
        "judge_visibility",
        lambda real, *args: replace(seen := real(*args), barred=seen.barred & False),
        "labels",
    ),
    "window": (Window, "advance", lambda _, self, overlaps, posteriors: posteriors, "steadiness"),
    "kinds": (KindPosteriors, "advance", lambda real, *args: real(*args)[:, ::-1].copy(), "kinds"),
    "tracking": (Tracker, "_match", lambda real, *args: np.full_like(real(*args), -1), "things"),
    "grouping": (Grouping, "advance", lambda real, *args: replace(o := real(*args), owners=o.owners[::-1]), "things"),
    "motion": (Motion, "advance", lambda real, *args: 0 * real(*args), "motion"),
    "pitch": (PitchFollower, "correct", lambda real, self, pitch, error: real(self, pitch + 0.04, error), "scan"),
    "scan": (ranging, "look", lambda real, rays, pitch, *args: real(rays, pitch - 0.03, *args), "scan"),
    "odometry": (Odometer, "_match", lambda real, *args: (speed := real(*args)) and 1.2 * speed, "speed"),
    "placing": (ranging, "place", lambda real, rays, pitch, *args: real(rays, pitch + 0.05, *args), "positions"),
    "kinematics": (Kinematics, "_predict", lambda real, self, ego, seconds: real(self, ego, 2 * seconds), "closing"),
    "time to contact": (Track, "grow", lambda real, self, factor, seconds: real(self, factor**2, seconds), "closing"),
    "map": (Mapper, "_move", lambda real, self, ego, seconds: real(self, None, seconds), "map"),
}


@pytest.mark.parametrize("stage", FAULTS)
def test_the_replay_fails_when_a_stage_is_broken(stage, monkeypatch, tmp_path):
    owner, name, fault, figure = FAULTS[stage]
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: fault(real, *args, **more))
    assert figure in astray("default", replay("default", tmp_path / "replay.mcap"))


def test_the_replay_fails_when_the_hierarchy_merges_the_least_alike(monkeypatch, tmp_path):
    real = region_graph.region_distances
    monkeypatch.setattr(region_graph, "region_distances", lambda *args: 1 / (1 + real(*args)))
    assert "posteriors" in astray("paper", replay("paper", tmp_path / "replay.mcap"))
