import numpy as np

from skyground.configs.settings import KeyFrameSettings
from skyground.stream.pipeline.schedule import Decision, Schedule

SETTINGS = KeyFrameSettings(interval=10, least_mean_interval=7, burst=4, novelty=14, alarm=40, nominal_fps=18)


def key_frames(mismatches, fps=30, busy=False):
    schedule, keys = Schedule(SETTINGS), [0]
    for index, mismatch in enumerate(mismatches, 1):
        if schedule.review(mismatch, 1 / fps, busy) is not Decision.WAIT:
            keys.append(index)
    return keys[1:]


def calm(frames):
    return np.ones((frames, 60, 84), np.float32)


def test_a_calm_scene_keeps_the_interval():
    assert key_frames(calm(35)) == [10, 20, 30]


def test_a_slow_camera_gets_key_frames_by_time():
    assert key_frames(calm(7), fps=3) == [2, 4, 6]


def test_something_new_brings_a_key_frame_at_once():
    mismatches = calm(30)
    mismatches[13, 12:24, 12:24] = 40
    assert key_frames(mismatches) == [10, 14, 24]


def test_constant_surprise_stays_within_the_budget():
    rng = np.random.default_rng(0)
    mismatches = (250 * (rng.random((210, 10, 14)) < 0.01)).astype(np.float32).repeat(6, 1).repeat(6, 2)
    assert 210 / 10 < len(key_frames(mismatches)) <= 210 / 7 + SETTINGS.burst + 1


def test_only_a_leap_cuts_into_a_pass():
    mismatches = calm(9)
    mismatches[:, 12:24, 12:24] = np.array([10, 30, 50, 70, 90, 10, 10, 90, 90])[:, None, None]
    assert key_frames(mismatches, busy=True) == [8]


def test_a_busy_roadside_leaves_passes_for_a_real_surprise():
    mismatches = calm(120)
    mismatches[:, :, :18] = 30
    quiet = key_frames(mismatches)
    assert set(np.diff(quiet[-5:])) == {10}
    mismatches[quiet[-2] + 2, 24:36, 48:60] = 40
    assert quiet[-2] + 3 in key_frames(mismatches)
