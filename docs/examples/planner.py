"""Finds where the free ground ends in each column, as a planner would, and stops when it cannot see.

Usage: python planner.py tcp://127.0.0.1:5555
"""

import sys

import numpy as np

from skyground import Result, Subscriber
from skyground.models.classes import GROUND, UNKNOWN

LEAST_GROUND_POSTERIOR = 0.6
PATIENCE_SECONDS = 0.3


def lowest_obstacles(result: Result) -> np.ndarray:
    """For each column, the row of the lowest pixel that is not surely ground; -1 if all of it is ground.

    Unknown pixels have flat posteriors, so they count as obstacles. The vehicle's own body does not.
    """
    blocked = (result.segment_posteriors[:, GROUND] < LEAST_GROUND_POSTERIOR) & (result.segment_ids != -1)
    upward = result.paint(blocked)[::-1]
    return np.where(upward.any(axis=0), result.height - 1 - upward.argmax(axis=0), -1)


def advice(result: Result) -> str:
    """For the middle third of the picture."""
    columns = np.arange(result.width // 3, 2 * result.width // 3 + 1)
    rows = lowest_obstacles(result)[columns]
    if (result.labels[rows, columns] == UNKNOWN)[rows >= 0].any():
        return "stop: the way ahead cannot be seen"
    if not (result.labels[rows.max() + 1 :, columns] == GROUND).any():
        return "stop: no clear ground ahead"
    return f"frame {result.index}: clear ahead up to row {rows.max()} of {result.height}"


def main(endpoint: str) -> None:
    with Subscriber(endpoint) as results:
        while not results.ended:
            result = results.receive(timeout=PATIENCE_SECONDS)
            status = results.status
            if status.state != "ok":
                print(f"stop: {status.reason or status.state}", flush=True)
            else:
                print("stop: no new result" if result is None else advice(result), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
