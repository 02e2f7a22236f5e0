import numpy as np
import pytest

from skyground.stream.sources.rendered import RenderedDrive


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(scope="package")
def drive():
    return RenderedDrive(320, 240, count=40)


@pytest.fixture(scope="package")
def frames(drive):
    return list(drive)
