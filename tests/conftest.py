"""Fixtures that every area shares, and the rule that CI skips nothing it could have installed."""

import io
import logging
import os
import shutil
import socket
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID
from skyground.tools.cli import main

COLOURS = np.array([(250, 200, 150), (90, 90, 90), (60, 80, 200), (40, 160, 40), (200, 30, 200)], np.uint8)
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NO_SHARED_DATA = "../shared/data is absent"
SKYGROUND = [sys.executable, "-c", "from skyground.tools.cli import main; main()"]

settings.register_profile(
    "quick", derandomize=True, max_examples=30, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--renew-reference", action="store_true", help="Store the reference replay's results afresh.")


def fail_if_skipped_in_ci(report):
    """The data is not the project's to hand out, so its absence is the one excuse."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if NO_SHARED_DATA not in reason:
            report.outcome, report.longrepr = "failed", f"CI allows no skips. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return SHARED_DATA


@pytest.fixture(scope="session")
def program():
    """`program("mediamtx")` is its path, or skips the test."""

    def find(name):
        return Path(shutil.which(name) or pytest.skip(f"{name} is not on PATH"))

    return find


@pytest.fixture(scope="session")
def free_port():
    def pick():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return pick


@pytest.fixture
def cli(monkeypatch):
    """`cli("run", path)` runs the command to its end in this process, which saves two seconds of loading."""

    def run(*arguments, cwd=None):
        out, err = io.StringIO(), io.StringIO()
        with monkeypatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.setattr(sys, "argv", ["skyground", *map(str, arguments)])
            patch.setattr(logging.root, "handlers", [])
            patch.chdir(cwd or Path.cwd())
            with pytest.raises(SystemExit) as end:
                main()
        logging.getLogger("skyground").setLevel(logging.NOTSET)
        status = end.value.code or 0
        if isinstance(status, str):  # as the interpreter does
            print(status, file=err)
            status = 1
        return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def cli_process():
    """The same in a process of its own."""

    def run(*arguments, **options):
        command = [*SKYGROUND, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)

    return run


@pytest.fixture
def start_cli():
    """`start_cli("run", path)` is a running process, which is killed when the test ends."""
    processes = []

    def start(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        processes.append(subprocess.Popen([*SKYGROUND, *map(str, arguments)], **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(scope="session")
def drive():
    from skyground.stream.sources.rendered import RenderedDrive

    return RenderedDrive(320, 240, count=40)


@pytest.fixture(scope="session")
def frames(drive):
    return list(drive)


@pytest.fixture
def street():
    """A picture whose colours give away its labels."""
    labels = np.full((120, 160), SKY, np.uint8)
    labels[30:, :70], labels[40:, 110:] = SOLID, POROUS
    labels[70:] = GROUND
    labels[50:85, 65:95] = OBJECT
    return COLOURS[labels], labels


@pytest.fixture
def labels_by_colour():
    return lambda bgr: np.abs(bgr[:, :, None].astype(int) - COLOURS).sum(3).argmin(2)
