"""What a batch costs: two workers against one, bytes a frame, and memory against a drive's length."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import typer

from skyground.stream.recording import Recording

SKYGROUND = Path(sys.executable).with_name("skyground")

app = typer.Typer(no_args_is_help=True, add_completion=False)


def repeat(clip: Path, times: int, drive: Path) -> Path:
    """A longer drive of the same packets."""
    with av.open(clip) as source, av.open(drive, "w") as target:
        video = source.streams.video[0]
        stream = target.add_stream_from_template(video)
        for turn in range(times):
            source.seek(0)
            shift = turn * (video.duration or 0)
            for packet in source.demux(video):
                if packet.pts is not None and packet.dts is not None:
                    packet.stream, packet.pts, packet.dts = stream, packet.pts + shift, packet.dts + shift
                    target.mux(packet)
    return drive


def record(source: Path, recording: Path, *options: str) -> tuple[int, float, float]:
    """Frames, seconds of CPU and the peak of resident megabytes of one `run`."""
    command = [str(SKYGROUND), "run", str(source), "--record", str(recording), "--overwrite", *options]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise typer.Exit(1)
    with Recording(recording) as stored:
        return stored.count, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6  # Linux counts in KiB


@app.command()
def workers(clip: Path, times: int = 2) -> None:
    """Labels two drives, each CLIP played `times` times, with one worker and with two."""
    with TemporaryDirectory() as folder:
        drives = [repeat(clip, times, Path(folder, f"{name}.mp4")) for name in "ab"]
        record(clip, Path(folder, "warm.mcap"), "--end", "0.1")  # fills the kernel cache
        timings = []
        for count in (1, 2):
            command = [SKYGROUND, "batch", *drives, "--out", Path(folder, f"out{count}"), "--workers", str(count)]
            began = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
                lines = [(time.perf_counter(), line) for line in process.stdout or ()]
            if process.returncode:
                sys.exit("".join(line for _, line in lines))
            estimated = next(clock for clock, line in lines if line.startswith("To label"))
            finished = next(clock for clock, line in lines if line.startswith("[2/2]"))
            timings.append((finished - estimated, time.perf_counter() - began))
            print(f"{count} workers: {timings[-1][0]:.1f} s labelling, {timings[-1][1]:.1f} s in all")
        labelling, whole = (one / two for one, two in zip(*timings, strict=True))
        print(f"Two give {labelling:.2f} times one while labelling, and {whole:.2f} times with start-up")


@app.command()
def size(clips: list[Path]) -> None:
    """Bytes a frame of each clip's recording, without and with the ROS messages."""
    with TemporaryDirectory() as folder:
        recording = Path(folder, "a.mcap")
        for clip in clips:
            for options in ([], ["--record-ros"]):
                frames, _, _ = record(clip, recording, *options)
                print(f"{clip.name} {' '.join(options)}: {recording.stat().st_size / frames / 1e3:.1f} kB a frame")


@app.command()
def memory(clip: Path) -> None:
    """Peak memory for CLIP, and for a drive ten times as long."""
    with TemporaryDirectory() as folder:
        recording = Path(folder, "a.mcap")
        record(clip, recording, "--end", "0.1")  # fills the kernel cache: compiling has a peak of its own
        for times in (1, 10):
            frames, seconds, megabytes = record(repeat(clip, times, Path(folder, f"{times}.mp4")), recording)
            print(f"{frames} frames: {megabytes:.0f} MB, {seconds:.1f} s of CPU")


if __name__ == "__main__":
    app()
