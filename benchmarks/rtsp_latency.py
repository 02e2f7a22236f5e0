"""Drops, and the time from a decoded frame to a subscriber, for 720p at 30 frames a second over RTSP.

Usage: PYTHONPATH=tests python benchmarks/rtsp_latency.py VIDEO
"""

import time
from itertools import islice
from pathlib import Path

import numpy as np
import typer
from rtsp_rig import cpu_seconds, encode_clip, rtsp_run

from skyground import Subscriber

RATE = 30


def main(video: Path, seconds: int = 40, preset: str = "default", threads: int = 2) -> None:
    clip = encode_clip(video, 1280, 720, RATE)
    with (
        rtsp_run(clip, RATE, "--preset", preset, "--threads", str(threads)) as (_, run, endpoint),
        Subscriber(endpoint, lossless=True, timeout=300) as results,
    ):
        *_, first = islice(results, RATE)  # a second to settle
        began, cpu_before, latencies = time.monotonic(), cpu_seconds(run), []
        for result in results:
            latencies.append((time.time_ns() - result.received_ns) / 1e6)
            if result.index >= first.index + seconds * RATE:
                break
        elapsed, cpu = time.monotonic() - began, cpu_seconds(run) - cpu_before
        resident = run.memory_info().rss
    sent = result.index - first.index
    print(f"{preset}, {threads} thread(s), model {result.model}: {sent} frames in {elapsed:.1f} s")
    print(f"dropped {sent - len(latencies)} ({1 - len(latencies) / sent:.2%})")
    print("latency ms: median {:.0f}, p99 {:.0f}, most {:.0f}".format(*np.percentile(latencies, [50, 99, 100])))
    print(f"CPU {cpu / elapsed:.0%} of a core, resident {resident / 1e6:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
