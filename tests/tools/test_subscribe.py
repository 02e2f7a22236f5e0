import json
from dataclasses import replace

import numpy as np
from support.samples import Working, full_result, make_result
from typer.testing import CliRunner

from skyground.stream.geometry.obstacles import nearest_in_words
from skyground.stream.loop import Run
from skyground.stream.transport.publisher import Publisher
from skyground.tools.cli import build_app


def printed(*options):
    full = full_result()
    full = replace(full, scan=replace(full.scan, ranges=np.float32([np.nan, -np.inf, 7.25] + [np.inf] * 177)))
    with Publisher("tcp://127.0.0.1:*", wait_for=1, lossless=True) as publisher:

        def publish(stop):
            with Run(publisher=publisher) as run:
                run.republish([full, make_result(1)], {"camera": []}, realtime=False)

        words = ["subscribe", publisher.endpoint, *options]
        with Working(publish):
            return CliRunner().invoke(build_app(words), words, catch_exceptions=False).stdout.splitlines()[:2]


def test_a_line_tells_of_kinds_things_and_the_scan():
    full, plain = printed()
    assert all(words in full for words in ("ground", "road", "3 things (1 moving)", "2.5 m/s", "1.6 m behind left"))
    assert "nearest" not in plain


def test_a_camera_that_ranges_nothing_does_not_say_that_no_obstacle_is_seen():
    full = full_result()
    scans = [replace(full.scan, ranges=np.full_like(full.scan.ranges, value)) for value in (np.inf, np.nan)]
    assert [nearest_in_words(make_result(scan=scan)) for scan in scans] == ["none seen", "unknown"]


def test_json_is_strict_and_never_writes_the_unseen_as_clear():
    def refuse(constant):
        raise AssertionError(constant)

    full, plain = (json.loads(line, parse_constant=refuse) for line in printed("--json"))
    assert full["scan"]["ranges"][:4] == [None, "blocked", 7.25, "clear"]
    assert full["kinds"]["road"] > 0
    assert [(thing["moving"], thing["position"]) for thing in full["things"][::2]] == [(0.8, [4.1, 1.3]), (None, None)]
    assert [thing["time_to_contact"] for thing in full["things"]] == [2.75, "never", None]
    assert (full["things"][0]["velocity"], full["ego"]["speed"]) == ([-1.5, 0.25], 2.5)
    assert (plain["scan"], plain["things"], plain["ego"]) == (None, [], None)
