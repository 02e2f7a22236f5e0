"""A real RTSP camera on loopback with `skyground run` reading it, for the live benchmarks."""

import multiprocessing
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import psutil
from support.servers import Feeder, RtspServer, encode, unused_port

SKYGROUND = [sys.executable, "-c", "from skyground.tools.cli import main; main()"]


def encode_clip(video: Path, width: int, height: int, rate: int) -> bytes:
    """Encoded beforehand, as a camera's own chip would, with a key frame a second.

    It plays forward and then back, since a plain loop would hold a cut every few seconds, which no camera has.
    """
    with av.open(video) as source:
        pictures = [frame.to_ndarray(format="bgr24", width=width, height=height) for frame in source.decode(video=0)]
    return encode(pictures + pictures[-2:0:-1], "h264", rate, key_every=rate, preset="veryfast", crf="23")


def feed(url: str, clip: bytes, rate: int) -> None:
    with Feeder(url, clip, rate) as feeder:
        feeder.feeding.wait()
        # FFmpeg's sender leaves Nagle's algorithm on, which holds some frames for 40 ms and then sends two at once.
        for connection in psutil.Process().net_connections("tcp4"):
            with socket.fromfd(connection.fd, socket.AF_INET, socket.SOCK_STREAM) as own:
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        feeder.stop.wait()


@contextmanager
def rtsp_run(clip: bytes, rate: int, *options: str) -> Iterator[tuple[RtspServer, psutil.Popen, str]]:
    """The server, the running command and its endpoint."""
    endpoint = f"tcp://127.0.0.1:{unused_port()}"
    with tempfile.TemporaryDirectory() as folder, RtspServer(shutil.which("mediamtx"), Path(folder)) as server:
        feeder = multiprocessing.get_context("spawn").Process(target=feed, args=(server.url, clip, rate), daemon=True)
        feeder.start()
        run = psutil.Popen([*SKYGROUND, "run", server.url, "--publish", endpoint, *options], stdout=subprocess.DEVNULL)
        try:
            yield server, run, endpoint
        finally:
            feeder.kill()
            if run.poll() is None:
                run.terminate()
                run.wait()


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
