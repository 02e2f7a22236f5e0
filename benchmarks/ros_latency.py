"""The time from publishing an image to receiving its scan, for 640x360 at 30 frames a second.

Usage: .ci/ros_env build/ros; PYTHONPATH=tests .ci/in_ros build/ros .venv/bin/python benchmarks/ros_latency.py VIDEO
"""

import signal
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import psutil
import typer
from sensor_msgs.msg import Image, LaserScan, PointCloud2
from support.ros import image_message, ros_peer, stamp_of

from skyground.stream.geometry.lens import Lens
from skyground.stream.sources.recorded import open_recorded

SIZE, RATE = (640, 360), 30
SEMANTIC = {"kinds": Image, "kind_confidence": Image, "points": PointCloud2}


def main(video: Path, seconds: int = 40, preset: str = "default", threads: int = 2, semantic: bool = False) -> None:
    """With --semantic, it also takes what Nav2's semantic layer does."""
    with open_recorded(video) as source:
        images = [image_message(cv2.resize(frame.bgr, SIZE), 0) for frame in islice(source, 10 * RATE)]
    images = cycle(images + images[-2:0:-1])  # to and fro, so that there is no cut
    command = [Path(sys.executable).with_name("skyground"), "ros", "--preset", preset, "--threads", str(threads)]
    with ros_peer() as peer, subprocess.Popen(command) as node:
        peer.watched, latencies = node, []
        peer.mount(1.4, 3)
        peer.describe("/camera_info", Lens.from_fov(70, *SIZE))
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
            for index in range(1, seconds * RATE + 1):
                send()
                peer.spin(began + index / RATE - time.monotonic())
            peer.spin(0.5)
            cpu = sum(psutil.Process(node.pid).cpu_times()[:2]) - cpu_before
        finally:
            node.send_signal(signal.SIGINT)
    print(f"{preset}, {threads} thread(s): {len(latencies)} scans of {seconds * RATE} images, CPU {cpu / seconds:.0%}")
    print("latency ms: median {:.0f}, p99 {:.0f}, most {:.0f}".format(*np.percentile(latencies, [50, 99, 100]) / 1e6))


if __name__ == "__main__":
    typer.run(main)
