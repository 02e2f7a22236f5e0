"""The ROS node's cost, and the time from publishing an image to receiving its scan, by preset, size and frame rate.

Usage: .ci/ros_env build/ros; PYTHONPATH=tests .ci/in_ros build/ros .venv/bin/python benchmarks/ros_latency.py CLIP
"""

import signal
import subprocess
import sys
import time
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np
import psutil
import typer
from interfaces import PRESETS, RATES, SIZES, to_and_fro
from sensor_msgs.msg import Image, LaserScan, PointCloud2
from support.ros import image_message, ros_peer, stamp_of

from skyground.stream.geometry.lens import Lens
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.tables import table
from skyground.tools.ros.installation import make_room_for_clouds

SEMANTIC = {"kinds": Image, "kind_confidence": Image, "points": PointCloud2}


def measure(clip, preset, size, rate, seconds, threads, semantic):
    """The percentage of images that get a scan, that of a core, and the median and p99 latency in ms."""
    with open_recorded(clip, stride=30 // rate) as source:
        images = [image_message(cv2.resize(frame.bgr, size), 0) for frame in islice(source, 3 * rate)]
    images = to_and_fro(images)
    command = [Path(sys.executable).with_name("skyground"), "ros", "--preset", preset, "--threads", str(threads)]
    with ros_peer() as peer, subprocess.Popen(command) as node:
        peer.watched, latencies = node, []
        peer.mount(1.4, 3)
        peer.describe("/camera_info", Lens.from_fov(70, *size))
        publisher = peer.node.create_publisher(Image, "/image", 1)
        peer.node.create_subscription(
            LaserScan, "/skyground/camera/scan", lambda scan: latencies.append(time.time_ns() - stamp_of(scan)), 10
        )
        for name, kind in SEMANTIC.items() if semantic else ():
            peer.node.create_subscription(kind, f"/skyground/camera/{name}", lambda _: None, 1, raw=True)

        def send() -> None:
            image = next(images)
            image.header.stamp.sec, image.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
            publisher.publish(image)

        try:
            peer.wait(lambda: len(latencies) > 10, send, seconds=300)
            peer.spin(0.5)
            latencies.clear()
            began, cpu_before = time.monotonic(), sum(psutil.Process(node.pid).cpu_times()[:2])
            for index in range(1, seconds * rate + 1):
                send()
                peer.spin(began + index / rate - time.monotonic())
            peer.spin(0.5)
            cpu = sum(psutil.Process(node.pid).cpu_times()[:2]) - cpu_before
        finally:
            node.send_signal(signal.SIGINT)
    return 100 * len(latencies) / seconds / rate, 100 * cpu / seconds, *np.percentile(latencies, [50, 99]) / 1e6


def main(clip: Path, seconds: int = 10, threads: int = 2, semantic: bool = False) -> None:
    """CLIP has about 30 frames a second. With --semantic, it also takes what Nav2's semantic layer does."""
    make_room_for_clouds()  # the camera needs the profile too
    rows = [
        (preset, "{}x{}".format(*size), rate, *measure(clip, preset, size, rate, seconds, threads, semantic))
        for preset, size, rate in product(PRESETS, SIZES, RATES)
    ]
    print(table(("Preset", "Size", "Frames a second", "Labelled, %", "CPU, %", "Median ms", "p99 ms"), rows, 0))


if __name__ == "__main__":
    typer.run(main)
