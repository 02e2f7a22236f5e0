import threading
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from support.samples import full_result
from typer.testing import CliRunner

from skyground.errors import OutputError
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS
from skyground.models.labelsets.kinds_txt import legend_text
from skyground.models.labelsets.legend import Legend
from skyground.stream.sinks.masks import MaskWriter
from skyground.stream.sinks.recorder import Recorder
from skyground.tools.cli import build_app
from skyground.tools.running.outputs import Outputs

OWN = CLASSES_AS_KINDS | {"縁石": 1}


def write(folder, model=SHIPPED_KINDS, count=1, kinds=True):
    with MaskWriter(folder, overwrite=True, kinds=kinds) as masks:
        for index in range(count):
            masks.write(full_result(index, kinds=model), None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_recording_gives_kind_masks_and_their_legend(tmp_path):
    result = full_result(kinds=OWN, name="street")
    with Recorder(tmp_path / "a.mcap", settings={}, model="") as recorder:
        recorder.write(result, None)
    words = ["run", str(tmp_path / "a.mcap"), "--kind-masks", str(tmp_path / "kinds"), "--overwrite"]
    CliRunner().invoke(build_app(words), words, catch_exceptions=False)
    mask = tmp_path / "kinds/street.png"
    np.testing.assert_array_equal(cv2.imread(str(mask), cv2.IMREAD_UNCHANGED), result.kinds, strict=True)
    assert (tmp_path / "kinds/kinds.txt").read_text("utf-8") == legend_text(Legend.of(OWN))

    cv2.imwrite(str(mask), result.kinds)
    with pytest.raises(OutputError, match=r"street\.png was made or edited"):
        CliRunner().invoke(build_app(words), words, catch_exceptions=False)


def test_a_legend_goes_with_its_masks(tmp_path):
    write(tmp_path, count=2)
    write(tmp_path, OWN)
    assert contents(tmp_path).keys() == {"000000.png", "kinds.txt"}
    assert (tmp_path / "kinds.txt").read_text("utf-8") == legend_text(Legend.of(OWN))
    write(tmp_path, kinds=False)
    assert contents(tmp_path).keys() == {"000000.png"}


@pytest.mark.parametrize("count", [0, 2])
def test_a_users_legend_is_never_replaced(tmp_path, count):
    write(tmp_path, count=count)
    (tmp_path / "kinds.txt").write_text(legend_text(Legend.of(SHIPPED_KINDS)) + "13 kerb ground\n")
    before = contents(tmp_path)
    with pytest.raises(OutputError, match=r"kinds\.txt"):
        write(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("option", ["masks", "kind_masks"])
@pytest.mark.parametrize("name", ["000003", "rue"])
def test_a_picture_in_a_masks_way_is_refused_before_anything_is_removed(tmp_path, option, name):
    write(folder := tmp_path / "masks", count=5, kinds=option == "kind_masks")
    cv2.imwrite(str(folder / f"{name}.png"), np.zeros((4, 4), np.uint8))
    (tmp_path / "rue.jpg").touch()
    before, outputs = contents(folder), Outputs(**{option: folder}, overwrite=True)
    outputs.protect(tmp_path)
    with pytest.raises(OutputError, match=rf"{name}\.png was made or edited"), ExitStack() as files:
        outputs.open_files({"camera": 30}, files)
    assert contents(folder) == before


def test_kind_masks_replace_neither_the_source_nor_the_class_masks(tmp_path):
    outputs = Outputs(masks=tmp_path, kind_masks=tmp_path)
    with pytest.raises(OutputError, match="another output"), ExitStack() as files:
        outputs.open_files({"camera": 30}, files)
    outputs = Outputs(kind_masks=tmp_path, overwrite=True)
    outputs.protect(tmp_path)
    started = outputs.start(["camera"], count=1, stop=threading.Event())
    with pytest.raises(OutputError, match="replace the source"), started:
        pass
