"""What a watched live view adds to the time that a frame takes: `python benchmarks/live_view.py`.

Another process asks for pictures as the page does. Short spells with and without it take turns, so that other load on
the machine weighs on both alike.
"""

import json
import multiprocessing
import statistics
import time
from multiprocessing.synchronize import Event
from urllib.request import ProxyHandler, build_opener

from skyground import Labeler
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.pages.view import LiveView

POLL_SECONDS = 0.066
SPELL_FRAMES, ROUNDS = 48, 6


def watch(url: str, watching: Event) -> None:
    opener = build_opener(ProxyHandler({}))
    while watching.wait():
        start = time.monotonic()
        with opener.open(f"{url}api/snapshot?camera=") as response:
            json.load(response)
        time.sleep(max(0, start + POLL_SECONDS - time.monotonic()))


def main() -> None:
    frames = list(RenderedDrive(1280, 720, count=SPELL_FRAMES))
    labeler = Labeler()
    labeler.warm_up()
    context = multiprocessing.get_context("spawn")
    watching = context.Event()
    spells: dict[str, list[float]] = {"unwatched": [], "watched": []}
    with LiveView(port=0) as view:
        viewer = context.Process(target=watch, args=(view.url, watching), daemon=True)
        viewer.start()
        for _ in range(ROUNDS):
            for name, switch in [("unwatched", watching.clear), ("watched", watching.set)]:
                switch()
                labeler.reset()
                start = time.perf_counter()
                for frame in frames:
                    view.write(labeler.update(frame.bgr, frame.stamp_ns), frame)
                spells[name].append((time.perf_counter() - start) / SPELL_FRAMES)
        viewer.terminate()
    for name, seconds in spells.items():
        print(f"{name}: {1000 * statistics.median(seconds):.1f} ms a frame at 1280x720")


if __name__ == "__main__":
    main()
