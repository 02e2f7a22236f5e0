"""`annotate` as users run it, with the shipped model."""

import re

import cv2
import numpy as np
import pytest

from skyground import Labeler
from skyground.errors import InputError
from skyground.models.classes import OBJECT
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.commands.annotate import command

expect = pytest.importorskip("playwright.sync_api").expect


def address(process):
    said = []
    for line in process.stderr:
        if found := re.search(r"http://\S+", line):
            return found[0]
        said.append(line)
    return pytest.fail("".join(said))


def test_annotation_outlives_a_killed_process(cli, start_cli, open_tab, tmp_path):
    drive = RenderedDrive(count=6)
    for folder in ("day/drive", "night/drive"):
        (tmp_path / folder).mkdir(parents=True)
        for frame in drive:
            cv2.imwrite(str(tmp_path / folder / f"shot {frame.index}.png"), frame.bgr)
    (tmp_path / "day/drive/shot 4.png").write_bytes(b"damaged")
    keys = tmp_path / "drive-keys"

    def stroke(process, position, point):
        tab = open_tab(address(process) + f"#{position}")
        expect(tab["#place"]).to_contain_text(f"shot {position}")
        expect(tab["#warnings"]).to_contain_text("shot 4.png")
        tab.press("5", "f")
        tab.drag(point)
        expect(tab["#state"]).to_have_text("saved")
        return cv2.imread(str(keys / f"shot {position}.png"), cv2.IMREAD_UNCHANGED)

    first = start_cli("annotate", "day/drive", "--port", 0, cwd=tmp_path)
    mask = stroke(first, 0, (0.503, 0.103))
    changed = mask != Labeler("accurate").update(drive.frame(0).bgr, 0).labels
    assert changed[24, 160]
    assert np.unique(mask[changed]).tolist() == [OBJECT]
    rival = cli("annotate", "day/drive", "--port", 0, cwd=tmp_path)
    assert (rival.returncode, rival.stderr.count("\n"), "drive-keys" in rival.stderr) == (1, 1, True)
    first.kill()
    first.wait(60)

    second = start_cli("annotate", "day/drive", "--port", 0, cwd=tmp_path)
    later = stroke(second, 1, (0.503, 0.903))
    assert later[216, 160] == OBJECT
    assert (later[changed] == OBJECT).mean() > 0.5
    second.terminate()
    assert second.communicate(timeout=60)[0] == "Key masks in drive-keys: 2\n"
    assert sorted(path.name for path in keys.iterdir()) == [".source", "kinds", "kinds.txt", "shot 0.png", "shot 1.png"]
    assert np.array_equal(cv2.imread(str(keys / "shot 0.png"), cv2.IMREAD_UNCHANGED), mask)

    cv2.imwrite(str(tmp_path / "night/drive/shot 0.png"), drive.frame(0).bgr // 4)
    namesake = cli("annotate", "night/drive", cwd=tmp_path)
    assert (namesake.returncode, "not made from" in namesake.stderr) == (1, True)


def test_annotating_a_missing_source_makes_nothing(cli, tmp_path):
    done = cli("annotate", "absent.mp4", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "skyground: absent.mp4: no such file or folder\n")
    assert not list(tmp_path.iterdir())


def test_a_mask_of_the_wrong_size_is_refused_at_start_up(tmp_path):
    for folder, shape in (("drive", (120, 160)), ("keys", (60, 80))):
        (tmp_path / folder).mkdir()
        cv2.imwrite(str(tmp_path / folder / "a.png"), np.zeros(shape, np.uint8))
    with pytest.raises(InputError, match=r"a\.png is 80x60, but its picture is 160x120"):
        command(tmp_path / "drive", tmp_path / "keys", port=0)
