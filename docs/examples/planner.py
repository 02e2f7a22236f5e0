"""Tells how far a robot may drive straight ahead, in metres, and stops when it cannot know.

Usage: skyground run SOURCE --calibration front.toml
       python planner.py tcp://127.0.0.1:5555
"""

import sys
import time

from skyground import Result, Subscriber

WIDTH = 1.0  # metres: the robot's width, and a margin
STOPPING_DISTANCE = 1.0  # metres
PATIENCE_SECONDS = 0.3  # on another machine than the publisher's, keep the two clocks in step


def advice(result: Result) -> str:
    if result.map is None:
        return "stop: no calibration"
    # Until the robot has moved, no camera has seen the ground just before it. That needs another sensor.
    far = result.map.clear_ahead(WIDTH, unseen=max(result.scan.range_min, WIDTH) + 0.2)
    return f"frame {result.index}: clear for {far:.1f} m" if far > STOPPING_DISTANCE else "stop: no clear ground ahead"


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
