"""Tells how far a robot may drive straight ahead, in metres, and stops when it cannot know.

Usage: skyground run SOURCE --calibration front.toml
       python planner.py tcp://127.0.0.1:5555
"""

import math
import sys
import time

import numpy as np

from skyground import Result, Subscriber

HALF_WIDTH = 0.5  # metres: half the robot's width, and a margin
STOPPING_DISTANCE = 1.0  # metres
PATIENCE_SECONDS = 0.3  # on another machine than the publisher's, keep the two clocks in step


def advice(result: Result) -> str:
    """For the lane straight ahead of the camera. What lies nearer than the camera can see needs another sensor."""
    if (scan := result.scan) is None:
        return "stop: no calibration"
    view = min(-scan.bearings[0], scan.bearings[-1], math.pi / 2)
    near = max(scan.range_min, HALF_WIDTH / math.sin(view)) if view > 0 else math.inf  # the whole lane is in view
    leaves = HALF_WIDTH / np.maximum(np.abs(np.sin(scan.bearings)), 1e-6)  # where each bearing leaves the lane
    if near >= scan.range_max or np.isnan(scan.ranges[leaves >= near]).any():
        return "stop: the way ahead cannot be seen"
    if np.isneginf(scan.ranges).any():  # it may be anywhere nearer, and every bearing starts in the lane
        return "stop: something is too near to place"

    ranges = np.minimum(scan.ranges, scan.range_max)
    far = (ranges * np.cos(scan.bearings))[ranges <= leaves].min(initial=scan.range_max)
    if far <= max(near, STOPPING_DISTANCE):
        return "stop: no clear ground ahead"
    return f"frame {result.index}: clear ahead from {near:.1f} to {far:.1f} m"


def main(endpoint: str) -> None:
    with Subscriber(endpoint) as results:
        while not results.ended:
            result = results.receive(timeout=PATIENCE_SECONDS)
            status = results.status
            if status.state != "ok":
                print(f"stop: {status.reason or status.state}", flush=True)
            elif result is None or time.time() - result.received_ns / 1e9 > PATIENCE_SECONDS:
                print("stop: no fresh result", flush=True)
            else:
                print(advice(result), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
