"""The docs' examples work as they are."""

import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.samples import PlainLabeler, frames, make_result, ragged_result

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

    with Publisher("tcp://127.0.0.1:*", wait_for=1, lossless=True) as publisher:
        client = subprocess.Popen([tmp_path / "subscriber", publisher.endpoint], stdout=subprocess.PIPE, text=True)
        with Run(publisher=publisher) as run:
            run.republish(results, {"camera": []}, realtime=False)
    lines = client.communicate(timeout=60)[0].splitlines()

    assert client.returncode == 0
    for line, result in zip(lines, results, strict=True):
        pixels = [np.count_nonzero(result.labels == label) for label in (0, 1, 2, 3, 4, 255)]
        assert list(map(int, line.split())) == [result.index, result.stamp_ns, result.segment_ids[-1], *pixels]


def test_the_planner_finds_the_lowest_pixel_that_is_not_ground():
    ground, car, unknown, body = range(4)
    result = replace(
        make_result(width=4, height=3),
        segment_map=np.array([[ground, car, unknown, car], [ground, car, ground, ground], [ground] * 3 + [body]]),
        segment_ids=np.array([5, 6, 7, -1]),
        segment_weights=np.array([[0, 255, 0, 0, 0], [0, 0, 0, 0, 255], [0] * 5, [0] * 5], np.uint8),
    )
    assert runpy.run_path(str(EXAMPLES / "planner.py"))["lowest_obstacles"](result).tolist() == [-1, 1, 0, 0]


def test_the_planner_follows_a_run_to_its_end():
    with Publisher("tcp://127.0.0.1:*", wait_for=1, lossless=True) as publisher:
        planner = subprocess.Popen([sys.executable, EXAMPLES / "planner.py", publisher.endpoint], stdout=-1, text=True)
        label_stream(frames(15), PlainLabeler(0.03), publisher=publisher)
    assert "clear ahead up to row -1 of 128" in planner.communicate(timeout=60)[0]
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
