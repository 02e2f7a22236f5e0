"""The example planner never calls a way clear that it cannot see."""

import runpy
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

from skyground import Result
from skyground.stream.transport.status import STATES, Status

PLANNER = Path(__file__).parents[2] / "docs/examples/planner.py"
GROUND, CAR, UNKNOWN, BODY = range(4)


def said(capsys, rows, state="ok"):
    result = Result(
        index=0,
        stamp_ns=0,
        width=3,
        height=len(rows),
        segment_map=np.uint16(rows)[:, None].repeat(3, axis=1),
        segment_ids=np.array([5, 6, 7, -1]),
        segment_weights=np.uint8([[0, 255, 0, 0, 0], [0, 0, 0, 0, 255], [0] * 5, [0] * 5]),
    )
    results = MagicMock(ended=False, status=Status(camera="camera", state=state))
    results.__enter__.return_value = results
    results.receive.side_effect = lambda timeout: setattr(results, "ended", True) or result
    main = runpy.run_path(str(PLANNER))["main"]
    main.__globals__["Subscriber"] = lambda endpoint: results
    main("")
    return capsys.readouterr().out


@pytest.mark.parametrize("state", STATES)
def test_only_a_fit_camera_gives_a_clear_way(capsys, state):
    expected = "frame 0: clear ahead up to row 1 of 4\n" if state == "ok" else f"stop: {state}\n"
    assert said(capsys, [UNKNOWN, CAR, GROUND, BODY], state) == expected


@pytest.mark.parametrize(
    "rows", [[UNKNOWN] * 3, [CAR, GROUND, UNKNOWN], [CAR, UNKNOWN, GROUND], [GROUND, CAR, BODY], [BODY] * 3]
)
def test_a_blind_or_blocked_way_is_a_stop(capsys, rows):
    assert said(capsys, rows).startswith("stop: ")
