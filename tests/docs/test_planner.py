"""The example planner never calls a way clear that it cannot see."""

import runpy
import time
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from support.samples import make_map, make_result

from skyground.stream.geometry.local_map import OBSTACLE, UNSEEN
from skyground.stream.geometry.scan import Scan
from skyground.stream.transport.status import STATES, Status

PLANNER = Path(__file__).parents[2] / "docs/examples/planner.py"
SCAN = Scan(np.zeros(1, np.float32), np.full(1, np.inf, np.float32), 2.0, 30.0)
ROAD = 1, 2, 20, -3, 3


def said(capsys, *patches, state="ok", age=-60):
    known = make_map(*patches) if patches else None
    result = make_result(scan=known and SCAN, map=known, received_ns=time.time_ns() - age * 10**9)
    results = MagicMock(ended=False, status=Status(camera="camera", state=state))
    results.__enter__.return_value = results
    results.receive.side_effect = lambda timeout: setattr(results, "ended", True) or result
    main = runpy.run_path(str(PLANNER))["main"]
    main.__globals__["Subscriber"] = lambda endpoint: results
    main("")
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize("state", STATES)
def test_only_a_fit_camera_gives_a_clear_way(capsys, state):
    expected = "frame 0: clear for 20.0 m" if state == "ok" else f"stop: {state}"
    assert said(capsys, ROAD, state=state) == expected


@pytest.mark.parametrize("value", [OBSTACLE, UNSEEN])
def test_the_way_ends_at_what_is_not_clear_in_the_lane_but_not_at_a_car_beside_it(capsys, value):
    assert said(capsys, ROAD, (OBSTACLE, -2, 3, -2, -0.6), (value, 8, 9, 0.4, 1)).endswith("clear for 8.0 m")


@pytest.mark.parametrize("patch", [(UNSEEN, 2, 3, 0, 0.1), (OBSTACLE, 0.5, 0.6, 0, 0.1), (OBSTACLE, 2, 2.4, -1, 1)])
def test_a_blind_or_blocked_way_is_a_stop(capsys, patch):
    assert said(capsys, ROAD, patch).startswith("stop: ")


def test_an_uncalibrated_or_old_result_is_a_stop(capsys):
    assert said(capsys) == "stop: no calibration"
    assert said(capsys, ROAD, age=1) == "stop: no fresh result"
