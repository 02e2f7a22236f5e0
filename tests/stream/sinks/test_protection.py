"""No output replaces an input, and no two runs share one."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.media import made_up_result

from skyground.configs.propagation.settings import load_settings
from skyground.errors import OutputError
from skyground.models.bundle import check_destination
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sinks.reservation import reserve_file, reserve_folder
from skyground.stream.sinks.sink import protect_source
from skyground.tools.evaluation.propagation import report_propagation
from skyground.tools.running.outputs import Outputs


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "in.mp4 in-front.mp4 m/front/1.png m/front/o.mp4 bag/bag_0.mcap set/labels/1.png b/main.tl b/manifest.json"
    for path in map(Path, names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("precious")
    Path("soft.mp4").symlink_to("in.mp4")
    Path("hard.mp4").hardlink_to("in.mp4")
    Path("deep").symlink_to("m/front")
    Path("links").mkdir()
    Path("links/1.png").symlink_to("../m/front/1.png")


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("in.mp4", "new/../in.mp4"),
        ("in.mp4", "deep/../../new/../in.mp4"),
        ("in.mp4", "soft.mp4"),
        ("soft.mp4", "in.mp4"),
        ("in.mp4", "hard.mp4"),
        ("m/front", "new/../deep"),
        ("m/front/1.png", "m/front"),
        ("links", "m/front"),
        ("bag", "bag/bag_0.mcap"),
    ],
)
def test_an_output_that_is_a_source_under_any_spelling_is_refused(source, output):
    with pytest.raises(OutputError, match="replace the source"):
        protect_source(Path(source), None, Path("in-front.mp4"), Path(output))
    assert not Path("new").exists()


def test_outputs_may_lie_beside_a_source():
    with Recorder(recording := Path("m/front/r.mcap"), settings={}, model="") as recorder:
        recorder.write(made_up_result(0), None)
    protect_source(Path("in.mp4"), Path(), Path("in-front.mp4"), Path("new.mp4"))
    protect_source(Path("m/front"), Path("m"), Path("m/front/o.mp4"), recording)


@pytest.mark.parametrize(
    ("source", "option"), [("in-front.mp4", {"overlay": Path("in.mp4")}), ("m/front", {"masks": Path("m")})]
)
def test_an_output_is_checked_with_its_cameras_name(source, option):
    outputs = Outputs(**option, overwrite=True)
    outputs.protect(Path(source))
    started = outputs.start(["rear", "front"], count=1, stop=threading.Event())
    with pytest.raises(OutputError, match="replace the source"), started:
        pass


def test_a_bundle_is_not_replaced_unasked_under_another_spelling():
    with pytest.raises(OutputError, match="pass `overwrite`"):
        check_destination(Path("new/../b"), overwrite=False)


@pytest.mark.parametrize("name", ["1.png", "plot.png"])
def test_a_plot_stays_out_of_the_labels(name):
    with pytest.raises(OutputError, match="replace the source"):
        report_propagation(Path("set"), load_settings(), plot=Path("new/../set/labels", name), overwrite=True)


def test_a_run_holds_its_outputs_until_it_is_killed():
    code = """
from pathlib import Path
from skyground.stream.sinks.reservation import reserve_file, reserve_folder
with reserve_file(Path("a.mcap"), False), reserve_folder(Path("masks")):
    print(flush=True)
    input()
"""
    reservations = (lambda: reserve_file(Path("a.mcap"), False), lambda: reserve_folder(Path("masks")))
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline()
        for reserve in reservations:
            with pytest.raises(OutputError, match="in use by another run"), reserve():
                pass
        run.kill()
    for reserve in reservations:
        with reserve():
            pass
