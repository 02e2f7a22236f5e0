"""Does the main job with the Skyground that this Python has installed: a video in, and every frame to a subscriber."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import skyground

SKYGROUND = Path(sys.executable).with_name("skyground")
FRAMES = 50  # two seconds of the demo
PATIENCE = 300  # seconds


def free_endpoint() -> str:
    """Two of these checks run side by side."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def main() -> None:
    if not Path(skyground.__file__).is_relative_to(sys.prefix):
        sys.exit(f"this is the checkout's Skyground, not an installed one: {skyground.__file__}")
    subprocess.run([SKYGROUND, "--help"], check=True, stdout=subprocess.DEVNULL)
    subprocess.run([SKYGROUND, "demo", "--seconds", "2", "--publish", free_endpoint()], check=True, timeout=PATIENCE)

    endpoint = free_endpoint()
    with subprocess.Popen([SKYGROUND, "run", "skyground-demo.mp4", "--publish", endpoint, "--wait-for", "1"]) as run:
        try:
            subscribe = [str(SKYGROUND), "subscribe", endpoint, "--json", "--timeout", "60"]
            lines = subprocess.check_output(subscribe, text=True, timeout=PATIENCE).splitlines()
            status = run.wait(PATIENCE)
        finally:
            run.kill()
    indices = [json.loads(line)["index"] for line in lines]
    if status or indices != list(range(FRAMES)):
        sys.exit(f"expected frames 0 to {FRAMES - 1}; run ended with status {status}, and these arrived: {indices}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
