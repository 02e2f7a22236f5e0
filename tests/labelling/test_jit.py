import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skyground
from skyground.kernels import jit

CALL = """
import logging, numpy
logging.basicConfig(level="INFO")
from skyground.kernels.runs import find_runs, paint_runs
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

frames, labeler = list(RenderedDrive(320, 180, count=20)), Labeler(sys.argv[1])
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
