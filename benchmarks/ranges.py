"""The scan's error against distance on rendered drives with bumps, and what it costs. Run with no arguments."""

import time

import numpy as np
from tabulate import tabulate

from skyground import Labeler
from skyground.stream.sources.rendered import RenderedDrive

# Height in metres, pitch in degrees, speed in metres a second.
CAMERAS = [(0.3, 0, 1.5), (0.8, 10, 3), (1.6, 0, 8), (2.5, 15, 8), (2.5, 35, 4)]
BANDS = [(0, 5), (5, 10), (10, 20), (20, 40)]
FRAMES, RATE = 60, 20


def scans(drive):
    """Each frame's scan, and the CPU seconds that it added."""
    labeler, clocks = Labeler(calibration=drive.calibration), []
    for frame in drive:
        trace = labeler.trace(frame.bgr, frame.stamp_ns, lap=lambda stage: clocks.append(time.thread_time()))
        yield trace.result.scan, clocks[-1] - clocks[-2]


def main():
    rows = []
    for seed, (height, pitch, speed) in enumerate(CAMERAS, 100):
        mounting = {"height_m": height, "pitch_deg": pitch, "bumps_deg": 1.0}
        drive = RenderedDrive(640, 360, rate=RATE, count=FRAMES, seed=seed, speed=speed, **mounting)
        found, seconds = zip(*scans(drive), strict=True)
        said = np.array([scan.ranges for scan in found])
        truth = np.array([drive.ranges(index, scan.bearings) for index, scan in enumerate(found)])
        reach = np.array([[scan.range_max] for scan in found])
        cells = []
        for near, far in BANDS:
            scored = (truth >= near) & (truth < far) & (truth < 0.9 * reach) & (said > 0)
            errors = said[scored] / truth[scored] - 1
            cells.append(f"{np.median(abs(errors)):.0%} / {np.mean(errors > 0.25):.0%}" if len(errors) > 50 else "")
        rows.append([f"{height} m, {pitch} deg", f"{np.median(reach):.0f} m", *cells, 1e3 * np.median(seconds)])
    print("Median error / share more than a quarter too far")
    print(tabulate(rows, ["Camera", "Reach", *(f"{a}-{b} m" for a, b in BANDS), "ms"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
