import os
import subprocess
import sys

CALL = """
import logging, numpy
logging.basicConfig(level="INFO")
from skyground.kernels.runs import find_runs, paint_runs
paint_runs(*find_runs(numpy.zeros((2, 2), numpy.int32)), 2)
"""


def test_only_a_first_start_says_that_it_compiles(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    starts = [subprocess.run([sys.executable, "-c", CALL], env=environment, capture_output=True) for _ in range(2)]
    assert [(start.returncode, start.stderr.count(b"Compiling")) for start in starts] == [(0, 1), (0, 0)]
