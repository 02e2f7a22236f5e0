"""A long run whose RTSP server is killed and stalled in turn, while subscribers come, stall and go.

Usage: PYTHONPATH=tests python benchmarks/rtsp_soak.py VIDEO
"""

import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import typer
from rtsp_rig import cpu_seconds, encode_clip, rtsp_run
from support.servers import Background, RtspServer, wait_until

from skyground import Subscriber

MEMORY_TOLERANCE = 0.05


@dataclass
class Outage:
    stale_after: float  # seconds from the fault
    back_after: float  # seconds from the server's return
    idle_cpu: float  # share of a core


def memory(run: psutil.Process) -> tuple[int, int]:
    """Bytes resident, and those of them that no file backs. The kernel may drop the rest and read it in again."""
    held = run.memory_info()
    return held.rss, held.rss - held.shared


class Visitors(Background):
    """A new subscriber every three seconds, which stays a minute. The lossless ones stop reading and fill up."""

    def __init__(self, endpoint: str, run: psutil.Process) -> None:
        self._endpoint, self._run = endpoint, run
        self._present: deque[Subscriber] = deque()
        self.count = 0
        self.memory: list[tuple[int, int]] = []

    def step(self) -> None:
        self.count += 1
        self._present.append(Subscriber(self._endpoint, lossless=self.count % 4 == 0))
        if len(self._present) > 20:
            self._present.popleft().close()
        self.memory.append(memory(self._run))
        self.stop.wait(3)


def seconds_until(condition: Callable[[], object]) -> float:
    began = time.monotonic()
    wait_until(condition, 60)
    return time.monotonic() - began


def outage(server: RtspServer, run: psutil.Process, subscriber: Subscriber, kill: bool, seconds: float) -> Outage:
    (server.kill if kill else server.stall)()
    stale_after = seconds_until(lambda: subscriber.status.state == "stale")
    cpu_before = cpu_seconds(run)
    time.sleep(seconds)
    idle_cpu = (cpu_seconds(run) - cpu_before) / seconds
    subscriber.receive(0)
    (server.start if kill else server.resume)()
    back_after = seconds_until(lambda: subscriber.receive(0) and subscriber.status.state == "ok")
    return Outage(stale_after, back_after, idle_cpu)


def main(video: Path, minutes: float = 30, faults: int = 20, rate: int = 5, settle: float = 120) -> None:
    lengths = random.Random(0)
    with (
        rtsp_run(encode_clip(video, 640, 360, rate), rate) as (server, run, endpoint),
        Subscriber(endpoint, timeout=300) as subscriber,
    ):
        model = next(subscriber).model
        began, outages = time.monotonic(), []
        with Visitors(endpoint, run) as visitors:
            time.sleep(settle)
            settled, baseline = len(visitors.memory), np.array(memory(run))
            handles = run.num_threads(), run.num_fds()
            for fault in range(faults):
                outages.append(outage(server, run, subscriber, kill=fault % 2 == 0, seconds=lengths.uniform(1, 15)))
                print(f"fault {fault + 1}: {outages[-1]}, {np.divide(memory(run), 1e6).round(1)} MB", flush=True)
                next_fault = began + settle + (60 * minutes - settle) * (fault + 1) / faults
                time.sleep(max(0, next_fault - time.monotonic()))
        status, growth = subscriber.status, np.max(visitors.memory[settled:], axis=0) / baseline - 1
        print(f"threads and open files: {handles} at first, {run.num_threads(), run.num_fds()} at the end")
        server.stall()
        wait_until(lambda: "does not answer" in subscriber.status.reason)
        run.terminate()
        exit_after = seconds_until(lambda: run.poll() is not None)

    print(f"model {model}: {status.frames} results, {status.reconnects} reconnections, {visitors.count} subscribers")
    print(
        f"{len(outages)} faults recovered; at worst stale after {max(o.stale_after for o in outages):.2f} s, ", end=""
    )
    print(f"back after {max(o.back_after for o in outages):.1f} s, idle at {max(o.idle_cpu for o in outages):.1%}")
    for kind, held, grown in zip(("resident", "anonymous"), baseline, growth, strict=True):
        print(f"{kind} {held / 1e6:.1f} MB after {settle:g} s; at most {grown:+.1%} since")
    print(f"SIGTERM with the server stalled: exit {run.returncode} after {exit_after:.2f} s")
    raise typer.Exit(bool(growth.max() > MEMORY_TOLERANCE) or run.returncode != 0)


if __name__ == "__main__":
    typer.run(main)
