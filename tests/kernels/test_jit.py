import errno
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core import caching

import skyground
from skyground.kernels import jit

CALL = """
import logging, numpy
logging.basicConfig(level="INFO")
from skyground.kernels.segments.runs import find_runs, paint_runs
paint_runs(*find_runs(numpy.zeros((2, 2), numpy.int32)), 2)
"""

WARMED = """
import sys, numba
from skyground import Labeler
from skyground.stream.sources.rendered import RenderedDrive

def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("skyground.kernels.")]
    kernels = [each for module in modules for each in vars(module).values() if numba.extending.is_jitted(each)]
    return {(each.__name__, signature) for each in kernels for signature in each.signatures}

drive = RenderedDrive(320, 180, count=20)
frames, labeler = list(drive), Labeler(sys.argv[1], calibration=drive.calibration)
labeler.warm_up(regions=True)
ready = signatures()
for frame in frames:
    dict(labeler.update(frame.bgr, frame.stamp_ns).regions)
assert signatures() == ready, signatures() - ready
"""


@pytest.mark.parametrize("preset", ["default", "fast", "paper"])
def test_warming_up_leaves_no_kernel_for_later(preset):
    subprocess.run([sys.executable, "-c", WARMED, preset], check=True)


def test_a_start_compiles_and_says_so_only_when_some_kernel_file_is_new(tmp_path):
    leave_out = shutil.ignore_patterns("__pycache__", "weights")
    package = shutil.copytree(Path(skyground.__file__).parent, tmp_path / "skyground", ignore=leave_out)
    shutil.copytree(Path(jit.__file__).parent, package / "kernels", ignore=leave_out, dirs_exist_ok=True)

    def notices():
        start = subprocess.run([sys.executable, "-c", CALL], cwd=tmp_path, capture_output=True, check=True)
        return start.stderr.count(b"Compiling")

    assert [notices(), notices()] == [1, 0]
    with (package / "kernels/lanes.py").open("a") as imported:
        imported.write("# changed\n")
    assert notices() == 1


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Each call defines a kernel anew, as a new process would, and runs it. It says whether the cache had it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "doubling.py"
    source.write_text("from skyground.kernels.jit import kernel\n@kernel\ndef double(x): return 2 * x\n")

    def run():
        double = runpy.run_path(str(source), run_name="__main__")["double"]
        assert double(21) == 42
        return "loaded" if double.stats.cache_hits else "compiled"

    return run


DAMAGES = {
    "empty": lambda whole: b"",
    "cut short": lambda whole: whole[: len(whole) // 2],
    "zeros": lambda whole: bytes(len(whole)),
    "a hole": lambda whole: whole[: len(whole) // 4] + bytes(64) + whole[len(whole) // 4 + 64 :],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_file_costs_one_compilation(start, tmp_path, suffix, damage):
    assert [start(), start()] == ["compiled", "loaded"]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert [start(), start()] == ["compiled", "loaded"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_kernels_run_when_the_disk_is_too_full_to_cache_or_repair_them(start, tmp_path, monkeypatch, suffix):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    start()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
    path.write_bytes(b"")
    assert start() == "compiled"
    path.unlink()
    assert start() == "compiled"
