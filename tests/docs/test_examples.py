"""The docs' examples work as they are."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.samples import PlainLabeler, frames, full_result, make_result, ragged_result

from skyground import Subscriber
from skyground.configs.cameras import load_cameras
from skyground.stream.loop import Run, label_stream
from skyground.stream.transport.encryption import make_keys
from skyground.stream.transport.publisher import Publisher

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_the_cpp_subscriber_reads_what_python_reads(program, tmp_path):
    if not all(Path("/usr/include", header).exists() for header in ("zmq.hpp", "msgpack.hpp", "zlib.h")):
        pytest.skip("needs Debian's cppzmq-dev, libmsgpack-cxx-dev and zlib1g-dev")
    build = [program("g++"), "-std=c++17", "-Wall", "-Werror", "-DMSGPACK_NO_BOOST", EXAMPLES / "subscriber.cpp"]
    subprocess.run([*build, "-o", tmp_path / "subscriber", "-lzmq", "-lz"], check=True)
    results = [ragged_result(), make_result(8, segments=1, shape=(3, 600)), make_result(9, segments=700)]
    results += [full_result(10), full_result(11, things=0)]

    with Publisher("tcp://127.0.0.1:*", wait_for=1, lossless=True) as publisher:
        client = subprocess.Popen([tmp_path / "subscriber", publisher.endpoint], stdout=subprocess.PIPE, text=True)
        with Run(publisher=publisher) as run:
            run.republish(results, {"camera": []}, realtime=False)
    lines = client.communicate(timeout=60)[0].splitlines()

    assert client.returncode == 0
    for line, result in zip(lines, results, strict=True):
        pixels = [np.count_nonzero(result.labels == label) for label in (0, 1, 2, 3, 4, 255)]
        head, kinds, moving, things, nearest = (part.strip() for part in line.split("|"))
        assert list(map(int, head.split())) == [result.index, result.stamp_ns, result.segment_ids[-1], *pixels]
        counts = [f"{name}={np.count_nonzero(result.kinds == kind)}" for kind, name in enumerate(result.kind_names)]
        assert (kinds.split(), int(moving)) == (counts, np.count_nonzero(result.moving > 0.5))
        places = [f"@{thing.position[0]:g},{thing.position[1]:g}" if thing.position else "" for thing in result.things]
        assert things.split() == [f"{each.kind}#{each.id}{at}" for each, at in zip(result.things, places, strict=True)]
        if result.scan:
            ranges = result.scan.ranges
            assert list(map(float, nearest.split())) == pytest.approx(
                [np.nanmin(ranges), np.isnan(ranges).sum(), ranges[90]], 1e-5
            )


def test_the_planner_follows_an_uncalibrated_run_to_its_end():
    with Publisher("tcp://127.0.0.1:*", wait_for=1, lossless=True) as publisher:
        planner = subprocess.Popen([sys.executable, EXAMPLES / "planner.py", publisher.endpoint], stdout=-1, text=True)
        label_stream(frames(15), PlainLabeler(0.03), publisher=publisher)
    said = planner.communicate(timeout=60)[0]
    assert said.startswith("stop: ")
    assert "clear ahead" not in said
    assert planner.returncode == 0


def test_the_services_credentials_are_all_the_keys_that_a_publisher_needs(tmp_path):
    make_keys(tmp_path / "keys")
    unit = (EXAMPLES / "skyground.service").read_text()
    for name, file in re.findall(r"LoadCredential=(.+):/etc/skyground/(.+)", unit):
        shutil.copy(tmp_path / file, tmp_path / name)
    with (
        Publisher("tcp://127.0.0.1:*", wait_for=1, lossless=True, keys=tmp_path) as publisher,
        Subscriber(publisher.endpoint, keys=tmp_path / "keys", timeout=30) as subscriber,
    ):
        label_stream(frames(1), PlainLabeler(), publisher=publisher)
        assert next(subscriber).index == 0


def test_the_example_cameras_load():
    cameras = load_cameras(EXAMPLES / "cameras.toml")
    assert (cameras["rear"].rotate, cameras["rear"].options["framerate"]) == (180, "30")
