"""Tells how far a robot may drive straight ahead, in metres, and stops when it cannot know.

Usage: skyground run SOURCE --calibration front.toml
       python planner.py tcp://127.0.0.1:5555
"""

import sys
import time

from skyground import Result, Subscriber

WIDTH = 1.0  # metres: the robot's width, and a margin
STOPPING_DISTANCE = 1.0  # metres
MAX_AGE_SECONDS = 0.3  # on another machine than the publisher's, keep the two clocks in step


def advice(result: Result) -> str:
    if result.map is None:
        return "stop: no calibration"
    # The camera cannot see this near. Until the robot has moved, only another sensor can say what is there.
    blind = max(result.scan.range_min, WIDTH) + 0.2
    far = result.map.clear_ahead(WIDTH, unseen=blind)
    if far <= blind + STOPPING_DISTANCE:  # while it is still in view: the map soon forgets a mover that it cannot see
        return "stop: no clear ground ahead"
    return f"frame {result.index}: clear for {far:.1f} m"


def main(endpoint: str) -> None:
    with Subscriber(endpoint) as results:
        while not results.ended:
            result = results.receive(timeout=MAX_AGE_SECONDS)
            status = results.status
            if status.state != "ok":
                print(f"stop: {status.reason or status.state}", flush=True)
            elif result is None or time.time() - result.received_ns / 1e9 > MAX_AGE_SECONDS:
                print("stop: no fresh result", flush=True)
            else:
                print(advice(result), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
