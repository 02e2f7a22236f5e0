import os
import subprocess
import sys

import pytest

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
labeler.warm_up()
ready = signatures()
for frame in frames:
    labeler.update(frame.bgr, frame.stamp_ns)
assert signatures() == ready, signatures() - ready
"""


@pytest.mark.parametrize("preset", ["default", "fast", "paper"])
def test_warming_up_leaves_no_kernel_for_later(preset):
    subprocess.run([sys.executable, "-c", WARMED, preset], check=True)


def test_only_a_first_start_says_that_it_compiles(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    starts = [subprocess.run([sys.executable, "-c", CALL], env=environment, capture_output=True) for _ in range(2)]
    assert [(start.returncode, start.stderr.count(b"Compiling")) for start in starts] == [(0, 1), (0, 0)]
