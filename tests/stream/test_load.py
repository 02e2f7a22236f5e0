import pytest

from skyground.configs.settings import load_preset
from skyground.stream.load import LoadWatch


def advice(preset, frame_seconds, pass_seconds, seconds=30, lost_every=None):
    """A camera of 30 frames a second, of which the newest is always taken."""
    settings = load_preset(preset)
    watch, said, now, last_pass, taken, lost = LoadWatch(settings), [], 0.0, 0.0, 0, 0
    while now < seconds:
        has_pass = bool(pass_seconds) and now - last_pass >= settings.key_frames.busy_every_s
        cost, last_pass = frame_seconds + has_pass * pass_seconds, now if has_pass else last_pass
        now, taken, lost = now + max(cost, 1 / 30), taken + 1, lost + bool(lost_every and taken % lost_every == 0)
        said.append(watch.add(now, cost, has_pass, max(int(30 * now) - taken, 0) + lost))
    return [line for line in said if line]


def test_a_machine_that_keeps_up_hears_nothing_even_if_the_network_loses_frames():
    assert advice("default", 0.003, 0.03) == advice("default", 0.003, 0.03, lost_every=3) == []


@pytest.mark.parametrize(
    ("preset", "frame_seconds", "pass_seconds", "fits"),
    [
        ("accurate", 0.006, 0.15, "the preset default would fit"),
        ("default", 0.006, 0.25, "the preset fast would fit"),
        ("default", 0.04, 1.5, "no preset"),
        ("fast", 0.02, 0.4, "no preset"),
        ("paper", 0.2, 0, "default and fast"),
    ],
)
def test_a_slow_machine_is_told_once_what_would_fit(preset, frame_seconds, pass_seconds, fits):
    (line,) = advice(preset, frame_seconds, pass_seconds)
    assert fits in line
