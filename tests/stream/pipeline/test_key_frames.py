"""When a key frame's view comes into use, what a frame may cost, and ground that the encoder has not seen."""

import numpy as np
import pytest
from support.stages import Probe

from skyground import Labeler
from skyground.configs.settings import load_preset
from skyground.models.classes import GROUND, SKY
from skyground.models.encoder import SHIPPED_ENCODER, Encoder, Pass
from skyground.stream.sources.rendered import RenderedDrive

SETTINGS = load_preset("default").changed(
    {"encoder": {"pixels": 6000}, "key_frames": {"every_s": 0.2, "busy_every_s": 0.2}}
)


@pytest.mark.parametrize(
    ("gaps_ms", "ages"),
    [
        ([33] * 10, [0, 1, 2, 3, 4, 5, 6, 7, 2, 3, 4]),
        ([33] * 6 + [99] + [33] * 2, [0, 1, 2, 3, 4, 5, 6, 1, 2, 3]),
        ([100] * 5, [0, 1, 0, 1, 0, 1]),
    ],
    ids=["used two frames late", "no later for a dropped frame", "used at once on a slow camera"],
)
def test_a_pass_is(frames, gaps_ms, ages):
    probe = Probe(SETTINGS, ["encoder"], SHIPPED_ENCODER)
    views = [probe.update(frames[0].bgr, int(ms) * 10**6).scene.view for ms in np.cumsum([0, *gaps_ms])]
    assert [view.age_frames for view in views] == ages


def test_a_pass_can_start_on_the_frame_that_ends_the_last(frames):
    probe = Probe(
        SETTINGS.changed({"key_frames": {"every_s": 0.01, "busy_every_s": 0.01}}), ["encoder"], SHIPPED_ENCODER
    )
    views = [probe.update(frames[0].bgr, index * 40 * 10**6).scene.view for index in range(8)]
    assert [view.age_frames for view in views] == [0, 1, 2, 2, 3, 2, 3, 2]


@pytest.mark.parametrize("pass_seconds", [0.25, 0.9, 1.5])
def test_a_machine_that_fell_behind_pays_no_more_a_frame_and_catches_up(monkeypatch, pass_seconds):
    """A clock that only passes advance: they take `pass_seconds` under a CPU hog, and 0.05 s once it has gone."""
    sizes, begin = [], Encoder.begin
    monkeypatch.setattr(Encoder, "begin", lambda self, bgr, pixels, *_: sizes.append(pixels) or begin(self, bgr, 6000))
    drive, labeler, now, indices = RenderedDrive(160, 120, rate=30), Labeler(), 0.0, []
    while now < 8:
        indices.append(int(now * 30 + 1e-6))
        passes = len(sizes)
        labeler.update(drive.frame(indices[-1]).bgr, round(indices[-1] * 1e9 / 30))
        now += max((len(sizes) - passes) * (pass_seconds if now < 4 else 0.05), 1 / 30)
    assert set(sizes[1:]) == {labeler.settings.encoder.pixels}
    assert sum(index >= 7 * 30 for index in indices) >= 26


@pytest.mark.parametrize("preset", ["default", "fast"])
@pytest.mark.parametrize("appears_at", [7, 9, 12])
def test_what_appears_on_the_road_is_never_clear_ground(preset, appears_at):
    drive = RenderedDrive(traffic=False)
    labeler, crate = Labeler(preset, calibration=drive.calibration), np.s_[170:205, 140:180]
    for frame in (drive.frame(index) for index in range(appears_at + 3)):
        bgr = frame.bgr.copy()
        if frame.index >= appears_at:
            bgr[crate] = np.where(np.indices((35, 40, 1))[1] % 8, (30, 60, 170), (20, 30, 70))
        result = labeler.update(bgr, frame.stamp_ns)
        assert ((result.labels[crate] == GROUND).mean() > 0.5) == (frame.index < appears_at)
        assert (result.scan.ranges[len(result.scan.ranges) // 2] > 15) == (frame.index < appears_at)


@pytest.mark.parametrize("fading_frames", [1, 40])
def test_most_of_the_sky_is_left_out_of_a_pass_until_something_shows_in_it(monkeypatch, fading_frames):
    counts, finish = [], Pass.finish
    monkeypatch.setattr(Pass, "finish", lambda self: counts.append(len(self.tensors["kept"])) or finish(self))
    drive, labeler = RenderedDrive(speed=0, rate=10), Labeler()
    street = drive.frame(0).bgr
    bgr = np.vstack([np.broadcast_to(street[0, 160], (140, 320, 3)), street[:200]])
    for index in range(9):
        result = labeler.update(bgr, index * 10**8)
    assert (result.labels[:130] == SKY).all()
    assert (result.labels[-10:, 140:180] == GROUND).all()
    assert counts[-1] < 0.65 * 480
    clear, patch = bgr.copy(), np.s_[20:70, 20:110]
    for index in range(1, fading_frames + 9):
        share = min(index / fading_frames, 1)
        bgr[patch] = share * (street[100:150, :90] // 2) + (1 - share) * clear[patch]
        result = labeler.update(bgr, (8 + index) * 10**8)
    assert (result.labels[patch] != SKY).mean() > 0.8
