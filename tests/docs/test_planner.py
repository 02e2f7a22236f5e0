"""The example planner never calls a way clear that it cannot see."""

import runpy
import time
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from support.samples import make_result

from skyground.stream.geometry.scan import Scan
from skyground.stream.transport.status import STATES, Status

PLANNER = Path(__file__).parents[2] / "docs/examples/planner.py"
DEGREES = np.arange(-44.75, 45, 0.5)


def scan(*blocks):
    """Clear from 2 to 30 m, but for `blocks` of degrees left and a range."""
    ranges = np.full(len(DEGREES), np.inf, np.float32)
    for degrees, metres in blocks:
        ranges[np.abs(DEGREES - degrees) < 0.5] = metres
    return Scan(np.radians(DEGREES).astype(np.float32), ranges, 2.0, 30.0)


def said(capsys, scan, state="ok", age=-60):
    result = make_result(scan=scan, received_ns=time.time_ns() - age * 10**9)
    results = MagicMock(ended=False, status=Status(camera="camera", state=state))
    results.__enter__.return_value = results
    results.receive.side_effect = lambda timeout: setattr(results, "ended", True) or result
    main = runpy.run_path(str(PLANNER))["main"]
    main.__globals__["Subscriber"] = lambda endpoint: results
    main("")
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize("state", STATES)
def test_only_a_fit_camera_gives_a_clear_way(capsys, state):
    expected = "frame 0: clear ahead from 2.0 to 30.0 m" if state == "ok" else f"stop: {state}"
    assert said(capsys, scan(), state) == expected


def test_the_way_ends_at_the_first_obstacle_within_the_robots_width(capsys):
    assert said(capsys, scan((-3, 8), (0, 12), (10, 4), (40, np.nan), (-30, 1.5))).endswith("2.0 to 8.0 m")


@pytest.mark.parametrize("block", [(0, np.nan), (12, np.nan), (0, -np.inf), (-19, -np.inf), (40, -np.inf), (19, 1.2)])
def test_a_blind_or_blocked_way_is_a_stop(capsys, block):
    assert said(capsys, scan(block)).startswith("stop: ")


def test_an_uncalibrated_or_old_result_is_a_stop(capsys):
    assert said(capsys, None) == "stop: no calibration"
    assert said(capsys, scan(), age=1) == "stop: no fresh result"
