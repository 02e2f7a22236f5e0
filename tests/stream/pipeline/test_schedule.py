import numpy as np
import pytest

from skyground.configs.settings import KeyFrameSettings
from skyground.stream.pipeline.observe.schedule import Schedule

SETTINGS = KeyFrameSettings(every_s=0.4, busy_every_s=0.2, change=0.1)


def key_frames(count, fps=30, changed=0.0, new_at=(), busy=False):
    schedule = Schedule(SETTINGS)
    return [index for index in range(1, count + 1) if schedule.is_due(1 / fps, changed, index in new_at, busy)]


@pytest.mark.parametrize("fps", [5, 10, 25, 30, 60])
def test_key_frames_go_by_time_and_come_sooner_when_the_picture_changes(fps):
    assert set(np.diff([0, *key_frames(9 * fps, fps)]) / fps) == {0.4}
    assert set(np.diff([0, *key_frames(9 * fps, fps, changed=0.2)]) / fps) == {0.2}


def test_something_new_on_the_ground_brings_a_key_frame_at_once():
    assert key_frames(30, new_at=[14]) == [12, 14, 26]


def test_constant_surprise_stays_within_the_budget():
    assert 10 / 0.2 <= len(key_frames(300, changed=1, new_at=range(301))) <= 10 / 0.2 + 3


def test_nothing_cuts_into_a_pass():
    assert key_frames(30, new_at=[14], busy=True) == []


@pytest.mark.parametrize("fps", [10, 12, 22, 25, 30])
def test_routine_passes_never_use_up_the_chance_of_an_urgent_one(fps):
    for new_at in range(20 * fps, 21 * fps):
        assert new_at in key_frames(new_at, fps, changed=0.2, new_at=[new_at])
